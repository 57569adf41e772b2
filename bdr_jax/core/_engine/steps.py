"""Plays and shows a stored batch."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_jax.core._engine import rows
from bdr_jax.core._engine.lanes import in_lanes
from bdr_jax.core._engine.packing import Packing
from bdr_jax.core._engine.staging import kept
from bdr_jax.core._engine.stored import (
    Stored,
    Words,
    from_words,
    progress_packing,
    progress_words,
    unpadded,
    with_tally,
)
from bdr_jax.core.fields import Sizes, declared
from bdr_jax.core.observation import Observation, Sight
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.ops.trees import select
from bdr_jax.core.report import AgentReport, report_if
from bdr_jax.core.rules.episode import Settings, endings, is_finished, play
from bdr_jax.core.rules.legality import Options, mask_of, shown_options
from bdr_jax.core.rules.observing import see, spread_out
from bdr_jax.core.rules.sensors import Votes, tallied


class PackedObservation(struct.PyTreeNode):
    """An observation in few bytes. Its arrays lead with the row."""

    packing: Packing = struct.field(pytree_node=False)
    words: list[Array]
    tally: Array | None  # int8[R, N]


class Outcome(NamedTuple):
    """How each episode stands; every array is [E]."""

    terminated: Array
    truncated: Array
    scenario_id: Array
    report: AgentReport  # Zero unless the episode has finished.


@jax.jit
def played(settings: Settings, batch: Stored, actions: Array) -> tuple[Stored, Array]:
    """One tick, and float32[E] rewards. A finished episode stays as it is and pays 0."""
    sizes = batch.words.sizes
    results = in_lanes(_played, settings, (unpadded(batch.words), actions))
    # Once all that reads the old words has run, XLA writes the new ones over them without a copy.
    words, voted, paid = kept(results)
    progress = jnp.concatenate([word.reshape(-1, len(actions)) for word in words])
    votes = _votes_packing(sizes).record(list(map(rows.written_in_rows, voted)), alike=on_cpu())
    tally = rows.table(tallied, sizes.components, votes.yes, votes.no, onto=batch.tally)
    return Stored(batch.words.replace(progress=progress), tally), paid


def _played(settings: Settings, own: tuple[Words, Array]) -> tuple[list[Array], list[Array], Array]:
    words, action = own
    state = from_words(words).state
    after, votes, paid = play(settings, state, action)
    voted = _votes_packing(words.sizes).words(votes)
    unchanged = progress_packing(words.sizes).split(words.progress)
    return select(
        is_finished(settings, state),
        (unchanged, list(map(jnp.zeros_like, voted)), jnp.zeros_like(paid)),
        (progress_words(after), voted, paid),
    )


def _votes_packing(sizes: Sizes) -> Packing:
    return Packing.of(declared(Votes, sizes))


@jax.jit
def outcome(settings: Settings, batch: Stored) -> Outcome:
    return in_lanes(_outcome, settings, unpadded(batch.words))


def _outcome(settings: Settings, words: Words) -> Outcome:
    state, scenario_id = from_words(words)
    terminated, truncated = endings(settings, state)
    summary = report_if(terminated | truncated, state, settings.weights)
    return Outcome(terminated, truncated, scenario_id, summary)


@jax.jit
def observed(settings: Settings, batch: Stored) -> Observation:
    if on_cpu():  # There it is quicker to turn a few words into rows than many fields.
        return unpacked(packed_observation(settings, batch))
    sight = jax.tree.map(rows.written_in_rows, in_lanes(_seen, settings, unpadded(batch.words)))
    return _spread_out(sight, _shown_tally(settings, batch))


@jax.jit
def packed_observation(settings: Settings, batch: Stored) -> PackedObservation:
    packing = Packing.of(_sight_fields(settings, batch.words.sizes))
    words = packing.words(in_lanes(_seen, settings, unpadded(batch.words)))
    words = list(map(rows.written_in_rows, packing.narrowed(words)))
    return PackedObservation(packing, words, _shown_tally(settings, batch))


def unpacked(packed: PackedObservation) -> Observation:
    """Under any leading axes."""
    sight = packed.packing.record(packed.words, alike=on_cpu())
    return jax.tree.map(rows.written_flat, _spread_out(sight, packed.tally))


def _seen(settings: Settings, words: Words) -> Sight:
    return with_tally(see(from_words(words).state, settings.observation), None)


def _shown_tally(settings: Settings, batch: Stored) -> Array | None:
    return None if settings.observation == "stream" else batch.tally


def _spread_out(sight: Sight, tally: Array | None) -> Observation:
    return spread_out(with_tally(sight, tally), rows.table)


@jax.jit
def action_mask(settings: Settings, batch: Stored) -> Array:
    """bool[E, A]."""
    options = kept(in_lanes(_options, settings, unpadded(batch.words)))
    return mask_of(batch.words.sizes.space, options)


def _options(settings: Settings, words: Words) -> Options:
    state = from_words(words).state
    return shown_options(state, is_finished(settings, state))


def _sight_fields(settings: Settings, sizes: Sizes) -> Sight:
    fields = with_tally(declared(Sight, sizes), None)
    return fields if settings.observation == "full" else fields.replace(truth=None)
