"""The state of an episode. It holds the hidden half, so no agent may see it.

Shapes: N components, C chains, M changes at most, Q = C + M queue slots. Arrays are int32 unless
they say otherwise, a "set" is a uint32, and -1 stands for none.
"""

import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_jax.core import bits
from bdr_jax.core.scenario import Scenario, Terms
from bdr_jax.core.tables import DOCUMENTED, NONE, UNDOCUMENTED, Consequence, Reading


class Ledger(struct.PyTreeNode):
    """The evidence bought, one row per `Reading`. An answer is 1 (yes), -1 (no) or 0 (unasked)."""

    answers: Array  # int8[7, N]: the latest answer
    tally: Array  # int8[7, N]: the sum of independent answers since the last new fault
    fresh: Array  # bool[7, N]: asking now would repeat the answer
    validation: Array  # []: 1 if the last change was found wanting, -1 if it looked fine
    validation_fresh: Array  # bool[]


class Plan(struct.PyTreeNode):
    suspect: Array  # []
    branch: Array  # []
    strategy: Array  # []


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
    graph: Array  # int8[N, N]: the true graph, as the `full` observation shows it

    tick: Array  # []
    spent: Array  # []
    status: Array  # [], a `Status`
    epoch: Array  # []: ticks that held a change, a failure or a recovery
    last_action: Array  # []
    receipt: Array  # [], a `Receipt`
    damage: Array  # set: where the active failure has spread
    debt: Array  # []

    ledger: Ledger
    plan: Plan
    changes: Changes
    failures: Failures
    chains: Chains
    queue: Queue
    counters: Counters

    @property
    def terms(self) -> Terms:
        return self.scenario.public.terms

    @property
    def budget_left(self) -> Array:
        return self.terms.budget - self.spent

    @property
    def true_dependants(self) -> Array:
        return self.scenario.public.dependants | self.scenario.hidden.undocumented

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
        degraded = bits.when(chains.live, self.reach[site])
        exposed = chains.live & ~bits.has(chains.masked, site)
        return Faults(
            site=site,
            kind=kind,
            degraded=degraded,
            exposed=exposed,
            exposed_sites=bits.union(bits.when(exposed, bits.only(site))),
            symptoms=bits.union(degraded & ~chains.masked),
        )


def true_reach(scenario: Scenario) -> Array:
    return bits.closure(scenario.public.dependants | scenario.hidden.undocumented)


def _true_graph(scenario: Scenario) -> Array:
    documented, size = scenario.public.dependants, scenario.public.dependants.size
    undocumented = bits.unpack(scenario.hidden.undocumented & ~documented, size)
    return (bits.unpack(documented, size) * DOCUMENTED + undocumented * UNDOCUMENTED).astype(
        jnp.int8
    )


def initial_state(scenario: Scenario, reach: Array, max_changes: int) -> State:
    size, num_chains = reach.shape[0], scenario.hidden.fault_site.shape[0]
    rows = (len(Reading), size)
    zero, no, empty = jnp.zeros((), jnp.int32), jnp.zeros((), bool), jnp.zeros((), jnp.uint32)
    log = _none(max_changes)
    return State(
        scenario=scenario,
        reach=reach,
        graph=_true_graph(scenario),
        tick=zero,
        spent=zero,
        status=zero,
        epoch=zero,
        last_action=_none(),
        receipt=zero,
        damage=empty,
        debt=zero,
        ledger=Ledger(
            answers=jnp.zeros(rows, jnp.int8),
            tally=jnp.zeros(rows, jnp.int8),
            fresh=jnp.zeros(rows, bool),
            validation=zero,
            validation_fresh=no,
        ),
        plan=Plan(suspect=_none(), branch=_none(), strategy=_none()),
        changes=Changes(count=zero, component=log, branch=log, strategy=log, tick=log),
        failures=Failures(
            active=jnp.zeros(len(Consequence), bool),
            count=jnp.zeros(len(Consequence), jnp.int32),
            last_tick=_none(len(Consequence)),
            replan_owed=no,
        ),
        chains=Chains(
            cured=jnp.zeros(num_chains, jnp.int32),
            live=scenario.hidden.fault_site[:, 0] != NONE,
            masked=jnp.zeros(num_chains, jnp.uint32),
        ),
        queue=empty_queue(num_chains + max_changes),
        counters=Counters(empty, zero, zero, zero, zero, zero, zero, zero, zero, zero),
    )


def empty_queue(slots: int) -> Queue:
    none = _none(slots)
    return Queue(
        due=none,
        type=none,
        site=none,
        cause=none,
        damage=jnp.zeros(slots, jnp.uint32),
        debt=jnp.zeros(slots, jnp.int32),
    )


def _none(*shape: int) -> Array:
    return jnp.full(shape, NONE, jnp.int32)
