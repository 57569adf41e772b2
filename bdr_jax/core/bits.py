"""Small sets as uint32 bit masks, and graphs as one such set per component."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

EMPTY = np.uint32(0)


def only(index: ArrayLike) -> Array:
    """The set that holds just `index`; empty if that is negative or above 31."""
    return np.uint32(1) << jnp.asarray(index).astype(jnp.uint32)


def first(count: ArrayLike) -> Array:
    """The set of 0 to `count` - 1, for `count` from 0 to 32."""
    return only(count) - np.uint32(1)


def constant(flags: Sequence[bool]) -> np.uint32:
    return np.uint32(sum(flag << index for index, flag in enumerate(flags)))


def has(members: ArrayLike, index: ArrayLike) -> Array:
    """Whether the set holds `index`. Both arguments broadcast."""
    return (jnp.asarray(members).astype(jnp.uint32) & only(index)) != 0


def has_any(members: Array, *indices: np.ndarray) -> Array:
    """bool[K]: whether the set holds any of `indices`, each a constant int[K], at each place.

    It works a byte at a time, so a CPU covers four times as many places per instruction.
    """
    found = jnp.zeros((), jnp.uint8)
    for byte in range(int(np.max(indices)) // 8 + 1):
        wanted = np.bitwise_or.reduce([(index // 8 == byte) << index % 8 for index in indices])
        found |= (members >> 8 * byte).astype(jnp.uint8) & wanted.astype(np.uint8)
    return found != 0


def count(members: Array) -> Array:
    return jax.lax.population_count(members).astype(jnp.int32)


def when(condition: ArrayLike, members: ArrayLike) -> Array:
    """The set where `condition` holds, and the empty set elsewhere."""
    return jnp.where(condition, members, EMPTY)


def union(sets: Array) -> Array:
    """uint32[..., K] -> uint32[...]."""
    return jax.lax.reduce(sets, EMPTY, jax.lax.bitwise_or, (sets.ndim - 1,))


def pack(flags: Array) -> Array:
    """bool[..., K] -> uint32[...]."""
    return union(when(flags, np.uint32(1) << np.arange(flags.shape[-1], dtype=np.uint32)))


def unpack(members: Array, size: int) -> Array:
    """uint32[...] -> bool[..., size]."""
    return has(members[..., None], np.arange(size))


def nth(members: Array, rank: Array) -> Array:
    """The member with `rank` members below it, by halving."""
    index = jnp.zeros_like(rank)
    for half in (16, 8, 4, 2, 1):
        index = jnp.where(count(members & first(index + half)) <= rank, index + half, index)
    return index


def dependants_of(members: Array, dependants: Array) -> Array:
    """All that depend directly on one of `members`, in the graph uint32[N]."""
    return union(when(unpack(members, dependants.shape[0]), dependants))


def closure(dependants: Array) -> Array:
    """uint32[N] -> uint32[N]: each component with all that depend on it, however indirectly."""
    size = dependants.shape[0]

    def pass_through(via: Array, reach: Array) -> Array:
        return reach | when(has(reach, via), reach[via])

    return jax.lax.fori_loop(0, size, pass_through, dependants | only(np.arange(size)))


def with_edge(reach: Array, source: Array, target: Array) -> Array:
    """The closure uint32[N] once `target` depends on `source`; a negative source adds nothing."""
    return reach | when(has(reach, source), reach[target])
