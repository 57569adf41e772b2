"""Weighs the particles by each observation, and renews them when the weights grow uneven.

Its random numbers come from the tick alone, so a belief is a function of the observations.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import unit
from bdr_agents.inference.history import History
from bdr_agents.inference.known import Known
from bdr_agents.inference.marginals import Summary
from bdr_agents.inference.particles.proposals import Favourites, proposed, with_idle_edges_redrawn
from bdr_agents.inference.particles.summary import summary_of_particles
from bdr_agents.inference.prior import Prior
from bdr_agents.inference.replay.course import (
    MISFIT,
    Course,
    Guess,
    Population,
    Setting,
    first_course,
)
from bdr_agents.inference.replay.quiet import Factors
from bdr_agents.inference.replay.run import passed, record_of, replayed
from bdr_agents.lanes import chosen, for_each, parts
from bdr_jax.core.columns import kept, to_rows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import Draws, word_at
from bdr_jax.core.tables import MAX_TOTAL, NONE, Consequence

PARTICLES = 512
_LEAST_SHARE = 0.65  # Of the particles that are effective, before they are renewed.
_SWEEPS_PER_NAT = 18  # Of effective size lost.
_MOST_SWEEPS = 60
_MOST_RETRIES = 16


class Particles(struct.PyTreeNode):
    population: Population
    summary: Summary


def first_particles(prior: Prior, known: Known, observation: Observation) -> Particles:
    setting = Setting.of(prior, known, observation)
    streams = _draws(jnp.int32(0), jnp.int32(0)).words((2, PARTICLES))
    guess, drawn = for_each(_first_guess, (setting,), streams)
    course = for_each(first_course, (setting,), guess)
    population = Population(guess, course, jax.nn.softmax(course.fit - drawn))
    return Particles(population, summary_of_particles(setting, population))


def _first_guess(setting: Setting, stream: Array) -> tuple[Guess, Array]:
    """Nearly as the generator draws one, and the log of its chance."""
    draws, sizes, slots = (
        Draws(stream, in_blocks=False),
        setting.prior.sizes,
        setting.prior.edge_slots,
    )
    present, sources = setting.terms.present(sizes.components), setting.sources
    sites = jnp.stack([draws.member(present) for _ in range(sizes.chains)])
    is_free = np.arange(slots) < setting.free_slots
    exists = is_free & (unit(draws.words((slots,))) < setting.edge_chance)
    source = jnp.where(exists, jnp.stack([draws.member(sources) for _ in range(slots)]), NONE)

    # Half of them start an edge at the first site, as the dependency family does.
    may_widen = is_free[0] & bits.has(sources, sites[0])
    source = jnp.where(may_widen & draws.happens(50) & (np.arange(slots) == 0), sites[0], source)
    target = jnp.stack([draws.member(setting.unrelated[source[slot]]) for slot in range(slots)])
    target = jnp.where(source == NONE, NONE, target)
    widened = (source[0] == sites[0]) * bits.count(sources) / setting.edge_chance
    drawn = jnp.sum(jnp.where(is_free, jnp.log(setting.edge_prior(source, target)), 0))
    drawn += jnp.where(may_widen, jnp.log((1 + widened) / 2), 0)
    later = (0, sizes.chains * (sizes.chain_length - 1))
    luck = draws.words((sizes.changes + 1,))
    return Guess(jnp.pad(sites, later, constant_values=NONE), source, target, luck), drawn


def _draws(tick: Array, sweep: Array) -> Draws:
    return Draws(word_at(jnp.stack([tick, sweep]).astype(np.uint32), np.arange(2)), False)


@jax.jit
def next_particles(
    particles: Particles, before: Setting, setting: Setting, history: History, seen: Observation
) -> Particles:
    """`before` is the setting with the graph as it was known a tick ago."""
    population, is_lost = _weighed(particles.population, before, setting, history, seen)
    share = 1 / jnp.sum(population.weights**2) / PARTICLES
    # A sweep replays every epoch, so early ones are cheap, and are given out more freely.
    sweeps = -_SWEEPS_PER_NAT * jnp.log(share) / jnp.sqrt(1 + history.witnessed.epoch / 2)
    sweeps = jnp.where(is_lost, _MOST_SWEEPS, jnp.minimum(jnp.ceil(sweeps), _MOST_SWEEPS))
    population = jax.lax.cond(
        is_lost | (share < _LEAST_SHARE),
        lambda: _renewed(population, setting, history, seen, sweeps.astype(np.int32)),
        lambda: population,
    )
    return Particles(population, summary_of_particles(setting, population))


def reconciled(
    population: Population, setting: Setting, history: History, observation: Observation
) -> Population:
    """Moved on until some particle explains everything, if one can be found.

    That is rarely needed: chiefly when the price of a late recovery gives an edge away.
    """

    def is_unexplained(carry: tuple[Array, Population]) -> Array:
        return (carry[0] < _MOST_RETRIES) & jnp.all(carry[1].course.misfits > 0)

    def retried(carry: tuple[Array, Population]) -> tuple[Array, Population]:
        # The tick only seeds the moves.
        later = observation.replace(tick=observation.tick + (carry[0] + 1) * MAX_TOTAL)
        return carry[0] + 1, _renewed(carry[1], setting, history, later, jnp.int32(_MOST_SWEEPS))

    return jax.lax.while_loop(is_unexplained, retried, (jnp.int32(0), population))[1]


def brings_news(setting: Setting, history: History, observation: Observation) -> Array:
    """Whether the last tick can have changed any guess's course or weight."""
    latest, could_land = history.latest, setting.made.windows.due_at(observation.tick) > 0
    answered = jnp.any(latest.asked != 0) | (latest.validation != 0)
    return answered | history.had_event | (latest.cascades > 0) | jnp.any(could_land)


