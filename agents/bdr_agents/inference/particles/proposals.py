"""Metropolis-Hastings proposals: small edits to a guess, most of them likely to fit."""

from enum import IntEnum

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import unit
from bdr_agents.inference.replay.course import Guess, Setting
from bdr_agents.lanes import chosen
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import Draws, below
from bdr_jax.core.tables import MAX_COMPONENTS, NONE

_NO_EDGE = 0.25  # The chance of proposing an empty slot.


class Move(IntEnum):
    SITE = 0  # A fault moves, and perhaps takes its edges along.
    EDGE = 1
    PUSH = 2  # A fault moves, and a new edge spreads it to where it was.
    PULL = 3  # The reverse.
    SWAP = 4  # The first chain, whose prior is special, changes places with another.
    LUCK = 5


class Favourites(struct.PyTreeNode):
    """Components to propose: the sites and targets of other guesses, and as many at random."""

    drawn_from: Array  # int32[512]
    chance: Array  # float32[N]

    @staticmethod
    def of(guess: Guess, count: Array, size: int, words: Array) -> "Favourites":
        """Of P guesses about `count` components. `words` is uint32[256]."""
        held = jnp.concatenate([guess.sites, guess.target]).ravel()
        copied, evenly = held[words % held.size], np.arange(MAX_COMPONENTS) % count
        drawn_from = jnp.concatenate([jnp.where(copied == NONE, evenly, copied), evenly])
        return Favourites(drawn_from, jnp.zeros(size).at[drawn_from].add(1 / len(drawn_from)))

    def draw(self, word: Array) -> Array:
        return self.drawn_from[word % len(self.drawn_from)]


def proposed(
    setting: Setting, favourites: Favourites, faults: Array, guess: Guess, stream: Array
) -> tuple[Guess, Array]:
    """An edit to a guess about so many `faults`, and the log of the Hastings ratio."""
    draws, chains = Draws(stream, in_blocks=False), setting.prior.sizes.chains
    has_slots, has_luck = setting.free_slots > 0, setting.made.count > 0
    shares = [jnp.float32(8), 6.0 * has_slots, 1.0 * has_slots, 1.0 * has_slots]
    move = chosen([*shares, jnp.float32(chains > 1), 2.0 * has_luck], unit(draws.words()))
    fault, slot = below(draws.words(), faults), below(draws.words(), setting.free_slots)
    site, source, target = guess.sites[fault], guess.source[slot], guess.target[slot]
    pushes, pulls = move == Move.PUSH, move == Move.PULL

    moves_site = (move == Move.SITE) | pushes | pulls
    new_site = jnp.where(pulls, jnp.maximum(target, 0), favourites.draw(draws.words()))
    near = jnp.where(pulls, new_site, site)  # The site, when the edge does not lead to it.
    new_source, new_target = _drawn_edge(setting, favourites, near, draws)
    ends = jnp.stack([source, new_source]), jnp.stack([target, new_target])
    old_edge, new_edge = _edge_chance(setting, favourites, near, *ends)
    back = jnp.where(moves_site & ~pushes, favourites.chance[site], 1)
    forth = jnp.where(moves_site & ~pulls, favourites.chance[new_site], 1)
    back *= jnp.where((move == Move.EDGE) | pushes, old_edge, 1) * (~pulls | (source == site))
    forth *= jnp.where((move == Move.EDGE) | pulls, new_edge, 1)

    is_slot = ((move == Move.EDGE) | pushes | pulls) & (np.arange(len(guess.source)) == slot)
    sources = _exchanged(guess.source, site, new_site, (move == Move.SITE) & draws.happens(50))
    order = np.arange(len(guess.sites))
    other = 1 + below(draws.words(), chains - 1)
    sites = guess.sites[_exchanged(order, jnp.int32(0), other, move == Move.SWAP)]
    change = below(draws.words(), setting.made.count + 1)
    change = jnp.where(change == setting.made.count, len(guess.luck) - 1, change)
    is_redrawn = (move == Move.LUCK) | ((move == Move.SITE) & draws.happens(25))
    edited = Guess(
        sites=jnp.where(moves_site & (order == fault), new_site, sites),
        source=jnp.where(is_slot, jnp.where(pushes, new_site, new_source), sources),
        target=jnp.where(is_slot, jnp.where(pushes, site, new_target), guess.target),
        luck=jnp.where(is_redrawn & (np.arange(len(guess.luck)) == change), draws.words(), guess.luck),
    )
    return edited, jnp.log(back / forth)


def _exchanged(values: Array | np.ndarray, one: Array, other: Array, when: Array) -> Array:
    return jnp.where(
        when & (values == one), other, jnp.where(when & (values == other), one, values)
    )


def _drawn_edge(
    setting: Setting, favourites: Favourites, site: Array, draws: Draws
) -> tuple[Array, Array]:
    """From the site or from anywhere, to a favourite or to any unrelated component."""
    anywhere = below(draws.words(), setting.known.size)
    source = jnp.where(draws.happens(40), site, anywhere)
    unrelated = draws.member(setting.unrelated[source])
    is_favourite = draws.happens(50) | (unrelated == NONE)
    target = jnp.where(is_favourite, favourites.draw(draws.words()), unrelated)
    is_empty = unit(draws.words()) < _NO_EDGE
    return jnp.where(is_empty, NONE, source), jnp.where(is_empty, NONE, target)


def _edge_chance(
    setting: Setting, favourites: Favourites, site: Array, source: Array, target: Array
) -> Array:
    """That `_drawn_edge` gives each of these, if the prior allows it."""
    of_source = 0.4 * (source == site) + 0.6 / setting.known.size
    choices = jnp.maximum(bits.count(setting.unrelated[source]), 1)
    of_target = (favourites.chance[target] + 1 / choices) / 2
    return jnp.where(source == NONE, _NO_EDGE, (1 - _NO_EDGE) * of_source * of_target)
