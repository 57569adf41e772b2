"""The moves on offer in a position, and what the guide is told about them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.lanes import best, either, entry, largest, packed, parts, total
from bdr_agents.search.features import chain_features, clock_features, failure_features
from bdr_agents.search.gains import gain, site_gains
from bdr_agents.search.position import Desk, Ground, Hunch, Position
from bdr_jax.core.ops import bits
from bdr_jax.core.scenario import Terms
from bdr_jax.core.sensors import HISTORY_BIT, PROBE_BIT
from bdr_jax.core.tables import NONE, Kind, Reading, Verb

# The board, the most telling metrics, four of the likeliest site, two of the next, and validation.
QUERIES = (
    *(Verb.INSPECT_SYSTEM, Verb.INSPECT_METRICS),
    *(Verb.INSPECT_COMPONENT, Verb.INSPECT_HISTORY, Verb.PROBE_STATE, Verb.INSPECT_DEPENDENCY),
    *(Verb.INSPECT_COMPONENT, Verb.PROBE_STATE, Verb.QUERY_VALIDATION),
)


class Offer(struct.PyTreeNode):
    """Q queries, B * S changes at the likeliest site, and a wait that ends in `final_verify`.

    While a failure is active, the last of these is a recovery and a replan instead.

    Prices are in typical changes, and times in typical rounds of a change and its delay.
    """

    context: Array  # float32[F]
    may_ask: Array  # bool[Q]
    site_gain: Array  # float32[Q]: roughly what it would tell, from 0 to 1
    kind_gain: Array  # float32[Q]: of the kind, or for a dependency inspection, of a spill
    query_price: Array  # float32[Q]
    may_change: Array  # bool[B, S]
    cures: Array  # float32[B]: its chance, if the site is right
    price: Array  # float32[B, S], with the evidence that it lacks
    ticks: Array  # float32[B, S], up to `execute`
    delay: Array  # float32[B, S]
    spills: Array  # float32[B, S]: its chance
    budget: Array  # float32[]
    time: Array  # float32[]


class Aim(struct.PyTreeNode):
    """What the moves on offer are about."""

    asked: Array  # int32[Q]
    site: Array  # int32[]
    lacking: Array  # The set of rows of the ledger that have no answer for the site.
    must_look: Array  # bool[]: it would spill over an edge that is known
    elsewhere: bits.Set  # [C]: the symptoms that each chain can put down to the others


class Move(NamedTuple):
    verb: Array  # A query, `EXECUTE` for a whole change, or `WAIT`.
    component: Array
    branch: Array
    strategy: Array


def move_of(terms: Terms, aim: Aim, choice: Array) -> Move:
    """A change that lacks evidence begins with a query, and is then considered anew."""
    branches, strategies = len(terms.branch_cost), len(terms.strategy_cost)
    change = jnp.clip(choice - len(QUERIES), 0, branches * strategies - 1)
    branch = total(change >= strategies * np.arange(1, branches + 1))
    strategy = change - strategies * branch
    missing = _missing(aim, terms.branch_requires[branch] | terms.strategy_requires[strategy])
    step = jnp.where(missing == 0, Verb.EXECUTE, bits.count((missing & ~(missing - 1)) - 1))
    asks, waits = choice < len(QUERIES), choice == len(QUERIES) + branches * strategies
    verb = jnp.where(asks, entry(jnp.array(QUERIES), choice), jnp.where(waits, Verb.WAIT, step))
    return Move(verb, jnp.where(asks, entry(aim.asked, choice), aim.site), branch, strategy)


def _missing(aim: Aim, required: Array) -> Array:
    return (required | bits.when(aim.must_look, bits.only(Reading.DEPENDENCY))) & aim.lacking


def offered(ground: Ground, position: Position) -> tuple[Offer, Aim]:
    desk, hunch, terms = position.desk, position.hunch, ground.terms
    tops, top_sites = best(hunch.site, axis=1)
    chance, chain = best(tops)
    site, weights, size = entry(top_sites, chain), entry(hunch.site, chain), len(ground.reach)
    runner_up, second = best(jnp.where(np.arange(size) == site, 0, weights))
    elsewhere = _elsewhere(hunch, tops, top_sites)
    asked, site_gain = site_gains(ground, desk, hunch, chain, site, second, entry(elsewhere, chain))

    lacking = ~packed(bits.has(desk.asked, site))
    aim = Aim(asked, site, lacking, bits.has(desk.sources, site), elsewhere)
    doubts = entry(hunch.doubts_edges, chain)
    overlooks = jnp.where(doubts, ground.widens[site], ground.is_source[site] * (desk.sources == 0))
    overlooks *= bits.has(lacking, Reading.DEPENDENCY) & ~aim.must_look
    kind = entry(entry(hunch.kind, chain), site, axis=1)
    is_exposed = ~bits.has(entry(hunch.masked_sites, chain), site)
    history, probe = (
        chance * is_exposed * gain(total(kind * np.array(bit, np.float32)), error)
        for bit, error in (
            (HISTORY_BIT, terms.sensor_error[Verb.INSPECT_HISTORY]),
            (PROBE_BIT, terms.probe_kind_error),
        )
    )
    nothing = 0 * chance
    kind_gain = jnp.stack([*[nothing] * 3, history, probe, overlooks * chance, *[nothing] * 3])

    verbs, ticks_left = np.array(QUERIES), terms.deadline - desk.tick
    query_price = jnp.stack([terms.sensor_price[verb] for verb in QUERIES])
    is_stale = jnp.stack(
        [~bits.has(desk.fresh[v], c) for v, c in zip(QUERIES, parts(asked), strict=True)]
    )
    may_validate = (desk.changes > 0) & ~desk.validation_fresh
    may_ask = jnp.where(verbs == Verb.QUERY_VALIDATION, may_validate, is_stale)
    may_ask &= np.isin(verbs, list(terms.sensors.by_verb)) & (query_price <= desk.budget)

    unit, round_ticks, delay = _units(terms)
    price, ticks, is_allowed = _outlays(terms, desk, aim)
    risk = terms.branch_risk[:, None] + terms.strategy_risk[None]
    slack = ground.tolerance[site] - ground.prior.tolerance_noise
    too_risky = jnp.clip((risk - slack) / ground.prior.levels, 0, 1)
    has_time = (
        (ticks < ticks_left) & (desk.failing == NONE) & (desk.changes < ground.prior.sizes.changes)
    )
    budget, time = desk.budget / unit, ticks_left / round_ticks
    context = [
        *clock_features(ground, desk, budget, time, unit),
        *chain_features(ground, desk, hunch, chain, site, round_ticks),
        *(chance, jnp.sqrt(jnp.maximum(1 - chance, 0)), runner_up, total(weights * weights)),
        *(largest(kind), total(kind * kind), overlooks, desk.suspect == site),
        jnp.clip(slack - total(terms.strategy_risk) / len(terms.strategy_risk), -4, 6) / 4,
        *(bits.has(lacking, row) for row in range(Reading.METRICS, Reading.PROBE_KIND)),
        *(terms.sensor_error[verb] / 25 for verb in (Verb.INSPECT_SYSTEM, Verb.INSPECT_HISTORY)),
        terms.false_alarm / 25,
        *parts(jnp.sqrt((site_gain + kind_gain) * may_ask)),
        *failure_features(ground, desk, weights, site, unit),
    ]
    return Offer(
        context=jnp.stack([each.astype(np.float32) for each in context]),
        may_ask=may_ask & (ticks_left > 3),
        site_gain=site_gain,
        kind_gain=kind_gain,
        query_price=query_price / unit,
        may_change=is_allowed & has_time & (price <= desk.budget),
        cures=total(bits.unpack(terms.branch_cures, len(Kind)) * kind[None], axis=1),
        price=price / unit,
        ticks=ticks / round_ticks,
        delay=delay / round_ticks,
        spills=1 - (1 - too_risky) * (1 - overlooks),
        budget=budget,
        time=time,
    ), aim


def _elsewhere(hunch: Hunch, tops: Array, top_sites: Array) -> bits.Set:
    chains = np.arange(len(tops))
    likely = bits.when(tops > 0.3, entry(hunch.shows, top_sites[:, None], axis=1))
    return either(bits.when(chains[:, None] != chains[None], likely[:, None]))


def _units(terms: Terms) -> tuple[Array, Array, Array]:
    """The price of a typical change, the ticks of a typical round, and the delays, [B, S]."""
    fuse = (terms.branch_min_delay + terms.branch_max_delay) / 2
    parts = (terms.branch_cost, terms.strategy_cost, fuse, terms.strategy_delay)
    means = [total(each) / len(each) for each in parts]
    return (
        means[0] + means[1] + 1,
        means[2] + means[3] + 6,
        fuse[:, None] + terms.strategy_delay[None],
    )


def _outlays(terms: Terms, desk: Desk, aim: Aim) -> tuple[Array, Array, Array]:
    """The price and the ticks of each change, int32[B, S], and whether the pair is allowed."""
    missing = _missing(aim, terms.branch_requires[:, None] | terms.strategy_requires[None])
    price = terms.branch_cost[:, None] + terms.strategy_cost[None] + terms.surcharge * desk.setbacks
    for row in terms.sensors.evidence:
        price += bits.has(missing, row) * terms.sensor_price[row]
    ticks = bits.count(missing) + 3 + (desk.suspect != aim.site)
    return price, ticks, bits.unpack(terms.branch_strategies, len(terms.strategy_cost))
