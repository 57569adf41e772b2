"""Cells of a layout, and the distances between them."""

from collections import deque
from collections.abc import Iterable, Sequence, Set

Cell = tuple[int, int]  # Row and column, from 0.
OPEN, WALL = ".", "#"


def open_cells(layout: Sequence[str]) -> set[Cell]:
    return {(r, c) for r, row in enumerate(layout) for c, mark in enumerate(row) if mark == OPEN}


def neighbours(cell: Cell, among: Set[Cell], stride: int = 1) -> list[Cell]:
    r, c = cell
    around = ((r - stride, c), (r, c + stride), (r + stride, c), (r, c - stride))
    return [each for each in around if each in among]


def distances(sources: Iterable[Cell], cells: Set[Cell]) -> dict[Cell, int]:
    """Four-way steps from the nearest source, for each of the cells that can be reached."""
    steps = dict.fromkeys(sources, 0)
    waiting = deque(steps)
    while waiting:
        cell = waiting.popleft()
        for onward in neighbours(cell, cells):
            if onward not in steps:
                steps[onward] = steps[cell] + 1
                waiting.append(onward)
    return steps
