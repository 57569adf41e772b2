"""A scan that stores its outputs in few arrays: an accelerator launches a kernel for each."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.ops.devices import on_cpu

_WIDEST_PACKED = 64  # Numbers in a row. Copying a wider array again costs more than its kernel.


def packed_scan(
    step: Callable[[Any, Array], tuple[Any, Any]], carry: Any, inputs: Array
) -> tuple[Any, Any]:
    """`jax.lax.scan`, for outputs that all lead with the same axis [E], or are all scalars."""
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
        words = [_to_words(leaves.pop(i)).reshape(-1, width) for i, width in widths.items()]
        return after, (jnp.concatenate(words, axis=1), leaves)

    carry, stacked = jax.lax.scan(packing, carry, inputs)
    joined, stored = stacked
    parts = jnp.split(joined, np.cumsum(list(widths.values()))[:-1], axis=2)
    for i, words in zip(widths, parts, strict=True):
        stored[i] = _from_words(words, shapes[i].dtype).reshape(len(inputs), *shapes[i].shape)
    return carry, jax.tree.unflatten(structure, [stored[i] for i in range(len(shapes))])


def _width(shape: jax.ShapeDtypeStruct) -> int:
    return math.prod(shape.shape[1:])


def _packs(shape: jax.ShapeDtypeStruct) -> bool:
    fits_a_word = shape.dtype.itemsize == 4 or shape.dtype == bool
    return fits_a_word and _width(shape) <= _WIDEST_PACKED


def _to_words(values: Array) -> Array:
    return values.astype(jnp.uint32) if values.dtype == bool else values.view(jnp.uint32)


def _from_words(words: Array, dtype: np.dtype) -> Array:
    return words != 0 if dtype == np.bool_ else words.view(dtype)
