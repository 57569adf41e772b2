"""What the player sees: the 7x7 view, its things by name, and the routes within it."""

from collections import Counter, deque
from functools import cached_property
from typing import NamedTuple

import numpy as np
from minigrid.core.actions import Actions

from bdr_jax.companions.babyai_text.levels import Level
from bdr_jax.companions.babyai_text.poses import MOVES, Item, Place, Pose, is_a, is_walkable


class Thing(NamedTuple):
    item: Item
    place: Place
    ahead: int
    right: int  # Negative to the left.


class Sight:
    """It holds until the level's next step."""

    def __init__(self, level: Level) -> None:
        self.pose, self.carried = Pose.of(level), level.carrying
        self._depth = level.agent_view_size
        grid, visible = level.gen_obs_grid()  # bool[7, 7], with the player at the bottom middle.
        self.items: dict[Place, Item | None] = {}
        things = []
        for column, row in np.argwhere(visible).tolist():
            ahead, right = self._depth - 1 - row, column - self._depth // 2
            # In the player's own cell, minigrid draws what is carried.
            item = grid.get(column, row) if ahead or right else None
            place = self.pose.offset(ahead, right)
            self.items[place] = item
            if item is not None and item.type != "wall":
                things.append(Thing(item, place, ahead, right))
        self.things = _by_name(things)

    @cached_property
    def routes(self) -> dict[Place, list[Actions]]:
        """The fewest moves, over cells in view, that end facing each place."""
        moves: dict[Pose, list[Actions]] = {self.pose: []}
        routes: dict[Place, list[Actions]] = {}
        waiting = deque(moves)
        while waiting:
            pose = waiting.popleft()
            routes.setdefault(pose.front, moves[pose])
            for move in MOVES:
                onward = pose.after(move)
                in_view = onward.place in self.items
                if in_view and onward not in moves and is_walkable(self.items[onward.place]):
                    moves[onward] = [*moves[pose], move]
                    waiting.append(onward)
        return routes

    def lines(self) -> list[str]:
        seen = [f"- {name}: {_offsets(thing)}" for name, thing in self.things.items()]
        return [
            *(["You see:", *seen] if seen else ["You see no object or door."]),
            f"Straight ahead: {self._barrier()}.",
            f"You carry {f'a {label(self.carried)}' if self.carried else 'nothing'}.",
        ]

    def _barrier(self) -> str:
        for ahead in range(1, self._depth):
            item = self.items.get(self.pose.offset(ahead))
            for kind in ("wall", "box"):
                if is_a(item, kind):
                    return f"a {kind}, {ahead} away"
        return "no wall or box in view"


def label(item: Item) -> str:
    if item.type != "door":
        return f"{item.color} {item.type}"
    return (
        f"{item.color} {'open' if item.is_open else 'locked' if item.is_locked else 'closed'} door"
    )


def _by_name(things: list[Thing]) -> dict[str, Thing]:
    """Nearest first. On a tie, the one less far ahead, and then the one on the left."""
    counts, named = Counter[str](), {}
    for thing in sorted(things, key=lambda t: (t.ahead + abs(t.right), t.ahead, t.right)):
        counts[label(thing.item)] += 1
        named[f"{label(thing.item)} {counts[label(thing.item)]}"] = thing
    return named


def _offsets(thing: Thing) -> str:
    side = f", {abs(thing.right)} to the {'right' if thing.right > 0 else 'left'}"
    return f"{thing.ahead} ahead{side if thing.right else ''}"
