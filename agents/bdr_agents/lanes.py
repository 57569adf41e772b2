"""For code that is written for one particle or one rollout, and runs on many along a last axis.

Its short reductions are written out. XLA fuses those with their neighbours, whereas on a CPU it
gives each true reduction a kernel of its own, and a slow one if it adds floats.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.columns import in_lanes
from bdr_jax.core.ops import bits


def for_each(step: Callable[..., Any], shared: tuple[Any, ...], *own: Any) -> Any:
    """`step(*shared, *own)` in each of the lanes that the arrays of `own` end in."""
    return in_lanes(lambda shared, own: step(*shared, *own), shared, own, shares_tables=True)


def parts(values: Any, axis: int = 0) -> list[Any]:
    """Of an array or of sets."""
    return [values[(slice(None),) * axis + (index,)] for index in range(values.shape[axis])]


def total(values: Any, axis: int = 0) -> Array:
    """Flags are counted."""
    numbers = values.astype(np.int32) if values.dtype == bool else values
    return _folded(operator.add, jnp.sum, numbers, axis)


def largest(values: Array, axis: int = 0) -> Array:
    return _folded(jnp.maximum, jnp.max, values, axis)


def either(values: bits.Set, axis: int = 0) -> bits.Set:
    """The union of sets, or whether any flag holds."""
    return _folded(operator.or_, bits.union, values, axis)


def _folded(pairwise: Callable[..., Any], whole: Callable[..., Any], values: Any, axis: int) -> Any:
    if values.shape[axis] > bits.WORD:
        return whole(values, axis)
    return functools.reduce(pairwise, parts(values, axis))


def best(values: Array, axis: int = 0) -> tuple[Array, Array]:
    """About the largest of up to 256 floats, none negative, and the first index that has it."""
    back = 255 - jax.lax.broadcasted_iota(np.int32, values.shape, axis)
    most = largest(jax.lax.bitcast_convert_type(values, np.int32) & ~255 | back, axis)
    return jax.lax.bitcast_convert_type(most & ~255, np.float32), 255 - (most & 255)


def entry(values: Any, index: Array, axis: int = 0) -> Any:
    """Of an array or of sets, along one axis; zero if there is no such index."""
    if values.shape[axis] == 1:
        return parts(values, axis)[0]
    is_it = jax.lax.broadcasted_iota(np.int32, values.shape, axis) == index
    if isinstance(values, bits.Wide) or not jnp.issubdtype(values.dtype, np.floating):
        return either(bits.when(is_it, values), axis)
    return total(jnp.where(is_it, values, 0), axis)


def packed(flags: Array) -> bits.Set:
    """As `bits.pack`."""
    if flags.shape[-1] > bits.WORD:
        return bits.pack(flags)
    singles = bits.only(np.array(range(flags.shape[-1]), ndmin=flags.ndim))
    return either(bits.when(flags, singles), flags.ndim - 1)


def rank_among(flags: Array) -> Array:
    """int32[K]: how many of the flags before each hold."""
    return bits.count(packed(flags) & bits.first(np.arange(len(flags))))


def chosen(weights: Sequence[Array], share: Array) -> Array:
    """An index into `weights`, for a `share` between 0 and 1."""
    ends = list(itertools.accumulate(weights))
    passed = ((end < share * ends[-1]).astype(np.int32) for end in ends[:-1])
    return sum(passed, jnp.zeros(share.shape, np.int32))
