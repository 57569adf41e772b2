"""Draws mazes, and finds their path, their landmarks and the reference waypoints."""

import random
from dataclasses import dataclass
from functools import cached_property

from bdr_jax.companions.maze_subgoal.grid import OPEN, WALL, Cell, distances, neighbours, open_cells

# By level: the side of the maze, and the numbers of waypoints that it may ask for.
LEVELS = {1: (5, (2, 3)), 2: (7, (3,)), 3: (11, (3, 4)), 4: (15, (5, 6)), 5: (21, (7, 8))}
SEED = 42
START = (0, 0)


@dataclass(frozen=True)
class Maze:
    """A square without loops, to be crossed from corner to corner in `stages` waypoints."""

    layout: tuple[str, ...]
    stages: int

    @property
    def goal(self) -> Cell:
        return len(self.layout) - 1, len(self.layout) - 1

    @property
    def length(self) -> int:
        return len(self.path) - 1

    @cached_property
    def cells(self) -> set[Cell]:
        return open_cells(self.layout)

    @cached_property
    def path(self) -> list[Cell]:
        to_goal, path = distances([self.goal], self.cells), [START]
        while path[-1] != self.goal:
            path.append(min(neighbours(path[-1], self.cells), key=to_goal.__getitem__))
        return path

    @cached_property
    def landmarks(self) -> list[Cell]:
        """The turns and junctions between the ends of the path, in its order."""
        triples = zip(self.path, self.path[1:], self.path[2:], strict=False)
        return [
            cell
            for before, cell, after in triples
            if (before[0] != after[0] and before[1] != after[1])
            or len(neighbours(cell, self.cells)) > 2
        ]

    @cached_property
    def reference(self) -> list[Cell]:
        """The start, the anchors and the goal."""
        parts, places = self.stages - 1, [self.path.index(cell) for cell in self.landmarks]

        def anchor(j: int) -> Cell:
            # In whole numbers, so that a tie is exact and goes to the earlier landmark.
            return self.path[min(places, key=lambda place: abs(place * parts - j * self.length))]

        return [START, *map(anchor, range(1, parts)), self.goal]


def draw_maze(seed: int, level: int, episode: int) -> Maze:
    chance, (side, choices) = random.Random(f"maze-subgoal {seed} {level} {episode}"), LEVELS[level]
    stages = chance.choice(choices)
    while True:
        maze = Maze(_carve(chance, side), stages)
        if len(set(maze.reference)) == stages:
            return maze


def _carve(chance: random.Random, side: int) -> tuple[str, ...]:
    """Depth first, between the cells whose row and column are both even."""
    unvisited = {(r, c) for r in range(0, side, 2) for c in range(0, side, 2)} - {START}
    carved, trail = {START}, [START]
    while trail:
        r, c = trail[-1]
        onward = neighbours((r, c), unvisited, stride=2)
        if not onward:
            trail.pop()
            continue
        cell = chance.choice(onward)
        unvisited.remove(cell)
        carved |= {cell, ((r + cell[0]) // 2, (c + cell[1]) // 2)}
        trail.append(cell)
    return tuple(
        "".join(OPEN if (r, c) in carved else WALL for c in range(side)) for r in range(side)
    )
