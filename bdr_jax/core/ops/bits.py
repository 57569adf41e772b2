"""Sets as bit masks: a uint32 for up to 32 possible members, and a `Wide` for more.

Both forms have the same operators, and every function here takes either, so code that uses them
is the same at any width. A function that makes a set from numbers is told the `size` that it has.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.tables import WORD

EMPTY = np.uint32(0)

Set = Any  # uint32[...] or a `Wide`. `EMPTY` and `~EMPTY` go with both.


@jax.tree_util.register_pytree_with_keys_class
class Wide:
    """An array of sets. Its shape and its indices leave out the last axis of `words`."""

    __array_ufunc__ = None  # NumPy leaves `array & wide` to this class.
    __hash__ = object.__hash__

    def __init__(self, words: Any) -> None:
        self.words = words  # uint32[..., W]: bit i of word w stands for member 32 * w + i

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], None]:
        return [(jax.tree_util.GetAttrKey("words"), self.words)], None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: Sequence[Any]) -> "Wide":
        return cls(*leaves)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.words.shape[:-1]

    @property
    def ndim(self) -> int:
        return self.words.ndim - 1

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "Wide":
        indices = index if isinstance(index, tuple) else (index,)
        return Wide(self.words[(*indices, slice(None))])

    def __invert__(self) -> "Wide":
        return Wide(~self.words)

    def __and__(self, other: Set) -> "Wide":
        return _by_word(operator.and_, self, other)

    def __or__(self, other: Set) -> "Wide":
        return _by_word(operator.or_, self, other)

    def __xor__(self, other: Set) -> "Wide":
        return _by_word(operator.xor, self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __ne__(self, other: Set) -> Any:
        return (self ^ other).words.any(axis=-1)

    def __eq__(self, other: Set) -> Any:
        return ~(self != other)

    def __repr__(self) -> str:
        return f"Wide({self.words!r})"


def _by_word(function: Callable[..., Any], *operands: Any) -> Wide:
    """What is not `Wide` counts for every word alike."""
    arrays = [x.words if isinstance(x, Wide) else _array(x)[..., None] for x in operands]
    rank = max(array.ndim for array in arrays)
    return Wide(function(*(array[(None,) * (rank - array.ndim)] for array in arrays)))


def _array(value: Any) -> Any:
    if isinstance(value, Array):
        return value
    return np.asarray(value, np.uint32 if type(value) is int else None)


def words_for(size: int) -> int:
    return -(-size // WORD)


def _within_each_word(index: ArrayLike, size: int) -> Any:
    """int32[...] -> int32[..., W], counted from each word's first member."""
    numbers = _array(index).astype(np.int32)[..., None]
    return numbers - np.array(np.arange(0, size, WORD), np.int32, ndmin=numbers.ndim)


def only(index: ArrayLike, size: int = WORD) -> Set:
    """The set that holds just `index`; empty if that is negative or has no bit."""
    if size > WORD:
        return Wide(only(_within_each_word(index, size)))
    if not isinstance(index, Array):  # A constant stays one, and leaves nothing to compile.
        return np.left_shift(1, np.asarray(index).astype(np.uint32), dtype=np.uint32)
    return np.uint32(1) << jnp.asarray(index).astype(jnp.uint32)


def first(count: ArrayLike, size: int = WORD) -> Set:
    """The set of 0 to `count` - 1."""
    if size > WORD:
        return Wide(first(_within_each_word(count, size).clip(0)))
    return np.uint32(2**count - 1) if isinstance(count, int) else only(count) - np.uint32(1)


def everyone(size: int) -> Set:
    return first(size, size)


def run(start: Any, length: Array, size: int) -> Set:
    """The set of `length` members from `start` on."""
    if size > WORD:
        return first(start + length, size) & ~first(start, size)
    return first(length) << start.astype(jnp.uint32)


