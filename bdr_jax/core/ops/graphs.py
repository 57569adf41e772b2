"""Graphs of who depends on whom.

A *table* is [N] sets: the dependants of each component. It grows with the square of N, so above 32
components a scenario and an observation hold `Edges` instead. A `Graph` is either.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set, Wide
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.tables import NONE

Graph = Any


class Edges(struct.PyTreeNode):
    """`target` depends on `source`. Edges are sorted by both, and any spare slots then hold 0."""

    source: Array  # int32[K]
    target: Array  # int32[K]
    size: int = struct.field(pytree_node=False)  # N

    @property
    def is_used(self) -> Array:
        return self.source != self.target

    def __len__(self) -> int:
        return self.size

    def __iter__(self, *_: Any, **__: Any) -> NoReturn:
        # No index is out of range, so `list` and `np.asarray` would never end.
        raise TypeError("this graph is a list of edges; read its `source` and `target`")

    __array__ = __iter__

    def __getitem__(self, component: Array) -> Set:
        """As a table would answer, for one component."""
        return self.among(self.target, self.source == component)

    def among(self, ends: Array, chosen: Array) -> Set:
        """The set of those of `ends`, int32[K], whose edges are chosen."""
        return _long_union(
            lambda picked: bits.only(picked, self.size),
            jnp.where(chosen & self.is_used, ends, NONE),
        )


def _long_union(sets_of: Callable[[Array], Set], values: Array) -> Set:
    """Of `sets_of` int32[K], which gives the empty set for -1.

    A CPU vectorises a reduction of up to 8, and XLA would merge two that follow one another.
    """
    if len(values) <= bits.RUN:
        return bits.union(sets_of(values))
    whole = jnp.pad(values, (0, -len(values) % bits.RUN**2), constant_values=NONE)
    by_run = bits.union(sets_of(whole.reshape(-1, bits.RUN, bits.RUN)))
    return bits.union(functools.reduce(operator.or_, (by_run[i] for i in range(len(by_run)))))


def slots(graph: Graph) -> int:
    """The most edges that a list holds; 0 for a table."""
    return graph.source.shape[-1] if isinstance(graph, Edges) else 0


def stored(table: Set, slots: int) -> Graph:
    """As a scenario holds it. A list drops the edges that come after its last slot."""
    if not isinstance(table, Wide):
        return table
    if table.is_split:
        return _stored_by_sums(table, slots)
    counts, slot = bits.count(table), np.arange(slots, dtype=np.int32)
    ends = jnp.cumsum(counts)
    source = jnp.minimum(
        jnp.searchsorted(ends, slot, "right", method="scan_unrolled"), len(ends) - 1
    )
    target = bits.nth(Wide(jnp.asarray(table.words)[source]), (counts - ends)[source] + slot)
    is_used = slot < ends[-1]
    return Edges(jnp.where(is_used, source, 0), jnp.where(is_used, target, 0), len(table))


def _stored_by_sums(table: Wide, slots: int) -> Edges:
    """More arithmetic than a running sum, a search and a gather, in a fifth of the kernels."""
    index, slot = np.arange(len(table), dtype=np.int32), np.arange(slots, dtype=np.int32)
    counts = bits.count(table)
    earlier = np.tri(len(index), k=-1, dtype=np.int32) * counts[None]
    starts = bits.in_runs(functools.partial(jnp.sum, dtype=np.int32), operator.add, earlier, 1)
    rank = slot[:, None] - starts[None]
    is_there = (rank >= 0) & (rank < counts[None])
    place = bits.in_runs(bits.union, operator.or_, bits.when(is_there, rank << 8 | index[None]), 1)
    row = bits.union(bits.when(is_there, table[None]))
    return Edges(place & 255, jnp.where(row != 0, bits.nth(row, place >> 8), 0), len(table))


def table_of(graph: Graph) -> Set:
    if not isinstance(graph, Edges):
        return graph
    if themselves(graph.size).is_split:
        starts_at = (graph.source[None] == np.arange(graph.size)[:, None]) & graph.is_used[None]
        return bits.union(bits.when(starts_at, bits.only(graph.target, graph.size)[None]))
    blank = jnp.zeros((graph.size, bits.words_for(graph.size)), np.uint32)
    bit = bits.when(graph.is_used, bits.only(graph.target & bits.WORD - 1))
    return Wide(blank.at[graph.source, graph.target >> 5].add(bit))


def flags_of(graph: Graph) -> Array:
    """bool[N, N]."""
    return bits.unpack(table_of(graph), len(graph))


def marked(*layers: tuple[Edges, int]) -> Array:
    """int8[..., N, N], with each list's mark at its edges. Lists may have leading axes."""

    def of_one(*ends: Array) -> Array:
        cells = jnp.zeros((layers[0][0].size,) * 2, np.int8)
        marks = np.concatenate([np.full(slots(edges), mark, np.int8) for edges, mark in layers])
        source, target = jnp.concatenate(ends[::2]), jnp.concatenate(ends[1::2])
        return cells.at[source, target].set((source != target) * marks)

    signature = ",".join(f"(k{n}),(k{n})" for n in range(len(layers))) + "->(n,n)"
    ends = [end for edges, _ in layers for end in (edges.source, edges.target)]
    return jnp.vectorize(of_one, signature=signature)(*ends)


def joined(first: Graph, second: Graph) -> Graph:
    """Of two graphs that share no edge. A list comes out unsorted."""
    return jax.tree.map(jnp.append, first, second) if isinstance(first, Edges) else first | second


