"""Planning a change, and what `execute` does to the faults and the queue."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import bits
from bdr_jax.core.chance import between, rules_word
from bdr_jax.core.legality import Move, change_price
from bdr_jax.core.state import Chains, Changes, Plan, Queue, State, empty_queue
from bdr_jax.core.tables import NONE, Channel, Consequence, Reading, Verb
from bdr_jax.core.trees import select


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


def would_cure(state: State) -> Array:
    """bool[C]: the faults that the selected branch would cure at the suspect."""
    site, kind = state.current_faults()
    plan = state.plan
    fits = (plan.branch != NONE) & bits.has(state.terms.branch_cures[plan.branch], kind)
    return state.chains.live & (site == plan.suspect) & fits


def execute(state: State) -> State:
    """The state once the planned change is made. The caller has checked that it may be."""
    plan, chains, counters = state.plan, state.chains, state.counters
    cures = would_cure(state)
    masks = bits.has(state.degraded(), plan.suspect) & ~jnp.any(cures)
    masked = chains.masked | bits.when(masks, state.reach[plan.suspect])
    after = state.replace(
        spent=state.spent + change_price(state),
        chains=Chains(
            cured=chains.cured + cures, live=chains.live & ~cures, masked=bits.when(~cures, masked)
        ),
        changes=_logged(state),
        ledger=state.ledger.replace(validation=jnp.zeros_like(state.ledger.validation)),
        counters=counters.replace(wrong_decisions=counters.wrong_decisions + ~jnp.any(cures)),
    )
    next_site, _ = after.current_faults()
    return after.replace(queue=_queued(state, cures, masks, next_site))


def _logged(state: State) -> Changes:
    changes, plan = state.changes, state.plan
    slot = np.arange(changes.tick.size) == changes.count
    return Changes(
        count=changes.count + 1,
        component=jnp.where(slot, plan.suspect, changes.component),
        branch=jnp.where(slot, plan.branch, changes.branch),
        strategy=jnp.where(slot, plan.strategy, changes.strategy),
        tick=jnp.where(slot, state.tick, changes.tick),
    )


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


def _queued(state: State, cures: Array, masks: Array, next_site: Array) -> Queue:
    """The queue after a change that cures and masks these chains, each bool[C]."""
    terms, plan, queue = state.terms, state.plan, state.queue
    target, num_chains, slots = plan.suspect, cures.size, queue.due.size
    due = _due(state, Channel.FAULT_DELAY)
    debt = terms.branch_recovery[plan.branch] + terms.strategy_recovery[plan.strategy]
    spill_damage = jnp.where(
        terms.branch_wide_spill[plan.branch],
        state.reach[target],
        state.true_dependants[target] | bits.only(target),
    )

    def by_slot(values: Array) -> Array:
        return jnp.pad(values, (0, slots - num_chains))

    def entry(due: Array, type: Consequence, site: Array, damage: Array, debt: Array) -> Queue:
        fields = Queue(due, jnp.int32(type), site, state.tick, damage, debt)
        return jax.tree.map(lambda field: jnp.broadcast_to(field, slots), fields)

    woken = by_slot(next_site)
    wake = entry(due, Consequence.NEW_FAULT, woken, bits.only(woken), jnp.int32(0))
    relapse = entry(due, Consequence.RELAPSE, target, bits.only(target), debt)
    spill_due = _due(state, Channel.SPILL_DELAY)
    spill = entry(spill_due, Consequence.SPILL, target, spill_damage, debt + terms.spill_penalty)

    # A fault comes back only once, so of its relapses only the earliest is kept.
    is_sooner = (queue.due == NONE) | (due < queue.due)
    queue = select(by_slot(masks) & is_sooner, relapse, queue)
    queue = select(by_slot(cures), select(woken == NONE, empty_queue(slots), wake), queue)
    spill_slot = np.arange(slots) == num_chains + state.changes.count
    return select(spill_slot & _spills(state), spill, queue)
