"""The stage map that waypoints induce, and STO-RL's shaping potential on it."""

import operator
from collections.abc import Sequence

from bdr_jax.companions.maze_subgoal.grid import OPEN, WALL, Cell, distances, open_cells
from bdr_jax.errors import InputError


def stage_map(layout: Sequence[str], waypoints: Sequence[Cell]) -> dict[Cell, int]:
    """The stage, from 1, of each open (row, column) that has a way to a waypoint.

    It is the number of the nearest waypoint by maze distance, and the lower one on a tie.
    `layout` is the rows, in `.` and `#`. It may have loops.
    """
    if isinstance(layout, str) or any(set(row) - {OPEN, WALL} for row in layout):
        raise InputError(f"layout: expected a list of rows, each made of {OPEN} and {WALL}")
    if len(waypoints) == 0:
        raise InputError("waypoints: expected at least one")
    cells = open_cells(layout)
    nearest: dict[Cell, tuple[int, int]] = {}
    for stage, waypoint in enumerate(waypoints, 1):
        for cell, steps in distances([_open_cell(waypoint, cells)], cells).items():
            nearest[cell] = min(nearest.get(cell, (steps, stage)), (steps, stage))
    return {cell: stage for cell, (_, stage) in sorted(nearest.items())}


def potential(stage: int, t: int, horizon: int) -> float:
    """-(t / horizon) / stage, at step `t` from 0. It is not zeroed at the end of an episode."""
    for name, value, least in (("stage", stage, 1), ("t", t, 0), ("horizon", horizon, 1)):
        if value < least:
            raise InputError(f"{name}: expected {least} or more, got {value!r}")
    return -(t / horizon) / stage


def shaping(stage: int, next_stage: int, t: int, horizon: int, gamma: float = 0.99) -> float:
    """What to add to the reward of the move at step `t`."""
    return gamma * potential(next_stage, t + 1, horizon) - potential(stage, t, horizon)


def _open_cell(waypoint: Cell, cells: set[Cell]) -> Cell:
    try:
        row, column = map(operator.index, waypoint)
    except (TypeError, ValueError):
        raise InputError(f"waypoints: expected a row and a column, got {waypoint!r}") from None
    if (row, column) not in cells:
        raise InputError(f"waypoints: {(row, column)} is not an open cell")
    return row, column
