"""Indexing of short tables. On an accelerator a gather is often a kernel of its own."""

import jax.numpy as jnp
from jax import Array

from bdr_jax.core.ops.backend import on_cpu


def pick(table: Array, index: Array) -> Array:
    """`table[index]`, for indices from -1 up. Either `table` has one axis, or `index` has none."""
    if on_cpu():
        return table[index]
    found = jnp.broadcast_to(table[-1], index.shape + table.shape[1:])
    for place in range(len(table) - 1):
        found = jnp.where(index == place, table[place], found)
    return found
