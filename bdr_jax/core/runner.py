"""The calls by which everything that plays many episodes reaches the engine.

`BatchedEnv` is their public face. Sweeps, training and the adapters need the halves of its step.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core._engine import restarts, steps, stored
from bdr_jax.core._engine.lanes import in_lanes
from bdr_jax.core._engine.rows import to_lanes, to_rows
from bdr_jax.core._engine.staging import kept
from bdr_jax.core._engine.stored import Episode, Stored, with_tally
from bdr_jax.core.env import Env, TimeStep
from bdr_jax.core.fields import Sizes
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops.chance import independent_streams, next_keys, training_key
from bdr_jax.core.report import AgentReport
from bdr_jax.core.rules.episode import Settings
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources import Source, started_on
from bdr_jax.core.state import State


class BatchedState(struct.PyTreeNode):
    stored: Stored
    keys: Array  # uint32[E, 2]: the key of each row's current scenario
    source: Any  # A `Source`, or None if no episode is to start.


class PlainBatch(struct.PyTreeNode):
    """All that a batch's rows hold, in a form that owes nothing to the engine."""

    episodes: State  # With a leading [E].
    scenario_ids: Array  # int32[E]
    keys: Array  # uint32[E, 2]


class BatchedTimeStep(TimeStep):
    """Where a row has ended, the observation and the mask are the new episode's, and the rest is
    the old one's. Under `jit`, the fields below cost nothing unless they are used."""

    final_observation: Observation  # Before any reset: the last one where a row has ended.
    report: AgentReport  # Of the ended episodes, and zero in the other rows.
    scenario_id: Array  # int32[E]


def first_keys(key: Array, num_envs: int) -> Array:
    """uint32[E, 2], in the `train` split."""
    root = independent_streams(key, 1)[0]
    first = (root[0] >> 2) + jnp.arange(num_envs, dtype=np.uint32)
    return training_key(jnp.stack([first, jnp.full_like(first, root[1])], axis=1))


class Runner(struct.PyTreeNode):
    """An environment's modes as a pytree, so that `jit` shares code between equal ones."""

    settings: Settings
    packed: bool = struct.field(pytree_node=False, default=False)

    @staticmethod
    def of(env: Env, packed: bool = False) -> "Runner":
        return Runner(env._settings, packed)

    def with_max_steps(self, max_steps: Any) -> "Runner":
        return self.replace(settings=self.settings.replace(max_steps=max_steps))

    def start(self, source: Source, keys: Array) -> BatchedState:
        """An episode for each key of uint32[E, 2]."""
        return BatchedState(stored.with_blank_tally(source.started(keys)), keys, source)

    def start_on(self, scenarios: Scenario, sizes: Sizes) -> BatchedState:
        """An episode for each of E valid scenarios, with none to follow it."""
        ids = jnp.arange(len(scenarios.public.tolerance_hint), dtype=np.int32)
        words = started_on(scenarios, ids, jnp.ones_like(ids, bool), sizes)
        keys = jnp.zeros((len(ids), 2), np.uint32)
        return BatchedState(stored.with_blank_tally(words), keys, None)

    def step(self, state: BatchedState, actions: Array) -> tuple[BatchedState, BatchedTimeStep]:
        return self.reset_finished(*self.advance(state, actions))

    def advance(self, state: BatchedState, actions: Array) -> tuple[BatchedState, Array]:
        """One tick and float32[E] rewards. A finished episode stays as it is and pays 0."""
        batch, paid = steps.played(self.settings, state.stored, actions)
        return state.replace(stored=batch), paid

    def reset_finished(
        self,
        state: BatchedState,
        paid: Array | None,
        key_of: Callable[[Array], Array] | None = None,
    ) -> tuple[BatchedState, BatchedTimeStep]:
        """The auto-reset. A row's next key counts up from its last, unless `key_of` derives it."""
        last = self.timestep(state, paid)
        finished = last.terminated | last.truncated
        if key_of is None:
            state = state.replace(keys=next_keys(state.keys, finished))
        state = self.restart(state, finished, key_of)
        observation, mask = self._shown(state)
        return state, last.replace(observation=observation, action_mask=mask)

    def restart(
        self, state: BatchedState, chosen: Array, key_of: Callable[[Array], Array] | None = None
    ) -> BatchedState:
        """The rows of bool[E] begin the scenario of their key, or of `key_of` their key."""

        def start(keys: Array) -> stored.Words:
            return state.source.started(keys if key_of is None else jax.vmap(key_of)(keys))

        return state.replace(stored=restarts.restarted(state.stored, chosen, state.keys, start))

    def timestep(self, state: BatchedState, paid: Array | None = None) -> BatchedTimeStep:
        """Of the episodes as they stand, finished or not."""
        observation, mask = self._shown(state)
        outcome = steps.outcome(self.settings, state.stored)
        return BatchedTimeStep(
            observation=observation,
            action_mask=mask,
            reward=jnp.zeros(len(mask), jnp.float32) if paid is None else paid,
            final_observation=observation,
            **outcome._asdict(),
        )

    def _shown(self, state: BatchedState) -> tuple[Any, Array]:
        observe = steps.packed_observation if self.packed else steps.observed
        return observe(self.settings, state.stored), steps.action_mask(self.settings, state.stored)


def plain(state: BatchedState) -> PlainBatch:
    episodes, ids = to_rows(in_lanes(_from_words, None, stored.unpadded(state.stored.words)))
    return PlainBatch(with_tally(episodes, state.stored.tally), ids, state.keys)


def of_each_episode(function: Callable[[State], Any], state: BatchedState) -> Any:
    """What `function` gives for every episode, in columns: its arrays end in [E]."""

    def of_words(_: None, own: tuple[stored.Words, Array]) -> Any:
        return function(with_tally(stored.from_words(own[0]).state, own[1]))

    batch = state.stored
    return in_lanes(of_words, None, (stored.unpadded(batch.words), kept(to_lanes(batch.tally))))


def from_plain(rows: PlainBatch, source: Source | None) -> BatchedState:
    own = to_lanes(Episode(with_tally(rows.episodes, None), rows.scenario_ids))
    batch = Stored(stored.padded(in_lanes(_to_words, None, own)), rows.episodes.evidence.tally)
    return BatchedState(batch, rows.keys, source)


def _from_words(_: None, words: stored.Words) -> Episode:
    return stored.from_words(words)


def _to_words(_: None, episode: Episode) -> stored.Words:
    return stored.to_words(episode)
