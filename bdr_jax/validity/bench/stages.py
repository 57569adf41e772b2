"""Runs one stage of a report in its own process, so that a crash or a hang costs only that one."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from bdr_jax.validity.bench.anonymous import anonymous, without_paths

_GRACE_SECONDS = 10  # Told to stop, a training run still reports how far it came.
_ERROR_LINES = 12
_ERROR_WIDTH = 400


def run_stage(arguments: Sequence[str], limit_seconds: float) -> dict[str, Any]:
    """`arguments` are Python's, for a program that prints one JSON object as its last line."""
    started, problem = time.monotonic(), None
    with subprocess.Popen(
        [sys.executable, "-P", *arguments],  # No file of the current folder may shadow a module.
        env={"JAX_ENABLE_COMPILATION_CACHE": "false", **os.environ},  # Compile times are wanted.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            output, log = process.communicate(timeout=limit_seconds)
        except subprocess.TimeoutExpired:
            problem = f"stopped at its limit of {limit_seconds:.0f} s"
            output, log = _stop(process)
        finally:
            process.kill()  # Whatever ends this command must free the device.

    result = None
    with suppress(IndexError, ValueError):
        printed = json.loads(output.splitlines()[-1])
        result = without_paths(printed) if isinstance(printed, dict) else None
    problem = problem or _problem(process.returncode, result)
    last_lines = anonymous(log).strip().splitlines()[-_ERROR_LINES:] if problem else []
    return {
        "ok": problem is None,
        "seconds": time.monotonic() - started,
        "problem": problem,
        "log": [line[:_ERROR_WIDTH] for line in last_lines],
        "result": result,
    }


def _stop(process: subprocess.Popen[str]) -> tuple[str, str]:
    process.terminate()
    try:
        return process.communicate(timeout=_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.communicate()


def _problem(status: int, result: dict[str, Any] | None) -> str | None:
    if status < 0:
        return f"killed by signal {-status}"
    if status:
        return f"exited with status {status}"
    return "printed no result" if result is None else None