def _weighed(
    population: Population,
    earlier: Setting,
    setting: Setting,
    history: History,
    observation: Observation,
) -> tuple[Population, Array]:
    """By the last tick. Also says whether none of them could explain it."""
    guess, old, latest = population.guess, population.course, history.latest

    def anew() -> tuple[Guess, Course, Array]:
        streams = _draws(observation.tick, jnp.int32(0)).words((2, PARTICLES))
        found = bits.union(setting.known.found & ~earlier.known.found)
        given = (earlier, setting.free_slots, found, latest.changes)
        edited, correction = for_each(_brought_up, given, guess, streams)
        course = replayed(setting, record_of(setting, history), edited)
        return edited.replace(sites=course.sites), course, correction - course.drawn

    guess, course, correction = jax.lax.cond(
        history.had_event | (setting.known.inspected != earlier.known.inspected),
        anew,
        lambda: (
            guess,
            passed(setting, latest, kept(Factors.of(setting, latest)), guess, old),
            jnp.zeros(PARTICLES),
        ),
    )
    gain = kept(course.fit - old.fit + correction)
    weights = jax.nn.softmax(jnp.log(population.weights) + gain)
    is_lost = (jnp.max(gain) < MISFIT / 2) & (latest.asked[0] == 0)
    return Population(guess, course, weights), is_lost


def _brought_up(
    earlier: Setting, free_slots: Array, found: bits.Set, change: Array, guess: Guess, stream: Array
) -> tuple[Guess, Array]:
    """With luck for the next `change`, and one slot fewer if edges to `found` have just shown.

    The slot that goes is most likely one that already led there. The second result corrects the
    log of the weight for that choice.
    """
    draws, slots = Draws(stream, in_blocks=False), np.arange(len(guess.source))
    number = np.arange(len(guess.luck))
    is_unused = (number >= change) & (number < len(guess.luck) - 1)
    luck = jnp.where(is_unused, draws.words(number.shape), guess.luck)

    prior = jnp.maximum(earlier.edge_prior(guess.source, guess.target), 1e-9)
    odds = 1 + bits.has(found, guess.target) / (earlier.known.size * prior)
    odds *= slots < earlier.free_slots
    is_gone = slots == chosen(parts(odds), unit(draws.words()))
    shrinks = free_slots < earlier.free_slots

    def remaining(ends: Array) -> Array:
        moved = jnp.where(shrinks & is_gone, ends[earlier.free_slots - 1], ends)
        return jnp.where(slots < free_slots, moved, NONE)

    correction = jnp.where(shrinks, jnp.log(jnp.sum(is_gone * prior) * jnp.sum(odds)), 0)
    return Guess(guess.sites, remaining(guess.source), remaining(guess.target), luck), correction


def _renewed(
    population: Population,
    setting: Setting,
    history: History,
    observation: Observation,
    sweeps: Array,
) -> Population:
    """Resampled, and then each moved by so many Metropolis-Hastings steps."""
    offset = unit(_draws(observation.tick, jnp.int32(1)).words())
    start = population.resampled((offset + np.arange(PARTICLES)) / PARTICLES)
    woken = observation.failures.count[Consequence.NEW_FAULT]
    faults = jnp.minimum(setting.prior.sizes.chains + woken, len(population.guess.sites))

    record = record_of(setting, history)

    def sweep(number: Array, current: tuple[Guess, Course]) -> tuple[Guess, Course]:
        (guess, course), draws = current, _draws(observation.tick, 2 + number)
        streams, more = kept(draws.words((2, 2, PARTICLES)))
        guess, gain = for_each(with_idle_edges_redrawn, (setting,), guess, course.touched, more)
        course = course.replace(fault_fit=course.fault_fit + gain)
        favourites = Favourites.of(guess, to_rows(course.touched), observation.present)
        edited, ratio = for_each(proposed, (setting, favourites, faults), guess, streams)
        other = replayed(setting, record, edited)
        accepts = kept(jnp.log(unit(draws.words((PARTICLES,)))) < other.fit - course.fit + ratio)
        return jax.tree.map(
            lambda new, old: jax.lax.select(jax.lax.broadcast(accepts, new.shape[:-1]), new, old),
            (edited.replace(sites=other.sites), other),
            (guess, course),
        )

    guess, course = jax.lax.fori_loop(0, sweeps, sweep, start)
    return Population(guess, course, jnp.full(PARTICLES, np.float32(1 / PARTICLES)))
