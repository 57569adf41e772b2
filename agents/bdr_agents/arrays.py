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
