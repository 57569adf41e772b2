"""All that changes as a game is played, and the record of what has happened.

A *step* is an action's index in the episode, which is the clock when it was chosen. A landing's
*tick* is the clock when it landed, so the first step that can answer it has that same number.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from bdr_jax.core.tables import NONE, Consequence, Milestone, Named, Receipt, Status, Verb
from bdr_jax.reference.actions import action_space
from bdr_jax.reference.world import Fault, World

if TYPE_CHECKING:
    from bdr_jax.core.env import Env
    from bdr_jax.core.scenario import Scenario

Cell = tuple[int, int]  # A row of the ledger and a component.


class Outcome(Named):
    """What a change did to the faults. A spill can come on top of any of these."""

    CURE = 0
    MASK = 1
    NOTHING = 2
    LIFT = 3


class Step(NamedTuple):
    action: int  # As given, even if it is outside the space.
    verb: Verb | None  # None outside the space.
    argument: int  # -1 if there is none.
    receipt: Receipt
    cost: int


class Change(NamedTuple):
    step: int
    component: int
    branch: int
    strategy: int
    outcome: Outcome
    spilled: bool
    at_live_site: bool  # The component was the site of a live fault, masked or not.
    buried: bool = False  # That fault lay under another, so no change could have held.
    swamped: int = 0  # The faults that a cure surged onto.


class Landing(NamedTuple):
    tick: int
    type: Consequence
    site: int
    cause: int  # The step of the change that queued it; -1 for a seed.


class Seeding(NamedTuple):
    tick: int
    chain: int  # That of the neglected fault.
    parent: int  # The site of the neglected fault.
    lit: int  # The tick at which its fuse was lit.
    fault: Fault


@dataclass
class Record:
    """Each list is in order of time. Steps after the end are not recorded."""

    steps: list[Step] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    landings: list[Landing] = field(default_factory=list)
    recoveries: list[int] = field(default_factory=list)  # The steps of those that were paid for.
    seedings: list[Seeding] = field(default_factory=list)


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
    lit: int = NONE  # For a seed, the tick at which its fuse was lit.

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


class GameState:
    """An episode of one scenario as it stands. `env` gives the modes, the weights and the caps."""

    def __init__(self, env: Env, scenario: Scenario) -> None:
        self.env = env
        self.world = world = World(scenario)
        self.actions = action_space(
            world.size, len(world.branches), len(world.strategies), world.sensors
        )
        self.record = Record()

        self.status = Status.RUNNING
        self.tick = 0
        self.epoch = 0
        self.spent = 0
        self.last_action = NONE
        self.receipt = Receipt.NO_ACTION
        self.counters = Counters()
        self.sparse_return = 0.0

        self.ledger = Ledger()
        self.just_answered: list[Cell] = []
        self.suspect = self.branch = self.strategy = NONE

        self.chains = [Chain(faults, live=bool(faults)) for faults in world.chains]
        if world.mechanisms.neglect:  # Chain C + k is for the one fault that chain k can seed.
            self.chains += [Chain([], live=False) for _ in world.chains]
        self.queue: dict[int, Entry] = {}  # By slot.
        self.damage: set[int] = set()
        self.debt = 0
        self.replan_owed = False
        self.failure_active = [False for _ in Consequence]
        self.failure_count = [0 for _ in Consequence]
        self.failure_last_tick = [NONE for _ in Consequence]

    @property
    def terminated(self) -> bool:
        return self.status != Status.RUNNING

    @property
    def truncated(self) -> bool:
        cap = self.env.max_steps
        return cap is not None and self.tick >= cap and not self.terminated

    @property
    def finished(self) -> bool:
        return self.terminated or self.truncated

    @property
    def budget_left(self) -> int:
        return self.world.budget - self.spent

    def live_faults(self) -> list[Fault]:
        return [chain.current for chain in self.chains if chain.live]

    @property
    def own_chains(self) -> list[Chain]:
        """Those of the scenario, without the seeds."""
        return self.chains[: len(self.world.chains)]

    @property
    def proven_cures(self) -> int:
        """A new fault proves one, unless it is a seed."""
        return self.failure_count[Consequence.NEW_FAULT] - len(self.record.seedings)

    def is_buried(self, site: int) -> bool:
        world = self.world
        return world.mechanisms.order and any(
            world.buries(fault.site, site) for fault in self.live_faults()
        )

    def degraded(self) -> set[int]:
        """All that live faults degrade, masked or not."""
        return {c for fault in self.live_faults() for c in self.world.reach(fault.site)}

    def missing_evidence(self, component: int, readings: set[int]) -> list[int]:
        return [row for row in sorted(readings) if (row, component) not in self.ledger.answers]

    def symptoms(self) -> set[int]:
        """The degraded components that no mask hides."""
        found: set[int] = set()
        for chain in self.chains:
            if chain.live:
                found |= self.world.reach(chain.current.site) - chain.masked
        return found

    def exposed_faults(self) -> list[Fault]:
        """The live faults that are neither masked nor buried, in the order of their chains."""
        return [
            chain.current
            for chain in self.chains
            if chain.live and chain.current.site not in chain.masked
            if not self.is_buried(chain.current.site)
        ]
