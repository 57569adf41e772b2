"""What `bdr accelerator` runs, and what its report holds. It leaves JAX to the stages."""

import getpass
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from bdr_jax.limits import OneOf
from bdr_jax.versions import ACCELERATOR_REPORT, __version__

_DEVICE_SECONDS = 60
_GRACE_SECONDS = 10  # Told to stop, a training run still reports how far it came.
_ERROR_LINES = 12
_ERROR_WIDTH = 400
_PLUGINS = ("jax-cuda12-plugin", "jax-cuda13-plugin", "libtpu")
_LIBRARIES = ("jax", "jaxlib", *_PLUGINS, "flax", "optax", "numpy", "gymnax")

_SECRET_NAME = re.compile("SECRET|TOKEN|KEY|PASSW|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 6  # Shorter values are switches, such as `1`, which any message may hold.
_PLACES = {
    r"\b\w+://\S+": "[url]",
    r"(?<=['\"])(?:~?/|[A-Za-z]:\\)[^'\"\n]+": "[path]",  # In quotes, it may hold spaces.
    r"(?<![\w/])(?:~?/|[A-Za-z]:\\)[^\s'\",:)]+": "[path]",
    r"\b\d{1,3}(?:\.\d{1,3}){3}\b": "[address]",
}


class _Stage(NamedTuple):
    share: int  # Of the time. What a stage leaves goes to those after it.
    options: dict[str, str]  # For each choice of sizes.


STAGES = {
    # The reference is Python on the host, so a faster device buys no more steps. Each tier costs
    # its compiles, and from 100,000 steps on parity demands cases that one tier may not have.
    "parity": _Stage(
        share=4,
        options={
            "accelerator": "--tier hard --steps 50000",
            "cpu": "--tier hard --steps 20000",
            "tiny": "--tier easy --steps 1",
        },
    ),
    "bench": _Stage(
        share=3,
        options={
            "accelerator": "--tier hard --num-envs 65536 --steps 128 --repeats 5 --part rivals",
            "cpu": "--tier hard --num-envs 4096 --steps 64 --repeats 5 --part rivals",
            "tiny": "--tier easy --num-envs 8 --steps 2 --repeats 1 --part limits",
        },
    ),
    # One accelerator, as in the bench, and because not every number of them divides a batch.
    "train": _Stage(
        share=3,
        options={
            "accelerator": "--tier easy --steps 10000000 --validations 1 --devices 1",
            "cpu": "--tier easy --steps 3000000 --validations 1",
            "tiny": "--tier easy --steps 1 --validations 0 --devices 1 --network mlp "
            "--set num_envs=8",
        },
    ),
}


def make_report(
    stages: Sequence[str],
    limit_seconds: float,
    tiny: bool = False,
    on_start: Callable[[str], None] = lambda command: None,
    on_end: Callable[[str, dict[str, Any]], None] = lambda name, outcome: None,
) -> dict[str, Any]:
    """The stage `device` always comes first, since the sizes of the others depend on it."""
    for name in stages:
        OneOf(tuple(STAGES), "stage").check("stage", name)
    started = time.monotonic()
    device = run_stage(["-m", __name__], min(_DEVICE_SECONDS, limit_seconds))
    on_end("device", device)
    is_accelerator = device["ok"] and device["result"]["platform"] != "cpu"
    sizes = "tiny" if tiny else "accelerator" if is_accelerator else "cpu"

    outcomes = {"device": device}
    chosen = [name for name in STAGES if name in stages]
    for index, name in enumerate(chosen):
        stage, left = STAGES[name], max(started + limit_seconds - time.monotonic(), 0)
        share = stage.share / sum(STAGES[later].share for later in chosen[index:])
        arguments = [name, *stage.options[sizes].split()]
        command = " ".join(["bdr", *arguments])
        on_start(command)
        with tempfile.TemporaryDirectory() as scratch:
            out = ["--out", f"{scratch}/run"] if name == "train" else []
            outcome = run_stage(["-m", "bdr_jax.cli", *arguments, *out, "--json"], left * share)
        outcomes[name] = {"command": command, **outcome}
        on_end(name, outcome)
    return {
        "version": ACCELERATOR_REPORT.current,
        "ok": all(outcome["ok"] for outcome in outcomes.values()),
        "seconds": time.monotonic() - started,
        "sizes": sizes,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": _versions(),
        "stages": outcomes,
    }


def run_stage(arguments: Sequence[str], limit_seconds: float) -> dict[str, Any]:
    """In a process of its own, so that a crash or a hang costs only this stage.

    `arguments` are Python's, for a program that prints one JSON object as its last line.
    """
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
        result = _without_paths(printed) if isinstance(printed, dict) else None
    problem = problem or _problem(process.returncode, result)
    last_lines = redacted(log).strip().splitlines()[-_ERROR_LINES:] if problem else []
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


def redacted(text: str) -> str:
    """Free text, such as a library's error, without whatever tells who ran it, and where."""
    secrets = [
        value
        for name, value in os.environ.items()
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET
    ]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    with suppress(RuntimeError):  # There is no home folder.
        if Path.home().name:  # It goes first, since a space in it would end a path early.
            text = text.replace(str(Path.home()), "~")
    for pattern, label in _PLACES.items():
        text = re.sub(pattern, label, text)
    names = [platform.node(), platform.node().partition(".")[0]]
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names.append(getpass.getuser())
    for name in filter(None, names):
        whole = rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])"
        text = re.sub(whole, "[name]", text, flags=re.IGNORECASE)
    return text


def _without_paths(result: Any) -> Any:
    """A command's JSON, less the members by which `bdr train` names its files."""
    if isinstance(result, list):
        return [_without_paths(each) for each in result]
    if isinstance(result, dict):
        return {k: _without_paths(v) for k, v in result.items() if k not in ("out", "policy")}
    return result


def _versions() -> dict[str, str]:
    versions = {"bdr-jax": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _describe_device() -> dict[str, Any]:
    import jax

    from bdr_jax.core.ops.devices import usable_cores

    device = jax.devices()[0]
    return {
        "platform": device.platform,
        "kind": device.device_kind,
        "count": jax.device_count(),
        "runtime": device.client.platform_version,
        "memory_bytes": (device.memory_stats() or {}).get("bytes_limit"),
        "cpu_cores": usable_cores(),
    }


if __name__ == "__main__":  # The stage `device`. A process keeps its accelerator until it ends.
    print(json.dumps(_describe_device()))
