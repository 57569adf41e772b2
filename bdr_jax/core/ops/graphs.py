"""Graphs as uint32[N]: for each component, the set of those that depend on it."""

import jax
import numpy as np
from jax import Array

from bdr_jax.core.ops import bits
from bdr_jax.core.ops.devices import on_cpu


def dependants_of(members: Array, dependants: Array) -> Array:
    """All that depend directly on one of `members`, for sets of any shape."""
    return bits.union(bits.when(bits.unpack(members, len(dependants)), dependants))


def closure(dependants: Array) -> Array:
    """Each component with all that depend on it, however indirectly."""
    if not on_cpu():
        return closure_by_doubling(dependants)

    def pass_through(via: Array, reach: Array) -> Array:
        return reach | bits.when(bits.has(reach, via), reach[via])

    size = len(dependants)
    return jax.lax.fori_loop(0, size, pass_through, dependants | bits.only(np.arange(size)))


def closure_by_doubling(dependants: Array) -> Array:
    """Doubling the length of the paths is more arithmetic, in a few kernels and with no loop."""
    reach = dependants | bits.only(np.arange(len(dependants)))
    for _ in range((len(dependants) - 2).bit_length()):
        reach = dependants_of(reach, reach)
    return reach


def documented_closure(dependants: Array) -> Array:
    """`closure` in one pass, which will do when every edge runs to a higher number."""
    reach = bits.only(np.arange(len(dependants)))
    for via in range(len(dependants) - 1):
        reach |= bits.when(bits.has(reach, via), dependants[via])
    return reach


def with_edge(reach: Array, source: Array, target: Array) -> Array:
    """The closure once `target` depends on `source`; a negative source adds nothing."""
    return reach | bits.when(bits.has(reach, source), reach[target])


def transposed(graph: Array) -> Array:
    """The graph with every edge turned round."""
    return bits.pack(bits.has(graph, np.arange(len(graph))[:, None]))
