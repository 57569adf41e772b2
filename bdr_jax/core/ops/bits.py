"""Small sets as uint32 bit masks."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

EMPTY = np.uint32(0)


def only(index: ArrayLike) -> Any:
    """The set that holds just `index`; empty if that is negative or above 31."""
    if not isinstance(index, Array):  # A constant stays one, and leaves nothing to compile.
        return np.left_shift(1, np.asarray(index).astype(np.uint32), dtype=np.uint32)
    return np.uint32(1) << jnp.asarray(index).astype(jnp.uint32)


def first(count: ArrayLike) -> Any:
    """The set of 0 to `count` - 1, for `count` from 0 to 32."""
    return np.uint32(2**count - 1) if isinstance(count, int) else only(count) - np.uint32(1)


def constant(flags: Sequence[bool]) -> np.uint32:
    return np.uint32(sum(flag << index for index, flag in enumerate(flags)))


def has(members: ArrayLike, index: ArrayLike) -> Array:
    """Whether the set holds `index`. Both arguments broadcast, whatever their ranks."""
    sets, single = jnp.asarray(members).astype(jnp.uint32), only(index)
    if sets.ndim and single.ndim:
        rank = max(sets.ndim, single.ndim)
        sets, single = (jax.lax.broadcast_to_rank(each, rank) for each in (sets, single))
    return sets & single != 0


def count(members: Array) -> Array:
    return jax.lax.population_count(members).astype(jnp.int32)


def when(condition: ArrayLike, members: ArrayLike) -> Array:
    """The set where `condition` holds, and the empty set elsewhere."""
    return jnp.where(condition, members, np.zeros((), jnp.result_type(members)))


def union(sets: Array, axis: int = -1) -> Array:
    """uint32[..., K] -> uint32[...]."""
    return jax.lax.reduce(sets, np.zeros((), sets.dtype), jax.lax.bitwise_or, (axis % sets.ndim,))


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
