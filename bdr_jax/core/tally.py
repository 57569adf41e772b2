"""Adds a tick's independent answers to the tally."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import bits, lanes
from bdr_jax.core.sensors import Answer
from bdr_jax.core.staging import staged
from bdr_jax.core.state import State
from bdr_jax.core.tables import Reading, Verb


class _Votes(NamedTuple):
    """Where a tick changes the tally. Each field is a set, as `bits.bytes_of` gives it."""

    rows: list[Array]
    columns: list[Array]
    yes_rows: list[Array]
    yes_columns: list[Array]
    kept_rows: list[Array]


def tallied(state: State, answer: Answer, new_fault: Array) -> Array:
    """int8[7 * N]. A new fault clears it, but for the edges, which no fault changes."""
    return _added(state.display.tally, staged(_votes, state, answer, new_fault))


def _votes(state: State, answer: Answer, new_fault: Array) -> _Votes:
    verb, kind = answer.verb, Reading.PROBE_KIND
    evidence, rows, size = state.evidence, len(Reading), state.size
    # A probe's yes and its kind bit are about one component, but either may be a repeat.
    new = bits.when(verb < kind, answer.asked & ~lanes.pick(evidence.fresh, verb))
    new_kind = (verb == Verb.PROBE_STATE) & (answer.yes & ~evidence.fresh[kind] != 0)
    voting = bits.when(new != 0, bits.only(verb)) | bits.when(new_kind, bits.only(kind))
    kept = jnp.where(new_fault, bits.only(Reading.DEPENDENCY), ~bits.EMPTY)
    return _Votes(
        rows=bits.bytes_of(voting, rows),
        columns=bits.bytes_of(jnp.where(new != 0, new, answer.yes), size),
        yes_rows=bits.bytes_of(~bits.when(~answer.kind_bit, bits.only(kind)), rows),
        yes_columns=bits.bytes_of(answer.yes, size),
        kept_rows=bits.bytes_of(kept, rows),
    )


def _added(cells: Array, votes: _Votes) -> Array:
    row, column = np.divmod(np.arange(cells.shape[-1]), cells.shape[-1] // len(Reading))
    votes = jax.tree.map(lambda byte: byte[..., None], votes)
    is_new = bits.in_bytes(votes.rows, row) & bits.in_bytes(votes.columns, column)
    is_yes = bits.in_bytes(votes.yes_rows, row) & bits.in_bytes(votes.yes_columns, column)
    cells += is_new * jnp.where(is_yes, np.int8(1), np.int8(-1))
    return cells * bits.in_bytes(votes.kept_rows, row)
