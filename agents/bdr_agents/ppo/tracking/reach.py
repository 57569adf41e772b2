"""All that lies below each component of the observed graph."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.columns import in_columns
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set, Wide
from bdr_jax.core.ops.devices import on_cpu


def below_each(dependants: Set) -> Set:
    """Tables in columns -> the same: all others that depend on each, however indirectly."""
    if not on_cpu():
        reach = in_columns(graphs.closure_by_doubling, dependants)
    elif isinstance(dependants, Wide):
        reach = Wide(_closed(dependants.words))
    else:
        reach = _closed(dependants[:, None])[:, 0]
    return in_columns(lambda table: table & ~graphs.themselves(len(table)), reach)


def _closed(words: Array) -> Array:
    """uint32[N, W, E], by Warshall's algorithm, which is a sixth of the work of doubling at 64."""

    def pass_through(via: Array, words: Array) -> Array:
        word = jax.lax.dynamic_index_in_dim(words, via >> 5, axis=1)
        reaches = word & bits.only(via & bits.WORD - 1) != 0
        return words | jnp.where(reaches, jax.lax.dynamic_index_in_dim(words, via), np.uint32(0))

    return jax.lax.fori_loop(0, len(words), pass_through, words)
