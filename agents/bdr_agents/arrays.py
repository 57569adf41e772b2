"""Array operations that suit every device."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.ops.devices import on_cpu

FULL = jax.lax.Precision.HIGHEST


def matmul(left: ArrayLike, right: ArrayLike) -> Array:
    """In float32. A GPU would round to TF32 and a TPU to bfloat16, which changes decisions."""
    return jnp.matmul(left, right, precision=FULL)


def pick(table: Array, index: Array) -> Array:
    """`table[index]`, for indices from -1 up. Either `table` has one axis, or `index` has none."""
    if on_cpu():
        return table[index]
    # On an accelerator, a gather is often a kernel of its own.
    found = jnp.broadcast_to(table[-1], index.shape + table.shape[1:])
    for place in range(len(table) - 1):
        found = jnp.where(index == place, table[place], found)
    return found


def normalised(weights: Array) -> Array:
    return weights / jnp.maximum(jnp.sum(weights), 1e-30)


def unit(words: Array) -> Array:
    """Random uint32 words as float32 numbers strictly between 0 and 1."""
    return ((words >> 9).astype(jnp.int32) + 0.5) / 2**23


def index_at(weights: Array, shares: Array) -> Array:
    """int32[...]: where the running sum of float32[P] `weights` passes each share of the total."""
    ends = jnp.cumsum(weights)
    return jnp.searchsorted(ends, shares * ends[-1], method="scan" if on_cpu() else "scan_unrolled")
