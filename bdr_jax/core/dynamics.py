"""One tick of a running episode."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import bits
from bdr_jax.core.changes import execute, repeats_choice, revise_plan
from bdr_jax.core.consequences import cascade, land, recover, recovery_price
from bdr_jax.core.legality import Move, decode, is_query
from bdr_jax.core.sensors import age_ledger, buy_evidence, repeats_query
from bdr_jax.core.state import Counters, State
from bdr_jax.core.tables import NONE, Consequence, Milestone, Receipt, Status, Verb
from bdr_jax.core.trees import select


def advance(state: State, action: Array) -> State:
    """The action takes effect, the clock moves, and then failures spread and land."""
    move = decode(state, action)
    status = _status_after(state, move)
    running = status == Status.RUNNING
    executes = move.verb == Verb.EXECUTE
    recovers = (move.verb == Verb.RECOVER) & running
    replans = move.verb == Verb.REPLAN
    redundant = (
        repeats_query(state, move)
        | repeats_choice(state.plan, move)
        | (replans & ~state.failures.replan_owed)
    )
    receipt = jnp.where(redundant, Receipt.REDUNDANT, Receipt.ACCEPTED)

    acted = buy_evidence(state, move)
    acted = select(executes, execute(acted), acted)
    acted = select(recovers, recover(acted), acted)
    acted = acted.replace(
        tick=state.tick + 1,
        last_action=move.action,
        receipt=jnp.where(move.verb == NONE, Receipt.INVALID, receipt).astype(jnp.int32),
        plan=revise_plan(state.plan, move),
        failures=acted.failures.replace(replan_owed=state.failures.replan_owed & ~replans),
        counters=_counted(acted.counters, move, redundant, recovers),
    )

    later, landed = land(cascade(acted))
    event = executes | recovers | jnp.any(landed > 0)
    later = later.replace(
        epoch=state.epoch + event,
        ledger=age_ledger(later.ledger, event, landed[Consequence.NEW_FAULT] > 0),
    )
    timed_out = running & (acted.tick >= state.terms.deadline)
    status = jnp.where(timed_out, Status.TIMEOUT, status).astype(jnp.int32)
    return select(running, later, acted).replace(status=status)


def is_repaired(state: State) -> Array:
    """What `final_verify` checks. A dormant fault follows a live or a queued one."""
    pending = jnp.any(state.queue.due != NONE)
    return ~(jnp.any(state.chains.live) | pending | state.failures.replan_owed)


def _status_after(state: State, move: Move) -> Array:
    verdict = jnp.where(is_repaired(state), Status.SUCCESS, Status.FAILED_VALIDATION)
    broke = (move.verb == Verb.RECOVER) & (recovery_price(state) > state.budget_left)
    status = jnp.where(broke, Status.OUT_OF_BUDGET, Status.RUNNING)
    return jnp.where(move.verb == Verb.FINAL_VERIFY, verdict, status)


def _counted(counters: Counters, move: Move, redundant: Array, recovers: Array) -> Counters:
    verb = jnp.where(redundant, NONE, move.verb)
    new_query = is_query(move) & ~redundant
    reached = {
        Milestone.EVIDENCE: new_query,
        Milestone.HYPOTHESIS: verb == Verb.FORM_HYPOTHESIS,
        Milestone.BRANCH: verb == Verb.SELECT_BRANCH,
        Milestone.STRATEGY: verb == Verb.SELECT_STRATEGY,
        Milestone.CHANGE: verb == Verb.EXECUTE,
        Milestone.RECOVERY: recovers,
        Milestone.REPLAN: verb == Verb.REPLAN,
    }
    milestones = counters.milestones
    for milestone, holds in reached.items():
        milestones |= bits.when(holds, np.uint32(1 << milestone))
    return counters.replace(
        milestones=bits.when(~reached[Milestone.REPLAN], milestones),
        planning_depth=counters.planning_depth + (milestones != counters.milestones),
        queries=counters.queries + is_query(move),
        new_queries=counters.new_queries + new_query,
        branch_decisions=counters.branch_decisions + reached[Milestone.BRANCH],
        recoveries=counters.recoveries + recovers,
        replans=counters.replans + reached[Milestone.REPLAN],
        redundant_actions=counters.redundant_actions + redundant,
        invalid_actions=counters.invalid_actions + (move.verb == NONE),
    )
