"""Holds a record in few arrays: fields of one shape share 32-bit words, by their declared ranges.

Every array of a state costs a kernel, and one word costs no more to move than one field.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array, lax

from bdr_jax.core.fields import Field

_WORD_BITS = 32


class _Place(NamedTuple):
    word: int
    shift: int


@dataclass(frozen=True)
class Packing:
    """Packing and unpacking are elementwise, so arrays may have further axes at either end."""

    structure: Any
    fields: tuple[Field, ...]

    @staticmethod
    def of(declared: Any) -> "Packing":
        fields, structure = jax.tree.flatten(declared)
        return Packing(structure, tuple(fields))

    @functools.cached_property
    def _layout(self) -> tuple[list[_Place], list[tuple[int, ...]], list[int]]:
        """Each field's place, and each word's shape and bits in use. The widest fields go first."""
        places, shapes, used = {}, list[tuple[int, ...]](), list[int]()
        for index, field in sorted(enumerate(self.fields), key=lambda pair: -_width(pair[1])):
            fits = (
                word
                for word, shape in enumerate(shapes)
                if shape == field.shape and used[word] + _width(field) <= _WORD_BITS
            )
            if (word := next(fits, len(shapes))) == len(shapes):
                shapes.append(field.shape)
                used.append(0)
            places[index] = _Place(word, used[word])
            used[word] += _width(field)
        return [places[index] for index in range(len(places))], shapes, used

    def words(self, record: Any) -> list[Array]:
        places, shapes, _ = self._layout
        words: list[Any] = [None] * len(shapes)
        leaves = self.structure.flatten_up_to(record)
        for leaf, field, (word, shift) in zip(leaves, self.fields, places, strict=True):
            value = lax.sub(leaf, np.array(field.low, leaf.dtype)) if field.low else leaf
            value = lax.convert_element_type(value, np.uint32)
            value = lax.shift_left(value, np.uint32(shift)) if shift else value
            words[word] = value if words[word] is None else lax.bitwise_or(words[word], value)
        return words

    def narrowed(self, words: list[Array]) -> list[Array]:
        """Each in the smallest type that holds it."""
        pairs = zip(words, self._layout[2], strict=True)
        return [word.astype(np.min_scalar_type(2**used - 1)) for word, used in pairs]

    def record(self, words: list[Array], alike: bool = False) -> Any:
        """With `alike`, fields of one shape and type get the same kernel, which compiles once."""
        places, _, used = self._layout
        leaves = []
        for field, (word, shift) in zip(self.fields, places, strict=True):
            value, mask = words[word].astype(np.uint32), 2 ** _width(field) - 1
            if alike:
                numbers = np.array([shift, mask, field.low]).astype(np.uint32)
                leaves.append(_by_numbers(value, numbers, field.dtype))
                continue
            value = lax.shift_right_logical(value, np.uint32(shift)) if shift else value
            if shift + _width(field) < used[word]:
                value = lax.bitwise_and(value, np.uint32(mask))
            value = lax.convert_element_type(value, field.dtype)
            leaves.append(lax.add(value, field.dtype(field.low)) if field.low else value)
        return self.structure.unflatten(leaves)

    def split(self, joined: Array) -> list[Array]:
        """The words of one episode, from what `join` made of them."""
        return _pieces(joined, self._layout[1])


@functools.partial(jax.jit, static_argnames="dtype")
def _by_numbers(word: Array, numbers: Array, dtype: type) -> Array:
    shift, mask, low = lax.optimization_barrier(numbers)  # Constants would set kernels apart.
    return ((word.ravel() >> shift & mask) + low).astype(dtype).reshape(word.shape)


def join(words: list[Array]) -> Array:
    """One episode's words as uint32[K]."""
    return jnp.concatenate([word.ravel() for word in words])


class Raveled(struct.PyTreeNode):
    """A pytree of integer arrays as one array, which is one argument and one gather."""

    values: Array  # int32[K]
    structure: Any = struct.field(pytree_node=False)
    types: tuple[jax.ShapeDtypeStruct, ...] = struct.field(pytree_node=False)

    @staticmethod
    def of(tree: Any) -> "Raveled":
        leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, tree))
        values: Any = np.concatenate([leaf.astype(np.int32).ravel() for leaf in leaves])
        types = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
        return Raveled(values, structure, types)

    def tree(self) -> Any:
        pieces = zip(_pieces(self.values, [x.shape for x in self.types]), self.types, strict=True)
        return self.structure.unflatten([piece.astype(each.dtype) for piece, each in pieces])


def _pieces(joined: Array, shapes: list[tuple[int, ...]]) -> list[Array]:
    pieces, start = [], 0
    for shape in shapes:
        end = start + math.prod(shape)
        pieces.append(lax.reshape(lax.slice(joined, (start,), (end,)), shape))
        start = end
    return pieces


def _width(field: Field) -> int:
    return (field.high - field.low).bit_length()
