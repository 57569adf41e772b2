"""Changes and what follows from them: planning, `execute`, failures and recovery."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.chance import between, rules_word
from bdr_jax.core.ops.trees import row, select, with_rows
from bdr_jax.core.rules.faults import current_faults, fault_at, would_cure, would_help
from bdr_jax.core.rules.legality import Move
from bdr_jax.core.state import Changes, Plan, Queue, State
from bdr_jax.core.tables import NONE, Channel, Consequence, Reading, Verb

_NONE: Any = np.int32(NONE)


def no_entry(state: State) -> Queue:
    nobody = bits.first(0, state.size)
    return Queue(due=_NONE, type=_NONE, site=_NONE, cause=_NONE, damage=nobody, debt=0 * _NONE)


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


def executed(state: State, executes: Array) -> State:
    """The change is logged, it cures or masks or does nothing, and it may spill as well.

    A stopgap only lifts: the fault sleeps until it comes back as a relapse.
    """
    chains, target = state.chains, state.plan.suspect
    cures, ends = executes & would_cure(state), executes & would_help(state)
    repairs = executes
    if state.terms.stopgaps is not None:
        repairs &= ~bits.has(state.terms.stopgaps, state.plan.branch)
    masks = repairs & ~cures.any() & bits.has(current_faults(state).degraded, target)
    masked = chains.masked | bits.when(masks, state.reach[target])
    queue = with_rows(state.queue, 0, _chain_slots(state, cures, masks, ends))
    return state.replace(
        changes=_logged(state, executes),
        chains=chains.replace(
            cured=chains.cured + cures, live=chains.live & ~ends, masked=bits.when(~ends, masked)
        ),
        queue=_with_spill(state, queue, repairs),
    )


def _logged(state: State, executes: Array) -> Changes:
    changes, plan = state.changes, state.plan
    slot = executes & (np.arange(len(changes.tick)) == changes.count)
    return Changes(
        count=changes.count + executes,
        component=jnp.where(slot, plan.suspect, changes.component),
        branch=jnp.where(slot, plan.branch, changes.branch),
        strategy=jnp.where(slot, plan.strategy, changes.strategy),
        tick=jnp.where(slot, state.tick, changes.tick),
    )


def _chain_slots(state: State, cures: Array, masks: Array, ends: Array) -> Queue:
    """[L], once a cure has queued its chain's next fault, and a mask or a lift a relapse."""
    queue, target = row(state.queue, slice(len(cures))), state.plan.suspect
    (woken, _), due = fault_at(state, state.chains.cured + 1), _due(state, Channel.FAULT_DELAY)
    relapse = _entry(
        state, due, Consequence.RELAPSE, target, bits.only(target, state.size), _debt(state)
    )
    wake = _entry(state, due, Consequence.NEW_FAULT, woken, bits.only(woken, state.size), 0)
    # A fault comes back only once, so of its relapses only the earliest is kept.
    relapses = masks & ((queue.due == NONE) | (due < queue.due))
    queue = select(relapses | ends, relapse, queue)
    return select(cures, select(woken == NONE, no_entry(state), wake), queue)


def _with_spill(state: State, queue: Queue, executes: Array) -> Queue:
    terms, plan, hidden = state.terms, state.plan, state.scenario.hidden
    target = plan.suspect
    risk = terms.branch_risk[plan.branch] + terms.strategy_risk[plan.strategy]
    if hidden.risky is not None and terms.trait_risk is not None:
        risk += terms.trait_risk * bits.has(hidden.risky[state.class_of(target)], plan.strategy)
    inspected = bits.has(state.evidence.asked[Reading.DEPENDENCY], target)
    overlooked = (hidden.undocumented[target] != 0) & ~inspected
    spills = (risk > hidden.tolerance[target]) | overlooked
    due, debt = _due(state, Channel.SPILL_DELAY), _debt(state) + terms.spill_penalty
    if terms.surge_penalty is not None:
        swamped = _swamped(state)
        spills, debt = spills | (swamped > 0), debt + terms.surge_penalty * swamped

    near = state.scenario.public.dependants[target] | hidden.undocumented[target]
    is_wide = terms.branch_wide_spill[plan.branch]
    damage = bits.where(is_wide, state.reach[target], near | bits.only(target, state.size))
    slot = np.arange(len(queue.due)) == len(state.chains.live) + state.changes.count
    spill = _entry(state, due, Consequence.SPILL, target, damage, debt)
    return select(slot & (executes & spills), spill, queue)


