"""What the evaluator records of an episode, beyond the agent's report."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core.ops import bits
from bdr_jax.core.report import AgentReport, report
from bdr_jax.core.rules.faults import at_suspect, faults_cured, within_grasp
from bdr_jax.core.rules.reward import RewardWeights
from bdr_jax.core.state import State
from bdr_jax.core.tables import MAX_AMOUNT, NONE, Consequence, Named, Status


class FailureMode(Named):
    """Why an episode was lost. `docs/evaluation.md` gives the order in which they are tried."""

    WRONG_SITE = 0
    WRONG_KIND = 1
    VERIFIED_TOO_EARLY = 2
    NEVER_RECOVERED = 3
    OUT_OF_BUDGET = 4
    OUT_OF_TIME = 5
    WRONG_ORDER = 6
    # An agent in another process forfeits the episodes that it leaves unfinished.
    AGENT_HUNG = 7
    AGENT_CRASHED = 8
    AGENT_SENT_JUNK = 9

    @classmethod
    def possible(cls, order: bool) -> tuple[str, ...]:
        """The labels of those that a game with or without order can end in."""
        return cls.labels()[: cls.WRONG_ORDER + order]

    @classmethod
    def forfeits(cls) -> tuple[str, ...]:
        return cls.labels()[cls.AGENT_HUNG :]


class Aim(struct.PyTreeNode):
    """How well the changes so far were aimed."""

    on_site: Array  # int32[]: changes made at the site of a live fault
    last_miss: Array  # int32[]: the `FailureMode` of the last change, or -1 if it cured or lifted


class Outcome(struct.PyTreeNode):
    report: AgentReport
    steps: Array  # int32
    faults: Array  # int32: the scenario's own, without seeds
    cured: Array  # int32: of those
    changes: Array  # int32
    changes_on_site: Array  # int32
    failure_mode: Array  # int32, -1 for a win

    @property
    def score(self) -> np.ndarray:
        """float64, on the host. The win counts as one more cure, so only a win scores 1."""
        cured, won, faults = map(np.asarray, (self.cured, self.report.success, self.faults))
        return (cured + won) / (faults + 1)


def no_aim(state: State) -> Aim:
    return Aim(jnp.zeros_like(state.tick), jnp.full_like(state.tick, NONE))


def aim_after(aim: Aim, before: State, after: State) -> Aim:
    changed = after.changes.count > before.changes.count
    on_site = jnp.any(at_suspect(before))
    miss = jnp.where(on_site, FailureMode.WRONG_KIND, FailureMode.WRONG_SITE)
    if before.terms.mechanisms.order:
        miss = jnp.where(on_site & ~jnp.any(within_grasp(before)), FailureMode.WRONG_ORDER, miss)
    miss = jnp.where(after.counters.wrong_decisions > before.counters.wrong_decisions, miss, NONE)
    last_miss = jnp.where(changed, miss, aim.last_miss).astype(jnp.int32)
    return Aim(aim.on_site + (changed & on_site), last_miss)


def outcome_of(state: State, aim: Aim, weights: RewardWeights) -> Outcome:
    return Outcome(
        report=report(state, weights),
        steps=state.tick,
        faults=jnp.sum(state.scenario.hidden.fault_site != NONE),
        cured=faults_cured(state),
        changes=state.changes.count,
        changes_on_site=aim.on_site,
        failure_mode=_failure_mode(state, aim),
    )


def _failure_mode(state: State, aim: Aim) -> Array:
    terms, failures = state.terms, state.failures
    unfixed = jnp.any(state.chains.live)
    # Recovering, replanning and verifying take three ticks.
    had_time = jnp.max(failures.last_tick) + 3 <= terms.deadline
    late = (state.tick >= terms.deadline) | (state.status == Status.RUNNING)
    causes = [
        (state.status == Status.SUCCESS, NONE),
        (state.status == Status.OUT_OF_BUDGET, FailureMode.OUT_OF_BUDGET),
        (failures.replan_owed & had_time, FailureMode.NEVER_RECOVERED),
        (late, FailureMode.OUT_OF_TIME),
        (unfixed & (aim.last_miss != NONE), aim.last_miss),
        (unfixed & _can_cure_no_more(state), FailureMode.OUT_OF_BUDGET),
    ]
    holds, modes = [holds for holds, _ in causes], [jnp.int32(mode) for _, mode in causes]
    return jnp.select(holds, modes, jnp.int32(FailureMode.VERIFIED_TOO_EARLY))


def _can_cure_no_more(state: State) -> Array:
    terms, count, costs = state.terms, state.failures.count, state.terms.branch_cost
    if terms.stopgaps is not None:
        costs = jnp.where(bits.unpack(terms.stopgaps, len(costs)), MAX_AMOUNT, costs)
    setbacks = count[Consequence.RELAPSE] + count[Consequence.SPILL]
    cheapest = jnp.min(costs) + jnp.min(terms.strategy_cost) + terms.surcharge * setbacks
    is_too_dear = cheapest > state.budget_left
    if terms.mechanisms.names:  # Without one, the released figures stand.
        return is_too_dear | (state.changes.count == state.sizes.changes)
    return is_too_dear
