"""What is timed. Actions are uniform over the whole space, and drawn before the clock starts."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.config import Config

_GYMNASIUM_ID = "bdr_jax.adapters.gymnasium:BDR-v1"
_SINGLE_ROUNDS = 16  # One environment needs more steps than a batch to fill a timing.


class Subject(NamedTuple):
    run: Callable[[], Any]  # Already warm; it returns when the work is done.
    steps: int  # In one run, over all environments.
    compile_seconds: float


def batched(batch: BatchedEnv, steps: int) -> Subject:
    def step(state: Any, actions: Array) -> tuple[Any, Any]:
        state, ts = batch.step(state, actions)
        return state, (ts.observation, ts.action_mask, ts.reward, ts.terminated, ts.truncated)

    state, _ = batch.reset(jax.random.key(0))
    actions = _actions(steps, batch.num_envs, batch.num_actions)
    return _scanned(step, state, actions, actions.size)


def gymnax_adapter(config: Config, num_envs: int, steps: int) -> Subject:
    from bdr_jax.adapters.gymnax import GymnaxEnv

    env = GymnaxEnv(config)
    return _gymnax(env, env.default_params, num_envs, steps)


def breakout(num_envs: int, steps: int) -> Subject:
    import gymnax

    env, params = gymnax.make("Breakout-MinAtar")
    return _gymnax(env, params, num_envs, steps)


def gymnasium_vector(config: Config, num_envs: int, steps: int) -> Subject:
    import gymnasium

    envs: Any = gymnasium.make_vec(_GYMNASIUM_ID, num_envs, tier=config)
    actions = _actions(steps, num_envs, envs.single_action_space.n)
    return _looped(envs, envs.step, list(actions), actions.size)


def gymnasium_single(config: Config, steps: int) -> Subject:
    import gymnasium

    env: Any = gymnasium.make(_GYMNASIUM_ID, tier=config)

    def step(action: int) -> None:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()

    actions = _actions(steps, _SINGLE_ROUNDS, env.action_space.n)
    return _looped(env, step, actions.ravel().tolist(), actions.size)


def _actions(steps: int, num_envs: int, num_actions: int) -> np.ndarray:
    """int32[steps, num_envs]."""
    return np.random.default_rng(1).integers(num_actions, size=(steps, num_envs), dtype=np.int32)


def _gymnax(env: Any, params: Any, num_envs: int, steps: int) -> Subject:
    def step(state: Any, inputs: tuple[Array, Array]) -> tuple[Any, Any]:
        keys, actions = inputs
        observation, state, *signals, _ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, state, actions, params
        )
        return state, (observation, *signals)

    reset = jax.jit(jax.vmap(env.reset, (0, None)))
    _, state = reset(jax.random.split(jax.random.key(0), num_envs), params)
    keys = jax.random.split(jax.random.key(2), (steps, num_envs))
    return _scanned(step, state, (keys, _actions(steps, num_envs, env.num_actions)), keys.size)


def _scanned(step: Callable[..., tuple[Any, Any]], state: Any, inputs: Any, steps: int) -> Subject:
    """`step(state, inputs)` gives the next state and all that a learner would read."""
    started = time.perf_counter()
    shapes = jax.eval_shape(step, state, jax.tree.map(lambda leaf: leaf[0], inputs))[1]
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)

    def scan(start: Any, inputs: Any) -> Any:
        def body(carry: Any, step_inputs: Any) -> tuple[Any, None]:
            # The outputs ride in the carry, so every step has to produce all of them.
            return jax.lax.optimization_barrier(step(carry[0], step_inputs)), None

        return jax.lax.scan(body, start, inputs)[0]

    arguments = jax.device_put(((state, blank), inputs))
    executable = jax.jit(scan).lower(*arguments).compile()
    seconds = time.perf_counter() - started
    jax.block_until_ready(executable(*arguments))
    return Subject(lambda: jax.block_until_ready(executable(*arguments)), steps, seconds)


def _looped(env: Any, step: Callable[[Any], Any], actions: list[Any], steps: int) -> Subject:
    """A loop in Python. Its compile time is that of the first reset and the first step."""

    def run() -> None:
        for action in actions:
            step(action)

    started = time.perf_counter()
    env.reset(seed=0)
    step(actions[0])
    seconds = time.perf_counter() - started
    run()
    return Subject(run, steps, seconds)
