"""Many episodes at once, each row starting a new one by itself."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.chance import independent_streams
from bdr_jax.core.env import Env, Settings, as_actions, check_count, endings
from bdr_jax.core.knobs import Knobs
from bdr_jax.core.observation import Observation, Sight
from bdr_jax.core.restarts import next_keys, restarted, started_batch, training_key
from bdr_jax.core.staging import staged
from bdr_jax.core.state import State
from bdr_jax.core.stored import BatchedTimeStep, play_all, timestep, unpacked
from bdr_jax.errors import InputError


class BatchedState(struct.PyTreeNode):
    episodes: State  # A stored batch.
    keys: Array  # uint32[num_envs, 2]: the key of each row's current scenario


@dataclass(frozen=True, eq=False)
class BatchedEnv:
    """`num_envs` episodes that reset by themselves. Build it with `make_batched`.

    A row's scenarios depend only on the key, the row's index and how many episodes it has played.
    """

    env: Env
    num_envs: int
    packed: bool = False

    def __post_init__(self) -> None:
        check_count("num_envs", self.num_envs)
        if not isinstance(self.packed, bool):
            raise InputError(f"packed: expected True or False, got {self.packed!r}")

    @property
    def num_actions(self) -> int:
        return self.env.num_actions

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.env.action_names

    def reset(self, key: Array) -> tuple[BatchedState, BatchedTimeStep]:
        return _reset(self.env._knobs, self.env._settings, key, self.num_envs, self.packed)

    def step(self, state: BatchedState, actions: ArrayLike) -> tuple[BatchedState, BatchedTimeStep]:
        """One tick of every row; `actions` is int[num_envs]."""
        if np.shape(actions) != (self.num_envs,):
            raise InputError(f"actions: expected shape ({self.num_envs},), got {np.shape(actions)}")
        return _step(self.env._knobs, self.env._settings, state, as_actions(actions), self.packed)

    def unpack(self, observation: Observation | Sight) -> Observation:
        """The default form of a packed observation, with any leading axes. Others pass as is."""
        if isinstance(observation, Observation):
            return observation
        return unpacked(self.env._knobs, observation)


@functools.partial(jax.jit, static_argnames=("num_envs", "packed"))
def _reset(
    knobs: Knobs, settings: Settings, key: Array, num_envs: int, packed: bool
) -> tuple[BatchedState, BatchedTimeStep]:
    root = independent_streams(key, 1)[0]
    root = training_key(root.at[0].set(root[0] >> 2))
    keys = root + np.arange(num_envs, dtype=np.uint32)[:, None] * np.array([1, 0], np.uint32)
    episodes = started_batch(knobs, settings.max_changes, keys)
    seen = timestep(knobs, settings, episodes, episodes, jnp.zeros(num_envs), packed)
    return BatchedState(episodes, keys), seen


@functools.partial(jax.jit, static_argnames="packed")
def _step(
    knobs: Knobs, settings: Settings, state: BatchedState, actions: Array, packed: bool
) -> tuple[BatchedState, BatchedTimeStep]:
    return transition(knobs, settings, state, actions, packed)[:2]


def transition(
    knobs: Knobs, settings: Settings, state: BatchedState, actions: Array, packed: bool = False
) -> tuple[BatchedState, BatchedTimeStep, State]:
    """A step, and also the stored batch before any reset."""
    played, paid = play_all(knobs, settings, state.episodes, actions)
    ended = staged(jnp.logical_or, *endings(settings, played))
    keys = next_keys(state.keys, ended)
    episodes = restarted(knobs, settings.max_changes, played, keys, ended)
    seen = timestep(knobs, settings, played, episodes, paid, packed)
    return BatchedState(episodes, keys), seen, played
