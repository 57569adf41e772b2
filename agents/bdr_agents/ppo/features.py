"""What the graph network reads: arrays whose widths depend on no size of the game.

The constants bring the default tiers' values near the range -1 to 1. A stored policy is tied to
these columns, so changing one needs a new `versions.POLICY`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents import moves
from bdr_agents.arrays import pick
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.tables import NONE, ActiveSensors, Consequence, Kind, Reading
from bdr_jax.limits import check_kind

# Of a component's features from its tolerance on: that, seven flags, and the three kinds of sum.
_LAST_SCALES = np.repeat(np.array([0.25, 1, 0.5, 0.33], np.float32), [1, 7, 6, 12])


def evidence_columns(sensors: ActiveSensors) -> int:
    """A component's first columns: its tallies, its fresh answers, and which sensors were asked."""
    return 2 * sensors.rows + Reading.DEPENDENCY - Reading.METRICS


class GraphFeatures(struct.PyTreeNode):
    """Of one observation. A batch adds leading axes."""

    components: Array  # float32[N, .]
    branches: Array  # float32[B, .]
    strategies: Array  # float32[S, .]
    system: Array  # float32[.]
    suspect: Array  # float32[N]: one-hot, or all zero
    present: Array | None = None  # bool[N]: it is not padding. None where no system is padded.


def graph_features(observation: Observation) -> GraphFeatures:
    """What the `graph` network reads, of one observation or of a batch with any leading axes."""
    check_kind("observation", observation, Observation, "an Observation that is not packed")
    if observation.tick.ndim:
        return jax.vmap(graph_features)(observation)
    compact = compact_features(observation)
    return compact.replace(components=scaled(compact.components).T)


def compact_features(observation: Observation) -> GraphFeatures:
    """As a rollout stores them: `components` is int16[., N], and has yet to be `scaled`."""
    plan, size = observation.plan, observation.graph.shape[0]
    branches, strategies = _branches(observation), _strategies(observation)
    chosen = [row_of(branches, plan.branch), row_of(strategies, plan.strategy)]
    return GraphFeatures(
        components=_components(observation),
        branches=branches,
        strategies=strategies,
        system=joined([*_system(observation), *chosen], ()),
        suspect=(np.arange(size) == plan.suspect).astype(jnp.float32),
        present=None if observation.terms.num_components is None else observation.present,
    )


def scaled(components: Array) -> Array:
    """int16[F, ...] -> float32[F, ...]."""
    scales = np.pad(_LAST_SCALES, (len(components) - len(_LAST_SCALES), 0), constant_values=1)
    return components.astype(jnp.float32) * scales.reshape(-1, *[1] * (components.ndim - 1))


def row_of(table: Array, index: Array) -> Array:
    """All zero for the index -1."""
    return jnp.sum(jnp.where(np.arange(len(table))[:, None] == index, table, 0), axis=0)


def _components(observation: Observation) -> Array:
    ledger, changes, size = observation.ledger, observation.changes, observation.graph.shape[0]
    index = np.arange(size)
    woke = observation.failures.last_tick[Consequence.NEW_FAULT]
    before_waking = jnp.sum((changes.tick != NONE) & (changes.tick < woke))
    cured = (woke != NONE) & (index == pick(changes.component, before_waking - 1))
    tried = bits.has(moves.tried_sets(observation), np.arange(len(Kind))[:, None])
    tally = jnp.clip(ledger.tally, -3, 3)
    fresh = ledger.answers * ledger.fresh
    signals = [
        tally[Reading.ALARM],
        tally[Reading.METRICS],
        fresh[Reading.ALARM],
        cured,
        jnp.any(tried, axis=0),
        np.ones(size),
    ]
    own = [
        tally,
        fresh,
        ledger.answers[Reading.METRICS : Reading.DEPENDENCY] != 0,
        observation.tolerance_hint - 7,
        index == observation.plan.suspect,
        tried,
        index == pick(changes.component, changes.count - 1),
        cured,
    ]
    return _stacked([*own, *_neighbour_sums(observation.graph, _stacked(signals, size))], size)


def _neighbour_sums(graph: Array, signals: Array) -> list[Array]:
    """Sums of `signals`, int16[K, N], over direct dependencies, all below, and all above."""
    size, direct = graph.shape[0], graph != 0
    reach = graphs.closure_by_doubling(bits.pack(direct))
    below = bits.unpack(reach & ~graphs.themselves(size), size)

    def summed(related: Array, axis: int) -> Array:
        terms = jnp.where(related[None], jnp.expand_dims(signals, 2 - axis), np.int16(0))
        return jnp.sum(terms, axis=1 + axis, dtype=np.int16)

    return [summed(direct, 0), summed(below, 1), summed(below, 0)]


def _stacked(parts: list[Any], size: int) -> Array:
    return jnp.concatenate([jnp.asarray(part, np.int16).reshape(-1, size) for part in parts])


def _branches(observation: Observation) -> Array:
    terms = observation.terms
    columns = [
        bits.unpack(terms.branch_cures, len(Kind)),
        bits.count(terms.branch_cures) - 1,
        (terms.branch_cost - 7) / 4,
        terms.branch_risk - 2,
        terms.branch_wide_spill,
    ]
    return joined(columns, terms.branch_cost.shape)


def _strategies(observation: Observation) -> Array:
    """As they would be for the plan's suspect and branch."""
    terms, plan = observation.terms, observation.plan
    risk = pick(terms.branch_risk, plan.branch) + terms.strategy_risk
    excess = jnp.clip(risk - pick(observation.tolerance_hint, plan.suspect), -2, 2)
    price = (
        pick(terms.branch_cost, plan.branch) + terms.strategy_cost + moves.surcharge(observation)
    )
    columns = [
        terms.strategy_cost / 6 - 1,
        terms.strategy_delay / 3 - 1,
        excess / 2,
        excess >= 0,
        excess > 0,
        price > observation.budget_left,
    ]
    return joined(columns, terms.strategy_cost.shape)


def _system(observation: Observation) -> list[Array]:
    terms, plan, ledger = observation.terms, observation.plan, observation.ledger
    failures, changes = observation.failures, observation.changes
    ticks_left = moves.ticks_left(observation)
    in_flight = Windows.of(observation).ticks_open(observation.tick)
    stands = moves.last_change_stands(observation)
    age = observation.tick - pick(changes.tick, changes.count - 1)
    return [
        observation.budget_left / 50 - 1,
        jnp.minimum(observation.budget_left, 30) / 15 - 2,
        ticks_left / 30 - 1,
        jnp.minimum(ticks_left, 16) / 8 - 2,
        ticks_left <= 1,
        in_flight / 8,
        in_flight > 0,
        stands,
        stands & (in_flight == 0),
        stands * jnp.minimum(age, 16) / 8,
        changes.count / 3,
        ledger.validation,
        ledger.validation_fresh,
        ledger.fresh[Reading.ALARM, 0],
        plan.suspect != NONE,
        plan.branch != NONE,
        plan.strategy != NONE,
        failures.active,
        jnp.minimum(failures.count, 3),
        failures.replan_owed,
        terms.sensor_error[Reading.ALARM] / 20 - 1,
        terms.false_alarm / 20 - 1,
        terms.neighbour_alarm / 40 - 1,
        terms.vague_kind,
    ]


def joined(parts: list[Any], leading: tuple[int, ...]) -> Array:
    return jnp.concatenate(
        [jnp.asarray(part, jnp.float32).reshape(*leading, -1) for part in parts], axis=-1
    )
