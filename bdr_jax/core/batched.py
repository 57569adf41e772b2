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
from bdr_jax.core.env import Env, Settings, TimeStep, as_actions, check_count, endings, make, play
from bdr_jax.core.knobs import Knobs
from bdr_jax.core.legality import action_mask
from bdr_jax.core.observation import Observation, observe
from bdr_jax.core.report import AgentReport, report_if
from bdr_jax.core.restarts import next_keys, restarted, started, training_key
from bdr_jax.core.state import State
from bdr_jax.errors import InputError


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
    root = training_key(root.at[0].set(root[0] >> 2))
    keys = root + np.arange(num_envs, dtype=np.uint32)[:, None] * np.array([1, 0], np.uint32)
    episodes = jax.vmap(functools.partial(started, knobs, settings.max_changes))(keys)
    return BatchedState(episodes, keys), _timestep(
        settings, episodes, episodes, jnp.zeros(num_envs)
    )


@jax.jit
def _step(
    knobs: Knobs, settings: Settings, state: BatchedState, actions: Array
) -> tuple[BatchedState, BatchedTimeStep]:
    return transition(knobs, settings, state, actions)[:2]


def transition(
    knobs: Knobs, settings: Settings, state: BatchedState, actions: Array
) -> tuple[BatchedState, BatchedTimeStep, State]:
    """A step, and also each row's state before any reset."""
    played, paid = jax.vmap(functools.partial(play, settings))(state.episodes, actions)
    ended = jnp.logical_or(*endings(settings, played))
    keys = next_keys(state.keys, ended)
    episodes = restarted(knobs, settings.max_changes, played, keys, ended)
    return BatchedState(episodes, keys), _timestep(settings, played, episodes, paid), played


def _timestep(settings: Settings, played: State, episodes: State, paid: Array) -> BatchedTimeStep:
    terminated, truncated = endings(settings, played)
    observe_all = jax.vmap(functools.partial(observe, mode=settings.observation))
    return BatchedTimeStep(
        observation=observe_all(episodes),
        action_mask=jax.vmap(action_mask, (0, None))(episodes, False),
        reward=paid.astype(jnp.float32),
        terminated=terminated,
        truncated=truncated,
        final_observation=observe_all(played),
        report=report_if(terminated | truncated, played, settings.weights),
    )
