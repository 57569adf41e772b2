"""Helpers over pytrees of arrays."""

from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Tree = TypeVar("Tree")


def select(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` on every leaf, with `condition` over the leading axes."""

    def choose(first: Array, second: Array) -> Array:
        if first is second:
            return first
        extra_axes = max(jnp.ndim(first), jnp.ndim(second)) - condition.ndim
        return jnp.where(condition.reshape(condition.shape + (1,) * extra_axes), first, second)

    return jax.tree.map(choose, if_true, if_false)


def row(batch: Tree, index: int | slice | Array | np.ndarray) -> Tree:
    return jax.tree.map(lambda leaf: leaf[index], batch)
