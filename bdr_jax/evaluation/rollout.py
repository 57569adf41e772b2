"""Plays a batch of scenarios to the end with one agent. The agent gets observations only.

The game and the agent compile apart and take turns from Python, so every agent of a sweep shares
one compiled game.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial

from bdr_agents.protocol import Agent
from bdr_jax.core import env as core
from bdr_jax.core.env import Env, TimeStep, as_actions
from bdr_jax.core.reward import RewardWeights
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE
from bdr_jax.core.trees import row
from bdr_jax.errors import InputError
from bdr_jax.evaluation.devices import spread
from bdr_jax.evaluation.outcomes import Aim, Outcome, aim_after, no_aim, outcome_of

Chooser = Callable[[int, TimeStep], Any]  # From the step's number and the batch's timestep, int[B].


class Episodes(struct.PyTreeNode):
    """B finished episodes, as NumPy arrays."""

    outcome: Outcome  # Each array is [B].
    actions: np.ndarray  # int16[B, T]: -1 past `outcome.steps`, and for an action out of range

    @property
    def won(self) -> np.ndarray:
        """bool[B]."""
        return np.asarray(self.outcome.report.success)

    def actions_of(self, episode: int) -> list[int]:
        return self.actions[episode, : self.outcome.steps[episode]].tolist()


class Engine(struct.PyTreeNode):
    """An environment's `reset` and `step` for a batch, as a pytree that `jit` can take."""

    reset_one: Partial
    step_one: Partial
    weights: RewardWeights

    @staticmethod
    def of(env: Env) -> "Engine":
        settings = env._settings
        # Plain environments share one compile. A subclass with rules of its own must get its own.
        if all(getattr(type(env), name) is getattr(Env, name) for name in ("reset", "step")):
            return Engine(
                Partial(core.reset, settings), Partial(core.step, settings), settings.weights
            )
        return Engine(Partial(env.reset), Partial(env.step), settings.weights)

    def reset(self, scenarios: Scenario) -> tuple[State, TimeStep]:
        return jax.vmap(self.reset_one)(scenarios)

    def step(self, states: State, actions: Array) -> tuple[State, TimeStep]:
        return jax.vmap(self.step_one)(states, actions)


class _Play(struct.PyTreeNode):
    state: State
    timestep: TimeStep
    aim: Aim


def play(env: Env, agent: Agent, scenarios: Scenario, keys: np.ndarray) -> Episodes:
    """`keys` is uint32[B, 2], a PRNG key per episode for the agent; unrelated to the scenario's."""
    chooser = _compiled_chooser if agent.jittable else _python_chooser
    return _run(env, scenarios, chooser(agent, spread(keys)))


def replay(env: Env, scenarios: Scenario, actions: np.ndarray) -> Episodes:
    """Plays one list of actions per scenario, int[B, T]. Past its end, each tick is invalid."""

    def choose(step: int, seen: TimeStep) -> np.ndarray:
        chosen = actions[:, step] if step < actions.shape[1] else np.full(len(actions), NONE)
        return chosen.astype(np.int32)

    return _run(env, scenarios, choose)


def replay_lists(env: Env, scenarios: Scenario, lists: Sequence[Sequence[int]]) -> Episodes:
    """As `replay`, but an episode stands still once its list has run out, finished or not."""
    engine, actions = Engine.of(env), padded_actions(lists)
    lengths = np.array([len(listed) for listed in lists])
    current = spread(_start(engine, spread(scenarios)))
    for step, column in enumerate(actions.T):
        after, _ = _advance(engine, current, spread(column))
        current = _either(spread(step < lengths), after, current)
    return Episodes(jax.device_get(_outcomes(engine.weights, current)), actions.astype(np.int16))


def unroll(env: Env, scenarios: Scenario, actions: np.ndarray) -> Iterator[tuple[State, TimeStep]]:
    """The batch at its reset, and then after each column of `actions`, int[B, T]."""
    engine = Engine.of(env)
    current = spread(_start(engine, spread(scenarios)))
    yield current.state, current.timestep
    for column in actions.T:
        current, _ = _advance(engine, current, spread(column.astype(np.int32)))
        yield current.state, current.timestep


def padded_actions(lists: Sequence[Sequence[int]]) -> np.ndarray:
    """int32[B, T], filled up with -1."""
    actions = np.full((len(lists), max(map(len, lists))), NONE, np.int32)
    for index, listed in enumerate(lists):
        actions[index, : len(listed)] = listed
    return actions


def joined(batches: Sequence[Episodes]) -> Episodes:
    outcome = jax.tree.map(lambda *leaves: np.concatenate(leaves), *(b.outcome for b in batches))
    actions = padded_actions([listed for batch in batches for listed in batch.actions])
    return Episodes(outcome, actions.astype(np.int16))


def _run(env: Env, scenarios: Scenario, choose: Chooser) -> Episodes:
    engine, log = Engine.of(env), list[np.ndarray]()
    current, running = spread(_start(engine, spread(scenarios))), True
    while running:
        actions = choose(len(log), current.timestep)
        current, running = _advance(engine, current, spread(actions))
        log.append(np.array(current.state.last_action))
    outcome = jax.device_get(_outcomes(engine.weights, current))
    played = np.arange(len(log)) < outcome.steps[:, None]
    return Episodes(outcome, np.where(played, np.stack(log, axis=1), NONE).astype(np.int16))


@jax.jit
def _start(engine: Engine, scenarios: Scenario) -> _Play:
    state, timestep = engine.reset(scenarios)
    return _Play(state, timestep, jax.vmap(no_aim)(state))


@jax.jit
def _advance(engine: Engine, before: _Play, actions: Array) -> tuple[_Play, Array]:
    state, timestep = engine.step(before.state, actions)
    after = _Play(state, timestep, jax.vmap(aim_after)(before.aim, before.state, state))
    return after, ~jnp.all(timestep.terminated | timestep.truncated)


@jax.jit
@jax.vmap
def _either(first: Array, one: _Play, other: _Play) -> _Play:
    return jax.tree.map(lambda a, b: jnp.where(first, a, b), one, other)


@jax.jit
def _outcomes(weights: RewardWeights, last: _Play) -> Outcome:
    return jax.vmap(outcome_of, (0, 0, None))(last.state, last.aim, weights)


def _compiled_chooser(agent: Agent, keys: Any) -> Chooser:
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


def _python_chooser(agent: Agent, keys: Any) -> Chooser:
    memories: list[Any] = []

    def choose(step: int, seen: TimeStep) -> np.ndarray:
        seen, step_keys = jax.device_get((seen, _step_keys(keys, step)))
        actions = np.zeros(len(keys), np.int32)
        for i in np.flatnonzero(~(seen.terminated | seen.truncated)).tolist():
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
