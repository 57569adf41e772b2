"""The parts of a game that change as it is played."""

from dataclasses import dataclass, field

from bdr_jax.core.tables import Consequence, Milestone
from bdr_jax.reference.world import Fault

Cell = tuple[int, int]  # A row of the ledger and a component.


@dataclass
class Ledger:
    """A cell that was never asked is in none of these."""

    answers: dict[Cell, int] = field(default_factory=dict)
    tally: dict[Cell, int] = field(default_factory=dict)
    fresh: set[Cell] = field(default_factory=set)
    validation: int = 0
    validation_fresh: bool = False


@dataclass
class Entry:
    """A consequence that waits in the queue."""

    due: int
    type: Consequence
    site: int
    cause: int
    damage: frozenset[int]
    debt: int


@dataclass
class Chain:
    faults: list[Fault]
    live: bool
    cured: int = 0
    masked: set[int] = field(default_factory=set)

    @property
    def current(self) -> Fault:
        """The first uncured fault."""
        return self.faults[self.cured]

    @property
    def all_cured(self) -> bool:
        return self.cured == len(self.faults)


@dataclass
class Counters:
    milestones: set[Milestone] = field(default_factory=set)
    planning_depth: int = 0
    queries: int = 0
    new_queries: int = 0
    branch_decisions: int = 0
    wrong_decisions: int = 0
    recoveries: int = 0
    replans: int = 0
    redundant_actions: int = 0
    invalid_actions: int = 0

    def reach_milestone(self, milestone: Milestone) -> None:
        if milestone not in self.milestones:
            self.milestones.add(milestone)
            self.planning_depth += 1
