"""Matrix products that are in float32 on every device.

By default a GPU rounds their operands to TF32 and a TPU to bfloat16, which changes decisions.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

FULL = jax.lax.Precision.HIGHEST


def matmul(left: ArrayLike, right: ArrayLike) -> Array:
    """`left @ right`."""
    return jnp.matmul(left, right, precision=FULL)
