"""Planning a change, and what `execute` does to the faults and the queue."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits
from bdr_jax.core.chance import between, rules_word
from bdr_jax.core.legality import Move
from bdr_jax.core.state import Chains, Changes, Faults, Plan, Queue, State, empty_queue
from bdr_jax.core.tables import NONE, Channel, Consequence, Reading, Verb
from bdr_jax.core.trees import select


class Effect(struct.PyTreeNode):
    """What a tick's change does; nothing, if it made none."""

    cures: Array  # bool[C]
    chains: Chains
    chain_slots: Queue  # [C]: the chains' slots afterwards
    spill_slot: Array  # int32[], or -1 if it does not spill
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
    fits = (plan.branch != NONE) & bits.has(state.terms.branch_cures[plan.branch], faults.kind)
    return state.chains.live & (faults.site == plan.suspect) & fits


def effect_of_change(state: State, faults: Faults, executes: Array) -> Effect:
    terms, plan, chains = state.terms, state.plan, state.chains
    target, num_chains = plan.suspect, faults.site.size
    cures = executes & would_cure(state, faults)
    masks = executes & bits.has(faults.degraded, target) & ~jnp.any(cures)
    masked = chains.masked | bits.when(masks, state.reach[target])

    due = _due(state, Channel.FAULT_DELAY)
    debt = terms.branch_recovery[plan.branch] + terms.strategy_recovery[plan.strategy]
    woken, _ = state.fault_at(chains.cured + 1)
    wake = _entry(state, due, Consequence.NEW_FAULT, woken, bits.only(woken), jnp.int32(0))
    relapse = _entry(state, due, Consequence.RELAPSE, target, bits.only(target), debt)
    slots = jax.tree.map(lambda field: field[:num_chains], state.queue)
    # A fault comes back only once, so of its relapses only the earliest is kept.
    slots = select(masks & ((slots.due == NONE) | (due < slots.due)), relapse, slots)
    slots = select(cures, select(woken == NONE, empty_queue(num_chains), wake), slots)

    damage = jnp.where(
        terms.branch_wide_spill[plan.branch],
        state.reach[target],
        state.true_dependants[target] | bits.only(target),
    )
    due = _due(state, Channel.SPILL_DELAY)
    return Effect(
        cures=cures,
        chains=Chains(chains.cured + cures, chains.live & ~cures, bits.when(~cures, masked)),
        chain_slots=slots,
        spill_slot=jnp.where(executes & _spills(state), num_chains + state.changes.count, NONE),
        spill=_entry(state, due, Consequence.SPILL, target, damage, debt + terms.spill_penalty),
    )


def queued(queue: Queue, effect: Effect) -> Queue:
    slot = np.arange(queue.due.size)
    for chain in range(effect.cures.size):
        entry = jax.tree.map(lambda field, chain=chain: field[chain], effect.chain_slots)
        queue = select(jnp.asarray(slot == chain), entry, queue)
    return select(slot == effect.spill_slot, effect.spill, queue)


def logged(changes: Changes, plan: Plan, tick: Array, executes: Array) -> Changes:
    slot = executes & (np.arange(changes.tick.size) == changes.count)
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
    delay = between(word, terms.branch_min_delay[plan.branch], terms.branch_max_delay[plan.branch])
    return state.tick + 1 + delay + terms.strategy_delay[plan.strategy]


def _spills(state: State) -> Array:
    terms, plan, hidden = state.terms, state.plan, state.scenario.hidden
    risk = terms.branch_risk[plan.branch] + terms.strategy_risk[plan.strategy]
    looked = state.ledger.answers[Reading.DEPENDENCY, plan.suspect] != 0
    overlooked = (hidden.undocumented[plan.suspect] != 0) & ~looked
    return (risk > hidden.tolerance[plan.suspect]) | overlooked
