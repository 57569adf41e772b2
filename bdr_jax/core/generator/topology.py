"""Draws the documented graph. Every edge runs from a lower to a higher component."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.generator.knobs import Knobs
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import Draws, below
from bdr_jax.core.tables import Topology


def draw_graph(knobs: Knobs, topology: Array, draws: Draws) -> Array:
    """uint32[N]: the documented dependants of each component."""
    size = knobs.num_components
    index = np.arange(size, dtype=np.int32)
    width = jnp.minimum(draws.within(knobs.topology_width), size // 2)
    words = draws.words((size,))

    def any_later(word: Array) -> Array:
        return bits.only(index + 1 + below(word, size - 1 - index))

    # Diamonds and layers repeat with the same period. This is `index % (width + 1)` up to 32, with
    # one division in place of N.
    inverse = 1024 // (width + 1) + 1
    place = index - (index * inverse >> 10) * (width + 1)
    next_block = index - place + width + 1
    shapes = {
        Topology.LINEAR: bits.only(index + width),
        Topology.FAN_OUT: _run(width * index + 1, width),
        Topology.DIAMOND: jnp.where(place == 0, _run(index + 1, width), bits.only(next_block)),
        Topology.LAYERED: bits.only(index + width + 1) | (_run(next_block, width + 1) & words),
        Topology.RANDOM: any_later(words) | bits.when(words & 1, any_later(words << 12)),
    }
    graph = shapes[Topology.LINEAR]
    for name, shape in shapes.items():
        graph = jnp.where(topology == name, shape, graph)
    has_extra = draws.happens(knobs.extra_edge_chance, (size,))
    graph |= bits.when(has_extra, any_later(draws.words((size,))))
    # The last two stay unlinked, so there is always room for an edge that widens a fault's reach.
    return bits.when(index < size - 2, graph & bits.first(size))


def _run(start: Array | np.ndarray, length: Array) -> Array:
    """The set of `length` components from `start` on."""
    return bits.first(length) << start.astype(jnp.uint32)