def dependants_of(members: Set, graph: Graph) -> Set:
    """All that depend directly on one of `members`. With a table, these may have any shape."""
    if isinstance(graph, Edges):
        return graph.among(graph.target, bits.has(members, graph.source))
    if isinstance(graph, Wide) and graph.is_split:  # By runs, or all pairs would be written out.
        index = np.arange(len(graph))
        runs = (slice(start, start + bits.RUN) for start in index[:: bits.RUN].tolist())
        found = (bits.when(bits.has(members[..., None], index[run]), graph[run]) for run in runs)
        return functools.reduce(operator.or_, map(bits.union, found))
    return bits.union(bits.when(bits.unpack(members, len(graph)), graph))


def depends_on_any(component: Array, members: Set, graph: Graph) -> Array:
    if isinstance(graph, Edges):
        needs = jnp.where(graph.is_used & (graph.target == component), graph.source, NONE)
        return _long_union(lambda each: bits.has(members, each).astype(np.uint32), needs) != 0
    return bits.has(dependants_of(members, graph), component)


def serves_any(members: Set, graph: Graph) -> Array:
    """bool[N]: one of `members` depends directly on it."""
    if isinstance(graph, Edges):
        return bits.unpack(graph.among(graph.source, bits.has(members, graph.target)), graph.size)
    return graph & members != 0


def sources(graph: Graph) -> Set:
    """All that have a dependant."""
    return graph.among(graph.source, graph.is_used) if slots(graph) else bits.pack(graph != 0)


def targets(graph: Graph) -> Set:
    """All that depend on something."""
    return graph.among(graph.target, graph.is_used) if slots(graph) else bits.union(graph)


def touching(members: Set, graph: Graph) -> Graph:
    """The edges with an end among `members`. They move up, so that no gap tells of the others."""
    if not isinstance(graph, Edges):
        return jnp.where(bits.unpack(members, len(graph)), graph, graph & members)
    stays = bits.has(members, graph.source) | bits.has(members, graph.target)
    slot = np.arange(slots(graph))
    rank = jnp.sum(stays[None] & (slot[None] < slot[:, None]), axis=1, dtype=np.int32)
    moves = stays[None] & (rank[None] == slot[:, None])
    return jax.tree.map(lambda ends: jnp.max(jnp.where(moves, ends[None], 0), axis=1), graph)


def closure(graph: Graph) -> Set:
    """[N] sets: each component with all that depend on it, however indirectly."""
    if not on_cpu():
        return closure_by_doubling(table_of(graph))
    if isinstance(graph, Edges):
        return _swept_until_still(graph)

    def pass_through(via: Array, reach: Set) -> Set:
        return reach | bits.when(bits.has(reach, via), reach[via])

    return jax.lax.fori_loop(0, len(graph), pass_through, graph | themselves(len(graph)))


def _swept(edges: Edges, words: Array) -> Array:
    """Each source in turn, from the last, gains all that its target reaches. uint32[N, W]."""

    def along(words: Array, edge: Edges) -> tuple[Array, None]:
        return words.at[edge.source].set(words[edge.source] | words[edge.target]), None

    return jax.lax.scan(along, jnp.asarray(words), edges, reverse=True)[0]


def _swept_until_still(edges: Edges) -> Wide:
    def sweep(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        words = _swept(edges, carry[0])
        return words, jnp.any(words != carry[0])

    start = jnp.asarray(themselves(edges.size).words), jnp.bool(True)
    return Wide(jax.lax.while_loop(lambda carry: carry[1], sweep, start)[0])


def closure_by_doubling(table: Set) -> Set:
    """Doubling the length of the paths is more arithmetic, in a few kernels and with no loop."""
    reach = table | themselves(len(table))
    for _ in range((len(table) - 2).bit_length()):
        reach = dependants_of(reach, reach)
    return reach


def forward_closure(graph: Graph) -> Set:
    """`closure` in one pass, which will do when every edge runs to a higher number."""
    reach = themselves(len(graph))
    if isinstance(graph, Edges):
        return Wide(_swept(graph, reach.words)) if on_cpu() else closure(graph)
    for via in range(len(graph) - 1):
        reach |= bits.when(bits.has(reach, via), graph[via])
    return reach


def themselves(size: int) -> Set:
    """The table in which each component has only itself."""
    return bits.only(np.arange(size), size)


def with_edge(reach: Set, source: Array, target: Array) -> Set:
    """The closure once `target` depends on `source`; a negative source adds nothing."""
    return reach | bits.when(bits.has(reach, source), reach[target])


def transposed(table: Set) -> Set:
    """The table with every edge turned round."""
    size = len(table)
    if not isinstance(table, Wide) or table.is_split:
        return bits.pack(bits.has(table, np.arange(size)[:, None]))
    # Each block of 32 by 32 swaps its quarters, then the quarters of those, down to single bits.
    width = bits.words_for(size)
    words = jnp.pad(table.words, ((0, -size % bits.WORD), (0, 0)))
    for half in (16, 8, 4, 2, 1):
        low_bits = bits.constant([not bit & half for bit in range(bits.WORD)])
        upper, lower = jnp.unstack(words.reshape(-1, 2, half, width), axis=1)
        swapped = (upper >> half ^ lower) & low_bits
        words = jnp.stack([upper ^ swapped << half, lower ^ swapped], axis=1)
    return Wide(words.reshape(width, bits.WORD, width).transpose().reshape(-1, width)[:size])
