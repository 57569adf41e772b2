"""Sorts a dependency graph, which may have cycles, into layers from upstream to downstream."""

from collections.abc import Sequence

import numpy as np

Edge = tuple[int, int]  # A component, and one that depends on it.


def layers_of(size: int, edges: Sequence[Edge]) -> list[int]:
    """[N]. Every edge leads to a later layer, except that some in each cycle lead to an earlier."""
    rank = {component: place for place, component in enumerate(_upstream_first(size, edges))}
    forward = [(i, j) if rank[i] < rank[j] else (j, i) for i, j in edges]
    layer = [0] * size
    for i, j in sorted(forward, key=lambda edge: rank[edge[0]]):
        layer[j] = max(layer[j], layer[i] + 1)
    return layer


def cycles_of(size: int, edges: Sequence[Edge]) -> list[list[int]]:
    """The groups of components that all depend on one another, directly or not."""
    reach = np.eye(size, dtype=bool)
    for i, j in edges:
        reach[i, j] = True
    for via in range(size):
        reach |= reach[:, [via]] & reach[via]
    groups = {tuple(np.flatnonzero(row).tolist()) for row in reach & reach.T}
    return [list(group) for group in sorted(groups) if len(group) > 1]


def _upstream_first(size: int, edges: Sequence[Edge]) -> list[int]:
    """By a depth-first search, so only an edge that closes a cycle runs against the order."""
    dependants: list[list[int]] = [[] for _ in range(size)]
    for i, j in sorted(edges):
        dependants[i].append(j)
    seen, finished = set(), []

    def visit(component: int) -> None:
        if component not in seen:
            seen.add(component)
            for dependant in dependants[component]:
                visit(dependant)
            finished.append(component)

    for component in range(size):
        visit(component)
    return finished[::-1]
