"""The flat form of an observation: a row of features per component, then the global features."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import one_hot

from bdr_jax.core.observation import Observation, Truth
from bdr_jax.core.ops import bits
from bdr_jax.core.scenario import Terms
from bdr_jax.core.tables import (
    DOCUMENTED,
    LIARS,
    MAX_TOTAL,
    NONE,
    UNDOCUMENTED,
    ComponentClass,
    Consequence,
    Kind,
    Receipt,
)

# Divisors that bring the default tiers' values near the range -1 to 1.
_AMOUNT = 10
_TALLY = 3
_PERCENT = 100
# Holds for any config: a tally is an int8, and no age is longer than the longest deadline.
FLAT_RANGE = (-128 // _TALLY, MAX_TOTAL // _AMOUNT + 1)


@jax.jit
def flatten(observation: Observation) -> Array:
    """float32[..., F]."""
    if observation.tick.ndim:
        return jax.vmap(flatten)(observation)
    return jnp.concatenate([component_features(observation).ravel(), global_features(observation)])


def component_features(observation: Observation) -> Array:
    """float32[N, 3 * R + 6 + B + N], with more columns for padding, traits and `full` mode."""
    ledger, changes, size = observation.ledger, observation.changes, observation.graph.shape[0]
    changed = changes.component[None] == np.arange(size)[:, None]  # [N, M]
    branches = one_hot(changes.branch, observation.terms.branch_cost.size)  # [M, B]
    last_change = jnp.max(jnp.where(changed, changes.tick, NONE), axis=1)
    failure_ticks = observation.failures.last_tick
    columns = [
        ledger.answers.T,
        ledger.tally.T / _TALLY,
        ledger.fresh.T,
        observation.tolerance_hint / _AMOUNT,
        np.arange(size) == observation.plan.suspect,
        jnp.sum(changed[:, :, None] * branches[None], axis=1),
        _age(observation, last_change),
        (last_change[:, None] != NONE) & (last_change[:, None] < failure_ticks[None]),
        (observation.graph == DOCUMENTED) * 1.0 - (observation.graph == UNDOCUMENTED),
    ]
    if observation.terms.num_components is not None:
        columns.append(observation.present)
    if observation.terms.component_class is not None:
        columns.append(one_hot(observation.terms.component_class, len(ComponentClass)))
    if observation.truth is not None:
        columns += _true_columns(observation.truth, size)
    return jnp.concatenate([_floats(column).reshape(size, -1) for column in columns], axis=1)


def global_features(observation: Observation) -> Array:
    """float32[G]."""
    terms, plan, changes = observation.terms, observation.plan, observation.changes
    failures, truth = observation.failures, observation.truth
    num_branches, num_strategies = terms.branch_cost.size, terms.strategy_cost.size
    last = changes.count - 1  # With no change yet this wraps to an empty entry.
    parts = [
        observation.budget_left / terms.budget,
        (terms.deadline - observation.tick) / terms.deadline,
        one_hot(observation.receipt, len(Receipt)),
        observation.ledger.validation,
        observation.ledger.validation_fresh,
        plan.suspect != NONE,
        one_hot(plan.branch, num_branches),
        one_hot(plan.strategy, num_strategies),
        changes.count / changes.tick.size,
        one_hot(changes.branch[last], num_branches),
        one_hot(changes.strategy[last], num_strategies),
        _age(observation, changes.tick[last]),
        failures.active,
        failures.count / _TALLY,
        _age(observation, failures.last_tick),
        failures.replan_owed,
        *_terms_parts(terms),
        *_mechanism_parts(observation),
    ]
    if truth is not None:
        time_left = (truth.queue_due - observation.tick) / _AMOUNT
        parts += [one_hot(truth.queue_type, len(Consequence)) * time_left[:, None]]
    return jnp.concatenate([_floats(part).ravel() for part in parts])


def _floats(values: Array | np.ndarray) -> Array:
    return jnp.asarray(values, jnp.float32)


def _age(observation: Observation, tick: Array) -> Array:
    """Ticks since `tick`, counting it, in tens; 0 if it never came."""
    return jnp.where(tick == NONE, 0, observation.tick - tick + 1) / _AMOUNT


def _terms_parts(terms: Terms) -> list[Array]:
    rates = [terms.sensor_error, terms.probe_kind_error, terms.false_alarm, terms.neighbour_alarm]
    amounts = [
        terms.sensor_price,
        terms.branch_cost,
        terms.branch_risk,
        terms.branch_min_delay,
        terms.branch_max_delay,
        terms.branch_recovery,
        terms.strategy_cost,
        terms.strategy_risk,
        terms.strategy_delay,
        terms.strategy_recovery,
        terms.surcharge,
        terms.recovery_base,
        terms.damage_price,
        terms.spill_penalty,
    ]
    return [
        *(hundreds / _PERCENT for hundreds in (terms.budget, terms.deadline, *rates)),
        *(amount / _AMOUNT for amount in amounts),
        terms.vague_kind,
        terms.branch_wide_spill,
        bits.unpack(terms.branch_cures, len(Kind)),
        bits.unpack(terms.branch_requires, terms.sensors.evidence_bits),
        bits.unpack(terms.branch_strategies, terms.strategy_cost.size),
        bits.unpack(terms.strategy_requires, terms.sensors.evidence_bits),
    ]


def _mechanism_parts(observation: Observation) -> list[Array]:
    terms, seeded, truth = observation.terms, observation.failures.seeded, observation.truth
    scaled = [
        (terms.surge_penalty, _AMOUNT),
        (terms.trait_risk, _AMOUNT),
        (terms.min_fuse, _PERCENT),
        (terms.max_fuse, _PERCENT),
        (terms.seed_penalty, _AMOUNT),
        (seeded, _TALLY),
    ]
    parts = [value / divisor for value, divisor in scaled if value is not None]
    if terms.stopgaps is not None:
        parts.append(bits.unpack(terms.stopgaps, terms.branch_cost.size))
    if truth is not None and truth.lies is not None:
        parts += [bits.has(truth.lies, row) for row in LIARS]
        parts.append(bits.unpack(truth.risky, terms.strategy_cost.size))
    return parts


def _true_columns(truth: Truth, size: int) -> list[Array]:
    stage = np.arange(truth.fault_site.shape[1])[None] - truth.cured[:, None]
    live = (stage == 0) & truth.live[:, None]
    dormant = (stage >= 0) & ~live
    faults = (
        one_hot(truth.fault_site, size)[..., None]
        * one_hot(truth.fault_kind, len(Kind))[:, :, None]
    )
    return [
        jnp.sum(faults * live[..., None, None], axis=(0, 1)),
        jnp.sum(faults * dormant[..., None, None], axis=(0, 1)),
        truth.tolerance / _AMOUNT,
        truth.degraded,
        truth.masked,
        truth.damaged,
    ]
