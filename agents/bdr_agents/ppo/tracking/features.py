"""The `tracker` network's inputs. No width depends on a size of the game or on its mechanisms."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents import moves
from bdr_agents.arrays import pick
from bdr_agents.ppo.features import joined, row_of
from bdr_agents.ppo.tracking.changes import Lessons, Verdicts, counted
from bdr_agents.ppo.tracking.components import RECENT, components_of
from bdr_agents.ppo.tracking.notes import (
    KIND_ANSWERS,
    Notes,
    is_stopgap,
    kind_evidence,
    leanings,
    noted,
    seeds_landed,
    with_every_slot,
)
from bdr_agents.ppo.tracking.reach import below_each
from bdr_jax.core.columns import in_columns
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.tables import NONE, Consequence, Kind, Reading, Verb


class TrackerFeatures(struct.PyTreeNode):
    """Of one observation."""

    listed: Array  # int32[K]: the shortlist
    components: Array  # int32[., K], to be `unpacked`
    kinds: Array  # float32[4, .]: as the suspect's
    branches: Array  # float32[B, .]; its first columns are the kinds that each cures
    strategies: Array  # float32[S, .]
    system: Array  # float32[.]
    suspect: Array  # float32[K]: one-hot, or all zero
    present: Array | None  # bool[K]: it is not padding. None where no system is padded.


def tracked(
    notes: Notes, observation: Observation, dependants: Set
) -> tuple[Notes, TrackerFeatures]:
    """All in columns. `dependants` is the observed graph as a table."""
    given = notes, observation, dependants, below_each(dependants)
    return in_columns(lambda one: _of_one(*one), given)


def _of_one(
    notes: Notes, observation: Observation, dependants: Set, below: Set
) -> tuple[Notes, TrackerFeatures]:
    observation = with_every_slot(observation)
    notes = noted(notes, observation, below)
    verdicts = Verdicts.of(notes, observation)
    lessons = Lessons.of(notes, observation, verdicts)
    listed, components, totals = components_of(notes, observation, verdicts, dependants, below)
    plan, told = observation.plan, kind_evidence(notes, observation)
    branches = _branches(observation, lessons, told)
    strategies = _strategies(observation, lessons)
    system = [
        *_clocks(notes, observation, verdicts),
        *_situation(observation, verdicts),
        *totals,
        *_suspect(observation, lessons, told),
        row_of(branches, plan.branch),
        row_of(strategies, plan.strategy),
    ]
    every_kind, count = bits.only(np.arange(len(Kind))), observation.terms.num_components
    return notes, TrackerFeatures(
        listed=listed,
        components=components,
        kinds=joined(_case_for(every_kind, KIND_ANSWERS, lessons, told), every_kind.shape),
        branches=branches,
        strategies=strategies,
        system=joined(system, ()),
        suspect=(listed == plan.suspect).astype(jnp.float32),
        present=None if count is None else listed < count,
    )


def _case_for(cures: Any, leaning: Any, lessons: Lessons, told: Array) -> list[Array]:
    """[K] each, for sets of kinds and their `leanings`: how they fit all that is known."""
    fits = leaning * jnp.sign(told)[:, None]
    rows = [
        leaning * told[:, None] / 2,
        fits,
        fits * jnp.clip(lessons.fit_that_stood, -2, 2)[:, None],
        fits * jnp.clip(lessons.fit_that_failed, -2, 2)[:, None],
        # A class that is seen to lie in one row is less likely to lie in the other.
        fits * jnp.stack([lessons.fit_that_stood[1 - row] < 0 for row in range(2)])[:, None],
    ]
    return [*(each[row] for each in rows for row in range(2)), cures & ~lessons.failed_kinds == 0]


def _branches(observation: Observation, lessons: Lessons, told: Array) -> Array:
    terms = observation.terms
    cures, stopgap = terms.branch_cures, is_stopgap(observation, np.arange(len(terms.branch_cost)))
    columns = [
        bits.unpack(cures, len(Kind)),
        bits.count(cures) > 1,
        stopgap,
        stopgap * terms.branch_max_delay / 100,
        stopgap & (terms.branch_max_delay > moves.ticks_left(observation) - RECENT),
        (terms.branch_cost - 5) / 4,
        terms.branch_risk - 2,
        terms.branch_wide_spill,
        np.arange(len(cures)) == observation.plan.branch,
        *_case_for(cures, leanings(cures), lessons, told),
    ]
    return joined(columns, cures.shape)


def _strategies(observation: Observation, lessons: Lessons) -> Array:
    """As they would be for the plan's suspect and branch."""
    terms, plan = observation.terms, observation.plan
    risk = pick(terms.branch_risk, plan.branch) + terms.strategy_risk
    excess = risk - pick(observation.tolerance_hint, plan.suspect)
    price = pick(terms.branch_cost, plan.branch) + terms.strategy_cost
    is_spared = terms.strategy_risk == jnp.min(terms.strategy_risk)
    exposed = ~is_spared & (excess + _or_zero(terms.trait_risk) >= 0)
    columns = [
        terms.strategy_cost / 4 - 1,
        terms.strategy_delay / 3 - 1,
        jnp.clip(excess, -2, 2) / 2,
        excess >= 0,
        excess > 0,
        price + moves.surcharge(observation) > observation.budget_left,
        exposed,
        exposed & (lessons.spills > 0),
        exposed * jnp.minimum(lessons.calms, 2) / 2,
        exposed & jnp.any(lessons.fit_that_stood < 0),
        np.arange(len(price)) == plan.strategy,
    ]
    return joined(columns, price.shape)


