"""What `bdr accelerator` runs, and what its report holds. It leaves JAX to the stages."""

import json
import os
import platform
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import metadata
from typing import Any, NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.validity.bench.stages import run_stage
from bdr_jax.versions import __version__

REPORT_VERSION = 1
_DEVICE_SECONDS = 60
_PLUGINS = ("jax-cuda12-plugin", "jax-cuda13-plugin", "libtpu")
_LIBRARIES = ("jax", "jaxlib", *_PLUGINS, "flax", "optax", "numpy", "gymnax")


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
        if name not in STAGES:
            raise InputError(f"stage: unknown stage {name!r}; choose from {', '.join(STAGES)}")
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
        "version": REPORT_VERSION,
        "ok": all(outcome["ok"] for outcome in outcomes.values()),
        "seconds": time.monotonic() - started,
        "sizes": sizes,
        "system": f"{platform.system()} {platform.machine()}",
        "versions": _versions(),
        "stages": outcomes,
    }


def _versions() -> dict[str, str]:
    versions = {"bdr-jax": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _describe_device() -> dict[str, Any]:
    import jax

    device = jax.devices()[0]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "platform": device.platform,
        "kind": device.device_kind,
        "count": jax.device_count(),
        "runtime": device.client.platform_version,
        "memory_bytes": (device.memory_stats() or {}).get("bytes_limit"),
        "cpu_cores": cores,
    }


if __name__ == "__main__":  # The stage `device`. A process keeps its accelerator until it ends.
    print(json.dumps(_describe_device()))
