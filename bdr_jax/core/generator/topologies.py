"""Draws the documented graph."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.generator.knobs import Knobs
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.ops.chance import Draws, below
from bdr_jax.core.scenario import Terms
from bdr_jax.core.tables import Topology

_CALL_CHANCES = (85, 30, 10)  # Of a service's first, second and third dependency.
_EXPOSED_CHANCE = 60  # That a gateway calls a service which nothing else calls.


def draw_graph(knobs: Knobs, topology: Array, terms: Terms, draws: Draws, optional: Draws) -> Set:
    """[N] sets: the dependants of each component. `optional` serves what a config may leave off."""
    size = knobs.num_components
    own = size if terms.num_components is None else terms.num_components
    index = np.arange(size, dtype=np.int32)
    width = jnp.minimum(draws.within(knobs.topology_width), own // 2)
    words = draws.words((size,))

    def any_later(word: Array) -> Set:
        return bits.only(index + 1 + below(word, own - 1 - index), size)

    # Diamonds and layers repeat with the same period. This is `index % (width + 1)`, with one
    # division in place of N.
    inverse = 2**16 // (width + 1) + 1
    place = index - (index * inverse >> 16) * (width + 1)
    next_block = index - place + width + 1
    shapes = {
        Topology.LINEAR: bits.only(index + width, size),
        Topology.FAN_OUT: bits.run(width * index + 1, width, size),
        Topology.DIAMOND: bits.where(
            place == 0, bits.run(index + 1, width, size), bits.only(next_block, size)
        ),
        Topology.LAYERED: bits.only(index + width + 1, size)
        | (bits.run(next_block, width + 1, size) & words),
        Topology.RANDOM: any_later(words) | bits.when(words & 1, any_later(words << 12)),
    }
    if len(knobs.topology_weights) > Topology.SERVICES:
        shapes[Topology.SERVICES] = _services(size, own, optional)
    graph = shapes[Topology.LINEAR]
    for name, shape in shapes.items():
        graph = bits.where(topology == name, shape, graph)
    has_extra = draws.happens(knobs.extra_edge_chance, (size,))
    graph |= bits.when(has_extra, any_later(draws.words((size,))))
    # The last two get no dependants, so there is always room for an edge that widens a reach.
    graph = bits.when(index < own - 2, graph & terms.present(size))
    if knobs.cycle_chance is not None:
        graph |= _calls_back(graph & bits.first(own - 2, size), knobs.cycle_chance, optional)
    return graph


def _services(size: int, own: Array | int, draws: Draws) -> Set:
    """Data stores come first, then services, and last two gateways.

    A service favours the earliest components, which gives a few of them most of the dependants.
    """
    index = np.arange(size, dtype=np.int32)
    needs = bits.first(0 * index, size)
    for chance in _CALL_CHANCES:
        evenly = below(draws.words((size,)), 256)
        callee = bits.only(evenly * evenly * index >> 16, size)
        needs |= bits.when(draws.happens(chance, (size,)), callee)
    is_service = (index > own // 6) & (index < own - 2)
    graph = graphs.transposed(bits.when(is_service, needs))
    is_isolated = ~is_service | (needs == 0)
    is_exposed = (graph == 0) & (is_isolated | draws.happens(_EXPOSED_CHANCE, (size,)))
    gateway = own - 1 - draws.happens(30, (size,))
    return graph | bits.when(is_exposed, bits.only(gateway, size))


def _calls_back(graph: Set, chance: Array, draws: Draws) -> Set:
    """The edges by which a component comes to depend on one of its own dependants."""
    size = len(graph)
    caller = bits.nth(graph, below(draws.words((size,)), bits.count(graph)))
    calls_back = draws.happens(chance, (size,)) & (graph != 0)
    return graphs.transposed(bits.when(calls_back, bits.only(caller, size)))
