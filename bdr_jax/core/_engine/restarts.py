"""Starts new episodes in some lanes of a batch. Every auto-reset goes through here."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core._engine.staging import kept
from bdr_jax.core._engine.stored import Stored, Words, unpadded
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.devices import on_cpu

_GROUP = 1024
_SERVED = 32  # Of a group, in one pass: a few more than end on one tick of long episodes.
_SERVED_WITH_MANY_CHANGES = 8  # Such episodes last hundreds of ticks.


def restarted(batch: Stored, chosen: Array, keys: Array, start: Callable[[Array], Words]) -> Stored:
    """`start` of their keys, [E, ...], takes the place of the lanes in bool[E]."""
    chosen, tally = kept(chosen), batch.tally
    cleared = kept(jnp.where(chosen[:, None], np.int8(0), tally.reshape(len(tally), -1)))
    replace = _in_passes if on_cpu() else _all_at_once
    return Stored(replace(batch.words, chosen, keys, start), cleared.reshape(tally.shape))


def _all_at_once(
    words: Words, chosen: Array, keys: Array, start: Callable[[Array], Words]
) -> Words:
    """A loop of unknown length would make the host wait for the device. Drawing a scenario for
    every lane is only arithmetic, of which an accelerator has plenty."""
    new = jax.tree.map(lambda *both: jnp.where(chosen, *both), start(keys), unpadded(words))
    return new.replace(fixed=words.fixed.at[:, : len(chosen)].set(new.fixed))


def _in_passes(words: Words, chosen: Array, keys: Array, start: Callable[[Array], Words]) -> Words:
    """A pass serves a few lanes of every group, so the cost follows the episodes that start."""
    size = len(chosen)
    each_pass = _SERVED_WITH_MANY_CHANGES if words.sizes.changes > 16 else _SERVED
    sets = bits.pack(jnp.pad(chosen, (0, -size % _GROUP)).reshape(-1, _GROUP // 32, 32))
    sets, places = kept(sets)[:, None], np.arange(_GROUP // 32)[None, None]
    # [groups, 1, sets]: how many of the group's chosen lanes lie in each set or before it.
    is_counted = np.tri(_GROUP // 32, dtype=bool)[None, None]
    ends = kept(jnp.sum(is_counted * bits.count(sets)[..., None, :], axis=-1, dtype=np.int32))
    firsts = np.arange(0, size, _GROUP, dtype=np.int32)[:, None]

    def next_pass(carry: tuple[Array, Words]) -> tuple[Array, Words]:
        served, words = carry
        rank = served + np.arange(min(size, each_pass), dtype=np.int32)[None]
        is_passed = ends <= rank[..., None]
        index = kept(jnp.sum(is_passed, axis=-1, dtype=np.int32))
        members = bits.union(bits.when(places == index[..., None], sets))
        within = bits.nth(members, rank - jnp.max(is_passed * ends, axis=-1))
        lanes = kept(jnp.where(members == 0, size, firsts + 32 * index + within).ravel())

        def put(old: Array, new: Array) -> Array:
            return old.at[:, lanes].set(new, mode="drop", wrap_negative_indices=False)

        new = start(keys.at[lanes].get(mode="clip", wrap_negative_indices=False))
        return served + each_pass, jax.tree.map(put, words, new)

    # JAX 0.12 runs a whole `scan` as one function on one core, at a third of the speed, unless its
    # body holds something that cannot be compiled that way. A sort is such a thing. The
    # limit is XLA's `xla_cpu_small_while_loop_byte_threshold`; `.ci/newest` tests the effect.
    most = jnp.sort(ends[..., -2:].ravel())[-1]
    return jax.lax.while_loop(lambda carry: carry[0] < most, next_pass, (0 * most, words))[1]
