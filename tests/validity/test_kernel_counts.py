"""Compiles for an H100. `.ci/accelerator-counts` installs the compiler and runs these."""

import json
import os
import subprocess
import sys

import pytest

from bdr_jax.validity.bench.kernels import DEFAULT_PARTS

pytestmark = pytest.mark.cuda_compiler

OURS = [part for part in DEFAULT_PARTS if part != "rivals"]


def bench(*arguments):
    """As on a user's machine, where nothing tells JAX to keep to the CPU."""
    done = subprocess.run(
        [sys.executable, "-m", "bdr_jax.cli", "bench", *arguments],
        env={name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def rows():
    done = bench("--target", "h100", "--json", *(f"--part={part}" for part in OURS))
    return json.loads(done.stdout)["results"]


@pytest.mark.parametrize(
    ("part", "num_envs", "most"),
    [("step", 65_536, 50), ("sources", 65_536, 50), ("ppo", 16_384, 3000)],
)
def test_kernels_are_few(rows, part, num_envs, most):
    counts = [row["kernels"] for row in rows if (row["part"], row["num_envs"]) == (part, num_envs)]
    assert 0 < min(counts) <= max(counts) <= most


@pytest.mark.parametrize("fault", ["host_waits", "folding_alarms"])
def test_no_program_of_ours_has(rows, fault):
    assert {row["part"] for row in rows} == set(OURS)
    assert {row["name"]: row[fault] for row in rows if row[fault]} == {}


def test_the_table_comes_without_the_plugins_noise():
    done = bench("--target", "H100", "--part", "Rivals", "--num-envs", "1024")
    assert done.stderr == "Compiling gymnax Breakout-MinAtar, one step\n"
    (row,) = [line.split() for line in done.stdout.splitlines() if "Breakout" in line]
    assert (row[4], row[6]) == ("1,024", "0")


def test_a_step_of_frontier_has_few_kernels_and_no_wait():
    done = bench("--target", "h100", "--json", "--part=step", "--tier=frontier")
    (row,) = json.loads(done.stdout)["results"]
    assert 0 < row["kernels"] <= 80
    assert row["host_waits"] == row["folding_alarms"] == 0
