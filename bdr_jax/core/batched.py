"""Many episodes at once, each row starting a new one by itself."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.chance import independent_streams
from bdr_jax.core.config import Config
from bdr_jax.core.dynamics import advance
from bdr_jax.core.env import Env, Settings, TimeStep, as_actions, check_count, endings, make
from bdr_jax.core.generator import generate
from bdr_jax.core.knobs import Knobs
from bdr_jax.core.legality import action_mask
from bdr_jax.core.observation import Observation, observe
from bdr_jax.core.report import AgentReport, report
from bdr_jax.core.reward import reward
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State, initial_state, true_reach
from bdr_jax.core.trees import select
from bdr_jax.errors import InputError

_ROWS_PER_GENERATED = 32  # One pass of the generator serves this share of the batch.


class BatchedState(struct.PyTreeNode):
    episodes: State  # Every array has a leading axis of `num_envs`.
    keys: Array  # uint32[num_envs, 2]: the key of each row's current scenario


class BatchedTimeStep(TimeStep):
    """Where a row has ended, the reward and flags are the old episode's, and the observation and
    mask are the new one's. Under `jit`, the two fields below cost nothing unless they are used."""

    final_observation: Observation  # Before any reset: the last one where a row has ended.
    report: AgentReport  # Of the ended episodes, and zero in the other rows.


@dataclass(frozen=True, eq=False)
class BatchedEnv:
    """`num_envs` episodes that reset by themselves. Build it with `make_batched`.

    A row's scenarios depend only on the key, the row's index and how many episodes it has played.
    """

    env: Env
    num_envs: int

    def __post_init__(self) -> None:
        check_count("num_envs", self.num_envs)

    @property
    def num_actions(self) -> int:
        return self.env.num_actions

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.env.action_names

    def reset(self, key: Array) -> tuple[BatchedState, BatchedTimeStep]:
        return _reset(self.env._knobs, self.env._settings, key, self.num_envs)

    def step(self, state: BatchedState, actions: ArrayLike) -> tuple[BatchedState, BatchedTimeStep]:
        """One tick of every row; `actions` is int[num_envs]."""
        if np.shape(actions) != (self.num_envs,):
            raise InputError(f"actions: expected shape ({self.num_envs},), got {np.shape(actions)}")
        return _step(self.env._knobs, self.env._settings, state, as_actions(actions))


def make_batched(tier: str | Config = "hard", num_envs: int = 4096, **options: Any) -> BatchedEnv:
    """A batch of the game that `make(tier, **options)` gives."""
    return BatchedEnv(make(tier, **options), num_envs)


@functools.partial(jax.jit, static_argnames="num_envs")
def _reset(
    knobs: Knobs, settings: Settings, key: Array, num_envs: int
) -> tuple[BatchedState, BatchedTimeStep]:
    root = independent_streams(key, 1)[0]
    # A row owns the first word of its keys, and its episodes count up through the second.
    keys = root + np.arange(num_envs, dtype=np.uint32)[:, None] * np.array([1, 0], np.uint32)
    episodes = _started(settings, *_generated(knobs, keys))
    return BatchedState(episodes, keys), _timestep(
        settings, episodes, episodes, jnp.zeros(num_envs)
    )


@jax.jit
def _step(
    knobs: Knobs, settings: Settings, state: BatchedState, actions: Array
) -> tuple[BatchedState, BatchedTimeStep]:
    def play(before: State, action: Array) -> tuple[State, Array]:
        after = advance(before, action)
        return after, reward(before, after, settings.weights, settings.reward)

    played, paid = jax.vmap(play)(state.episodes, actions)
    ended = jnp.logical_or(*endings(settings, played))
    keys = state.keys + ended[:, None] * np.array([0, 1], np.uint32)
    scenario, reach = _replace_ended(knobs, (played.scenario, played.reach), keys, ended)
    continuing = played.replace(scenario=scenario, reach=reach)
    restarted = _started(settings, scenario, reach).replace(scenario=scenario, reach=reach)
    episodes = select(ended, restarted, continuing)
    return BatchedState(episodes, keys), _timestep(settings, played, episodes, paid)


def _generated(knobs: Knobs, keys: Array) -> tuple[Scenario, Array]:
    scenarios = jax.vmap(generate, (None, 0))(knobs, keys)
    return scenarios, jax.vmap(true_reach)(scenarios)


def _started(settings: Settings, scenarios: Scenario, reach: Array) -> State:
    return jax.vmap(initial_state, (0, 0, None))(scenarios, reach, settings.max_changes)


def _replace_ended(
    knobs: Knobs, current: tuple[Scenario, Array], keys: Array, ended: Array
) -> tuple[Scenario, Array]:
    """Generates for the ended rows alone, a few at a time, so the cost follows the episodes."""
    num_envs = ended.size
    chunk = -(-num_envs // _ROWS_PER_GENERATED)
    ended_so_far = jnp.cumsum(ended, dtype=jnp.int32)

    def serve(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        served, batch = carry
        # Past the last ended row this gives `num_envs`, which the writes below drop.
        rows = jnp.searchsorted(ended_so_far, served + 1 + np.arange(chunk, dtype=np.int32))
        new = _generated(knobs, keys[rows])
        batch = jax.tree.map(lambda old, part: old.at[rows].set(part, mode="drop"), batch, new)
        return served + chunk, batch

    start = (jnp.zeros((), jnp.int32), current)
    return jax.lax.while_loop(lambda carry: carry[0] < ended_so_far[-1], serve, start)[1]


def _timestep(settings: Settings, played: State, episodes: State, paid: Array) -> BatchedTimeStep:
    terminated, truncated = endings(settings, played)
    reports = report(played, settings.weights)
    observe_all = jax.vmap(functools.partial(observe, mode=settings.observation))
    return BatchedTimeStep(
        observation=observe_all(episodes),
        action_mask=jax.vmap(action_mask, (0, None))(episodes, False),
        reward=paid.astype(jnp.float32),
        terminated=terminated,
        truncated=truncated,
        final_observation=observe_all(played),
        report=select(terminated | truncated, reports, jax.tree.map(jnp.zeros_like, reports)),
    )
