"""Many episodes at once, each row starting a new one by itself."""

import functools
from dataclasses import dataclass, field
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core._engine.steps import PackedObservation, unpacked
from bdr_jax.core.env import Env, as_actions, check_observation
from bdr_jax.core.fields import Sizes
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops.chance import checked_key
from bdr_jax.core.runner import BatchedState, BatchedTimeStep, Runner, first_keys, plain
from bdr_jax.core.sources import Source, fleet, source_of
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.core.state import State
from bdr_jax.errors import InputError
from bdr_jax.limits import Flag, Whole, check_fields, check_kind


@dataclass(frozen=True, eq=False)
class BatchedEnv:
    """`num_envs` episodes that reset by themselves. Build it with `make_batched`.

    A row's scenarios depend only on the key, the row's index and how many episodes it has played.
    """

    env: Env
    num_envs: Annotated[int, Whole()]
    packed: Annotated[bool, Flag()] = False
    _source: Source | None = field(default=None, repr=False)  # By default, that of `env`.

    def __post_init__(self) -> None:
        check_fields(self)
        if self._source is None:
            object.__setattr__(self, "_source", source_of(self.env))

    @property
    def num_actions(self) -> int:
        return self.env.num_actions

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.env.action_names

    def reset(self, key: Array) -> tuple[BatchedState, BatchedTimeStep]:
        return _reset(
            Runner.of(self.env, self.packed), self._source, checked_key(key), self.num_envs
        )

    def step(self, state: BatchedState, actions: ArrayLike) -> tuple[BatchedState, BatchedTimeStep]:
        """One tick of every row; `actions` is int[num_envs]."""
        _check_state(state)
        if np.shape(actions) != (self.num_envs,):
            raise InputError(f"actions: expected shape ({self.num_envs},), got {np.shape(actions)}")
        self._check_sizes("state", state.stored.words.sizes)
        after, timestep = _step(Runner.of(self.env, self.packed), state, as_actions(actions))
        return after.replace(source=state.source), timestep

    def with_source(self, state: BatchedState, source: Pool | Env) -> BatchedState:
        """Episodes that start from now on come from a pool, or from an environment's `generate`.

        Running episodes go on. A source of the same kind and shapes compiles nothing new.
        """
        _check_state(state)
        check_kind("source", source, Pool | Env, "a Pool or an Env")
        is_padded = self.env.config.min_components is not None
        if is_padded and isinstance(self.env, ScenarioEnv) and isinstance(source, ScenarioEnv):
            source = fleet.alike([self.env, source])[1]
        env = source.env if isinstance(source, Pool) else source
        self._check_sizes("source", Sizes.of(env.config))
        return state.replace(source=jax.tree.map(jnp.asarray, source_of(source)))

    def episodes(self, state: BatchedState) -> State:
        """The rows as `jax.vmap(env.step)` would hold them. They include the hidden half."""
        _check_state(state)
        return _episodes(state.replace(source=None))

    def unpack(self, observation: Observation | PackedObservation) -> Observation:
        """The default form of a packed observation, with any leading axes. Others pass as is."""
        check_observation(observation)
        return observation if isinstance(observation, Observation) else _unpacked(observation)

    def _check_sizes(self, name: str, sizes: Sizes) -> None:
        Sizes.of(self.env.config).check_same(name, sizes)


def _check_state(state: BatchedState) -> None:
    check_kind("state", state, BatchedState, "the first result of this batch's reset or step")


@functools.partial(jax.jit, static_argnames="num_envs")
def _reset(
    runner: Runner, source: Source, key: Array, num_envs: int
) -> tuple[BatchedState, BatchedTimeStep]:
    # A copy, so that a state which is donated does not take the batch's own arrays with it.
    state = runner.start(jax.tree.map(jnp.copy, source), first_keys(key, num_envs))
    return state, runner.timestep(state)


@jax.jit
def _step(
    runner: Runner, state: BatchedState, actions: Array
) -> tuple[BatchedState, BatchedTimeStep]:
    after, timestep = runner.step(state, actions)
    return after.replace(source=None), timestep  # As a result, a large pool would be copied.


_episodes = jax.jit(lambda state: plain(state).episodes)
_unpacked = jax.jit(unpacked)
