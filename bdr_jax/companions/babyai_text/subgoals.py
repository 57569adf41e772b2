"""Derives a mission's subgoals from the level, and tracks which have been reached."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from minigrid.envs.babyai.core.verifier import AfterInstr, AndInstr, OpenInstr, SeqInstr

from bdr_jax.companions.babyai_text.levels import Level
from bdr_jax.companions.babyai_text.poses import (
    Item,
    Place,
    Pose,
    around,
    floor_plan,
    is_locked,
    unlocks,
)
from bdr_jax.companions.babyai_text.sight import Sight


class Leaf(NamedTuple):
    """One clause of a mission: to go to, to open or to pick up any one of its targets."""

    instruction: Any
    is_due: Callable[[], bool]  # The clauses that must come first are done.
    is_done: Callable[[], bool]

    @property
    def targets(self) -> list[Item]:
        return self.instruction.desc.obj_set

    @property
    def opens(self) -> bool:
        return isinstance(self.instruction, OpenInstr)

    def is_seen(self, sight: Sight) -> bool:
        return any(thing.item in self.targets for thing in sight.things.values())


@dataclass
class Subgoal:
    name: str
    holds: Callable[[Sight], bool]
    reached: bool = False


class Progress:
    """Make it at the reset, and call `update` after every primitive step."""

    def __init__(self, level: Level) -> None:
        self.success = False
        self.leaves = list(_leaves(level.instrs, lambda: True, lambda: self.success))
        first_sight = Sight(level)
        self.subgoals: list[Subgoal] = []
        for door in _doors_to_unlock(level, self.leaves):
            self.subgoals += _of_door(door, self.leaves)
        for leaf in self.leaves:
            self.subgoals += _of_leaf(leaf, first_sight)

    @property
    def rate(self) -> float:
        reached = sum(subgoal.reached for subgoal in self.subgoals)
        return 1.0 if self.success else reached / len(self.subgoals)

    def update(self, sight: Sight, success: bool) -> None:
        self.success = success
        for subgoal in self.subgoals:
            subgoal.reached = subgoal.reached or subgoal.holds(sight)


def _leaves(
    instruction: Any, is_due: Callable[[], bool], is_done: Callable[[], bool]
) -> Iterator[Leaf]:
    """Reads the marks that the level's own verifier leaves. Calling it would change its state."""
    if not isinstance(instruction, SeqInstr):
        yield Leaf(instruction, is_due, is_done)
        return

    def marked(part: str) -> Callable[[], bool]:
        return lambda: getattr(instruction, f"{part}_done") == "success"

    first, second = "ba" if isinstance(instruction, AfterInstr) else "ab"
    second_is_due = is_due if isinstance(instruction, AndInstr) else marked(first)
    yield from _leaves(getattr(instruction, f"instr_{first}"), is_due, marked(first))
    yield from _leaves(getattr(instruction, f"instr_{second}"), second_is_due, marked(second))


def _of_leaf(leaf: Leaf, first_sight: Sight) -> Iterator[Subgoal]:
    description = leaf.instruction.desc
    target = f"{description.color or 'any'} {description.type or 'object'}"
    if not leaf.is_seen(first_sight):
        yield Subgoal(f"{target} seen", lambda sight: leaf.is_due() and leaf.is_seen(sight))
    yield Subgoal(f"{target} done", lambda sight: leaf.is_done())


def _of_door(door: Item, leaves: list[Leaf]) -> Iterator[Subgoal]:
    yield Subgoal(f"{door.color} key held", lambda sight: unlocks(sight.carried, door))
    if not any(leaf.opens and door in leaf.targets for leaf in leaves):
        yield Subgoal(f"{door.color} door opened", lambda sight: door.is_open)


def _doors_to_unlock(level: Level, leaves: list[Leaf]) -> Iterator[Item]:
    """The locked doors without which some clause cannot be done."""
    plan, start = floor_plan(level), Pose.of(level).place
    for door in filter(is_locked, plan.values()):
        entered = _enterable(plan, start, shut=door)
        faced = {place for inside in entered for place in around(inside) if place in plan}
        if not all(
            any(plan[place] in leaf.targets for place in (entered if leaf.opens else faced))
            for leaf in leaves
        ):
            yield door


def _enterable(plan: dict[Place, Item | None], start: Place, shut: Item) -> set[Place]:
    """By moving things aside, and by using each key that is found on any door but one."""
    entered, edge, keys = {start}, set(around(start)), list[Item]()

    def gives_way(item: Item | None) -> bool:
        return not is_locked(item) or (item is not shut and any(unlocks(k, item) for k in keys))

    while new := {place for place in edge if place in plan and gives_way(plan[place])}:
        entered |= new
        keys += filter(None, map(plan.get, new))
        edge = edge.union(*map(around, new)) - entered
    return entered
