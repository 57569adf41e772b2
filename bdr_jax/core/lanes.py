"""Lets one text of the rules serve one episode or many.

A batch keeps its episodes on the *last* axis of every array, one in each lane, so that a CPU's
vector instruction covers several. A table is indexed by its first axis, and a value per episode
broadcasts against it as a scalar would. The shapes stated in the core leave the lanes out. An
array that all episodes share has one lane.
"""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from bdr_jax.core import bits

Tree = TypeVar("Tree")

_LONGEST_SCANNED = 64  # Bytes in each lane.


def shared(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf[..., None], tree)


def places(size: int, like: Array) -> np.ndarray:
    """int[size]: 0, 1, 2 and so on, to set against `like`, which is one value per episode."""
    dtype = like.dtype if like.dtype.kind == "i" else np.int32
    return np.arange(size, dtype=dtype).reshape(size, *[1] * like.ndim)


def pick(table: Array, index: Array) -> Array:
    """`table[index]`, or zero if the index is out of range. It keeps the table's type."""
    if not index.ndim:
        entry = table.at[index.astype(np.int32)]
        return entry.get(mode="fill", fill_value=0, wrap_negative_indices=False)
    if len(table) * table.dtype.itemsize > _LONGEST_SCANNED and table.shape[1:] == index.shape:
        return jax.vmap(pick, (-1, 0))(table, index)
    # A gather serves one lane at a time, so it is quicker to look at all of a short table.
    zero = np.zeros((), table.dtype)
    chosen = jnp.where(places(len(table), index) == index, table, zero)
    return jax.lax.reduce(chosen, zero, jax.lax.bitwise_or, (0,))


def select(condition: ArrayLike, if_true: Tree, if_false: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def union(sets: Array) -> Array:
    """[K] sets -> a set."""
    return bits.union(sets, axis=0)


def pack(flags: Array, dtype: DTypeLike = np.uint32) -> Array:
    """bool[K] -> a set."""
    return union(bits.when(flags, singletons(len(flags), flags[0], dtype)))


def unpack(members: Array, size: int) -> Array:
    """A set -> bool[size]."""
    return members & singletons(size, members, members.dtype) != 0


def singletons(size: int, like: Array, dtype: DTypeLike) -> np.ndarray:
    """[size] sets, each of its own place."""
    return (1 << places(size, like).astype(np.int64)).astype(dtype)


def total(values: ArrayLike) -> Array:
    """[K] -> int32[]."""
    return jnp.sum(values, axis=0, dtype=jnp.int32)
