"""Whole worlds that agree with everything observed, with their future drawn afresh."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import unit
from bdr_agents.inference.belief import Belief
from bdr_agents.inference.factored.filtering import FactoredBelief
from bdr_agents.inference.factored.worlds import factored_worlds
from bdr_agents.inference.replay.course import (
    Course,
    Guess,
    Population,
    Setting,
    spill_damage,
    tolerance_level,
    widened,
)
from bdr_agents.lanes import chosen, for_each, parts
from bdr_jax.core.columns import to_rows
from bdr_jax.core.imagining import State, World, imagined_state
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import Draws, below, between, checked_key, independent_streams
from bdr_jax.core.tables import NONE, Kind
from bdr_jax.limits import check_count, check_kind

MOST_STATES = 2**20
_LEAST_GUESSES = 2048  # Enough that weighing a few of them wrongly shifts no marginal.
_GOLDEN = np.uint32(0x9E3779B9)


def sample_states(
    belief: Belief | FactoredBelief, observation: Observation, key: Array, count: int
) -> State:
    """`count` states, along a leading axis, that may be the true one of a running episode.

    `observation` is the one that the belief last took in. Each state has its own future noise.
    """
    check_kind("belief", belief, Belief | FactoredBelief, "a belief from init_belief")
    count = check_count("count", count, most=MOST_STATES)
    sample = _factored_states if isinstance(belief, FactoredBelief) else _sampled_states
    return sample(belief, observation, checked_key(key), count)


@partial(jax.jit, static_argnames="count")
def _factored_states(
    belief: FactoredBelief, observation: Observation, key: Array, count: int
) -> State:
    worlds = factored_worlds(belief, belief.scene(observation), key, count)
    given = (
        observation,
        belief.seen,
        belief.known.documented,
        belief.known.found,
        belief.prior.sizes,
    )
    return jax.vmap(lambda world: imagined_state(world, *given))(worlds)


@partial(jax.jit, static_argnames="count")
def _sampled_states(belief: Belief, observation: Observation, key: Array, count: int) -> State:
    assert belief.history is not None
    first, second = independent_streams(key, 2)
    least = max(count, _LEAST_GUESSES)
    population = belief.reconciled(observation).population(observation, first, least)
    misfits = population.course.misfits
    weights = jnp.where(misfits == jnp.min(misfits), population.weights + 1e-30, 0)
    population = population.replace(weights=weights)
    worlds = drawn_worlds(belief.setting(observation), observation, population, second, count)
    known, seen = belief.known, belief.history.witnessed
    given = (observation, seen, known.documented, known.found, belief.prior.sizes)
    return jax.vmap(lambda world: imagined_state(world, *given))(to_rows(worlds))


def drawn_worlds(
    setting: Setting, observation: Observation, population: Population, stream: Array, count: int
) -> World:
    """Along the last axis. Steps of the golden ratio spread any run of them evenly."""
    draws = Draws(stream)
    shares = unit(draws.words() + _GOLDEN * np.arange(count, dtype=np.uint32))
    picked = population.resampled(shares)
    shared = (setting, observation.tolerance_hint, observation.tick)
    return for_each(_completed, shared, *picked, draws.words((2, count)))


def _completed(
    setting: Setting, hint: Array, tick: Array, guess: Guess, course: Course, stream: Array
) -> World:
    """With all that the past says nothing about drawn from the prior."""
    assert course.past is not None
    draws, made, size = Draws(stream), setting.made, setting.known.size
    changes = np.arange(len(made.component))
    fault_site, fault_kind = _faults(setting, guess, course, draws)

    level = below(draws.words((size,)), setting.prior.levels)
    for each in changes.tolist():
        is_changed = np.arange(size) == made.component[each]
        level = jnp.where(is_changed, tolerance_level(setting, guess, each), level)
    tolerance = hint + level - setting.prior.tolerance_noise

    window = jnp.maximum(made.windows.opens, tick + 1), made.windows.closes
    fault_due, spill_due = (between(draws.words(changes.shape), *window) for _ in range(2))
    # The earliest delay to run out counts, and of two alike that of the earlier change.
    ranked = jnp.where(
        bits.unpack(course.pending, len(changes)), (fault_due * 16 + changes)[None], 2**30
    )
    due, change = jnp.min(ranked, axis=1) >> 4, jnp.min(ranked, axis=1) & 15
    cured = course.stage + ~course.live
    is_next = np.arange(fault_site.shape[1])[None] == cured[:, None]
    woken = jnp.max(jnp.where(is_next, fault_site, NONE), axis=1)
    is_queued = (course.pending != 0) & (course.live | (woken != NONE))
    spills = [spill_damage(setting, guess, course, each)[None] for each in changes.tolist()]
    damage = bits.only(jnp.where(course.live, made.component[change], woken), size)
    return World(
        source=guess.source,
        target=guess.target,
        fault_site=fault_site,
        fault_kind=fault_kind,
        tolerance=jnp.where(bits.unpack(setting.terms.present(size), size), tolerance, 0),
        chance=draws.words((2,)),
        cured=cured,
        live=course.live,
        masked=course.masked,
        damage=course.damage,
        debt=course.debt,
        wrong_decisions=course.past.wrong_decisions,
        due=jnp.append(
            jnp.where(is_queued, due, NONE),
            jnp.where(bits.unpack(course.spilling, len(changes)), spill_due, NONE),
        ),
        queued_by=jnp.append(change, changes.astype(np.int32)),
        queued_damage=jax.tree.map(lambda *sets: jnp.concatenate(sets), damage, *spills),
        queued_debt=jnp.append(
            course.live * made.debt[change], made.debt + setting.terms.spill_penalty
        ),
    )


def _faults(setting: Setting, guess: Guess, course: Course, draws: Draws) -> tuple[Array, Array]:
    """Sites and kinds, int32[C, D] each."""
    assert course.past is not None
    known, shape = setting.known, course.site.shape
    latest_kind = chosen(parts(course.kind, axis=1), unit(draws.words(shape)))
    sites, kinds = list[Array](), list[Array]()
    for stage in range(setting.prior.sizes.chain_length):
        site = jnp.where(course.stage == stage, course.site, course.past.site[:, stage])
        kind = jnp.where(course.stage == stage, latest_kind, course.past.kind[:, stage])
        if sites:
            last, is_next = sites[-1], course.stage == stage - 1
            chance = jnp.where(is_next, course.follows, setting.prior.follows(jnp.int32(stage - 1)))
            chance = jnp.where(is_next & ~course.live, course.pending != 0, chance)
            below_last = widened(known.reach[last], guess.source, course.beyond) & ~bits.only(
                last, known.size
            )
            follows = (last != NONE) & (below_last != 0) & (unit(draws.words(shape)) < chance)
            later = bits.nth(below_last, below(draws.words(shape), bits.count(below_last)))
            site = jnp.where(follows & (course.stage < stage), later, site)
            kind = jnp.where(course.stage < stage, below(draws.words(shape), len(Kind)), kind)
        sites.append(site)
        kinds.append(jnp.where(site == NONE, NONE, kind))
    return jnp.stack(sites, axis=1), jnp.stack(kinds, axis=1)
