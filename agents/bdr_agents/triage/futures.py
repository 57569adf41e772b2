"""Plays decisions out in sampled worlds, a whole fault at a time.

A world has D faults for each of L chains, counted from the present one. A set of faults has a bit
for each of them. The agent's own work appears only as its usual cost and time.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference.factored.courses import drawn_courses
from bdr_agents.inference.factored.filtering import FactoredBelief
from bdr_agents.inference.factored.scene import Scene, stopgaps
from bdr_agents.lanes import either, entry, for_each, largest, total
from bdr_agents.moves import NEVER
from bdr_agents.triage.settings import Triage
from bdr_agents.triage.treatment import setback, surge_risks
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE, Reading, Verb

_CURE = -1.0  # In place of a stopgap's term.
_LIFTING_TICKS = 7.5
_CROWD = 2  # Other fuses that burn, from which the rule of thumb lifts a fault to save time.


class Rates(struct.PyTreeNode):
    """float32[] each: what is the same in every world."""

    triage: Triage
    delay: Array  # Ticks from a cure to the next fault.
    recovery: Array  # The bill for a fault that wakes or returns.
    lift: Array  # The cost of a stopgap, with what its return costs.
    short_term: Array  # Ticks, of the shortest stopgap; `NEVER` if none is to be used.
    spill: Array
    surge: Array
    seed: Array
    mean_fuse: Array
    last_tick: Array  # By which it should be done.
    changes_left: Array


class World(struct.PyTreeNode):
    length: Array  # int32[L]: the faults that each chain has left
    buried: Array  # uint32[L, D]: the set of faults that each would bury
    fuse: Array  # float32[C, D]; `NEVER` if it can seed nothing


class Future(struct.PyTreeNode):
    stage: Array  # int32[L]
    wakes: Array  # float32[L]: the tick from which its present fault is live
    seeds_at: Array  # float32[C]: when that seeds, if its chain has not yet
    located: Array  # uint32[]: a set of faults, whose sites are known
    probed: Array  # uint32[]: likewise
    tick: Array  # float32[]
    cost: Array  # float32[]
    changes: Array  # float32[]


def expected_costs(
    triage: Triage, belief: FactoredBelief, scene: Scene, chains: Array, branches: Array, key: Array
) -> Array:
    """float32[O]: of the rest of the episode, after each of O decisions.

    Each attends to one of int32[O] `chains`, and lifts with one of `branches`, or cures for -1.
    """
    rates, terms = _rates(triage, scene), scene.observation.terms
    world, future, luck = _sampled(triage, belief, scene, key)
    count = len(luck)
    world, future = jax.tree.map(lambda leaf: jnp.tile(leaf, len(chains)), (world, future))
    shortest, longest = (
        each[branches, None] for each in (terms.branch_min_delay, terms.branch_max_delay)
    )
    term = jnp.where(branches[:, None] == NONE, _CURE, shortest + luck[None] * (longest - shortest))

    def go_on(carry: tuple[Array, Future, Array, Array]) -> tuple[Array, Future, Array, Array]:
        made, future, chain, term = carry
        future = for_each(_attended, (rates,), world, future, chain, term)
        return made + 1, future, jnp.full_like(chain, NONE), term

    def is_unfinished(carry: tuple[Array, Future, Array, Array]) -> Array:
        future = carry[1]
        is_left = (future.stage < world.length) & (future.wakes < NEVER)
        return (carry[0] < triage.lookahead) & jnp.any(is_left)

    start = jnp.int32(0), future, jnp.repeat(chains, count), term.ravel()
    future = jax.lax.while_loop(is_unfinished, go_on, start)[1]
    later = jnp.mean(for_each(_final_cost, (rates,), world, future).reshape(-1, count), axis=1)
    return later + (branches == NONE) * _shielding(triage, belief, scene)[chains]


def _shielding(triage: Triage, belief: FactoredBelief, scene: Scene) -> Array:
    """float32[L + 1]: for a cure now, the probes below it, and the surges not worth a probe."""
    probe = scene.observation.terms.sensor_price[Verb.PROBE_STATE] + triage.tick_price
    by_site = jnp.sum(jnp.minimum(surge_risks(triage, belief, scene), probe), axis=1)
    shown = belief.tracks.live * belief.graspable
    return matmul(shown, by_site) / (jnp.sum(shown, axis=1) + 1e-9)


def _rates(triage: Triage, scene: Scene) -> Rates:
    observation = scene.observation
    terms, is_stopgap = (
        observation.terms,
        bits.unpack(stopgaps(observation), len(observation.terms.branch_cost)),
    )
    delays = (terms.branch_min_delay + terms.branch_max_delay) / 2 + jnp.mean(terms.strategy_delay)
    recovery = terms.recovery_base + terms.damage_price + 0.0
    price = jnp.min(jnp.where(is_stopgap, terms.branch_cost, 255)) + jnp.min(terms.strategy_cost)
    surge, seed, shortest, longest = (
        0.0 if each is None else each * 1.0
        for each in (terms.surge_penalty, terms.seed_penalty, terms.min_fuse, terms.max_fuse)
    )
    return Rates(
        triage=triage,
        delay=jnp.min(delays),
        recovery=recovery,
        lift=price + recovery + jnp.max(terms.strategy_recovery) + 2 + setback(triage, scene),
        short_term=jnp.min(jnp.where(is_stopgap & triage.heeds_stopgaps, delays, NEVER)),
        spill=terms.spill_penalty + 3 * recovery + setback(triage, scene),
        surge=jnp.float32(surge),
        seed=jnp.float32(seed),
        mean_fuse=jnp.float32(shortest + longest) / 2,
        last_tick=terms.deadline - triage.spare_ticks,
        changes_left=len(scene.target) - observation.changes.count + 0.0,
    )


def _sampled(
    triage: Triage, belief: FactoredBelief, scene: Scene, key: Array
) -> tuple[World, Future, Array]:
    """Each array ends in the axis of worlds. The last is a uniform number for each."""
    courses = drawn_courses(belief, scene, key)
    site, tick, own = courses.site, scene.observation.tick + 0.0, belief.prior.sizes.chains
    chains, length, count = site.shape
    faults = site.reshape(-1, count)

    def set_where(holds: Array) -> Array:
        """bool[..., L * D, W] -> uint32[..., W]."""
        return bits.pack(jnp.swapaxes(holds, -1, -2))

    is_under = (scene.reach > scene.reach.T) & belief.prior.heeds_order
    buried = set_where(bits.has(bits.pack(is_under)[faults][:, None], faults[None]))
    has_room = (jnp.sum(scene.below, axis=1) > 0)[site[:own]] & triage.heeds_neglect
    fuse = jnp.where(has_room & courses.may_seed[:, None], courses.fuse, NEVER)
    is_first = (np.arange(chains * length) % length == 0)[:, None]
    shown = jnp.sum((belief.tracks.live * belief.graspable)[:-1], axis=0)
    is_lifted = jnp.repeat(courses.is_lifted, length, axis=0)
    wakes = jnp.where(courses.wakes == NONE, NEVER, courses.wakes)
    future = Future(
        stage=jnp.zeros((chains, count), np.int32),
        wakes=wakes,
        seeds_at=wakes[:own] + fuse[:, 0],
        located=set_where(is_first & (is_lifted | (shown[faults] > triage.sure))),
        probed=set_where(bits.has(belief.seen.evidence.asked[Reading.PROBE], faults)),
        tick=jnp.full(count, tick),
        cost=jnp.zeros(count),
        changes=jnp.zeros(count),
    )
    world = World(total(site != NONE, axis=1), buried.reshape(site.shape), fuse)
    return world, future, courses.luck


def _attended(rates: Rates, world: World, future: Future, chain: Array, term: Array) -> Future:
    """One fault later. Unless `chain` names one to begin with, a rule of thumb chooses."""
    triage, (chains, length), own = rates.triage, world.buried.shape, len(world.fuse)
    is_left = (future.stage < world.length) & (future.wakes < NEVER)
    soonest = -largest(jnp.where(is_left, -future.wakes, -NEVER))
    goes_on, start = soonest < NEVER, jnp.maximum(future.tick, soonest)
    is_live = is_left & (future.wakes <= start)
    fault = bits.only(np.arange(chains) * length + jnp.minimum(future.stage, length - 1))
    under = entry(world.buried, future.stage[:, None], axis=1)
    is_on_top = is_live & (either(bits.when(is_live, under)) & fault == 0)
    unprobed = either(bits.when(is_live, fault)) & ~future.probed

    # It cannot know when a fuse will end, only whether one burns and since when.
    burns = jnp.concatenate([future.seeds_at < NEVER, np.zeros(chains - own, bool)])
    urgency = 2000 + 1000 * burns - future.wakes + 0.01 * np.arange(chains, dtype=np.float32)
    is_given = np.arange(chains) == chain
    urgency = jnp.where(is_on_top, urgency + 1e4 * is_given, -NEVER)
    is_chosen = is_on_top & (urgency == largest(urgency))
    this = either(bits.when(is_chosen, fault))
    swamped = bits.count(either(bits.when(is_chosen, under)) & unprobed)
    obeys = either(is_chosen & is_given)
    has_time = start + rates.short_term + 4 * triage.curing_ticks < rates.last_tick
    is_crowded = total(is_live & burns & ~is_chosen) >= _CROWD
    defers = ((swamped > 0) | is_crowded) & has_time
    term = jnp.where(obeys, term, jnp.where(defers, rates.short_term, _CURE))
    lifts = term > 0

    # Looking for a fault that turns out to be buried, or gone, wastes some of the search.
    searches = (future.located & this == 0) + 0.5 * ((chain != NONE) & ~obeys)
    done = (
        start
        + searches * triage.locating_ticks
        + jnp.where(lifts, _LIFTING_TICKS, triage.curing_ticks)
    )
    surge = ~obeys * ((swamped > 0) * rates.spill + swamped * rates.surge)  # See `_shielding`.
    cost = searches * triage.locating_cost + jnp.where(
        lifts, rates.lift, triage.curing_cost + surge
    )
    seeds = is_left[:own] & (future.seeds_at <= done)
    stage = future.stage + (is_chosen & ~lifts)
    wakes = jnp.where(is_chosen, done + jnp.where(lifts, term, rates.delay), future.wakes)
    may_seed = ~seeds
    if chains > own:
        wakes = jnp.concatenate([wakes[:own], jnp.where(seeds, future.seeds_at, wakes[own:])])
        may_seed = wakes[own:] >= NEVER
    relit = wakes[:own] + entry(world.fuse, jnp.minimum(stage[:own], length - 1)[:, None], axis=1)
    return Future(
        stage=stage,
        wakes=wakes,
        seeds_at=jnp.where(may_seed, jnp.where(is_chosen[:own], relit, future.seeds_at), NEVER),
        located=future.located | this,
        probed=future.probed | this,
        tick=jnp.where(goes_on, done, future.tick),
        cost=future.cost + goes_on * (cost + total(seeds) * rates.seed),
        changes=future.changes + goes_on * jnp.where(lifts, 1, triage.changes_per_cure),
    )


def _final_cost(rates: Rates, world: World, future: Future) -> Array:
    triage = rates.triage
    left = total(jnp.where(future.wakes < NEVER, world.length - future.stage, 0))
    tick = future.tick + left * (triage.locating_ticks + triage.curing_ticks)
    changes = future.changes + left * triage.changes_per_cure
    return (
        future.cost
        + left * (triage.locating_cost + triage.curing_cost)
        + triage.tick_price * tick
        + triage.lateness * jnp.maximum(tick - rates.last_tick, 0)
        + triage.change_overrun * jnp.maximum(changes - rates.changes_left, 0)
    )
