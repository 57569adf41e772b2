"""One tick of a running episode, in the order of "One tick" in `docs/rules.md`."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.ops import bits
from bdr_jax.core.rules import changes, neglect, sensors
from bdr_jax.core.rules.changes import recovery_price
from bdr_jax.core.rules.faults import would_help
from bdr_jax.core.rules.legality import Move, change_price, decode
from bdr_jax.core.rules.sensors import Answer, ask
from bdr_jax.core.state import Counters, State
from bdr_jax.core.tables import NONE, Consequence, Milestone, Receipt, Status, Verb


def advance(before: State, action: Array) -> tuple[State, sensors.Votes]:
    """The next state, and the votes that `sensors.tallied` has still to add to its tally."""
    move = decode(before, action)
    answer = ask(before, move)
    state = _acted(before, move, answer)
    state = state.replace(tick=state.tick + 1)
    running = state.status == Status.RUNNING
    state = changes.cascaded(state, running)
    if state.terms.mechanisms.neglect:
        state, landings = changes.landed(neglect.put_out(state), running)
        state = neglect.lit(state, running, before)
    else:
        state, landings = changes.landed(state, running)

    acted = (move.verb == Verb.EXECUTE) | ((move.verb == Verb.RECOVER) & running)
    event = acted | jnp.any(landings > 0)
    timed_out = running & (state.tick >= state.terms.deadline)
    state = state.replace(
        epoch=state.epoch + event,
        evidence=sensors.aged(state.evidence, event),
        status=jnp.where(timed_out, np.int32(Status.TIMEOUT), state.status),
    )
    return state, sensors.votes_of(before.evidence, answer, landings[Consequence.NEW_FAULT] > 0)


def is_repaired(state: State) -> Array:
    """What `final_verify` checks. A dormant fault follows a live or a queued one."""
    pending = jnp.any(state.queue.due != NONE)
    return ~(jnp.any(state.chains.live) | pending | state.failures.replan_owed)


def _acted(state: State, move: Move, answer: Answer) -> State:
    status = _status_after(state, move)
    executes, replans = move.verb == Verb.EXECUTE, move.verb == Verb.REPLAN
    recovers = (move.verb == Verb.RECOVER) & (status == Status.RUNNING)
    redundant = (
        sensors.repeats_query(state.evidence, move)
        | changes.repeats_choice(state.plan, move)
        | (replans & ~state.failures.replan_owed)
    )
    price = (
        move.is_query * state.terms.sensor_price[move.verb]
        + executes * change_price(state)
        + recovers * recovery_price(state)
    )
    receipt = jnp.where(redundant, Receipt.REDUNDANT, Receipt.ACCEPTED)
    after = changes.recovered(changes.executed(state, executes), recovers)
    return after.replace(
        spent=state.spent + price,
        status=status,
        last_action=move.action,
        receipt=jnp.where(move.verb == NONE, Receipt.INVALID, receipt).astype(np.int32),
        evidence=sensors.recorded(state.evidence, move, answer),
        plan=changes.revise_plan(state.plan, move),
        failures=after.failures.replace(replan_owed=state.failures.replan_owed & ~replans),
        counters=counted(state.counters, move, redundant, recovers, jnp.any(would_help(state))),
    )


def _status_after(state: State, move: Move) -> Array:
    verdict = jnp.where(is_repaired(state), Status.SUCCESS, Status.FAILED_VALIDATION)
    broke = (move.verb == Verb.RECOVER) & (recovery_price(state) > state.budget_left)
    status = jnp.where(broke, Status.OUT_OF_BUDGET, Status.RUNNING)
    return jnp.where(move.verb == Verb.FINAL_VERIFY, verdict, status).astype(np.int32)


def counted(
    counters: Counters, move: Move, redundant: Array, recovers: Array, would_help: Array
) -> Counters:
    verb = jnp.where(redundant, NONE, move.verb)
    new_query = move.is_query & ~redundant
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
    return Counters(
        milestones=bits.when(~reached[Milestone.REPLAN], milestones),
        planning_depth=counters.planning_depth + (milestones != counters.milestones),
        queries=counters.queries + move.is_query,
        new_queries=counters.new_queries + new_query,
        branch_decisions=counters.branch_decisions + reached[Milestone.BRANCH],
        wrong_decisions=counters.wrong_decisions + (reached[Milestone.CHANGE] & ~would_help),
        recoveries=counters.recoveries + recovers,
        replans=counters.replans + reached[Milestone.REPLAN],
        redundant_actions=counters.redundant_actions + redundant,
        invalid_actions=counters.invalid_actions + (move.verb == NONE),
    )
