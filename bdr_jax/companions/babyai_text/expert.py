"""A player that sees the whole grid and sends text actions. It shows that a mission can be done,
and is not the quickest there could be."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

from minigrid.core.actions import Actions
from minigrid.envs.babyai.core.verifier import PickupInstr

from bdr_jax.companions.babyai_text.actions import legal_commands
from bdr_jax.companions.babyai_text.commands import Command
from bdr_jax.companions.babyai_text.episode import BabyAIEpisode
from bdr_jax.companions.babyai_text.poses import (
    HEADINGS,
    Item,
    Place,
    Pose,
    around,
    floor_plan,
    is_a,
    is_locked,
    is_walkable,
    unlocks,
)

ENOUGH_TURNS = 200
_OPEN = "toggle and go through"
# In steps. Moving a thing or fetching a key is a last resort.
_BLOCKER_COST, _LOCK_COST = 100, 1000
_MOST_ERRANDS = 12  # That wait on each other.


class _Errand(NamedTuple):
    verb: str
    places: set[Place]  # Any one will do.


def expert(episode: BabyAIEpisode) -> str:
    """It plans afresh on each turn. Where it finds no plan, its reply is empty."""
    leaf = next(leaf for leaf in episode.progress.leaves if leaf.is_due() and not leaf.is_done())
    picks_up = isinstance(leaf.instruction, PickupInstr)
    planner = _Planner(episode)
    errand = _Errand(
        _OPEN if leaf.opens else "pickup" if picks_up else "go to", planner.places_of(leaf.targets)
    )
    for _ in range(_MOST_ERRANDS):
        outcome = planner.pursue(errand)
        if not isinstance(outcome, _Errand):
            return f"Action: {outcome}" if outcome else ""
        errand = outcome
    return ""


class _Planner:
    def __init__(self, episode: BabyAIEpisode) -> None:
        self.plan, self.sight = floor_plan(episode.level), episode.sight
        self.legal = legal_commands(self.sight)

    def places_of(self, items: list[Item]) -> set[Place]:
        return {place for place, item in self.plan.items() if item in items}

    def pursue(self, errand: _Errand) -> Command | _Errand | None:
        """The next command, or the errand that has to come first."""
        for command in self.legal:
            if command.verb == errand.verb and self._aim(command) in errand.places:
                return command
        costs, onward = self._ways_to(errand)
        pose = self.sight.pose
        if pose not in costs:
            return None
        while pose in onward:
            pose = onward[pose]
            item = self.plan[pose.place]
            if is_locked(item) or _blocks(item):
                return _Errand(_OPEN if is_locked(item) else "pickup", {pose.place})
        if errand.verb == _OPEN and self._lacks_key(door := self.plan[pose.front]):
            keys = [item for item in self.plan.values() if unlocks(item, door)]
            return _Errand("pickup", self.places_of(keys))
        if errand.verb == "pickup" and self.sight.carried:
            return _Errand("drop", self._place_out_of_the_way())
        ends = {command: self._end_of(steps) for command, steps in self.legal.items()}
        walks = [c for c in ends if c.verb not in ("pickup", "drop", "toggle") and ends[c] in costs]
        return min(walks, key=lambda walk: costs[ends[walk]], default=None)

    def _aim(self, command: Command) -> Place:
        return self.sight.things[command.name].place if command.name else self.sight.pose.front

    def _lacks_key(self, item: Item | None) -> bool:
        return is_locked(item) and not unlocks(self.sight.carried, item)

    def _toll(self, place: Place) -> int:
        item = self.plan[place]
        return _LOCK_COST if self._lacks_key(item) else _BLOCKER_COST * _blocks(item)

    def _ways_to(self, errand: _Errand) -> tuple[dict[Pose, int], dict[Pose, Pose]]:
        """Dijkstra backwards: the cost from each pose no dearer than ours, and its next pose."""
        waiting: list[tuple[int, Pose, Pose]] = []
        for place in errand.places:
            toll = self._toll(place) if errand.verb == _OPEN else 0
            for heading in range(len(HEADINGS)):
                facing = Pose(Pose(place, heading).offset(-1), heading)
                heapq.heappush(waiting, (toll, facing, facing))
        costs: dict[Pose, int] = {}
        onward: dict[Pose, Pose] = {}
        while waiting and self.sight.pose not in costs:
            cost, pose, following = heapq.heappop(waiting)
            if pose in costs or pose.place not in self.plan:
                continue
            costs[pose] = cost
            if following != pose:
                onward[pose] = following
            behind = Pose(pose.offset(-1), pose.heading)
            heapq.heappush(waiting, (cost + 1 + self._toll(pose.place), behind, pose))
            for turn in (Actions.left, Actions.right):
                heapq.heappush(waiting, (cost + 1, pose.after(turn), pose))
        return costs, onward

    def _end_of(self, steps: Iterable[Actions]) -> Pose:
        pose = self.sight.pose
        for step in steps:
            if not _blocks(self.plan[pose.after(step).place]):
                pose = pose.after(step)
        return pose

    def _place_out_of_the_way(self) -> set[Place]:
        """The nearest empty place that, once filled, cuts the player off from nothing."""
        pose, within = self.sight.pose, self._within_reach(filled=None)
        for place in dict.fromkeys([pose.front, *within]):
            empty = place in within and self.plan[place] is None and place != pose.place
            if empty and len(self._within_reach(filled=place)) == len(within):
                by_a_door = any(is_a(self.plan.get(each), "door") for each in around(place))
                if not by_a_door:
                    return {place}
        return set()

    def _within_reach(self, filled: Place | None) -> dict[Place, None]:
        """The places that can be walked on or faced, nearest first."""
        found = dict[Place, None]({self.sight.pose.place: None})
        waiting = list(found)
        for place in waiting:
            for beside in around(place):
                if beside in self.plan and beside not in found:
                    found[beside] = None
                    if beside != filled and is_walkable(self.plan[beside]):
                        waiting.append(beside)
        return found


def _blocks(item: Item | None) -> bool:
    return item is not None and item.can_pickup()
