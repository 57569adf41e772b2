"""A rough ranking of the components as sites, from the answers about them and their dependants.

Each is weighed as if it held the only fault, and then compared with its relatives.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from bdr_agents.ppo.tracking.notes import ANSWER
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.tables import Reading

_COARSE = 2  # Bits of the evidence that sums over many components leave out.
_LEVEL_BITS = 4
_SCORE_BITS = 8


class Suspicion(NamedTuple):
    """[N] each. Numbers are int32, in the unit of the evidence."""

    level: Array  # For its own symptoms.
    support: Array  # The sum of the levels below it.
    score: Array  # Both, with what was asked of it as a site.
    outdone: Array  # A component above it scores as much.
    peak: Array  # It scores more than all its relatives.
    second: Array  # It would, were it not for the peaks.

    @staticmethod
    def of(evidence: Array, below: Set, may_be_site: Array) -> "Suspicion":
        evidence = evidence.astype(jnp.int32)
        level = evidence[Reading.ALARM] + evidence[Reading.METRICS]
        support = _summed_over(below, level)
        score = level + support + evidence[Reading.COMPONENT] + evidence[Reading.PROBE]
        higher = _higher(jnp.clip(score >> _COARSE, 0, 2**_SCORE_BITS - 1))

        def best_of(rivals: Array) -> tuple[Array, Array]:
            outdone = is_among(below & ~higher, rivals)
            return outdone, rivals & ~outdone & (how_many(below & higher, rivals) == 0)

        rivals = may_be_site & (score > 0) & (evidence[Reading.PROBE] >= 0)
        outdone, peak = best_of(rivals)
        return Suspicion(level, support, score, outdone, peak, best_of(rivals & ~peak)[1])

    @property
    def promise(self) -> Array:
        """Flatter than the score, so that one large fault leaves room in a list for the others."""
        flat = jnp.clip(self.score, -3 * ANSWER, 3 * ANSWER)
        flat += jnp.clip(self.score, 0, 16 * ANSWER) >> 3
        return flat + ANSWER // 2 * (3 * self.peak + 4 * self.second - 3 * self.outdone)


def how_many(related: Set, flags: Array) -> Array:
    """int32[N]: of each component's relatives, [N] sets, those that are flagged."""
    return bits.count(related & bits.pack(flags))


def is_among(related: Set, flags: Array) -> Array:
    """bool[N]: it is among the relatives of a component that is flagged."""
    return bits.unpack(bits.union(bits.when(flags, related)), len(flags))


def _summed_over(related: Set, level: Array) -> Array:
    """Bit by bit, which takes N operations on sets where the plain sum takes N * N."""
    middle = 2 ** (_LEVEL_BITS - 1)
    coarse = jnp.clip((level + 2 ** (_COARSE - 1) >> _COARSE) + middle, 0, 2 * middle - 1)
    total = sum(how_many(related, coarse >> bit & 1 != 0) << bit for bit in range(_LEVEL_BITS))
    return total - middle * bits.count(related) << _COARSE


def _higher(scores: Array) -> Set:
    """[N] sets: the components that score more than each. Likewise, from the lowest bit up."""
    higher: Set = bits.EMPTY
    for bit in range(_SCORE_BITS):
        has_bit = scores >> bit & 1 != 0
        others = bits.pack(has_bit)[None]
        higher = bits.where(has_bit, others & higher, others | higher)
    return higher