def constant(flags: Sequence[bool]) -> np.uint32:
    return np.uint32(sum(flag << index for index, flag in enumerate(flags)))


def of_integers(integers: Any, size: int) -> Set:
    """In NumPy, from Python integers with a bit for each member, or from a list of them."""
    if size <= WORD:
        return np.asarray(integers, np.uint32)
    whole = np.asarray(integers, object)[..., None]
    return Wide((whole >> np.arange(0, size, WORD).astype(object) & 2**WORD - 1).astype(np.uint32))


def has(members: Set, index: ArrayLike) -> Array:
    """Whether the set holds `index`. Both arguments broadcast, whatever their ranks."""
    if isinstance(members, Wide):
        return _wide_has(members, _array(index).astype(np.int32))
    sets, single = jnp.asarray(members).astype(jnp.uint32), only(index)
    if sets.ndim and single.ndim:
        rank = max(sets.ndim, single.ndim)
        sets, single = (jax.lax.broadcast_to_rank(each, rank) for each in (sets, single))
    return sets & single != 0


def _wide_has(members: Wide, index: Any) -> Array:
    """Choosing the word by comparisons keeps this elementwise, which a gather would not be."""
    rank = max(members.ndim, index.ndim)
    words = jnp.asarray(members.words)[(None,) * (rank - members.ndim)]
    index = index[(None,) * (rank - index.ndim)]
    word: Any = EMPTY
    for place in range(words.shape[-1]):
        word = jnp.where(index >> 5 == place, words[..., place], word)
    return has(word, index & WORD - 1)


def count(members: Set) -> Array:
    if isinstance(members, Wide):
        return jnp.sum(count(members.words), axis=-1, dtype=np.int32)
    return jax.lax.population_count(members).astype(jnp.int32)


def where(condition: ArrayLike, if_true: Set, if_false: Set) -> Set:
    if isinstance(if_true, Wide) or isinstance(if_false, Wide):
        return _by_word(jnp.where, condition, if_true, if_false)
    return jnp.where(condition, if_true, if_false)


def when(condition: ArrayLike, members: Set) -> Set:
    """The set where `condition` holds, and the empty set elsewhere."""
    is_wide = isinstance(members, Wide)
    return where(condition, members, EMPTY if is_wide else np.zeros((), jnp.result_type(members)))


def union(sets: Set, axis: int = -1) -> Set:
    """Sets [..., K] -> [...]."""
    if isinstance(sets, Wide):
        return Wide(union(sets.words, axis % sets.ndim))
    return jax.lax.reduce(sets, np.zeros((), sets.dtype), jax.lax.bitwise_or, (axis % sets.ndim,))


def pack(flags: Array) -> Set:
    """bool[..., K] -> sets [...]."""
    *shape, size = flags.shape
    if size > WORD:
        whole = jnp.pad(flags, [(0, 0)] * len(shape) + [(0, -size % WORD)])
        return Wide(pack(whole.reshape(*shape, -1, WORD)))
    return union(when(flags, np.uint32(1) << np.arange(size, dtype=np.uint32)))


def unpack(members: Set, size: int) -> Array:
    """Sets [...] -> bool[..., size]."""
    if isinstance(members, Wide):
        return unpack(members.words, WORD).reshape(*members.shape, -1)[..., :size]
    return has(members[..., None], np.arange(size))


def nth(members: Set, rank: Array) -> Array:
    """The member with `rank` members below it, by halving."""
    if isinstance(members, Wide):
        word, start = members.words[..., 0], jnp.zeros_like(rank)
        for place in range(1, members.words.shape[-1]):
            is_later = rank >= count(word)
            rank, start = rank - is_later * count(word), start + is_later * WORD
            word = jnp.where(is_later, members.words[..., place], word)
        return start + nth(word, rank)
    index = jnp.zeros_like(rank)
    for half in (16, 8, 4, 2, 1):
        index = jnp.where(count(members & first(index + half)) <= rank, index + half, index)
    return index
