"""For code that is written for one particle or one rollout, and runs on many along a last axis.

Its short reductions are written out. XLA fuses those with their neighbours, whereas on a CPU it
gives each true reduction a kernel of its own, and a slow one if it adds floats.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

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


def total(values: Array, axis: int = 0) -> Array:
    """Flags are counted."""
    numbers = values.astype(np.int32) if values.dtype == bool else values
    return functools.reduce(operator.add, parts(numbers, axis))


def largest(values: Array, axis: int = 0) -> Array:
    return functools.reduce(jnp.maximum, parts(values, axis))


def either(values: bits.Set, axis: int = 0) -> bits.Set:
    """The union of sets, or whether any flag holds."""
    return functools.reduce(operator.or_, parts(values, axis))


def packed(flags: Array) -> Array:
    """As `bits.pack`, for bool[K] with K up to 32."""
    return either(bits.when(flags, bits.only(np.arange(len(flags)))))


def rank_among(flags: Array) -> Array:
    """int32[K]: how many of the flags before each hold."""
    return bits.count(packed(flags) & bits.first(np.arange(len(flags))))


def chosen(weights: Sequence[Array], share: Array) -> Array:
    """An index into `weights`, for a `share` between 0 and 1."""
    ends = list(itertools.accumulate(weights))
    passed = ((end < share * ends[-1]).astype(np.int32) for end in ends[:-1])
    return sum(passed, jnp.zeros(share.shape, np.int32))
