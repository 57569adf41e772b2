"""Works out from a record alone which changes cured, trusting none of the game's own verdicts."""

from dataclasses import dataclass
from typing import NamedTuple

from bdr_jax.core.tables import NONE, Consequence
from bdr_jax.reference.state import Change, Landing, Record, Seeding
from bdr_jax.reference.world import Fault, World


class Retraced(NamedTuple):
    cures: list[Change]
    is_complete: bool  # No fault is left, and every fuse that burnt down did seed one.


@dataclass
class _Course:
    left: list[Fault]
    since: int = 0  # The tick at which its first fault became live.
    woken_by: tuple[Consequence, int] | None = None  # While it sleeps: a landing's type and cause.

    @property
    def site(self) -> int:
        """Of its live fault, or -1."""
        return self.left[0].site if self.left and self.woken_by is None else NONE


def retrace(world: World, record: Record) -> Retraced:
    courses = [_Course(list(chain)) for chain in world.chains]
    cures, owed = list[Change](), set[int]()
    events: list[Landing | Seeding | Change] = [*record.landings, *record.seedings, *record.changes]
    # Each event begins with its time. The sort is stable, so a tick's landings precede its change.
    for event in sorted(events, key=lambda event: event[0]):
        if isinstance(event, Seeding):
            courses.append(_Course([event.fault]))
        elif isinstance(event, Landing):
            _wake(courses, event)
        else:
            own = enumerate(courses[: len(world.chains)])
            owed |= {k for k, course in own if _fuse_has_burnt(world, course, event.step)}
            cures += [event] * _treat(world, courses, event)
    is_seeded = owed <= {seeding.chain for seeding in record.seedings}
    return Retraced(cures, is_seeded and not any(course.left for course in courses))


def _wake(courses: list[_Course], landing: Landing) -> None:
    for course in courses:
        is_awaited = course.woken_by == (landing.type, landing.cause)
        if is_awaited and course.left and course.left[0].site == landing.site:
            course.woken_by, course.since = None, landing.tick


def _treat(world: World, courses: list[_Course], change: Change) -> bool:
    """Apply a change, and say whether it cured."""
    target, cured_any = change.component, False
    if any(course.site != NONE and world.buries(course.site, target) for course in courses):
        return False
    for course in courses:
        if course.site != target:
            continue
        if change.branch in world.stopgaps:
            course.woken_by = Consequence.RELAPSE, change.step
        elif course.left[0].kind in world.branches[change.branch].cures:
            course.left.pop(0)
            course.woken_by, cured_any = (Consequence.NEW_FAULT, change.step), True
    return cured_any


def _fuse_has_burnt(world: World, course: _Course, tick: int) -> bool:
    """Whether a fault has been live for so long that even the longest fuse is down."""
    if not world.mechanisms.neglect or course.site == NONE:
        return False
    taken = {fault.site for chain in world.chains for fault in chain}
    return tick >= max(course.since, 1) + world.fuse[1] and bool(world.reach(course.site) - taken)
