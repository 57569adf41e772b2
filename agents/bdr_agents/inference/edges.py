"""The E hypotheses about the one edge that is still undiscovered. The first is that there is none.

Weights have a column for each, and a row for each site: float32[N, E] for a live fault, and
float32[M, E] for one that a change has cured. `sites` is int32[R], the site of each row.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import matmul
from bdr_jax.core.columns import kept
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.tables import NONE

_FROM_BELOW = 0.1  # The share of the edges that spread a fault which do not start at its site.


class Finding(NamedTuple):
    """What one action showed of the undocumented edges."""

    looked: Set  # The component that it inspected for the first time, if any.
    inspected: Set  # All so far.
    new: Set  # [N]: edges that were unknown before
    reach: Set  # [N]: the closure of all that are known now


class Update(NamedTuple):
    """How weights change with a finding: to `confirmed` times the next edge's prior, if there
    is a new edge, and then by `possible`."""

    confirmed: Callable[[Array, Array], Array]  # From weights and their sites to float32[R, 1].
    possible: Callable[[Array], Array]  # From sites to float32[R or 1, E].
    named: Array  # int32[]: a hypothesis that names a new edge


class EveryEdge:
    """E = 1 + N(N - 1): one hypothesis for each ordered pair, which makes the filter exact."""

    def __init__(self, size: int) -> None:
        self.size = size
        ends = np.nonzero(~np.eye(size, dtype=bool))
        self.source, self.target = (np.r_[NONE, end].astype(np.int32) for end in ends)

    def reach(self, reach: Set) -> Set:
        """[N] sets -> [N, E]: the closure with each edge added."""
        return reach[:, None] | bits.when(bits.has(reach[:, None], self.source), reach[self.target])

    def degrades(self, reach: Set, component: Array) -> Array:
        """bool[N + 1, E], given `reach` as above with an empty last row."""
        return bits.has(reach, component)

    def masked_by(self, reach: Set, component: Array) -> Set:
        """[N + 1 or 1, E] sets: what a change hides, given `reach` as above."""
        return reach[component][None]

    def from_site(self, reach: Set, present: Array) -> Array:
        """float32[N, E]: uniform over the edges from each component to one unrelated to it."""
        source, target = self.source, self.target
        unrelated = ~bits.has(reach[source], target) & ~bits.has(reach[target], source)
        unrelated &= present[source] & present[target]
        widens = (source == np.arange(self.size)[:, None]) & unrelated[None]
        return widens / jnp.maximum(jnp.sum(widens, axis=1, keepdims=True), 1)

    def stray(self, reach: Set, present: Array, chance: Array) -> Array:
        """float32[N or 1, E]: the prior of an edge that is drawn with no regard to the fault."""
        edges = normalised(jnp.sum(self.from_site(reach, present), axis=0))
        return (chance * edges).at[0].set(1 - chance)[None]

    def update(self, finding: Finding) -> Update:
        inspected = finding.inspected
        possible = ~(bits.has(inspected, self.source) | bits.has(inspected, self.target))
        is_new = bits.has(finding.new[self.source], self.target)
        named = jnp.argmax(is_new)
        return Update(
            lambda weights, _: jnp.any(is_new) * weights[:, named, None],
            lambda _: possible[None],
            named,
        )

    def at_new_sites(self, live: Array, stray: Callable[[], Array]) -> Array:
        """The weights of a fault that has just woken, from those of the edges as they stood."""
        return live

    def by_source(self, values: Array, sites: Array) -> Array:
        """From a value for each source and a last for none, to float32[R or 1, E]."""
        return values[self.source][None]

    def pairs(self, live: Array, cured: Array, sites: Array) -> tuple[Array, Array]:
        """The chance of each edge, float32[N, N], and of each source or none, float32[N + 1]."""
        size, edges = self.size, live.sum(axis=0) + cured.sum(axis=0)
        by_pair = np.zeros((size, size), np.int32)
        by_pair[self.source[1:], self.target[1:]] = np.arange(1, self.source.size)
        is_source = self.source[:, None] % (size + 1) == np.arange(size + 1)
        return edges[by_pair] * (by_pair > 0), matmul(edges, np.float32(is_source))

    def touching(self, weights: Array, asked: Array) -> Array:
        """float32[T, R]: the weight in each row of the edges with an end at each of `asked`."""
        ends = (self.source[None] == asked[:, None]) | (self.target[None] == asked[:, None])
        return matmul(ends * 1.0, weights.T)


class ByTarget(EveryEdge):
    """E = 1 + N: where an edge spreads the fault to. Every pair would take 67 MB at N = 256.

    Symptoms tell the target of an edge but not its source, which is taken to be the site.
    """

    def __init__(self, size: int) -> None:
        self.size, self.target = size, np.arange(NONE, size, dtype=np.int32)

    def reach(self, reach: Set) -> Set:
        return reach[:, None] | bits.when(self.target != NONE, reach[self.target])

    def degrades(self, reach: Set, component: Array) -> Array:
        by_site = kept(bits.has(reach[:, 0], component))
        is_live = np.arange(self.size + 1) < self.size
        return by_site[:, None] | (is_live[:, None] & kept(jnp.roll(by_site, 1))[None])

    def masked_by(self, reach: Set, component: Array) -> Set:
        own = kept(reach[component])
        covers_site = kept(bits.has(own[0], np.arange(self.size + 1)))
        return bits.where(covers_site[:, None], own, own[0])

    def from_site(self, reach: Set, present: Array) -> Array:
        below = kept(bits.unpack(reach, self.size))
        unrelated = ~(below | below.T) & present[:, None] & present[None]
        widens = kept(jnp.pad(unrelated, ((0, 0), (1, 0))))
        return widens / jnp.maximum(jnp.sum(widens, axis=1, keepdims=True), 1)

    def stray(self, reach: Set, present: Array, chance: Array) -> Array:
        starts_below = chance * bits.count(reach) / jnp.sum(present)
        edges = starts_below[:, None] * self.from_site(reach, present)
        return kept(edges.at[:, 0].set(1 - jnp.sum(edges, axis=1)))

    def update(self, finding: Finding) -> Update:
        from_below = kept(graphs.dependants_of(finding.reach, finding.new))
        fits = jnp.where(
            bits.has(finding.new[:, None], self.target),
            1,
            bits.has(from_below[:, None], self.target)
            * (_FROM_BELOW / bits.count(finding.reach))[:, None],
        )
        is_open = ~bits.has(finding.inspected, self.target)

        def possible(sites: Array) -> Array:
            is_cleared = bits.has(finding.looked, sites)[:, None] & (self.target != NONE)[None]
            return jnp.where(is_cleared, _FROM_BELOW, 1) * is_open[None]

        return Update(
            lambda weights, sites: jnp.sum(weights * fits[sites], axis=1, keepdims=True),
            possible,
            jnp.argmax(bits.has(bits.union(finding.new), self.target)),
        )

    def at_new_sites(self, live: Array, stray: Callable[[], Array]) -> Array:
        return jnp.sum(live, axis=1, keepdims=True) * stray()

    def by_source(self, values: Array, sites: Array) -> Array:
        return jnp.where((self.target == NONE)[None], values[-1], values[sites][:, None])

    def pairs(self, live: Array, cured: Array, sites: Array) -> tuple[Array, Array]:
        at_site = np.arange(self.size)[:, None] == sites[None]
        edges = (live + matmul(at_site * 1.0, cured))[:, 1:]
        sources = jnp.sum(edges, axis=1)
        return edges, jnp.append(sources, jnp.maximum(1 - jnp.sum(sources), 0))

    def touching(self, weights: Array, asked: Array) -> Array:
        is_site = asked[:, None] == np.arange(len(weights))[None]
        return weights.T[1 + asked] + is_site * jnp.sum(weights[:, 1:], axis=1)[None]


@functools.cache
def hypotheses(size: int) -> EveryEdge:
    return EveryEdge(size) if size <= bits.WORD else ByTarget(size)


def normalised(weights: Array) -> Array:
    return weights / jnp.maximum(jnp.sum(weights), 1e-30)
