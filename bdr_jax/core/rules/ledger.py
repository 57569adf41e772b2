"""How the ledger keeps the answers."""

from typing import Annotated

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core.fields import COMPONENTS
from bdr_jax.core.ops import bits
from bdr_jax.core.rules.legality import Move
from bdr_jax.core.rules.sensors import Answer
from bdr_jax.core.state import Evidence
from bdr_jax.core.tables import Reading, Verb


class Votes(struct.PyTreeNode):
    """What a tick adds to the tally, by row. A cell that is in both goes back to 0."""

    yes: Annotated[Array, COMPONENTS, "R"]
    no: Annotated[Array, COMPONENTS, "R"]


def repeats_query(evidence: Evidence, move: Move) -> Array:
    fresh = bits.has(evidence.fresh[move.verb], move.argument)
    validates = move.verb == Verb.QUERY_VALIDATION
    return move.is_query & jnp.where(validates, evidence.validation_fresh, fresh)


def recorded(evidence: Evidence, move: Move, answer: Answer) -> Evidence:
    validates = move.verb == Verb.QUERY_VALIDATION
    validation = jnp.where(move.verb == Verb.EXECUTE, 0, evidence.validation)
    return evidence.replace(
        asked=evidence.asked | answer.asked,
        yes=evidence.yes & ~answer.asked | answer.yes,
        fresh=evidence.fresh | answer.asked,
        validation=jnp.where(validates, jnp.where(answer.finds_problem, 1, -1), validation),
        validation_fresh=evidence.validation_fresh | validates,
    )


def aged(evidence: Evidence, event: Array) -> Evidence:
    """An event redraws the noise. Edges have none, so they stay fresh."""
    return evidence.replace(
        fresh=bits.when(~(_is_noisy(evidence) & event), evidence.fresh),
        validation_fresh=evidence.validation_fresh & ~event,
    )


def votes_of(before: Evidence, answer: Answer, new_fault: Array) -> Votes:
    """The tally takes answers that are not repeats. A new fault voids it, but for the edges."""
    independent = answer.asked & ~before.fresh
    void = bits.when(_is_noisy(before) & new_fault, bits.first(before.tally.shape[-1]))
    return Votes(independent & answer.yes | void, independent & ~answer.yes | void)


def _is_noisy(evidence: Evidence) -> np.ndarray:
    """bool[R]."""
    return np.arange(len(evidence.fresh)) != Reading.DEPENDENCY


def tallied(tally: Array, yes: Array, no: Array) -> Array:
    """Cell by cell: an int8, and two bools that say whether it is in each set of `Votes`."""
    return jnp.where(yes & no, np.int8(0), tally + yes.astype(np.int8) - no.astype(np.int8))
