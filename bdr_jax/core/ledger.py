"""How the ledger keeps the answers."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits, lanes
from bdr_jax.core.legality import Move, is_query
from bdr_jax.core.staging import staged
from bdr_jax.core.state import Evidence
from bdr_jax.core.tables import Reading, Verb


class Answer(struct.PyTreeNode):
    """What one action learnt; nothing unless `verb` is a sensor."""

    verb: Array  # int32[]
    asked: Array  # set of components
    yes: Array  # set: those of them whose answer is yes
    kind_bit: Array  # bool[]: what a probe adds to a yes
    problem: Array  # bool[]: what `query_validation` says


class _Votes(NamedTuple):
    """Where a tick changes the tally. Each array is a uint8 that holds eight members of a set."""

    rows: Array
    columns: list[Array]
    yes_rows: Array
    yes_columns: list[Array]
    kept_rows: Array


def repeats_query(evidence: Evidence, move: Move) -> Array:
    fresh = bits.has(lanes.pick(evidence.fresh, move.verb), move.argument)
    validates = move.verb == Verb.QUERY_VALIDATION
    return is_query(move) & jnp.where(validates, evidence.validation_fresh, fresh)


def cells_asked(verb: Array, components: Array, said_yes: Array) -> Array:
    """[7] sets: what an action about `components` answers, by `Reading`."""
    reading = lanes.places(len(Reading), verb)
    tells_kind = (verb == Verb.PROBE_STATE) & said_yes
    return bits.when(
        jnp.where(reading == Reading.PROBE_KIND, tells_kind, reading == verb), components
    )


def recorded(evidence: Evidence, answer: Answer, event: Array, new_fault: Array) -> Evidence:
    """The ledger after a tick. An event redraws the noise; edges have none, so they stay fresh."""
    reading = lanes.places(len(Reading), answer.verb)
    is_noisy = reading != Reading.DEPENDENCY
    asked = cells_asked(answer.verb, answer.asked, answer.yes != 0)
    yes = bits.when((reading != Reading.PROBE_KIND) | answer.kind_bit, asked & answer.yes)
    validates = answer.verb == Verb.QUERY_VALIDATION
    validation = jnp.where(answer.verb == Verb.EXECUTE, 0, evidence.validation)
    return Evidence(
        asked=evidence.asked | asked,
        yes=evidence.yes & ~asked | yes,
        fresh=bits.when(~(is_noisy & event), evidence.fresh | asked),
        tally=_tallied(evidence, answer, new_fault),
        validation=jnp.where(validates, jnp.where(answer.problem, 1, -1), validation),
        validation_fresh=(evidence.validation_fresh | validates) & ~event,
    )


def _tallied(evidence: Evidence, answer: Answer, new_fault: Array) -> Array:
    """The cells are one flat run of bytes here, which vectorises far better than a table."""
    tally, kind = evidence.tally, Reading.PROBE_KIND
    size = tally.shape[-1]
    row, column = np.divmod(np.arange(len(Reading) * size), size)

    def votes(fresh: Array, answer: Answer, new_fault: Array) -> _Votes:
        # A probe's yes and its kind bit are about one component, but either may be a repeat.
        own = bits.when(answer.verb < kind, answer.asked & ~lanes.pick(fresh, answer.verb))
        tells_kind = (answer.verb == Verb.PROBE_STATE) & (answer.yes & ~fresh[kind] != 0)
        return _Votes(
            rows=(
                bits.when(own != 0, bits.only(answer.verb)) | bits.when(tells_kind, bits.only(kind))
            ).astype(np.uint8),
            yes_rows=~bits.when(~answer.kind_bit, bits.only(kind)).astype(np.uint8),
            kept_rows=jnp.where(new_fault, bits.only(Reading.DEPENDENCY), ~bits.EMPTY).astype(
                np.uint8
            ),
            columns=bits.bytes_of(jnp.where(own != 0, own, answer.yes), size),
            yes_columns=bits.bytes_of(answer.yes, size),
        )

    def added(tally: Array, votes: _Votes) -> Array:
        votes = jax.tree.map(lambda byte: byte[..., None], votes)
        is_new = bits.in_bytes([votes.rows], row) & bits.in_bytes(votes.columns, column)
        is_yes = bits.in_bytes([votes.yes_rows], row) & bits.in_bytes(votes.yes_columns, column)
        tally += is_new * jnp.where(is_yes, np.int8(1), np.int8(-1))
        return tally * bits.in_bytes([votes.kept_rows], row)

    flat = tally.reshape(*tally.shape[:-2], -1)
    return staged(added, flat, staged(votes, evidence.fresh, answer, new_fault)).reshape(
        tally.shape
    )
