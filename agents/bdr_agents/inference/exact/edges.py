"""The E = 1 + N(N - 1) hypotheses about the undiscovered edge: none, and then each ordered pair."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import matmul, normalised
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE


class EveryEdge:
    def __init__(self, size: int) -> None:
        self.size = size
        ends = np.nonzero(~np.eye(size, dtype=bool))
        self.source, self.target = (np.r_[NONE, end].astype(np.int32) for end in ends)

    def reach(self, reach: Array) -> Array:
        """[N] sets -> [N, E]: the closure with each edge added."""
        return reach[:, None] | bits.when(bits.has(reach[:, None], self.source), reach[self.target])

    def from_site(self, reach: Array, present: Array) -> Array:
        """float32[N, E]: uniform over the edges from each component to one unrelated to it."""
        source, target = self.source, self.target
        unrelated = ~bits.has(reach[source], target) & ~bits.has(reach[target], source)
        unrelated &= present[source] & present[target]
        widens = (source == np.arange(self.size)[:, None]) & unrelated[None]
        return widens / jnp.maximum(jnp.sum(widens, axis=1, keepdims=True), 1)

    def stray(self, reach: Array, present: Array, chance: Array) -> Array:
        """float32[1, E]: the prior of an edge that is drawn with no regard to the fault."""
        edges = normalised(jnp.sum(self.from_site(reach, present), axis=0))
        return (chance * edges).at[0].set(1 - chance)[None]

    def pairs(self, edges: Array) -> tuple[Array, Array]:
        """float32[E] as float32[N, N], and summed for each source or none, float32[N + 1]."""
        size = self.size
        by_pair = np.zeros((size, size), np.int32)
        by_pair[self.source[1:], self.target[1:]] = np.arange(1, self.source.size)
        is_source = self.source[:, None] % (size + 1) == np.arange(size + 1)
        return edges[by_pair] * (by_pair > 0), matmul(edges, np.float32(is_source))

    def touching(self, weights: Array, asked: Array) -> Array:
        """float32[T, rows]: the weight in each row of the edges with an end at each of `asked`."""
        ends = (self.source[None] == asked[:, None]) | (self.target[None] == asked[:, None])
        return matmul(ends * 1.0, weights.T)


hypotheses = functools.cache(EveryEdge)
