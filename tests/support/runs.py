"""Starts `bdr train` in processes of its own, and reads what it wrote."""

import json
import os
import subprocess
import sys
import time

import jax
import numpy as np

from bdr_agents import load_policy


def start_training(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "bdr_jax.cli", "train", *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finished(process, code=0):
    try:
        out, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == code, errors
    assert "Traceback" not in errors
    return out, errors


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def records(folder, kind="train"):
    path = folder / "metrics.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [record for record in map(json.loads, lines) if record["kind"] == kind]


def untimed(folder):
    clocks = ("training_seconds", "steps_per_second")
    return [{k: v for k, v in record.items() if k not in clocks} for record in records(folder)]


def flattened(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def weights(folder, seed=0):
    return flattened(load_policy(folder / f"policy-seed{seed}.npz").weights)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
