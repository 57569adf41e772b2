"""The game in each of its forms. Actions are chosen before the clock starts."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.env import Env, make
from bdr_jax.core.ops.chance import next_keys
from bdr_jax.core.ops.trees import row
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.tables import Topology
from bdr_jax.errors import Disagreement
from bdr_jax.reference import oracle
from bdr_jax.reference.game import Game
from bdr_jax.scenarios.lookup import stored_systems
from bdr_jax.validity.bench.rivals import gymnax_environment
from bdr_jax.validity.bench.timing import Step, Subject, looped, random_actions, scanned

_GYMNASIUM_ID = "bdr_jax.adapters.gymnasium:BDR-v1"
_SINGLE_ROUNDS = 16  # One environment needs more steps than a batch to fill a timing.
_REFERENCE_SCENARIOS = 64
_POOL_SCENARIOS = 16_384


def random_play(batch: BatchedEnv, steps: int) -> Subject:
    state, _ = batch.reset(jax.random.key(0))
    return scanned(stepper(batch), state, random_actions(steps, batch.num_envs, batch.num_actions))


def of_size(env: Env, components: int, source: str, num_envs: int, steps: int) -> Subject:
    """Packed, on graphs like those of real systems: new ones, or the one that a file holds."""
    config = env.config.replace(
        num_components=components,
        min_components=None,
        max_documented_edges=2 * components,
        topology_weights=[int(topology == Topology.SERVICES) for topology in Topology],
    )
    sized = make(config)
    if source == "file":
        from bdr_jax.scenarios.files.export import generated_entry

        full = generated_entry(sized, seed=0, scenario_id="system")
        graph = [{key: c[key] for key in ("name", "depends_on")} for c in full["components"]]
        (sized,) = stored_systems([{"scenario_id": "system", "components": graph}])
    return random_play(BatchedEnv(sized, num_envs, packed=True), steps)


def pool_of(env: Env) -> Pool:
    keys = jax.random.split(jax.random.key(0), _POOL_SCENARIOS)
    return Pool(env, jax.vmap(env.generate)(keys), weights=1 + np.arange(_POOL_SCENARIOS))


def oracle_actions(batch: BatchedEnv, steps: int) -> np.ndarray:
    """int32[1.25 * steps, E]: each row wins one episode after another."""
    env, wanted = batch.env, steps + steps // 4
    keys = batch.reset(jax.random.key(0))[0].keys
    plans: list[list[int]] = [[] for _ in range(batch.num_envs)]
    while short := [index for index, plan in enumerate(plans) if len(plan) < wanted]:
        scenarios = jax.device_get(jax.vmap(env.generate)(keys))
        for index in short:
            plans[index] += oracle.plan(env, row(scenarios, index))
        keys = next_keys(keys, np.ones(len(keys), bool))
    return np.array([plan[:wanted] for plan in plans], np.int32).T


def oracle_play(batch: BatchedEnv, steps: int, actions: np.ndarray) -> Subject:
    """The last `steps` of `oracle_actions`. The rest come first, as no episode ends early on."""
    state, _ = batch.reset(jax.random.key(0))
    start = state
    for tick, each in enumerate(actions, start=1):
        state, ts = batch.step(state, each)
        if not np.array_equal(ts.report.success, ts.terminated):
            raise Disagreement("bench: the batch did not let the Oracle win")
        if tick == len(actions) - steps:
            start = state
    return scanned(stepper(batch), start, actions[-steps:])


def stepper(batch: BatchedEnv) -> Step:
    def step(state: Any, actions: Array) -> tuple[Any, Any]:
        state, ts = batch.step(state, actions)
        return state, (ts.observation, ts.action_mask, ts.reward, ts.terminated, ts.truncated)

    return step


def writing_alone(batch: BatchedEnv, steps: int) -> Subject:
    """The machine's limit: as many bytes as a step gives out, with no game behind them."""
    state, _ = jax.eval_shape(batch.reset, jax.random.key(0))
    actions = random_actions(steps, batch.num_envs, batch.num_actions)
    outputs = jax.eval_shape(stepper(batch), state, actions[0])[1]
    width = (
        sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(outputs)) // batch.num_envs
    )

    def step(state: None, actions: Array) -> tuple[None, Array]:
        return state, jnp.broadcast_to(actions.astype(np.int8)[:, None], (batch.num_envs, width))

    return scanned(step, None, actions)


def reference(env: Env, steps: int) -> Subject:
    """With the observation and the mask. It has no generator, so its scenarios are drawn first."""
    keys = jax.random.split(jax.random.key(0), _REFERENCE_SCENARIOS)
    drawn = jax.device_get(jax.vmap(env.generate)(keys))
    scenarios = itertools.cycle([row(drawn, index) for index in range(len(keys))])
    game = Game(env, next(scenarios))

    def step(action: np.ndarray) -> Any:
        nonlocal game
        game.step(action.item())
        if game.finished:
            game = Game(env, next(scenarios))
        return game.observation(), game.mask()

    actions = random_actions(steps * _SINGLE_ROUNDS, 1, env.num_actions)
    return looped(lambda: None, step, actions)._replace(compile_seconds=None)


def gymnax_adapter(env: Env, num_envs: int, steps: int) -> Subject:
    from bdr_jax.adapters.gymnax import GymnaxEnv

    adapter = GymnaxEnv(env.config)
    return gymnax_environment(adapter, adapter.default_params, num_envs, steps)


def gymnasium_vector(env: Env, num_envs: int, steps: int) -> Subject:
    import gymnasium

    envs: Any = gymnasium.make_vec(_GYMNASIUM_ID, num_envs, tier=env.config)
    actions = random_actions(steps, num_envs, env.num_actions)
    return looped(lambda: envs.reset(seed=0), envs.step, actions)


def gymnasium_single(env: Env, steps: int) -> Subject:
    import gymnasium

    single: Any = gymnasium.make(_GYMNASIUM_ID, tier=env.config)

    def step(action: np.ndarray) -> None:
        _, _, terminated, truncated, _ = single.step(action.item())
        if terminated or truncated:
            single.reset()

    actions = random_actions(steps * _SINGLE_ROUNDS, 1, env.num_actions)
    return looped(lambda: single.reset(seed=0), step, actions)
