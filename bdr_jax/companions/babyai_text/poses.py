"""Places and headings on the grid, and what the primitive moves do to them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from minigrid.core.actions import Actions

from bdr_jax.companions.babyai_text.levels import Level

Place = tuple[int, int]  # x and y, as in `minigrid`.
Item = Any  # A `WorldObj`: a wall, a door, or something to carry.

HEADINGS = ((1, 0), (0, 1), (-1, 0), (0, -1))
MOVES = (Actions.forward, Actions.left, Actions.right)


class Pose(NamedTuple):
    place: Place
    heading: int

    @staticmethod
    def of(level: Level) -> "Pose":
        x, y = level.agent_pos
        return Pose((int(x), int(y)), int(level.agent_dir))

    @property
    def front(self) -> Place:
        return self.offset(1)

    def offset(self, ahead: int, right: int = 0) -> Place:
        (x, y), (dx, dy) = self.place, HEADINGS[self.heading]
        return x + ahead * dx - right * dy, y + ahead * dy + right * dx

    def after(self, primitive: Actions) -> "Pose":
        """If nothing is in the way."""
        if primitive == Actions.forward:
            return Pose(self.front, self.heading)
        turn = (primitive == Actions.right) - (primitive == Actions.left)
        return Pose(self.place, (self.heading + turn) % len(HEADINGS))


def around(place: Place) -> Iterator[Place]:
    return ((place[0] + dx, place[1] + dy) for dx, dy in HEADINGS)


def floor_plan(level: Level) -> dict[Place, Item | None]:
    """What stands on each place that is no wall."""
    places = ((x, y) for x in range(level.width) for y in range(level.height))
    items = {place: level.grid.get(*place) for place in places}
    return {place: item for place, item in items.items() if not is_a(item, "wall")}


def is_a(item: Item | None, kind: str) -> bool:
    return item is not None and item.type == kind


def is_walkable(item: Item | None) -> bool:
    return item is None or item.can_overlap()


def is_locked(item: Item | None) -> bool:
    return item is not None and item.type == "door" and item.is_locked


def unlocks(item: Item | None, door: Item) -> bool:
    return item is not None and item.type == "key" and item.color == door.color
