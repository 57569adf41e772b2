"""Plays a batch of scenarios to the end with one agent. The agent gets observations only.

On a CPU the game and the agent compile apart and take turns from Python, so every agent of a sweep
shares one compiled game. On an accelerator they compile together, into a loop on the device.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial

from bdr_agents.protocol import Agent
from bdr_jax.core.env import Env, TimeStep, as_actions
from bdr_jax.core.ops.devices import on_cpu, spread
from bdr_jax.core.ops.trees import row, select
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE
from bdr_jax.errors import InputError
from bdr_jax.evaluation.outcomes import Outcome
from bdr_jax.evaluation.stepper import Play, Stepper

# From the step's number and the batch's timestep, int[B]; or None, which stops the batch.
Chooser = Callable[[int, TimeStep], Any]

_LONGEST_BLOCK = 128


class Episodes(struct.PyTreeNode):
    """B finished episodes, as NumPy arrays."""

    outcome: Outcome  # Each array is [B].
    actions: np.ndarray  # int16[B, T]: -1 past `outcome.steps`, and for an action out of range
    fault: str = struct.field(pytree_node=False, default="")  # Why some were forfeited.

    @property
    def won(self) -> np.ndarray:
        """bool[B]."""
        return np.asarray(self.outcome.report.success)

    def actions_of(self, episode: int) -> list[int]:
        return self.actions[episode, : self.outcome.steps[episode]].tolist()


def play(
    env: Env, agent: Agent, scenarios: Scenario, keys: np.ndarray, count: int | None = None
) -> Episodes:
    """`keys` is uint32[B, 2], a PRNG key per episode for the agent; unrelated to the scenario's.

    If only the first `count` episodes matter, an agent in plain Python is spared the others.
    """
    if not agent.jittable:
        return run(env, scenarios, chooser_of(agent, keys, count), count)
    if on_cpu():
        return run(env, scenarios, chooser_of(agent, keys))
    return _run_in_blocks(env, scenarios, *_as_pytrees(agent), spread(keys))


def chooser_of(agent: Agent, keys: np.ndarray, count: int | None = None) -> Chooser:
    """For one batch of episodes, whose memories it keeps."""
    if agent.jittable:
        return _compiled_chooser(*_as_pytrees(agent), spread(keys))
    return _python_chooser(agent, spread(keys), count)


def _as_pytrees(agent: Agent) -> tuple[Partial, Partial]:
    init, act = (f if isinstance(f, Partial) else Partial(f) for f in (agent.init, agent.act))
    return init, act


def replay(env: Env, scenarios: Scenario, actions: np.ndarray) -> Episodes:
    """Plays one list of actions per scenario, int[B, T]. Past its end, each tick is invalid."""

    def choose(step: int, seen: TimeStep) -> np.ndarray:
        chosen = actions[:, step] if step < actions.shape[1] else np.full(len(actions), NONE)
        return chosen.astype(np.int32)

    return run(env, scenarios, choose)


def replay_lists(env: Env, scenarios: Scenario, lists: Sequence[Sequence[int]]) -> Episodes:
    """As `replay`, but an episode stands still once its list has run out, finished or not."""
    stepper, actions = Stepper.of(env), padded_actions(lists)
    lengths = np.array([len(listed) for listed in lists])
    current = stepper.start(spread(scenarios))
    outcome = stepper.outcomes(current)
    for step, column in enumerate(actions.T):
        current = stepper.step(current, spread(column))
        if (ends := lengths == step + 1).any():
            outcome = _select(spread(ends), stepper.outcomes(current), outcome)
    return Episodes(jax.device_get(outcome), actions.astype(np.int16))


def unroll(env: Env, scenarios: Scenario, actions: np.ndarray) -> Iterator[tuple[State, TimeStep]]:
    """The batch at its reset, and then after each column of `actions`, int[B, T]."""
    stepper = Stepper.of(env)
    current = stepper.start(spread(scenarios))
    yield stepper.states(current), current.timestep
    for column in actions.T:
        current = stepper.step(current, spread(column.astype(np.int32)))
        yield stepper.states(current), current.timestep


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


def run(env: Env, scenarios: Scenario, choose: Chooser, count: int | None = None) -> Episodes:
    """Until the first `count` episodes have ended, or all of them."""
    stepper, log = Stepper.of(env), list[Array]()
    current = stepper.start(spread(scenarios))
    while not log or not _all_finished(current, count):
        if (actions := choose(len(log), current.timestep)) is None:
            break
        current = stepper.step(current, spread(actions))
        log.append(current.timestep.observation.last_action)
    return _episodes(stepper, current, np.reshape(log, (-1, len(current.aim.on_site))))


def _run_in_blocks(
    env: Env, scenarios: Scenario, init: Partial, act: Partial, keys: Any
) -> Episodes:
    """The host waits for the device once a block, and a classic tier's deadline fits in one."""
    stepper, log, ticks = Stepper.of(env), list[Array](), block_length(env)
    current = stepper.start(spread(scenarios))
    seen = current.timestep
    memory = _init_all(init, seen.observation)
    later = _act_all.eval_shape(act, memory, seen.observation, seen.action_mask, keys, 0)[0]
    if _types(later) != _types(memory):  # A loop on the device cannot carry it.
        return run(env, scenarios, _compiled_chooser(init, act, keys))
    while not log or not _all_finished(current):
        (current, memory), actions = play_block(
            stepper, act, (current, memory), keys, len(log) * ticks, ticks
        )
        log.append(actions)
    return _episodes(stepper, current, np.concatenate(log))


def block_length(env: Env) -> int:
    return min(env.config.deadline, _LONGEST_BLOCK)


@functools.partial(jax.jit, static_argnames="ticks")
def play_block(
    stepper: Stepper, act: Partial, start: tuple[Play, Any], keys: Array, first: int, ticks: int
) -> tuple[tuple[Play, Any], Array]:
    """Episodes and the agent's memory, so many ticks on; and the actions, int32[ticks, B]."""

    def tick(carry: tuple[Play, Any], step: Array) -> tuple[tuple[Play, Any], Array]:
        current, memory = carry
        seen = current.timestep
        memory, actions = _act_all(act, memory, seen.observation, seen.action_mask, keys, step)
        current = stepper.step(current, actions)
        return (current, memory), current.timestep.observation.last_action

    return jax.lax.scan(tick, start, first + jnp.arange(ticks))


def _episodes(stepper: Stepper, last: Play, log: np.ndarray) -> Episodes:
    """`log` is int[T, B]."""
    outcome = jax.device_get(stepper.outcomes(last))
    played = np.arange(outcome.steps.max()) < outcome.steps[:, None]
    return Episodes(outcome, np.where(played, log[: played.shape[1]].T, NONE).astype(np.int16))


def _all_finished(current: Play, count: int | None = None) -> bool:
    seen = current.timestep
    return bool(np.all((np.asarray(seen.terminated) | np.asarray(seen.truncated))[:count]))


def _types(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]


_select = jax.jit(select)


def _compiled_chooser(init: Partial, act: Partial, keys: Any) -> Chooser:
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


def _python_chooser(agent: Agent, keys: Any, count: int | None) -> Chooser:
    memories: list[Any] = []

    def choose(step: int, seen: TimeStep) -> np.ndarray:
        seen, step_keys = jax.device_get((seen, _step_keys(keys, step)))
        actions = np.zeros(len(keys), np.int32)
        for i in np.flatnonzero(~(seen.terminated | seen.truncated)[:count]).tolist():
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