def _swamped(state: State) -> Array:
    """int32[]: the live faults below the suspect, never probed, that its cure would surge onto."""
    target = state.plan.suspect
    below = state.reach[target] & ~bits.only(target, state.size)
    unprobed = below & ~state.evidence.asked[Reading.PROBE]
    is_hit = state.chains.live & bits.has(unprobed, current_faults(state).site)
    return jnp.any(would_cure(state)) * jnp.sum(is_hit, dtype=np.int32)


def _entry(
    state: State, due: Array, type: Consequence, site: Array, damage: bits.Set, debt: ArrayLike
) -> Queue:
    return Queue(due, jnp.int32(type), site, state.tick, damage, jnp.int32(debt))


def _debt(state: State) -> Array:
    terms, plan = state.terms, state.plan
    return terms.branch_recovery[plan.branch] + terms.strategy_recovery[plan.strategy]


def _due(state: State, channel: Channel) -> Array:
    terms, plan = state.terms, state.plan
    word = rules_word(state.scenario.hidden.chance, 0, channel, state.changes.count)
    delay = between(word, terms.branch_min_delay[plan.branch], terms.branch_max_delay[plan.branch])
    return state.tick + 1 + delay + terms.strategy_delay[plan.strategy]


def recovery_price(state: State) -> Array:
    terms = state.terms
    return terms.recovery_base + state.debt + terms.damage_price * bits.count(state.damage)


def recovered(state: State, recovers: Array) -> State:
    """The replan is still owed afterwards."""
    return state.replace(
        damage=bits.when(~recovers, state.damage),
        debt=jnp.where(recovers, 0, state.debt),
        failures=state.failures.replace(active=state.failures.active & ~recovers),
    )


def cascaded(state: State, running: Array) -> State:
    """The damage spreads one step along the true graph."""
    scenario = state.scenario
    spread = graphs.dependants_of(state.damage, scenario.public.dependants)
    spread |= graphs.dependants_of(state.damage, scenario.hidden.undocumented)
    return state.replace(damage=state.damage | bits.when(running, spread))


def landed(state: State, running: Array) -> tuple[State, Array]:
    """Each entry that is due lands. Also gives how many of each `Consequence` did, int32[3]."""
    queue, chains, failures = state.queue, state.chains, state.failures
    lands = running & (queue.due == state.tick)
    is_of_type = np.arange(len(Consequence))[:, None] == jnp.where(lands, queue.type, NONE)[None]
    counts = bits.how_many(is_of_type)
    # A relapse and a new fault both leave their chain awake and unmasked.
    wakes = lands[: len(chains.live)]
    if failures.seeded is not None:
        is_seed = (lands & (queue.cause == NONE))[len(wakes) // 2 : len(wakes)]
        failures = failures.replace(seeded=failures.seeded + jnp.sum(is_seed, dtype=np.int32))
    return state.replace(
        damage=state.damage | bits.union(bits.when(lands, queue.damage)),
        debt=state.debt + jnp.sum(jnp.where(lands, queue.debt, 0), dtype=np.int32),
        failures=failures.replace(
            active=failures.active | (counts > 0),
            count=failures.count + counts,
            last_tick=jnp.where(counts > 0, state.tick, failures.last_tick),
            replan_owed=failures.replan_owed | jnp.any(counts > 0),
        ),
        chains=chains.replace(live=chains.live | wakes, masked=bits.when(~wakes, chains.masked)),
        queue=select(lands, no_entry(state), queue),
    ), counts
