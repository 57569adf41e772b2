"""Helpers over pytrees of arrays."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.ops import bits

Tree = TypeVar("Tree")


def select(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` on every leaf, with `condition` over the leading axes."""

    def choose(first: Any, second: Any) -> Any:
        if first is second:
            return first
        extra_axes = max(np.ndim(first), np.ndim(second)) - condition.ndim
        return bits.where(condition.reshape(condition.shape + (1,) * extra_axes), first, second)

    return jax.tree.map(choose, if_true, if_false, is_leaf=lambda x: isinstance(x, bits.Wide))


def row(batch: Tree, index: int | slice | Array | np.ndarray) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], batch)


def with_rows(batch: Tree, start: int, rows: Tree) -> Tree:
    """`batch` with a few `rows` in place of those from `start` on."""
    length, count = (len(jax.tree.leaves(tree)[0]) for tree in (batch, rows))
    if count > 2:
        before = [row(batch, slice(start))] if start else []
        parts = *before, rows, row(batch, slice(start + count, None))
        return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *parts)
    for index in range(count):  # More arithmetic than a concatenation, but it fuses.
        is_here: Any = np.arange(length) == start + index
        batch = select(is_here, row(rows, slice(index, index + 1)), batch)
    return batch
