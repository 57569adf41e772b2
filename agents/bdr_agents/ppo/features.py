"""What the graph network reads: arrays whose widths depend on no size of the game.

The constants bring the default tiers' values near the range -1 to 1. A stored policy is tied to
these columns, so changing one needs a new `versions.POLICY`.
"""

from typing import Any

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


def evidence_columns(sensors: ActiveSensors) -> int:
    """A component's first columns: its tallies, its fresh answers, and which sensors were asked."""
    return 2 * sensors.rows + Reading.DEPENDENCY - Reading.METRICS


class GraphFeatures(struct.PyTreeNode):
    """One observation; a batch adds leading axes."""

    components: Array  # float32[N, .]
    branches: Array  # float32[B, .]
    strategies: Array  # float32[S, .]
    system: Array  # float32[.]
    suspect: Array  # float32[N]: one-hot, or all zero


def graph_features(observation: Observation) -> GraphFeatures:
    plan, size = observation.plan, observation.graph.shape[0]
    branches, strategies = _branches(observation), _strategies(observation)
    chosen = [
        jnp.where(plan.branch == NONE, 0, pick(branches, plan.branch)),
        jnp.where(plan.strategy == NONE, 0, pick(strategies, plan.strategy)),
    ]
    return GraphFeatures(
        components=_components(observation),
        branches=branches,
        strategies=strategies,
        system=_joined([*_system(observation), *chosen], ()),
        suspect=(np.arange(size) == plan.suspect).astype(jnp.float32),
    )


def _components(observation: Observation) -> Array:
    ledger, changes, size = observation.ledger, observation.changes, observation.graph.shape[0]
    index = np.arange(size)
    woke = observation.failures.last_tick[Consequence.NEW_FAULT]
    before_waking = jnp.where(changes.tick < woke, changes.tick, NONE)
    cured = (woke != NONE) & (index == pick(changes.component, jnp.argmax(before_waking)))
    changed_last = index == pick(changes.component, changes.count - 1)
    tried = moves.tried_kinds(observation)
    tally = jnp.clip(ledger.tally, -3, 3).T
    fresh = (ledger.answers * ledger.fresh).T
    signals = [
        tally[:, Reading.ALARM],
        tally[:, Reading.METRICS],
        fresh[:, Reading.ALARM],
        cured,
        jnp.any(tried, axis=1),
        np.ones(size),
    ]
    own = [
        tally,
        fresh,
        ledger.answers[Reading.METRICS : Reading.DEPENDENCY].T != 0,
        (observation.tolerance_hint - 7) / 4,
        index == observation.plan.suspect,
        tried,
        changed_last,
        cured,
    ]
    return _joined([*own, *_neighbour_sums(observation.graph, _joined(signals, (size,)))], (size,))


def _neighbour_sums(graph: Array, signals: Array) -> list[Array]:
    """Sums of `signals`, float32[N, K], over direct dependencies, all below, and all above."""
    size = graph.shape[0]
    direct = graph != 0
    below = bits.unpack(graphs.closure(bits.pack(direct)) & ~bits.only(np.arange(size)), size)
    relations = jnp.concatenate([direct.T, below, below.T]).astype(jnp.float32)
    parents, downstream, upstream = (relations @ signals).reshape(3, size, -1)
    return [0.5 * parents, 0.33 * downstream, 0.33 * upstream]


def _branches(observation: Observation) -> Array:
    terms = observation.terms
    columns = [
        bits.unpack(terms.branch_cures, len(Kind)),
        bits.count(terms.branch_cures) - 1,
        (terms.branch_cost - 7) / 4,
        terms.branch_risk - 2,
        terms.branch_wide_spill,
    ]
    return _joined(columns, terms.branch_cost.shape)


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
    return _joined(columns, terms.strategy_cost.shape)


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


def _joined(parts: list[Any], leading: tuple[int, ...]) -> Array:
    return jnp.concatenate(
        [jnp.asarray(part, jnp.float32).reshape(*leading, -1) for part in parts], axis=-1
    )
