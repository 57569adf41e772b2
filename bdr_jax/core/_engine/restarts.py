"""Starts new episodes in some lanes of a batch. Every auto-reset goes through here."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import bits
from bdr_jax.core._engine.staging import kept
from bdr_jax.core._engine.stored import Stored, Words, unpadded
from bdr_jax.core.backend import on_cpu

_CHUNKS = 40  # A chunk is about as many lanes as end on one tick of long episodes.
_SMALLEST_CHUNK = 32  # Below this, a pass costs the same however few lanes it serves.


def restarted(batch: Stored, chosen: Array, keys: Array, start: Callable[[Array], Words]) -> Stored:
    """`start` of their keys, [E, ...], takes the place of the lanes in bool[E]."""
    if on_cpu():
        return _in_chunks(batch, chosen, keys, start)
    # A loop of unknown length would make the host wait for the device. Drawing for every lane
    # is arithmetic, of which an accelerator has plenty.
    new, old = start(keys), unpadded(batch.words)
    words = jax.tree.map(lambda *both: jnp.where(chosen, *both), new, old)
    words = words.replace(fixed=batch.words.fixed.at[:, : len(chosen)].set(words.fixed))
    return Stored(words, jnp.where(chosen[:, None, None], np.int8(0), batch.tally))


def _in_chunks(
    batch: Stored, chosen: Array, keys: Array, start: Callable[[Array], Words]
) -> Stored:
    """The cost follows the number of episodes that start."""
    size = chosen.size
    chunk = min(size, _SMALLEST_CHUNK * max(size // (_CHUNKS * _SMALLEST_CHUNK), 1))
    # `nonzero` would take a running sum over every lane, and this takes one over every 32nd.
    sets = bits.pack(jnp.pad(chosen, (0, -size % 32)).reshape(-1, 32))
    ends = jnp.cumsum(bits.count(sets))

    def next_chunk(carry: tuple[Array, Stored]) -> tuple[Array, Stored]:
        served, batch = carry
        rank = served + np.arange(chunk, dtype=np.int32)
        index = kept(jnp.searchsorted(ends, rank, side="right", method="scan"))
        within = bits.nth(sets[index], rank - ends[index] + bits.count(sets[index]))
        lanes = kept(32 * index + within)  # Those past the last chosen one are beyond the batch.
        new = start(kept(keys[lanes]))
        words = jax.tree.map(lambda old, x: old.at[:, lanes].set(x, mode="drop"), batch.words, new)
        return served + chunk, Stored(words, batch.tally.at[lanes].set(0, mode="drop"))

    total = ends[-1]
    return jax.lax.while_loop(lambda carry: carry[0] < total, next_chunk, (0 * total, batch))[1]
