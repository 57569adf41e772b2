"""Graphs as uint32[N]: for each component, the set of those that depend on it."""

import jax
from jax import Array

from bdr_jax.core import bits, lanes


def dependants_of(members: Array, dependants: Array) -> Array:
    """All that depend directly on one of `members`."""
    return lanes.union(bits.when(lanes.unpack(members, len(dependants)), dependants))


def closure(dependants: Array) -> Array:
    """Each component with all that depend on it, however indirectly."""
    size = len(dependants)

    def pass_through(via: Array, reach: Array) -> Array:
        return reach | bits.when(bits.has(reach, via), reach[via])

    itself = bits.only(lanes.places(size, dependants[0]))
    return jax.lax.fori_loop(0, size, pass_through, dependants | itself)


def with_edge(reach: Array, source: Array, target: Array) -> Array:
    """The closure once `target` depends on `source`; a negative source adds nothing."""
    return reach | bits.when(bits.has(reach, source), lanes.pick(reach, target))


def transposed(graph: Array) -> Array:
    """The graph with every edge turned round."""
    return lanes.pack(bits.has(graph[:, None], lanes.places(len(graph), graph[0])))
