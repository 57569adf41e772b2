"""What each change, and waiting, would cost under each hypothesis about one chain's fault.

Shapes: T likeliest sites, B branches, S strategies, N sites, K kinds.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents import moves
from bdr_agents.bayes.settings import Abilities, Estimates
from bdr_agents.inference.effects import Effects
from bdr_agents.inference.marginals import Posterior
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE, Kind, Reading

IMPOSSIBLE = 1e4


class Options(struct.PyTreeNode):
    """The best way to make each change. `loss` lists the T * B changes, and then waiting."""

    strategy: Array  # int32[T, B]
    missing: Array  # [T, B] sets of readings to buy first
    price: Array  # int32[T, B], with those readings
    ticks: Array  # int32[T, B], up to and including `execute`
    loss: Array  # float32[T * B + 1, N + 1, K], by the rows of `Effects`


def tick_price(estimates: Estimates, observation: Observation) -> Array:
    scarcity = observation.budget_left / jnp.maximum(moves.ticks_left(observation), 1)
    return estimates.tick_price * jnp.minimum(scarcity, 4)


def weigh_options(
    abilities: Abilities,
    estimates: Estimates,
    observation: Observation,
    posterior: Posterior,
    effects: Effects,
    sites: Array,
    follows: Array,
) -> Options:
    """`follows` is float32[T]: the chance that a cure at each of `sites` wakes another fault."""
    terms, per_tick = observation.terms, tick_price(estimates, observation)
    size, budget = observation.graph.shape[0], observation.budget_left
    typical_change = jnp.min(terms.branch_cost) + jnp.mean(terms.strategy_cost) + 1
    typical_change += moves.surcharge(observation)
    lasting = terms.surcharge * estimates.later_changes + 2 * per_tick

    def with_ruin(loss: Array, left: Array) -> Array:
        """The loss, and more if what is `left` of the budget after it is about nothing."""
        return loss + estimates.ruin * jax.nn.sigmoid(-left / estimates.ruin_margin)

    # Axes [T, B, S] until a strategy is chosen.
    bill = terms.recovery_base + terms.branch_recovery[:, None] + terms.strategy_recovery[None]
    fuse = (terms.branch_min_delay + terms.branch_max_delay) / 2
    delay = fuse[None, :, None] + terms.strategy_delay[None, None]
    damage = terms.damage_price * _spill_size(observation, effects, sites)
    spill_bill = bill[None] + terms.spill_penalty + damage
    listed = moves.change_prices(observation)[None]
    spill_loss = with_ruin(spill_bill + lasting, budget - listed - spill_bill)
    too_risky, overlooked = _spill_chances(observation, posterior, sites)
    looks = abilities.inspects_dependencies & (
        overlooked * spill_loss > terms.sensor_price[Reading.DEPENDENCY] + per_tick
    )
    spill_chance = 1 - (1 - too_risky) * (1 - overlooked * ~looks)
    missing = _missing_readings(observation, sites, looks)
    width = terms.sensors.evidence_bits
    evidence_price = jnp.where(bits.unpack(missing, width), terms.sensor_price[:width], 0)
    price = listed + jnp.sum(evidence_price, axis=-1)
    ticks = bits.count(missing) + _planning_ticks(observation, sites)
    possible = (
        _allowed_strategies(abilities, observation)[None]
        & (abilities.inspects_dependencies | ~bits.has(missing, Reading.DEPENDENCY))
        & (price <= budget)
        & (ticks < moves.ticks_left(observation))
        & (observation.changes.count < observation.changes.tick.size)
    )
    # A fuse is lost time if anything follows the change: a new fault here, or another try below.
    waited = per_tick * delay
    outlay = price + per_tick * ticks + follows[:, None, None] * waited + spill_chance * spill_loss
    outlay = jnp.where(possible, outlay, IMPOSSIBLE)
    strategy = jnp.argmin(outlay, axis=-1)

    def chosen(values: Array) -> Array:
        values = jnp.broadcast_to(values, outlay.shape)
        return jnp.take_along_axis(values, strategy[..., None], axis=-1)[..., 0]

    # Axes [T, B, N + 1, K] from here on.
    rows = np.arange(size + 1)
    here = (sites[:, None] == rows[None])[:, None, :, None]
    cures = here & bits.unpack(terms.branch_cures, len(Kind))[None, :, None, :]
    was_masked = effects.masks[:, :1] != 0
    masks = was_masked[None, None] | bits.has(effects.reach[:, 0], sites[:, None])[:, None, :, None]
    relapse_bill = chosen(bill + terms.damage_price)[..., None, None]
    retry = typical_change + jnp.where(here, estimates.new_kind, estimates.new_site)
    left = (
        budget - chosen(price)[..., None, None] - retry - masks * (relapse_bill + terms.surcharge)
    )
    setback = with_ruin(retry + masks * (relapse_bill + lasting), left)
    setback += 4 * per_tick + (1 - follows[:, None, None, None]) * chosen(waited)[..., None, None]
    uncured = np.repeat(rows[:, None] < size, len(Kind), axis=1)
    change_loss = chosen(outlay)[..., None, None] + (uncured[None, None] & ~cures) * setback

    in_flight = Windows.of(observation).ticks_open(observation.tick)
    relapse = estimates.patience * (jnp.mean(bill) + terms.damage_price + lasting)
    retry = typical_change + jnp.where(was_masked, estimates.new_kind, estimates.new_site)
    left = budget - retry - was_masked * (jnp.mean(bill) + terms.surcharge)
    idle = with_ruin(retry + was_masked * relapse, left) + per_tick * (6 + in_flight)
    wait_loss = jnp.where(in_flight > 0, uncured * idle, IMPOSSIBLE / 2)
    return Options(
        strategy=strategy,
        missing=chosen(missing),
        price=chosen(price),
        ticks=chosen(ticks),
        loss=jnp.concatenate([change_loss.reshape(-1, *uncured.shape), wait_loss[None]]),
    )


def _spill_size(observation: Observation, effects: Effects, sites: Array) -> Array:
    """int32[T, B, 1]: components that a spill would damage, by the map as known."""
    wide = bits.count(effects.reach[sites, 0])
    near = 1 + jnp.sum(observation.graph[sites] != 0, axis=1)
    return jnp.where(observation.terms.branch_wide_spill, wide[:, None], near[:, None])[..., None]


def _spill_chances(
    observation: Observation, posterior: Posterior, sites: Array
) -> tuple[Array, Array]:
    """From too much risk, float32[T, B, S], and from an overlooked dependant, float32[T, 1, 1]."""
    risk, levels = moves.change_risks(observation), posterior.tolerance.shape[1]
    bearable = observation.tolerance_hint[sites, None] + np.arange(levels)[None] - levels // 2
    exceeds = risk[None, :, :, None] > bearable[:, None, None, :]
    too_risky = jnp.sum(exceeds * posterior.tolerance[sites][:, None, None, :], axis=-1)
    unlooked = observation.ledger.answers[Reading.DEPENDENCY, sites] == 0
    overlooked = unlooked * jnp.minimum(jnp.sum(posterior.edge[sites], axis=1), 1)
    return too_risky, overlooked[:, None, None]


def _missing_readings(observation: Observation, sites: Array, looks: Array) -> Array:
    """[T, B, S] sets."""
    terms = observation.terms
    needed = terms.branch_requires[None, :, None] | terms.strategy_requires[None, None]
    held = bits.pack(observation.ledger.answers[:, sites].T != 0)
    return (needed | bits.when(looks, bits.only(Reading.DEPENDENCY))) & ~held[:, None, None]


def _planning_ticks(observation: Observation, sites: Array) -> Array:
    """int32[T, B, S]: choices still to make, and `execute`."""
    plan, terms = observation.plan, observation.terms
    has_site = (sites == plan.suspect)[:, None, None]
    has_branch = has_site & (np.arange(terms.branch_cost.size) == plan.branch)[None, :, None]
    has_strategy = has_branch & (np.arange(terms.strategy_cost.size) == plan.strategy)[None, None]
    return 4 - has_site * 1 - has_branch * 1 - has_strategy * 1


def _allowed_strategies(abilities: Abilities, observation: Observation) -> Array:
    """bool[B, S]."""
    count = observation.terms.strategy_cost.size
    compatible = bits.unpack(observation.terms.branch_strategies, count)
    distance = jnp.where(compatible, abs(np.arange(count) - abilities.fixed_strategy), count)
    nearest = np.arange(count)[None] == jnp.argmin(distance, axis=1, keepdims=True)
    return compatible & (nearest | (abilities.fixed_strategy == NONE))
