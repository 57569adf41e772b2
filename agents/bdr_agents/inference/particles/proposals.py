"""Metropolis-Hastings proposals: small edits to a guess, most of them likely to fit."""

import math
from enum import IntEnum

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import normalised, unit
from bdr_agents.inference.replay.course import Guess, Setting
from bdr_agents.lanes import chosen, either, entry, parts, total
from bdr_jax.core.columns import kept
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import Draws, below
from bdr_jax.core.ops.trees import select
from bdr_jax.core.tables import NONE

_NO_EDGE = 0.35  # The chance of proposing an empty slot,
_FROM_A_SITE = 0.5  # and that an edge starts at the site of a first fault.
_PINNED = 0.15  # How much less often a fault is moved from where a change was made.
_IDLE = 0.15  # How much less often an edge is replaced if it makes no difference.
_ENTRIES = 1024


class Move(IntEnum):
    SITE = 0  # A fault moves, and perhaps takes its edges along.
    EDGE = 1
    PUSH = 2  # A fault moves, and a new edge spreads it to where it was.
    PULL = 3  # The reverse.
    SOURCE = 4  # One end of an edge moves.
    TARGET = 5
    LUCK = 6


class Favourites(struct.PyTreeNode):
    """Components to propose as a site or a target: most often those that other guesses have."""

    drawn_from: Array  # int32[1024]
    chance: Array  # float32[N]

    @staticmethod
    def of(guess: Guess, touched: bits.Set, present: Array) -> "Favourites":
        """Of P guesses, with sets [P] and bool[N]."""
        matters = bits.has(touched[None], guess.source)
        held = jnp.concatenate([guess.sites, jnp.where(matters, guess.target, NONE)])[:, ::4]
        counts = jnp.zeros(len(present) + 1).at[kept(held).ravel()].add(1)[:-1]
        # The root spares the proposals that would only repeat what most guesses hold already.
        weights = normalised(jnp.sqrt(jnp.minimum(counts, held.shape[1] / 4)))
        weights = 0.75 * weights + 0.25 * normalised(present * 1.0)
        ends = kept(jnp.round(_ENTRIES * jnp.cumsum(weights)).astype(np.int32))
        drawn_from = total(ends[:-1, None] <= np.arange(_ENTRIES)[None])
        return Favourites(kept(drawn_from), jnp.diff(ends, prepend=0) / _ENTRIES)

    def draw(self, word: Array) -> Array:
        return self.drawn_from[word % _ENTRIES]


def with_idle_edges_redrawn(
    setting: Setting, guess: Guess, touched: bits.Set, stream: Array
) -> tuple[Guess, Array]:
    """An edge that makes no difference needs no replay: any other such will do, by its prior.

    Also gives the change in the log of the prior.
    """
    draws, slots = Draws(stream, in_blocks=False), np.arange(len(guess.source))
    slot = below(draws.words(), setting.free_slots)
    source = jnp.where(
        unit(draws.words()) < setting.edge_chance, draws.member(setting.sources), NONE
    )
    target = jnp.where(source == NONE, NONE, draws.member(setting.unrelated[source]))
    ends = (entry(guess.source, slot), source), (entry(guess.target, slot), target)
    old, new = parts(setting.edge_prior(*map(jnp.stack, ends)))
    is_idle = ~bits.has(touched, ends[0][0]) & ~bits.has(touched, source)
    accepts = is_idle & (old > 0) & (new > 0) & (slot < setting.free_slots)
    source, target = (
        jnp.where(accepts & (slots == slot), drawn, held)
        for drawn, held in ((source, guess.source), (target, guess.target))
    )
    return guess.replace(source=source, target=target), jnp.where(accepts, jnp.log(new / old), 0)


