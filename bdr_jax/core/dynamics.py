"""One tick of a running episode."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits, changes, consequences, lanes
from bdr_jax.core.changes import Effect
from bdr_jax.core.consequences import Landing, recovery_price
from bdr_jax.core.ledger import recorded, repeats_query
from bdr_jax.core.legality import Move, change_price, decode, is_query
from bdr_jax.core.sensors import Answer, ask
from bdr_jax.core.staging import staged
from bdr_jax.core.state import NO_ENTRY, Counters, Faults, State
from bdr_jax.core.storage import stored_like
from bdr_jax.core.tables import NONE, Consequence, Milestone, Receipt, Status, Verb
from bdr_jax.core.tally import tallied


class Tick(struct.PyTreeNode):
    """All that happens on one tick, worked out from the state before it."""

    status: Array  # int8[], before the deadline is checked
    redundant: Array  # bool[]
    recovers: Array  # bool[]
    price: Array  # int32[]
    answer: Answer
    effect: Effect
    landed: Landing
    spread: Array  # set: the damage that outlasts the action, before anything lands


def advance(state: State, action: Array) -> State:
    """The action takes effect, the clock moves, and then failures spread and land."""
    move, faults = staged(
        lambda state, action: (decode(state, action), state.faults()), state, action
    )
    return stored_like(state, _applied(state, move, staged(_resolved, state, faults, move)))


def _resolved(state: State, faults: Faults, move: Move) -> Tick:
    status = _status_after(state, move)
    running = status == Status.RUNNING
    executes, recovers = move.verb == Verb.EXECUTE, (move.verb == Verb.RECOVER) & running
    effect = changes.effect_of_change(state, faults, executes)
    # What a change queues is due on a later tick, but a cure can drop a relapse due on this one.
    slots_open = bits.when(running, ~lanes.pack(effect.cures, np.uint16))
    return Tick(
        status=status.astype(np.int8),
        redundant=repeats_query(state.evidence, move)
        | changes.repeats_choice(state.plan, move)
        | ((move.verb == Verb.REPLAN) & ~state.failures.replan_owed),
        recovers=recovers,
        price=is_query(move) * lanes.pick(state.terms.sensor_price, move.verb)
        + executes * change_price(state)
        + recovers * recovery_price(state),
        answer=ask(state, faults, move),
        effect=effect,
        landed=consequences.landing(state.queue, state.tick + 1, slots_open),
        spread=jnp.where(running, bits.when(~recovers, consequences.cascaded(state)), state.damage),
    )


def _applied(state: State, move: Move, tick: Tick) -> State:
    clock, landed, slots = state.tick + 1, tick.landed, len(state.queue.due)
    executes, replans = move.verb == Verb.EXECUTE, move.verb == Verb.REPLAN
    counts, event = staged(_events, state, landed, executes | tick.recovers)
    timed_out = (tick.status == Status.RUNNING) & (clock >= state.terms.deadline)
    receipt = jnp.where(tick.redundant, Receipt.REDUNDANT, Receipt.ACCEPTED)
    queue = changes.queued(state.queue, tick.effect)
    tally = tallied(state, tick.answer, counts[Consequence.NEW_FAULT] > 0)
    return state.replace(
        tick=clock,
        spent=state.spent + tick.price,
        status=jnp.where(timed_out, Status.TIMEOUT, tick.status),
        epoch=state.epoch + event,
        last_action=move.action,
        receipt=jnp.where(move.verb == NONE, Receipt.INVALID, receipt),
        damage=tick.spread | landed.damage,
        debt=state.debt * ~tick.recovers + landed.debt,
        evidence=recorded(state.evidence, tick.answer, event),
        display=state.display.replace(tally=tally),
        plan=changes.revise_plan(state.plan, move),
        changes=changes.logged(state.changes, state.plan, state.tick, executes),
        failures=consequences.noted(state.failures, counts, clock, tick.recovers, replans),
        chains=consequences.surfaced(tick.effect.chains, landed),
        queue=lanes.select(lanes.unpack(landed.slots, slots), NO_ENTRY, queue),
        counters=_counted(state.counters, move, tick),
    )


def _events(state: State, landed: Landing, acts: Array) -> tuple[Array, Array]:
    """How many of each `Consequence` land, [3], and whether the tick redraws the noise."""
    counts = landed.counts(len(state.chains.live))
    return stored_like(state.failures.count, counts), acts | (landed.slots != 0)


def is_repaired(state: State) -> Array:
    """What `final_verify` checks. A dormant fault follows a live or a queued one."""
    pending = jnp.any(state.queue.due != NONE, axis=0)
    return ~(jnp.any(state.chains.live, axis=0) | pending | state.failures.replan_owed)


def _status_after(state: State, move: Move) -> Array:
    verdict = jnp.where(is_repaired(state), Status.SUCCESS, Status.FAILED_VALIDATION)
    broke = (move.verb == Verb.RECOVER) & (recovery_price(state) > state.budget_left)
    status = jnp.where(broke, Status.OUT_OF_BUDGET, Status.RUNNING)
    return jnp.where(move.verb == Verb.FINAL_VERIFY, verdict, status)


def _counted(counters: Counters, move: Move, tick: Tick) -> Counters:
    redundant, recovers = tick.redundant, tick.recovers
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
        wrong_decisions=counters.wrong_decisions
        + (reached[Milestone.CHANGE] & ~jnp.any(tick.effect.cures, axis=0)),
        recoveries=counters.recoveries + recovers,
        replans=counters.replans + reached[Milestone.REPLAN],
        redundant_actions=counters.redundant_actions + redundant,
        invalid_actions=counters.invalid_actions + (move.verb == NONE),
    )
