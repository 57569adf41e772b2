"""Times the subjects in turn, so that a machine that drifts slows them all alike."""

import platform
import statistics
import time
from importlib.util import find_spec
from typing import Any

import jax

from bdr_jax.bench import subjects
from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.env import check_count
from bdr_jax.evaluation.sources import Source, generated_environment

CORE = "make_batched"
BASELINE = "gymnax Breakout-MinAtar"


def bench(tier: Source, num_envs: int, steps: int, repeats: int) -> dict[str, Any]:
    """Leaves out what needs a missing extra. Without gymnax, `ratio` is None."""
    check_count("steps", steps)
    check_count("repeats", repeats)
    batch = BatchedEnv(generated_environment(tier), num_envs)
    config = batch.env.config
    timed = {CORE: subjects.batched(batch, steps)}
    if find_spec("gymnax"):
        timed["gymnax adapter"] = subjects.gymnax_adapter(config, num_envs, steps)
        timed[BASELINE] = subjects.breakout(num_envs, steps)
    if find_spec("gymnasium"):
        timed["Gymnasium vector"] = subjects.gymnasium_vector(config, num_envs, steps)
        timed["Gymnasium single"] = subjects.gymnasium_single(config, steps)

    rates: dict[str, list[float]] = {name: [] for name in timed}
    for _ in range(repeats):
        for name, subject in timed.items():
            started = time.perf_counter()
            subject.run()
            rates[name].append(subject.steps / (time.perf_counter() - started))
    medians = {name: statistics.median(values) for name, values in rates.items()}
    return {
        "tier": str(tier),
        "num_envs": num_envs,
        "steps": steps,
        "repeats": repeats,
        "device": f"{jax.devices()[0].device_kind} ({platform.machine()})",
        "jax": jax.__version__,
        "results": [
            {
                "name": name,
                "steps_per_second": medians[name],
                "slowest": min(rates[name]),
                "fastest": max(rates[name]),
                "compile_seconds": subject.compile_seconds,
            }
            for name, subject in timed.items()
        ],
        "ratio": medians[CORE] / medians[BASELINE] if BASELINE in medians else None,
    }