def _suspect(observation: Observation, lessons: Lessons, told: Array) -> list[Array]:
    hint = pick(observation.tolerance_hint, observation.plan.suspect)
    return [
        (observation.plan.suspect != NONE) * (hint - 7) / 3,
        told != 0,
        bits.count(lessons.failed_kinds) / 2,
        jnp.clip(lessons.fit_that_stood, -2, 2),
        jnp.clip(lessons.fit_that_failed, -2, 2),
        jnp.minimum(lessons.stood, 3) / 2,
        jnp.minimum(lessons.failed, 3) / 2,
    ]


def _clocks(notes: Notes, observation: Observation, verdicts: Verdicts) -> list[Array]:
    """Shares, which mean the same in every tier, and amounts, which matter near the end."""
    terms, tick, changes = observation.terms, observation.tick, observation.changes
    budget, ticks_left = observation.budget_left, moves.ticks_left(observation)
    repair_open = jnp.max(verdicts.ticks_open * ~verdicts.lifting)
    lift_open = jnp.max(verdicts.ticks_open * verdicts.lifting)
    landed = observation.failures.last_tick
    last_change = jnp.max(changes.tick)
    last_event = jnp.maximum(jnp.max(landed), last_change + 1)
    return [
        2 * budget / terms.budget - 1,
        jnp.minimum(budget, 800) / 300 - 1,
        jnp.minimum(budget, 60) / 30 - 2,
        2 * ticks_left / terms.deadline - 1,
        jnp.minimum(ticks_left, 800) / 250 - 1,
        jnp.minimum(ticks_left, 30) / 15 - 2,
        ticks_left <= 1,
        jnp.clip(tick / jnp.maximum(_or_zero(terms.max_fuse), 1), 0, 2) - 1,
        jnp.minimum(repair_open, 16) / 8,
        repair_open > 0,
        jnp.minimum(lift_open, 160) / 60,
        lift_open > 0,
        (landed != NONE) * jnp.maximum(RECENT - (tick - landed), 0) / RECENT,
        jnp.minimum(tick - last_change, 16) / 8 - 1,
        jnp.minimum(tick - last_event, 60) / 30 - 1,
        jnp.minimum(tick - notes.board_tick, 20) / 10 - 1,
        notes.board_tick <= jnp.maximum(last_change + 1, landed[Consequence.NEW_FAULT]),
    ]


def _situation(observation: Observation, verdicts: Verdicts) -> list[Any]:
    terms, plan, ledger = observation.terms, observation.plan, observation.ledger
    failures, verb = observation.failures, moves.last_move(observation)[0]
    seeds, stood = seeds_landed(observation), counted(verdicts.stood)
    verbs = [each for each in Verb if each < len(Reading) or not each.is_query]
    return [
        observation.changes.count / 8,
        stood / 6,
        # Each chain ends in a repair that wakes nothing, and so does each seed.
        (stood + counted(verdicts.pending) - failures.count[Consequence.NEW_FAULT]) / 2,
        jnp.minimum(counted(verdicts.pending), 2),
        jnp.minimum(counted(verdicts.lifting), 2),
        jnp.minimum(counted(verdicts.lapsed), 4) / 2,
        seeds / 2,
        ledger.validation,
        ledger.validation_fresh,
        ledger.fresh[Reading.ALARM, 0],
        plan.suspect != NONE,
        plan.branch != NONE,
        plan.strategy != NONE,
        failures.active,
        jnp.minimum(failures.count, 12) / 4,
        failures.replan_owed,
        np.array(verbs) == verb,
        terms.sensor_error[Reading.ALARM] / 20 - 1,
        terms.false_alarm / 20 - 1,
        terms.neighbour_alarm / 40 - 1,
        terms.vague_kind,
        np.array(terms.mechanisms),
        jnp.log2(counted(observation.present)) / 2 - 2.5,
    ]


def _or_zero(term: Array | None) -> Any:
    return 0 if term is None else term
