"""What happened in an episode, hidden half included: for evaluators, never for agents.

A *step* is an action's index in the episode, which is the clock when it was chosen. A landing's
*tick* is the clock when it landed, so the first step that can answer it has that same number.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from bdr_jax.core.tables import Consequence, Named, Receipt, Verb


class Outcome(Named):
    """What a change did to the faults. A spill can come on top of any of these."""

    CURE = 0
    MASK = 1
    NOTHING = 2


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


class Landing(NamedTuple):
    tick: int
    type: Consequence
    site: int
    cause: int  # The step of the change that queued it.


@dataclass
class Record:
    """Each list is in order of time. Steps after the end are not recorded."""

    steps: list[Step] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    landings: list[Landing] = field(default_factory=list)
    recoveries: list[int] = field(default_factory=list)  # The steps of those that were paid for.
