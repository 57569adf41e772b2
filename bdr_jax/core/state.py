"""The state of an episode. It holds the hidden half, so no agent may see it.

Shapes: N components, C chains, M changes at most, Q = C + M queue slots. Arrays are int32 unless
they say otherwise, a "set" is a uint32, and -1 stands for none. A batch has an axis
more (see `lanes`) and narrower types (see `storage`).
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits, lanes
from bdr_jax.core.scenario import Scenario, Terms
from bdr_jax.core.staging import staged
from bdr_jax.core.tables import NONE


class Evidence(struct.PyTreeNode):
    """The ledger: what the sensors have said, by `Reading`."""

    asked: Array  # [7] sets
    yes: Array  # [7] sets: the latest answer was yes
    fresh: Array  # [7] sets: asking now would repeat the answer
    validation: Array  # []: 1 if the last change was found wanting, -1 if it looked fine
    validation_fresh: Array  # bool[]


class Display(struct.PyTreeNode):
    """What only the observation reads. A batch keeps these in rows, as it shows them."""

    tally: Array  # int8[7 * N]: the ledger's, as one run, which vectorises better than a table
    documented: Array  # The graph of the public half, as `cells.digits`.
    undocumented: Array  # That of the hidden half.


class Plan(struct.PyTreeNode):
    suspect: Array  # []
    branch: Array  # []
    strategy: Array  # []

    def total(self, by_branch: Array, by_strategy: Array) -> Array:
        """int32[]: the selected branch's figure, of [B], plus the selected strategy's, of [S]."""
        of_branch = lanes.pick(by_branch, self.branch).astype(np.int32)
        return of_branch + lanes.pick(by_strategy, self.strategy)


class Changes(struct.PyTreeNode):
    """The changes made so far, in order."""

    count: Array  # []
    component: Array  # [M]
    branch: Array  # [M]
    strategy: Array  # [M]
    tick: Array  # [M]: the clock when `execute` was chosen


class Failures(struct.PyTreeNode):
    """What the agent has seen land, by `Consequence`."""

    active: Array  # bool[3]: landed since the last recovery
    count: Array  # [3]
    last_tick: Array  # [3]
    replan_owed: Array  # bool[]


class Chains(struct.PyTreeNode):
    cured: Array  # [C]: faults cured, which is also the index of the current one
    live: Array  # bool[C]: the current fault is awake
    masked: Array  # [C] sets: where its symptoms are hidden


class Queue(struct.PyTreeNode):
    """Pending consequences: a slot for each chain, then one for each change's spill."""

    due: Array  # [Q]
    type: Array  # [Q], a `Consequence`
    site: Array  # [Q]
    cause: Array  # [Q]: the step that queued it, counted from 0
    damage: Array  # [Q] sets
    debt: Array  # [Q]: what it adds to the price of recovery


_NONE: Any = np.int32(NONE)
_NOTHING: Any = bits.EMPTY
NO_ENTRY = Queue(due=_NONE, type=_NONE, site=_NONE, cause=_NONE, damage=_NOTHING, debt=0 * _NONE)


class Counters(struct.PyTreeNode):
    milestones: Array  # set of `Milestone` reached in this round
    planning_depth: Array  # []
    queries: Array  # []
    new_queries: Array  # []
    branch_decisions: Array  # []
    wrong_decisions: Array  # []
    recoveries: Array  # []
    replans: Array  # []
    redundant_actions: Array  # []
    invalid_actions: Array  # []


class Faults(struct.PyTreeNode):
    """A view of the state: each chain's first uncured fault, awake or not."""

    site: Array  # [C]
    kind: Array  # [C]
    degraded: Array  # [C] sets, masked or not; empty unless the fault is live
    exposed: Array  # bool[C]: live, with no mask over its site
    exposed_sites: Array  # set
    symptoms: Array  # set


class State(struct.PyTreeNode):
    scenario: Scenario
    reach: Array  # [N] sets: what a fault at each component degrades in the true graph
    linked: Array  # set: the ends of the undocumented edges

    tick: Array  # []
    spent: Array  # []
    status: Array  # [], a `Status`
    epoch: Array  # []: ticks that held a change, a failure or a recovery
    last_action: Array  # []
    receipt: Array  # [], a `Receipt`
    damage: Array  # set: where the active failure has spread
    debt: Array  # []

    evidence: Evidence
    display: Display
    plan: Plan
    changes: Changes
    failures: Failures
    chains: Chains
    queue: Queue
    counters: Counters

    @property
    def size(self) -> int:
        return len(self.reach)

    @property
    def terms(self) -> Terms:
        return self.scenario.public.terms

    @property
    def budget_left(self) -> Array:
        return self.terms.budget - self.spent

    @property
    def true_dependants(self) -> Array:
        return self.scenario.public.dependants | self.scenario.hidden.undocumented

    def as_set(self, components: Array) -> Array:
        """In the type of the state's own sets of components."""
        return components.astype(self.reach.dtype)

    def fault_at(self, stage: Array) -> tuple[Array, Array]:
        """The site and the kind, each [C], of the fault at `stage` [C] of each chain, or -1."""
        hidden = self.scenario.hidden
        site = kind = jnp.full_like(stage, NONE)
        for depth in range(hidden.fault_site.shape[1]):
            site = jnp.where(stage == depth, hidden.fault_site[:, depth], site)
            kind = jnp.where(stage == depth, hidden.fault_kind[:, depth], kind)
        return site, kind

    def faults(self) -> Faults:
        chains = self.chains
        site, kind = self.fault_at(chains.cured)
        reached = staged(
            lambda reach, sites: [lanes.pick(reach, s) for s in sites], self.reach, site
        )
        degraded = bits.when(chains.live, jnp.stack(reached))
        exposed = chains.live & ~bits.has(chains.masked, site)
        return Faults(
            site=site,
            kind=kind,
            degraded=degraded,
            exposed=exposed,
            exposed_sites=self.as_set(lanes.union(bits.when(exposed, bits.only(site)))),
            symptoms=lanes.union(degraded & ~chains.masked),
        )
