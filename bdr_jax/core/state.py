"""The state of an episode. It holds the hidden half, so no agent may see it.

`fields.Sizes` has the letters of the axes. A number is an int32, and -1 stands for none.
"""

from typing import Annotated

import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core.fields import (
    CLOCK,
    COMPONENT,
    COMPONENTS,
    FLAG,
    TOTAL,
    Field,
    Sizes,
    count_to,
    number,
    one_of,
    only_with,
    set_of,
    whole,
)
from bdr_jax.core.ops import graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.scenario import Scenario, Terms
from bdr_jax.core.tables import MAX_AMOUNT, Consequence, Kind, Milestone, Receipt, Status

ACTION = one_of("A")
RECEIPT = count_to(len(Receipt) - 1)


def _entry_debt(sizes: Sizes) -> Field:
    """A branch's, a strategy's and a penalty, and with order a surge onto each other chain."""
    return count_to((3 + sizes.mechanisms.order * (sizes.all_chains - 1)) * MAX_AMOUNT)(sizes)


def _debt(sizes: Sizes) -> Field:
    """Each change can land a spill, and a relapse in every chain."""
    most = sizes.changes * (_entry_debt(sizes).high + 2 * MAX_AMOUNT * sizes.all_chains)
    return count_to(max(most + sizes.chains * MAX_AMOUNT, 2**16 - 1))(sizes)


class Evidence(struct.PyTreeNode):
    """The ledger: what the sensors have said, with a row for each reading."""

    asked: Annotated[Set, COMPONENTS, "R"]
    yes: Annotated[Set, COMPONENTS, "R"]  # The latest answer was yes.
    fresh: Annotated[Set, COMPONENTS, "R"]  # Asking now would repeat the answer.
    tally: Annotated[Array, whole(np.int8), "R", "N"]
    validation: Annotated[Array, number(-1, 1)]  # 1 if the last change was found wanting
    validation_fresh: Annotated[Array, FLAG]


class Plan(struct.PyTreeNode):
    suspect: Annotated[Array, COMPONENT]
    branch: Annotated[Array, one_of("B")]
    strategy: Annotated[Array, one_of("S")]


class Changes(struct.PyTreeNode):
    """The changes made so far, in order."""

    count: Annotated[Array, count_to("M")]
    component: Annotated[Array, COMPONENT, "M"]
    branch: Annotated[Array, one_of("B"), "M"]
    strategy: Annotated[Array, one_of("S"), "M"]
    tick: Annotated[Array, CLOCK, "M"]  # The clock when `execute` was chosen.


class Failures(struct.PyTreeNode):
    """What the agent has seen land, by `Consequence`."""

    active: Annotated[Array, FLAG, len(Consequence)]  # It has landed since the last recovery.
    count: Annotated[Array, count_to(255), len(Consequence)]
    last_tick: Annotated[Array, CLOCK, len(Consequence)]
    replan_owed: Annotated[Array, FLAG]
    # Of the new faults, those that neglect seeded.
    seeded: Annotated[Array, only_with("neglect", count_to("C"))] | None = None


class Chains(struct.PyTreeNode):
    cured: Annotated[Array, count_to("D"), "L"]  # It is also the index of the current fault.
    live: Annotated[Array, FLAG, "L"]  # The current fault is awake.
    masked: Annotated[Set, COMPONENTS, "L"]  # Where its symptoms are hidden.
    # The fault that each of the scenario's chains has seeded, or will if its fuse burns down.
    seed_site: Annotated[Array, only_with("neglect", COMPONENT), "C"] | None = None
    seed_kind: Annotated[Array, only_with("neglect", one_of(len(Kind))), "C"] | None = None


class Queue(struct.PyTreeNode):
    """Pending consequences: a slot for each chain, then one for each change's spill."""

    due: Annotated[Array, CLOCK, "Q"]
    type: Annotated[Array, one_of(len(Consequence)), "Q"]
    site: Annotated[Array, COMPONENT, "Q"]
    cause: Annotated[Array, CLOCK, "Q"]  # The step that queued it, counted from 0; -1 for a seed.
    damage: Annotated[Set, COMPONENTS, "Q"]
    debt: Annotated[Array, _entry_debt, "Q"]  # It adds to the price of recovery.


class Counters(struct.PyTreeNode):
    milestones: Annotated[Array, set_of(len(Milestone))]  # Those reached in this round.
    planning_depth: Annotated[Array, TOTAL]
    queries: Annotated[Array, TOTAL]
    new_queries: Annotated[Array, TOTAL]
    branch_decisions: Annotated[Array, TOTAL]
    wrong_decisions: Annotated[Array, count_to("M")]
    recoveries: Annotated[Array, TOTAL]
    replans: Annotated[Array, TOTAL]
    redundant_actions: Annotated[Array, TOTAL]
    invalid_actions: Annotated[Array, TOTAL]


class State(struct.PyTreeNode):
    scenario: Scenario
    reach: Annotated[Set, COMPONENTS, "N"]  # What a fault at each degrades in the true graph.

    tick: Annotated[Array, TOTAL]
    spent: Annotated[Array, TOTAL]
    status: Annotated[Array, count_to(len(Status) - 1)]
    epoch: Annotated[Array, TOTAL]  # Ticks that held a change, a landing or a recovery.
    last_action: Annotated[Array, ACTION]
    receipt: Annotated[Array, RECEIPT]
    damage: Annotated[Set, COMPONENTS]  # Where the active failure has spread.
    debt: Annotated[Array, _debt]

    evidence: Evidence
    plan: Plan
    changes: Changes
    failures: Failures
    chains: Chains
    queue: Queue
    counters: Counters

    @property
    def sizes(self) -> Sizes:
        terms, faults = self.terms, self.scenario.hidden.fault_site
        by_last_axis = (self.reach, terms.branch_cost, terms.strategy_cost, self.changes.tick)
        components, branches, strategies, changes = (each.shape[-1] for each in by_last_axis)
        chains, length = faults.shape[-2:]
        return Sizes(
            *(components, branches, strategies, chains, length, changes),
            sensors=terms.sensors,
            documented_edges=graphs.slots(self.scenario.public.dependants),
            undocumented_edges=graphs.slots(self.scenario.hidden.undocumented),
            padded=terms.num_components is not None,
            mechanisms=terms.mechanisms,
        )

    @property
    def size(self) -> int:
        return self.reach.shape[-1]

    @property
    def terms(self) -> Terms:
        return self.scenario.public.terms

    @property
    def budget_left(self) -> Array:
        return self.terms.budget - self.spent

    def class_of(self, component: Array) -> Array:
        """int32[], with traits."""
        assert self.terms.component_class is not None
        return self.terms.component_class[component]

    @property
    def true_dependants(self) -> graphs.Graph:
        return graphs.joined(self.scenario.public.dependants, self.scenario.hidden.undocumented)
