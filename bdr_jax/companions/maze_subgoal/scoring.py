"""The gate that waypoints must pass, and the ten components of their reward."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from bdr_jax.companions.maze_subgoal.grid import Cell, distances
from bdr_jax.companions.maze_subgoal.mazes import START, Maze
from bdr_jax.companions.maze_subgoal.stages import shaping, stage_map

# In percent, so that a perfect answer sums to exactly 1.
WEIGHTS = {
    "shortest_path_membership": 8,
    "stage_map_agreement": 8,
    "reference_stage_exactness": 6,
    "stage_map_quality": 10,
    "pbrs_alignment": 6,
    "pbrs_signal_quality": 8,
    "exact_stage_placement": 20,
    "turn_anchor_score": 20,
    "path_stage_agreement": 8,
    "boundary_alignment": 6,
}
FLAWS = (
    *("unparseable", "wrong_count", "invalid_cell"),
    *("repeated_stage", "wrong_endpoints", "off_path"),
)


def first_flaw(maze: Maze, waypoints: Sequence[Cell]) -> str | None:
    """One of `FLAWS`, or None if the waypoints pass the gate."""
    if len(waypoints) != maze.stages:
        return "wrong_count"
    if not maze.cells.issuperset(waypoints):
        return "invalid_cell"
    if len(set(waypoints)) < len(waypoints):
        return "repeated_stage"
    if (waypoints[0], waypoints[-1]) != (START, maze.goal):
        return "wrong_endpoints"
    walked = sum(distances([here], maze.cells)[there] for here, there in pairwise(waypoints))
    return None if walked == maze.length else "off_path"


def weighted(scores: Mapping[str, float]) -> float:
    return sum(WEIGHTS[name] * score for name, score in scores.items()) / 100


def components(maze: Maze, waypoints: Sequence[Cell]) -> dict[str, float]:
    """Each from 0 to 1, for waypoints that pass the gate."""
    # Without loops, a cell has the stage of its nearest path cell, so one rule makes both maps.
    proposed, reference = stage_map(maze.layout, waypoints), stage_map(maze.layout, maze.reference)
    on_path, wanted = ([each[cell] for cell in maze.path] for each in (proposed, reference))
    stages, interior = range(1, maze.stages + 1), waypoints[1:-1]
    to_landmark = distances(maze.landmarks, maze.cells)

    def agreement(cells: Iterable[Cell]) -> float:
        return _mean(proposed[cell] == reference[cell] for cell in cells)

    quality = (
        _mean(stage in on_path for stage in stages),
        _mean(stage <= after for stage, after in pairwise(on_path)),
        _mean(stage in proposed.values() for stage in stages),
    )
    errors = (abs(on_path.index(stage) - wanted.index(stage)) for stage in stages[1:])
    return {
        "shortest_path_membership": _mean(cell in maze.path for cell in waypoints),
        "stage_map_agreement": agreement(maze.cells),
        "reference_stage_exactness": _mean(
            agreement(cell for cell in reference if reference[cell] == stage) for stage in stages
        ),
        "stage_map_quality": _mean(quality),
        "pbrs_alignment": _alignment(on_path, wanted),
        "pbrs_signal_quality": _signal_quality(on_path),
        "exact_stage_placement": _mean(
            cell == anchor for cell, anchor in zip(interior, maze.reference[1:-1], strict=True)
        ),
        "turn_anchor_score": _mean(max(0, 1 - to_landmark[cell] / 2) for cell in interior),
        "path_stage_agreement": agreement(maze.path),
        "boundary_alignment": _mean(
            max(0, 1 - error * (maze.stages - 1) / maze.length) for error in errors
        ),
    }


def _alignment(on_path: list[int], wanted: list[int]) -> float:
    pairs = list(zip(_shaping_terms(on_path), _shaping_terms(wanted), strict=True))
    return 1 - sum(abs(a - b) for a, b in pairs) / sum(abs(a) + abs(b) for a, b in pairs)


def _shaping_terms(on_path: list[int]) -> list[float]:
    return [shaping(*move, t, len(on_path) - 1) for t, move in enumerate(pairwise(on_path))]


def _signal_quality(on_path: list[int]) -> float:
    """The share of the moves into a later stage that are shaped above staying put."""
    length = len(on_path) - 1
    return _mean(
        shaping(stage, after, t, length) > shaping(stage, stage, t, length)
        for t, (stage, after) in enumerate(pairwise(on_path))
        if after > stage
    )


def _mean(values: Iterable[float]) -> float:
    return fmean(list(values) or [1])
