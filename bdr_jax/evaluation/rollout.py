"""Plays a batch of scenarios to the end with one agent. The agent gets observations only.

The game and the agent compile apart and take turns from Python, so every agent of a sweep shares
one compiled game.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial

from bdr_agents.protocol import Agent
from bdr_jax.core import env as core
from bdr_jax.core.env import Env, Settings, TimeStep, as_actions
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE
from bdr_jax.core.trees import row
from bdr_jax.errors import InputError
from bdr_jax.evaluation.outcomes import Aim, Outcome, aim_after, no_aim, outcome_of

Chooser = Callable[[int, TimeStep], Any]  # From the step's number and the batch's timestep, int[B].


class Episodes(struct.PyTreeNode):
    """B finished episodes, as NumPy arrays."""

    outcome: Outcome  # Each array is [B].
    actions: np.ndarray  # int16[B, T]: -1 past `outcome.steps`, and for an action out of range


class _Play(struct.PyTreeNode):
    state: State
    timestep: TimeStep
    aim: Aim


def play(env: Env, agent: Agent, scenarios: Scenario, keys: Array) -> Episodes:
    """`keys` is uint32[B, 2], a PRNG key per episode for the agent; unrelated to the scenario's."""
    chooser = _compiled_chooser if agent.jittable else _python_chooser
    return _run(env._settings, scenarios, chooser(agent, keys))


def replay(env: Env, scenarios: Scenario, actions: np.ndarray) -> Episodes:
    """Plays one list of actions per scenario, int[B, T]. When the lists run out, all wait."""
    waits = np.full(len(actions), env.action_names.index("wait"), np.int32)

    def choose(step: int, seen: TimeStep) -> np.ndarray:
        return actions[:, step].astype(np.int32) if step < actions.shape[1] else waits

    return _run(env._settings, scenarios, choose)


def _run(settings: Settings, scenarios: Scenario, choose: Chooser) -> Episodes:
    current, log = _start(settings, scenarios), []
    placement = current.timestep.reward.sharding
    running = True
    while running:
        actions = choose(len(log), current.timestep)
        current, running = _advance(settings, current, jax.device_put(actions, placement))
        log.append(current.state.last_action)
    outcome = jax.device_get(_outcomes(settings, current))
    played = np.arange(len(log)) < outcome.steps[:, None]
    return Episodes(outcome, np.where(played, np.stack(log, axis=1), NONE).astype(np.int16))


@jax.jit
def _start(settings: Settings, scenarios: Scenario) -> _Play:
    state, timestep = jax.vmap(core.reset, (None, 0))(settings, scenarios)
    return _Play(state, timestep, jax.vmap(no_aim)(state))


@jax.jit
def _advance(settings: Settings, before: _Play, actions: Array) -> tuple[_Play, Array]:
    state, timestep = jax.vmap(core.step, (None, 0, 0))(settings, before.state, actions)
    after = _Play(state, timestep, jax.vmap(aim_after)(before.aim, before.state, state))
    return after, ~jnp.all(timestep.terminated | timestep.truncated)


@jax.jit
def _outcomes(settings: Settings, last: _Play) -> Outcome:
    return jax.vmap(outcome_of, (0, 0, None))(last.state, last.aim, settings.weights)


def _compiled_chooser(agent: Agent, keys: Array) -> Chooser:
    init, act = (f if isinstance(f, Partial) else Partial(f) for f in (agent.init, agent.act))
    memory: Any = None

    def choose(step: int, seen: TimeStep) -> Array:
        nonlocal memory
        if step == 0:
            memory = _init_all(init, seen.observation)
        memory, actions = _act_all(act, memory, seen.observation, seen.action_mask, keys, step)
        return actions

    return choose


@jax.jit
def _init_all(init: Partial, observations: Any) -> Any:
    # Strong types, or the memory's second form would compile the agent again.
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), jax.vmap(init)(observations))


@jax.jit
def _act_all(
    act: Partial, memory: Any, observations: Any, masks: Array, keys: Array, step: int
) -> tuple[Any, Array]:
    result = jax.vmap(act)(memory, observations, masks, _step_keys(keys, step))
    memory, actions = _checked(result, masks.shape[:1])
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), memory), as_actions(actions)


@jax.jit
def _step_keys(keys: Array, step: int) -> Array:
    return jax.vmap(jax.random.fold_in, (0, None))(keys, step)


def _python_chooser(agent: Agent, keys: Array) -> Chooser:
    memories: list[Any] = []

    def choose(step: int, seen: TimeStep) -> np.ndarray:
        seen, step_keys = jax.device_get((seen, _step_keys(keys, step)))
        actions = np.zeros(len(keys), np.int32)
        for i in np.flatnonzero(~(seen.terminated | seen.truncated)):
            # Copies, so that an agent which writes to its arrays spoils nothing.
            inputs = jax.tree.map(np.array, row((seen.observation, seen.action_mask, step_keys), i))
            if step == 0:
                memories.append(agent.init(inputs[0]))
            memories[i], action = _checked(agent.act(memories[i], *inputs), ())
            actions[i] = as_actions(action)
        return actions

    return choose


def _checked(result: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    if not isinstance(result, tuple) or len(result) != 2:
        raise InputError("agent: `act` must return a pair, (memory, action)")
    if np.shape(result[1]) != shape:
        got = np.shape(result[1])[len(shape) :]
        raise InputError(f"agent: the action must be one integer, but it has the shape {got}")
    return result