def proposed(
    setting: Setting, favourites: Favourites, faults: Array, guess: Guess, stream: Array
) -> tuple[Guess, Array]:
    """An edit to a guess about so many `faults`, and the log of the Hastings ratio."""
    draws, has_slots = Draws(stream, in_blocks=False), setting.free_slots > 0
    shares = [jnp.float32(9), *(share * has_slots for share in (4.0, 1.0, 1.0, 3.0, 1.5))]
    move = chosen([*shares, 2.0 * (setting.made.count > 0)], unit(draws.words()))
    pushes, pulls = move == Move.PUSH, move == Move.PULL
    moves_site, draws_edge = (
        (move == Move.SITE) | pushes | pulls,
        (move == Move.EDGE) | pushes | pulls,
    )
    shifts = (move == Move.SOURCE) | (move == Move.TARGET)
    by_fault, by_slot = _attention(setting, faults, guess)
    fault, slot = (chosen(parts(each), unit(draws.words())) for each in (by_fault, by_slot))
    site, source, target = (
        entry(guess.sites, fault),
        entry(guess.source, slot),
        entry(guess.target, slot),
    )

    order, chains = np.arange(len(guess.sites)), setting.prior.sizes.chains
    new_site = jnp.where(pulls, jnp.maximum(target, 0), favourites.draw(draws.words()))
    sites = jnp.where(moves_site & (order == fault), new_site, guess.sites)
    firsts = jnp.where(pushes, guess.sites, sites)[:chains]  # Where no edge leads to the site.
    new_source, new_target = _drawn_edge(setting, favourites, firsts, draws)
    ends = jnp.stack([source, new_source]), jnp.stack([target, new_target])
    old_edge, new_edge = parts(_edge_chance(setting, favourites, firsts, *ends))

    shifted, by_shift = _shifted_edge(setting, guess, source, target, move == Move.SOURCE, draws)
    new_source, new_target = select(shifts, shifted, (new_source, new_target))
    is_slot = (draws_edge | shifts) & (np.arange(len(guess.source)) == slot)
    sources = _exchanged(guess.source, site, new_site, (move == Move.SITE) & draws.happens(50))
    change = below(draws.words(), setting.made.count + 1)
    change = jnp.where(change == setting.made.count, len(guess.luck) - 1, change)
    is_redrawn = (move == Move.LUCK) | ((move == Move.SITE) & draws.happens(20))
    is_redrawn &= np.arange(len(guess.luck)) == change
    edited = Guess(
        sites=sites,
        source=jnp.where(is_slot, jnp.where(pushes, new_site, new_source), sources),
        target=jnp.where(is_slot, jnp.where(pushes, site, new_target), guess.target),
        luck=jnp.where(is_redrawn, draws.words(), guess.luck),
    )

    back_fault, back_slot = _attention(setting, faults, edited)
    factors = [
        (moves_site, entry(back_fault, fault) / entry(by_fault, fault)),
        (shifts, by_shift),
        (draws_edge | shifts, entry(back_slot, slot) / entry(by_slot, slot)),
        (moves_site & ~pushes, favourites.chance[site]),
        (moves_site & ~pulls, 1 / favourites.chance[new_site]),
        (draws_edge & ~pulls, old_edge),
        (draws_edge & ~pushes, 1 / new_edge),
        (pulls, 1.0 * (source == site)),
    ]
    return edited, jnp.log(math.prod(jnp.where(holds, factor, 1) for holds, factor in factors))


def _attention(setting: Setting, faults: Array, guess: Guess) -> tuple[Array, Array]:
    """The chances of picking each fault, float32[C * D], and each slot, float32[U]."""
    exists, is_free = (
        np.arange(len(guess.sites)) < faults,
        np.arange(len(guess.source)) < setting.free_slots,
    )
    by_fault = jnp.where(bits.has(setting.made.components, guess.sites), _PINNED, 1) * exists
    by_slot = (
        is_free * jnp.where(bits.has(_degraded(setting, guess), guess.source), 1, _IDLE) + 1e-9
    )
    return by_fault / total(by_fault), by_slot / total(by_slot)


def _degraded(setting: Setting, guess: Guess) -> bits.Set:
    """By the first faults, along the known edges."""
    return either(setting.known.reach[guess.sites[: setting.prior.sizes.chains]])


def _shifted_edge(
    setting: Setting, guess: Guess, source: Array, target: Array, at_source: Array, draws: Draws
) -> tuple[tuple[Array, Array], Array]:
    """From another degraded source, or to a target above or below its own; and the ratio."""
    apart, is_open = setting.unrelated, ~setting.known.inspected
    sources = _degraded(setting, guess) & apart[target] & is_open
    targets = apart[source] & is_open
    choices = bits.where(at_source, sources, targets & ~apart[target])
    end = jnp.maximum(draws.member(choices), 0)
    ratio = bits.count(choices) / jnp.maximum(bits.count(targets & ~apart[end]), 1)
    ratio = (source != NONE) * jnp.where(at_source, bits.has(sources, source), ratio)
    return (jnp.where(at_source, end, source), jnp.where(at_source, target, end)), ratio


def _exchanged(values: Array | np.ndarray, one: Array, other: Array, when: Array) -> Array:
    return jnp.where(
        when & (values == one), other, jnp.where(when & (values == other), one, values)
    )


def _drawn_edge(
    setting: Setting, favourites: Favourites, sites: Array, draws: Draws
) -> tuple[Array, Array]:
    """From one of int32[C] `sites` or from anywhere, to a favourite or to any that is unrelated."""
    at_site = entry(sites, below(draws.words(), len(sites)))
    source = jnp.where(unit(draws.words()) < _FROM_A_SITE, at_site, draws.member(setting.sources))
    unrelated = draws.member(setting.unrelated[source])
    is_favourite = draws.happens(50) | (unrelated == NONE)
    target = jnp.where(is_favourite, favourites.draw(draws.words()), unrelated)
    is_empty = (unit(draws.words()) < _NO_EDGE) | (source == NONE)
    return jnp.where(is_empty, NONE, source), jnp.where(is_empty, NONE, target)


def _edge_chance(
    setting: Setting, favourites: Favourites, sites: Array, source: Array, target: Array
) -> Array:
    """That `_drawn_edge` gives each of these, if the prior allows it."""
    at_site = total(sites[:, None] == source[None]) / len(sites)
    of_source = _FROM_A_SITE * at_site + (1 - _FROM_A_SITE) / jnp.maximum(
        bits.count(setting.sources), 1
    )
    choices = jnp.maximum(bits.count(setting.unrelated[source]), 1)
    of_target = (favourites.chance[target] + 1 / choices) / 2
    return jnp.where(source == NONE, _NO_EDGE, (1 - _NO_EDGE) * of_source * of_target)
