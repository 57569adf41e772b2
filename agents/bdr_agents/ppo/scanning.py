"""Scans that an accelerator runs in few kernels."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.ops.devices import on_cpu

_WIDEST_PACKED = 64  # Numbers in a column. Copying a wider array again costs more than its kernel.
_TICKS_FUSED = 16


def scan_back(step: Callable[[Any, Any], tuple[Any, Any]], last: Any, inputs: Any) -> Any:
    """The outputs of a scan from the end, for a step that is too small for kernels of its own."""
    return jax.lax.scan(step, last, inputs, reverse=True, unroll=1 if on_cpu() else _TICKS_FUSED)[1]


def packed_scan(
    step: Callable[[Any, Array], tuple[Any, Any]], carry: Any, inputs: Array
) -> tuple[Any, Any]:
    """`jax.lax.scan`, for outputs that all end in the same axis [E], or are all scalars.

    It stores them in few arrays, since each takes a kernel.
    """
    if on_cpu():
        return jax.lax.scan(step, carry, inputs)
    step = jax.jit(step)  # So that asking for its shapes does not trace it a second time.
    shapes, structure = jax.tree.flatten(jax.eval_shape(step, carry, inputs[0])[1])
    widths = {i: _width(shape) for i, shape in enumerate(shapes) if _packs(shape)}
    if not widths:
        return jax.lax.scan(step, carry, inputs)

    def packing(before: Any, given: Array) -> tuple[Any, tuple[Array, dict[int, Array]]]:
        after, outputs = step(before, given)
        leaves = dict(enumerate(jax.tree.leaves(outputs)))
        words = [_to_words(leaves.pop(i)).reshape(width, -1) for i, width in widths.items()]
        return after, (jnp.concatenate(words), leaves)

    carry, stacked = jax.lax.scan(packing, carry, inputs)
    joined, stored = stacked
    parts = jnp.split(joined, np.cumsum(list(widths.values()))[:-1], axis=1)
    for i, words in zip(widths, parts, strict=True):
        stored[i] = _from_words(words, shapes[i].dtype).reshape(len(inputs), *shapes[i].shape)
    return carry, jax.tree.unflatten(structure, [stored[i] for i in range(len(shapes))])


def _width(shape: jax.ShapeDtypeStruct) -> int:
    return math.prod(shape.shape[:-1])


def _packs(shape: jax.ShapeDtypeStruct) -> bool:
    fits_a_word = shape.dtype.itemsize == 4 or shape.dtype == bool
    return fits_a_word and _width(shape) <= _WIDEST_PACKED


def _to_words(values: Array) -> Array:
    return values.astype(jnp.uint32) if values.dtype == bool else values.view(jnp.uint32)


def _from_words(words: Array, dtype: np.dtype) -> Array:
    return words != 0 if dtype == np.bool_ else words.view(dtype)
