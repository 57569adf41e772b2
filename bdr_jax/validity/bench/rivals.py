"""Other libraries' environments, each with its own auto-reset and all that its `step` gives out."""

from typing import Any

import jax
from jax import Array

from bdr_jax.validity.bench.timing import Subject, random_actions, scanned


def gymnax_named(name: str, num_envs: int, steps: int) -> Subject:
    import gymnax

    env, params = gymnax.make(name)
    return gymnax_environment(env, params, num_envs, steps)


def gymnax_environment(env: Any, params: Any, num_envs: int, steps: int) -> Subject:
    def step(state: Any, inputs: tuple[Array, Array]) -> tuple[Any, Any]:
        keys, actions = inputs
        observation, state, *signals, _ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, state, actions, params
        )
        return state, (observation, *signals)

    _, state = jax.jit(jax.vmap(env.reset, (0, None)))(_keys(num_envs), params)
    actions = random_actions(steps, num_envs, env.num_actions)
    return scanned(step, state, (_keys(steps, num_envs), actions))


def door_key(num_envs: int, steps: int) -> Subject:
    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    env, params = xminigrid.make("MiniGrid-DoorKey-8x8")
    env = GymAutoResetWrapper(env)

    def step(ts: Any, actions: Array) -> tuple[Any, Any]:
        ts = jax.vmap(env.step, (None, 0, 0))(params, ts, actions)
        return ts, (ts.observation, ts.reward, ts.step_type, ts.discount)

    first = jax.jit(jax.vmap(lambda key: env.reset(params, key)))(_keys(num_envs))
    return scanned(step, first, random_actions(steps, num_envs, env.num_actions(params)))


def leduc(num_envs: int, steps: int) -> Subject:
    import pgx
    from pgx.experimental import auto_reset

    env = pgx.make("leduc_holdem")

    def step(state: Any, inputs: tuple[Array, Array]) -> tuple[Any, Any]:
        state = jax.vmap(auto_reset(env.step, env.init))(state, *inputs)
        return state, (state.observation, state.legal_action_mask, state.rewards, state.terminated)

    first = jax.jit(jax.vmap(env.init))(_keys(num_envs))
    actions = random_actions(steps, num_envs, env.num_actions)
    return scanned(step, first, (actions, _keys(steps, num_envs)))


def minesweeper(num_envs: int, steps: int) -> Subject:
    import jumanji
    from jumanji.wrappers import AutoResetWrapper

    env = AutoResetWrapper(jumanji.make("Minesweeper-v0"))

    def step(state: Any, actions: Array) -> tuple[Any, Any]:
        state, ts = jax.vmap(env.step)(state, actions)
        return state, (ts.observation, ts.reward, ts.step_type, ts.discount)

    first, _ = jax.jit(jax.vmap(env.reset))(_keys(num_envs))
    return scanned(step, first, random_actions(steps, num_envs, env.action_spec.num_values, 2))


def _keys(*shape: int) -> Array:
    return jax.random.split(jax.random.key(len(shape)), shape)
