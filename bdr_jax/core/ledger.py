"""How the ledger keeps the answers.

The cells are worked on as one flat row of bytes, which vectorises far better than a table.
"""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits
from bdr_jax.core.legality import Move, is_query
from bdr_jax.core.staging import staged
from bdr_jax.core.state import Ledger
from bdr_jax.core.tables import Reading, Verb


class Answer(struct.PyTreeNode):
    """What one action learnt; nothing unless `verb` is a sensor."""

    verb: Array  # int32[]
    asked: Array  # set of components
    yes: Array  # set: those of them whose answer is yes
    kind_bit: Array  # bool[]: what a probe adds to a yes
    problem: Array  # bool[]: what `query_validation` says


def repeats_query(ledger: Ledger, move: Move) -> Array:
    validates = move.verb == Verb.QUERY_VALIDATION
    fresh = jnp.where(validates, ledger.validation_fresh, ledger.fresh[move.verb, move.argument])
    return is_query(move) & fresh


def rows_asked(verb: Array, said_yes: Array) -> Array:
    """The set of `Reading` that an action answers."""
    own_row = bits.only(verb) & bits.first(Reading.PROBE_KIND)
    return own_row | bits.when((verb == Verb.PROBE_STATE) & said_yes, bits.only(Reading.PROBE_KIND))


def cells(rows: Array, columns: Array, size: int) -> Array:
    """bool[7 * N]: where a set of rows meets a set of components."""
    column = np.tile(np.arange(size), len(Reading))
    return _in_rows(rows, size) & bits.has_any(columns, column)


def _in_rows(rows: Array, size: int) -> Array:
    return bits.has_any(rows, np.repeat(np.arange(len(Reading)), size))


def recorded(ledger: Ledger, answer: Answer, event: Array, new_fault: Array) -> Ledger:
    """The ledger after a tick. An event redraws the noise; edges have none, so they stay fresh."""
    shape = ledger.answers.shape
    rows = rows_asked(answer.verb, answer.yes != 0)
    yes_rows = ~bits.when(~answer.kind_bit, bits.only(Reading.PROBE_KIND))
    noisy_rows = ~bits.only(Reading.DEPENDENCY)
    stale_rows, cleared_rows = bits.when(event, noisy_rows), bits.when(new_fault, noisy_rows)
    tables = [table.ravel() for table in (ledger.answers, ledger.tally, ledger.fresh)]
    answers, tally, fresh = staged(
        _entered, *tables, rows, answer.asked, yes_rows, answer.yes, stale_rows, cleared_rows
    )
    validates = answer.verb == Verb.QUERY_VALIDATION
    validation = jnp.where(answer.verb == Verb.EXECUTE, 0, ledger.validation)
    return Ledger(
        answers=answers.reshape(shape),
        tally=tally.reshape(shape),
        fresh=fresh.reshape(shape),
        validation=jnp.where(validates, jnp.where(answer.problem, 1, -1), validation),
        validation_fresh=(ledger.validation_fresh | validates) & ~event,
    )


def _entered(
    answers: Array,
    tally: Array,
    fresh: Array,
    rows: Array,
    columns: Array,
    yes_rows: Array,
    yes_columns: Array,
    stale_rows: Array,
    cleared_rows: Array,
) -> tuple[Array, Array, Array]:
    size = answers.size // len(Reading)
    asked = cells(rows, columns, size)
    answer = jnp.where(cells(yes_rows, yes_columns, size), np.int8(1), np.int8(-1))
    return (
        jnp.where(asked, answer, answers),
        (tally + answer * (asked & ~fresh)) * ~_in_rows(cleared_rows, size),
        (fresh | asked) & ~_in_rows(stale_rows, size),
    )
