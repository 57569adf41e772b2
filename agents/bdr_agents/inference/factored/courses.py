"""The faults that each chain has now and will have, drawn from the belief."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import unit
from bdr_agents.inference.factored.filtering import FactoredBelief
from bdr_agents.inference.factored.gibbs import SAMPLES
from bdr_agents.inference.factored.scene import Scene
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import Draws, below, between
from bdr_jax.core.tables import MAX_TOTAL, NONE


class Courses(struct.PyTreeNode):
    """Each array ends in an axis of W worlds."""

    site: Array  # int32[L, D, W]: from the present fault on, then -1. A seed's is there unsown too.
    wakes: Array  # int32[L, W]: when the present fault became live or will; -1 for none
    is_live: Array  # bool[L, W]
    is_lifted: Array  # bool[L, W]
    change: Array  # int32[L, W]: that which cured or lifted the last fault, if none is live
    may_seed: Array  # bool[C, W]
    fuse: Array  # int32[C, D, W]; beyond any deadline for one that should have burnt down by now
    luck: Array  # float32[W]: uniform


def drawn_courses(belief: FactoredBelief, scene: Scene, stream: Array) -> Courses:
    """A world for each of the joint samples. `stream` is uint32[2]."""
    draws, tracks, sizes = Draws(stream, in_blocks=False), belief.tracks, belief.prior.sizes
    tick, own, shape = scene.observation.tick, sizes.chains, (sizes.all_chains, SAMPLES)
    live_site = belief.fit.samples[:-1]
    is_live = live_site < scene.size
    change = jnp.argmax((tracks.asleep + tracks.ended)[:-1], axis=1)
    sleeps = jnp.sum(tracks.asleep, axis=1) / (tracks.not_live + 1e-20)
    is_asleep = ~is_live & (unit(draws.words(shape)) < sleeps[:-1, None])
    is_lifted = is_asleep & scene.is_stopgap[change][:, None]
    opens = jnp.maximum(scene.windows.opens[change], tick + 1)[:, None]
    due = between(
        draws.words(shape), opens, jnp.maximum(scene.windows.closes[change][:, None], opens)
    )
    since = jnp.minimum(jnp.round(tracks.since[:-1, None]).astype(np.int32), tick)
    wakes = jnp.where(is_live, since, jnp.where(is_asleep, due, NONE))

    untaken = bits.pack(tracks.occupied(scene) < 0.5) if sizes.mechanisms.order else ~bits.EMPTY
    successors = bits.pack(scene.successors > 0) & untaken

    def one_of(choices: bits.Set, wanted: Array) -> Array:
        member = bits.nth(choices, below(draws.words(wanted.shape), bits.count(choices)))
        return jnp.where(wanted & (choices != 0), member, NONE)

    last = scene.observation.changes.component[change][:, None] + jnp.zeros(shape, np.int32)
    sites = [
        jnp.where(
            is_live, live_site, jnp.where(is_lifted, last, one_of(successors[last], is_asleep))
        )
    ]
    stage = jnp.round(tracks.stage[:-1, None]) + (is_asleep & ~is_lifted)
    for further in range(sizes.chain_length - 1):
        chance = belief.prior.follows(stage + further) * (np.arange(len(stage)) < own)[:, None]
        follows = (sites[-1] != NONE) & (unit(draws.words(shape)) < chance)
        sites.append(one_of(successors[sites[-1]], follows))

    may_seed, fuse = (
        jnp.zeros((own, SAMPLES), bool),
        jnp.zeros((own, len(sites), SAMPLES), np.int32),
    )
    terms = scene.observation.terms
    if terms.min_fuse is not None and terms.max_fuse is not None:
        may_seed |= (tracks.unused[own:-1, None] > 0.5) & (wakes[own:] == NONE)
        downstream = bits.pack(scene.below > 0)[sites[0][:own]]
        seed = one_of(bits.where(downstream == 0, bits.everyone(scene.size), downstream), may_seed)
        sites[0] = sites[0].at[own:].set(jnp.where(may_seed, seed, sites[0][own:]))
        age = (is_live * (tick - since))[:own, None] * (np.arange(len(sites)) == 0)[None, :, None]
        shortest = jnp.maximum(terms.min_fuse, age + 1)
        fuse = between(draws.words(fuse.shape), shortest, jnp.maximum(terms.max_fuse, shortest))
        fuse = jnp.where(age > terms.max_fuse + 1, MAX_TOTAL, fuse)
    change = jnp.broadcast_to(change[:, None], shape)
    luck = unit(draws.words((SAMPLES,)))
    return Courses(
        jnp.stack(sites, axis=1), wakes, is_live, is_lifted, change, may_seed, fuse, luck
    )
