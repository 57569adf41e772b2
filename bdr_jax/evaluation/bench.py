"""Measures steps per second, beside a well-known environment under the same method."""

import platform
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import jax
import numpy as np
from jax import Array

from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.env import check_count

BASELINE = "gymnax Breakout-MinAtar"


@dataclass(frozen=True)
class _Subject:
    """`step(state, inputs)` gives the next state and all that a learner would read."""

    step: Callable[[Any, Any], tuple[Any, Any]]
    state: Any
    inputs: Any  # With a leading axis of steps, drawn before the clock starts.


def bench(batch: BatchedEnv, name: str, steps: int, repeats: int) -> dict[str, Any]:
    """Without gymnax installed, the result has no baseline and its `ratio` is None."""
    check_count("steps", steps)
    check_count("repeats", repeats)
    subjects = {name: _ours(batch, steps)}
    if find_spec("gymnax"):
        subjects[BASELINE] = _breakout(batch.num_envs, steps)
    compiled = {name: _compiled(subject) for name, subject in subjects.items()}

    rates: dict[str, list[float]] = {name: [] for name in subjects}
    for _ in range(repeats):  # In turn, so that a machine that drifts slows both alike.
        for subject, (run, _) in compiled.items():
            rates[subject].append(batch.num_envs * steps / _seconds(run))
    medians = {name: statistics.median(values) for name, values in rates.items()}
    return {
        "num_envs": batch.num_envs,
        "steps": steps,
        "repeats": repeats,
        "device": f"{jax.devices()[0].device_kind} ({platform.machine()})",
        "jax": jax.__version__,
        "results": [
            {
                "name": subject,
                "steps_per_second": medians[subject],
                "slowest": min(rates[subject]),
                "fastest": max(rates[subject]),
                "compile_seconds": compiled[subject][1],
            }
            for subject in subjects
        ],
        "ratio": medians[name] / medians[BASELINE] if BASELINE in medians else None,
    }


def _compiled(subject: _Subject) -> tuple[Callable[[], Any], float]:
    """A warm function that plays all the steps, and the seconds taken to trace and compile it."""
    started = time.perf_counter()
    first = jax.tree.map(lambda leaf: leaf[0], subject.inputs)
    shapes = jax.eval_shape(subject.step, subject.state, first)[1]
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)

    def scan(start: Any, inputs: Any) -> Any:
        def body(carry: Any, step_inputs: Any) -> tuple[Any, None]:
            # The outputs ride in the carry, so every step has to produce all of them.
            return jax.lax.optimization_barrier(subject.step(carry[0], step_inputs)), None

        return jax.lax.scan(body, start, inputs)[0]

    arguments = jax.device_put(((subject.state, blank), subject.inputs))
    executable = jax.jit(scan).lower(*arguments).compile()
    seconds = time.perf_counter() - started
    jax.block_until_ready(executable(*arguments))
    return lambda: executable(*arguments), seconds


def _seconds(run: Callable[[], Any]) -> float:
    started = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - started


def _random_actions(steps: int, num_envs: int, num_actions: int) -> Array:
    return jax.random.randint(jax.random.key(1), (steps, num_envs), 0, num_actions)


def _ours(batch: BatchedEnv, steps: int) -> _Subject:
    def step(state: Any, actions: Array) -> tuple[Any, Any]:
        state, ts = batch.step(state, actions)
        return state, (ts.observation, ts.action_mask, ts.reward, ts.terminated, ts.truncated)

    state, _ = batch.reset(jax.random.key(0))
    return _Subject(step, state, _random_actions(steps, batch.num_envs, batch.num_actions))


def _breakout(num_envs: int, steps: int) -> _Subject:
    import gymnax

    env, params = gymnax.make("Breakout-MinAtar")

    def step(state: Any, inputs: tuple[Array, Array]) -> tuple[Any, Any]:
        keys, actions = inputs
        observation, state, *signals, _ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, state, actions, params
        )
        return state, (observation, *signals)

    _, state = jax.vmap(env.reset, (0, None))(jax.random.split(jax.random.key(0), num_envs), params)
    keys = jax.random.split(jax.random.key(2), (steps, num_envs))
    return _Subject(step, state, (keys, _random_actions(steps, num_envs, env.num_actions)))
