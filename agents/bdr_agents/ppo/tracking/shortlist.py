"""The few components that a `tracker` weighs in a tick, so that its cost does not grow with N.

Its actions name places in that list. The list is drawn up anew in every tick, and a component that
has been cleared makes way for the next.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.lanes import entry
from bdr_jax.core.actions import ActionSpace

LIKELY = 9  # The places of the likeliest sites, of which the suspect has the first.
AT_RISK = 3  # Those of the components that a cure of the suspect may surge onto.

_ABOVE_ALL = 2**12


def listed_space(space: ActionSpace) -> ActionSpace:
    return dataclasses.replace(space, num_components=min(space.num_components, LIKELY + AT_RISK))


def shortlist(promise: Array, suspected: Array, at_risk: Array, present: Array) -> Array:
    """int32[K], all different, from [N] each. The promise lies within 2,000 of 0."""
    size = len(promise)
    promise = jnp.where(present, promise + _ABOVE_ALL * suspected, -_ABOVE_ALL)
    # No two are equal, and float32 holds each exactly.
    rank = (promise * size - np.arange(size, dtype=np.int32)).astype(np.float32)
    if size <= LIKELY + AT_RISK:
        return jax.lax.top_k(rank, size)[1]
    best, likely = jax.lax.top_k(rank, LIKELY)
    others = jnp.where(rank < best[-1], rank + at_risk * np.float32(_ABOVE_ALL * size), -jnp.inf)
    return jnp.concatenate([likely, jax.lax.top_k(others, AT_RISK)[1]])


def real_action(space: ActionSpace, listed: Array, action: Array) -> Array:
    """int32[K, E] and [E] -> [E]: the game's own number for an action of the listed space."""
    blocks = []
    for verb in space.sensors.verbs:
        every = np.arange(space.widths[verb], dtype=np.int32).reshape(-1, 1)
        plain = jnp.broadcast_to(every, (len(every), len(action)))
        blocks.append(space.start(verb) + (listed if verb.takes_component else plain))
    return entry(jnp.concatenate(blocks), action[None])


def listed_mask(space: ActionSpace, mask: Array, present: Array | None) -> Array:
    """bool[A, ...] -> [A', ...]. A verb is valid for all components alike, but for padding."""
    count, blocks = listed_space(space).num_components, []
    for verb in space.sensors.verbs:
        block = mask[space.start(verb) : space.start(verb) + space.widths[verb]]
        if verb.takes_component:
            block = jnp.broadcast_to(block[:1], (count, *block.shape[1:]))
            block = block if present is None else block & present
        blocks.append(block)
    return jnp.concatenate(blocks)


def places_of(listed: Array, component: Array) -> Array:
    """int32[K, ...] and [...] -> [...]: its place, K if it is not listed, and -1 for -1."""
    places = jax.lax.broadcasted_iota(np.int32, listed.shape, 0)
    place = jnp.min(jnp.where(listed == component[None], places, len(listed)), axis=0)
    return jnp.where(component < 0, component, place)
