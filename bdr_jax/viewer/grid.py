"""Packs a large dependency graph into a few columns, since its layers would not fit a screen.

Like `layout`, it reads the documented edges alone.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import numpy as np

from bdr_jax.viewer.layers import Edge, cycles_of, layers_of

MOST_LAYERED = 32  # Larger systems get a grid.
_SLACK = 1.2  # A column may be so much longer than the mean, if it then ends with a layer.
_SWEEPS = 6
_CUT_CYCLE = 100  # As bad as so many edges within a column.


@dataclass(frozen=True)
class Grid:
    """Outside a cycle, a dependant is in a later column, or in the same one."""

    column: list[int]  # [N]
    row: list[int]  # [N]
    linked_rows: int  # The rows after these hold the components that have no edge.


def packed(size: int, edges: Sequence[Edge], columns: int) -> Grid:
    head = list(range(size))  # The first member of each one's cycle, or else itself.
    for cycle in cycles_of(size, edges):
        for member in cycle:
            head[member] = cycle[0]
    order = _linked_in_order(edges, head)
    stacks = _cut(order, edges, head, columns) if order else []
    rows = max(map(len, stacks), default=0)
    row = _untangled(stacks, edges, head, rows)
    column = {component: at for at, stack in enumerate(stacks) for component in stack}
    for place, component in enumerate(sorted(set(range(size)) - set(order))):
        row[component], column[component] = divmod(rows * columns + place, columns)
    return Grid([column[c] for c in range(size)], [row[c] for c in range(size)], rows)


def _linked_in_order(edges: Sequence[Edge], head: list[int]) -> list[int]:
    """By layer, with the members of a cycle together. Within a layer, the most needed are first."""
    size = len(head)
    between = [(head[i], head[j]) for i, j in edges if head[i] != head[j]]
    layer, inner = layers_of(size, between), layers_of(size, edges)
    needed = np.bincount([i for i, _ in between], minlength=size)
    linked = {end for edge in edges for end in edge}
    return sorted(linked, key=lambda c: (layer[head[c]], -needed[head[c]], head[c], inner[c], c))


def _cut(order: list[int], edges: Sequence[Edge], head: list[int], columns: int) -> list[list[int]]:
    """Into columns of like length that hold few edges within them, by dynamic programming."""
    count, columns = len(order), min(columns, len(order))
    longest = math.ceil(_SLACK * count / columns)
    links = np.zeros((len(head), len(head)), int)
    for i, j in edges:
        links[i, j] = head[i] != head[j]
    links = links[np.ix_(order, order)]
    at_cut = [0, *(_CUT_CYCLE * (head[a] == head[b]) for a, b in pairwise(order))]
    cost = {
        (start, end): at_cut[start]
        + int(links[start:end, start:end].sum())
        + (end - start) ** 2 / longest
        for end in range(1, count + 1)
        for start in range(max(end - longest, 0), end)
    }
    best = {0: (0.0, [0])}  # By the last cut: the least cost so far, and the cuts that give it.
    for _ in range(columns):
        earlier, best = best, {}
        for (start, end), own in cost.items():
            if start in earlier:
                option = earlier[start][0] + own, [*earlier[start][1], end]
                best[end] = min(best.get(end, option), option)
    return [order[start:end] for start, end in pairwise(best[count][1])]


def _untangled(
    stacks: list[list[int]], edges: Sequence[Edge], head: list[int], rows: int
) -> dict[int, int]:
    """Each component's row. Sweeps sort by the mean row of the neighbours, with a cycle as one."""
    neighbours: dict[int, list[int]] = {c: [] for stack in stacks for c in stack}
    for i, j in edges:
        neighbours[head[i]].append(j)
        neighbours[head[j]].append(i)
    degree = Counter(end for edge in edges for end in edge)

    def spread(stack: list[int]) -> dict[int, int]:
        return {c: (2 * place + 1) * rows // (2 * len(stack)) for place, c in enumerate(stack)}

    def pull(component: int) -> tuple[float, int]:
        # A component with many edges is near to most rows anyway, so it counts for little.
        others = neighbours[head[component]]
        return fmean([row[n] for n in others], [1 / degree[n] for n in others]), head[component]

    row = {c: at for stack in stacks for c, at in spread(stack).items()}
    for sweep in range(_SWEEPS):
        for stack in stacks[:: -1 if sweep % 2 else 1]:
            row |= spread(sorted(stack, key=pull))
    return row
