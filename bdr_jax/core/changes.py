"""Planning a change, and what `execute` does to the faults and the queue."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits, lanes
from bdr_jax.core.chance import between, rules_word
from bdr_jax.core.lanes import select
from bdr_jax.core.legality import Move
from bdr_jax.core.staging import staged
from bdr_jax.core.state import NO_ENTRY, Chains, Changes, Faults, Plan, Queue, State
from bdr_jax.core.storage import stored_like
from bdr_jax.core.tables import NONE, Channel, Consequence, Reading, Verb


class Effect(struct.PyTreeNode):
    """What a tick's change does; nothing, if it made none."""

    cures: Array  # bool[C]
    chains: Chains
    chain_slots: Queue  # [C]: the chains' slots afterwards
    spill_slot: Array  # int8[], or -1 if it does not spill
    spill: Queue  # One entry.


def repeats_choice(plan: Plan, move: Move) -> Array:
    return (
        ((move.verb == Verb.FORM_HYPOTHESIS) & (move.argument == plan.suspect))
        | ((move.verb == Verb.SELECT_BRANCH) & (move.argument == plan.branch))
        | ((move.verb == Verb.SELECT_STRATEGY) & (move.argument == plan.strategy))
    )


def revise_plan(plan: Plan, move: Move) -> Plan:
    """A new choice drops the choices that rested on the old one."""
    verb = jnp.where(repeats_choice(plan, move), NONE, move.verb)
    drops_suspect = verb == Verb.REPLAN
    drops_branch = drops_suspect | (verb == Verb.FORM_HYPOTHESIS) | (verb == Verb.EXECUTE)
    drops_strategy = drops_branch | (verb == Verb.SELECT_BRANCH)

    def revised(choice: Array, chosen_by: Verb, dropped: Array) -> Array:
        return jnp.where(verb == chosen_by, move.argument, jnp.where(dropped, NONE, choice))

    return Plan(
        suspect=revised(plan.suspect, Verb.FORM_HYPOTHESIS, drops_suspect),
        branch=revised(plan.branch, Verb.SELECT_BRANCH, drops_branch),
        strategy=revised(plan.strategy, Verb.SELECT_STRATEGY, drops_strategy),
    )


def would_cure(state: State, faults: Faults) -> Array:
    """bool[C]: the faults that the selected branch would cure at the suspect."""
    plan = state.plan
    kinds = lanes.pick(state.terms.branch_cures, plan.branch)
    return state.chains.live & (faults.site == plan.suspect) & bits.has(kinds, faults.kind)


class _Outcome(NamedTuple):
    cures: Array  # bool[C]
    masks: Array  # bool[C]
    spills: Array  # bool[]
    reach: Array  # set: the target's
    spilled: Array  # set: what a spill would damage
    fault_due: Array  # int16[]
    spill_due: Array  # int16[]
    debt: Array  # int16[]


def effect_of_change(state: State, faults: Faults, executes: Array) -> Effect:
    chains, target, num_chains = state.chains, state.plan.suspect, len(faults.site)
    outcome = staged(_outcome, state, faults, executes)
    cures, masks, due, debt = outcome.cures, outcome.masks, outcome.fault_due, outcome.debt
    masked = chains.masked | bits.when(masks, outcome.reach)

    woken, _ = state.fault_at(chains.cured + 1)
    wake = _entry(state, due, Consequence.NEW_FAULT, woken, bits.only(woken), jnp.int32(0))
    relapse = _entry(state, due, Consequence.RELAPSE, target, bits.only(target), debt)
    slots = jax.tree.map(lambda field: field[:num_chains], state.queue)
    # A fault comes back only once, so of its relapses only the earliest is kept.
    slots = select(masks & ((slots.due == NONE) | (due < slots.due)), relapse, slots)
    slots = select(cures, select(woken == NONE, NO_ENTRY, wake), slots)

    debt += state.terms.spill_penalty
    spill = _entry(state, outcome.spill_due, Consequence.SPILL, target, outcome.spilled, debt)
    spill_slot = jnp.where(outcome.spills, num_chains + state.changes.count, NONE)
    return Effect(
        cures=cures,
        chains=Chains(chains.cured + cures, chains.live & ~cures, bits.when(~cures, masked)),
        chain_slots=stored_like(state.queue, slots),
        spill_slot=spill_slot.astype(np.int8),
        spill=stored_like(state.queue, spill),
    )


def _outcome(state: State, faults: Faults, executes: Array) -> _Outcome:
    terms, plan, hidden = state.terms, state.plan, state.scenario.hidden
    target = plan.suspect
    cures = executes & would_cure(state, faults)
    reach, documented, undocumented, tolerance = staged(
        lambda tables, target: [lanes.pick(table, target) for table in tables],
        (state.reach, state.scenario.public.dependants, hidden.undocumented, hidden.tolerance),
        target,
    )
    risk = plan.total(terms.branch_risk, terms.strategy_risk)
    overlooked = (undocumented != 0) & ~bits.has(state.evidence.asked[Reading.DEPENDENCY], target)
    near = documented | undocumented | state.as_set(bits.only(target))
    return _Outcome(
        cures=cures,
        masks=executes & bits.has(faults.degraded, target) & ~jnp.any(cures, axis=0),
        spills=executes & ((risk > tolerance) | overlooked),
        reach=reach,
        spilled=jnp.where(lanes.pick(terms.branch_wide_spill, plan.branch), reach, near),
        fault_due=_due(state, Channel.FAULT_DELAY).astype(np.int16),
        spill_due=_due(state, Channel.SPILL_DELAY).astype(np.int16),
        debt=plan.total(terms.branch_recovery, terms.strategy_recovery).astype(np.int16),
    )


def queued(queue: Queue, effect: Effect) -> Queue:
    slot = lanes.places(len(queue.due), effect.spill_slot)
    for chain in range(len(effect.cures)):
        entry = jax.tree.map(lambda field, chain=chain: field[chain], effect.chain_slots)
        queue = select(jnp.asarray(slot == chain), entry, queue)
    return select(slot == effect.spill_slot, effect.spill, queue)


def logged(changes: Changes, plan: Plan, tick: Array, executes: Array) -> Changes:
    slot = executes & (lanes.places(len(changes.tick), tick) == changes.count)
    return Changes(
        count=changes.count + executes,
        component=jnp.where(slot, plan.suspect, changes.component),
        branch=jnp.where(slot, plan.branch, changes.branch),
        strategy=jnp.where(slot, plan.strategy, changes.strategy),
        tick=jnp.where(slot, tick, changes.tick),
    )


def _entry(
    state: State, due: Array, type: Consequence, site: Array, damage: Array, debt: Array
) -> Queue:
    return Queue(due, jnp.int32(type), site, state.tick, damage, debt)


def _due(state: State, channel: Channel) -> Array:
    terms, plan = state.terms, state.plan
    word = rules_word(state.scenario.hidden.chance, 0, channel, state.changes.count)
    delay = between(
        word,
        lanes.pick(terms.branch_min_delay, plan.branch),
        lanes.pick(terms.branch_max_delay, plan.branch),
    )
    return state.tick + 1 + delay + lanes.pick(terms.strategy_delay, plan.strategy)
