"""Episodes as a batch stores them, in three arrays."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core._engine.packing import Packing, join
from bdr_jax.core.fields import Field, Sizes, declared
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import State

_SCENARIO_ID = Field(np.int32, 0, 2**31 - 1)
_CACHE_LINE_WORDS = 16


class Words(struct.PyTreeNode):
    """One episode but for its tally. A batch has an episode in each lane, so it adds [E]."""

    sizes: Sizes = struct.field(pytree_node=False)
    fixed: Array  # uint32[K]: what no step changes
    progress: Array  # uint32[L]


class Stored(NamedTuple):
    words: Words  # `padded`
    tally: Array  # int8[E, R, N]: no rule reads it, so it lies as the observation shows it


class Episode(NamedTuple):
    state: State
    scenario_id: Array  # int32[]


def to_words(episode: Episode) -> Words:
    sizes = episode.state.sizes
    fixed = _fixed_packing(sizes).words(_fixed_part(episode))
    return Words(sizes, join(fixed), join(progress_words(episode.state)))


def from_words(words: Words) -> Episode:
    """With a blank tally."""
    of_progress = progress_packing(words.sizes)
    scenario, reach, scenario_id = fixed_fields(words.sizes, words.fixed)
    state = of_progress.record(of_progress.split(words.progress))
    state = with_tally(state, jnp.zeros((words.sizes.sensors.rows, len(reach)), np.int8))
    return Episode(state.replace(scenario=scenario, reach=reach), scenario_id)


def fixed_fields(sizes: Sizes, fixed: Array) -> tuple[Scenario, Set, Array]:
    """From uint32[K], the scenario, its reach and its id."""
    packing = _fixed_packing(sizes)
    return packing.record(packing.split(fixed))


def with_blank_tally(words: Words) -> Stored:
    shape = (words.progress.shape[1], words.sizes.sensors.rows, words.sizes.components)
    return Stored(padded(words), jnp.zeros(shape, np.int8))


def padded(words: Words) -> Words:
    """Runs that lie a power of two apart evict one another from a CPU's cache."""
    spare = _CACHE_LINE_WORDS if on_cpu() else 0
    return words.replace(fixed=jnp.pad(words.fixed, ((0, 0), (0, spare))))


def unpadded(words: Words) -> Words:
    return words.replace(fixed=words.fixed[:, : words.progress.shape[1]])


def progress_words(state: State) -> list[Array]:
    return progress_packing(state.sizes).words(_progress_part(state))


def with_tally(record: Any, tally: Array | None) -> Any:
    """Of a `State` or a `Sight`."""
    return record.replace(evidence=record.evidence.replace(tally=tally))


@functools.cache
def progress_packing(sizes: Sizes) -> Packing:
    return Packing.of(_progress_part(declared(State, sizes)))


@functools.cache
def _fixed_packing(sizes: Sizes) -> Packing:
    return Packing.of(_fixed_part((declared(State, sizes), _SCENARIO_ID)))


def _fixed_part(episode: tuple[State, Any]) -> tuple[Any, ...]:
    state, scenario_id = episode
    return state.scenario, state.reach, scenario_id


def _progress_part(state: State) -> State:
    return with_tally(state, None).replace(scenario=None, reach=None)
