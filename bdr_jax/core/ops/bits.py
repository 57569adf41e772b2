"""Sets as bit masks: a uint32 for up to 32 possible members, and a `Wide` for more.

Both forms have the same operators, and every function here takes either, so code that uses them
is the same at any width. A function that makes a set from numbers is told the `size` that it has.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.tables import WORD

EMPTY = np.uint32(0)
RUN = 8  # The longest reduction that XLA treats as elementwise work.

Set = Any  # uint32[...] or a `Wide`. `EMPTY` and `~EMPTY` go with both.


@jax.tree_util.register_pytree_with_keys_class
class Wide:
    """An array of sets. Its shape and its indices leave out the last axis of `words`."""

    __array_ufunc__ = None  # NumPy leaves `array & wide` to this class.
    __hash__ = object.__hash__

    apart: list[Any] | None = None  # See `_split`.

    def __init__(self, words: Any) -> None:
        self._words = words

    @property
    def words(self) -> Any:
        """uint32[..., W]: bit i of word w stands for member 32 * w + i."""
        return self._words if self.apart is None else jnp.stack(self.apart, axis=-1)

    @property
    def parts(self) -> list[Any]:
        """uint32[...] for each word."""
        return self.apart or [self._words[..., place] for place in range(self._words.shape[-1])]

    @property
    def is_split(self) -> bool:
        return self.apart is not None or _splits(self._words.shape[-1] * WORD)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], None]:
        return [(jax.tree_util.GetAttrKey("words"), self.words)], None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: Sequence[Any]) -> "Wide":
        return cls(*leaves)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.apart[0].shape if self.apart else self._words.shape[:-1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "Wide":
        indices = index if isinstance(index, tuple) else (index,)
        if self.is_split:
            return _split([part[index] for part in self.parts])
        return Wide(self.words[(*indices, slice(None))])

    def __invert__(self) -> "Wide":
        return _by_word(operator.invert, self)

    def __and__(self, other: Set) -> "Wide":
        return _by_word(operator.and_, self, other)

    def __or__(self, other: Set) -> "Wide":
        return _by_word(operator.or_, self, other)

    def __xor__(self, other: Set) -> "Wide":
        return _by_word(operator.xor, self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __ne__(self, other: Set) -> Any:
        if self.is_split:
            return operator.or_(*(self ^ other).parts) != 0
        return (self ^ other).words.any(axis=-1)

    def __eq__(self, other: Set) -> Any:
        return ~(self != other)

    def __repr__(self) -> str:
        return f"Wide({self.words!r})"


def _splits(size: int) -> bool:
    """An accelerator fuses work on arrays of one shape, which an axis of two words breaks up."""
    return WORD < size <= 2 * WORD and not on_cpu()


def _split(parts: list[Any]) -> Wide:
    """A `Wide` that holds its words apart, until something asks for them as one array."""
    wide = Wide.__new__(Wide)
    wide.apart = parts
    return wide


def _by_word(function: Callable[..., Any], *operands: Any) -> Wide:
    """What is not `Wide` counts for every word alike."""

    def applied(arrays: Sequence[Any]) -> Any:
        rank = max(array.ndim for array in arrays)
        return function(*(array[(None,) * (rank - array.ndim)] for array in arrays))

    if any(isinstance(x, Wide) and x.is_split for x in operands):
        pairs = [x.parts if isinstance(x, Wide) else [_array(x)] * 2 for x in operands]
        return _split([applied(arrays) for arrays in zip(*pairs, strict=True)])
    return Wide(
        applied([x.words if isinstance(x, Wide) else _array(x)[..., None] for x in operands])
    )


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
    if _splits(size):
        return _split([only(_array(index).astype(np.int32) - start) for start in (0, WORD)])
    if size > WORD:
        return Wide(only(_within_each_word(index, size)))
    if not isinstance(index, Array):  # A constant stays one, and leaves nothing to compile.
        return np.left_shift(1, np.asarray(index).astype(np.uint32), dtype=np.uint32)
    return np.uint32(1) << jnp.asarray(index).astype(jnp.uint32)


def first(count: ArrayLike, size: int = WORD) -> Set:
    """The set of 0 to `count` - 1."""
    if _splits(size) and isinstance(count, Array):
        return _split([first((count - start).clip(0)) for start in (0, WORD)])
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
    index = index[(None,) * (rank - index.ndim)]
    word: Any = EMPTY
    for place, part in enumerate(members.parts):
        word = jnp.where(index >> 5 == place, jnp.asarray(part)[(None,) * (rank - part.ndim)], word)
    return has(word, index & WORD - 1)


def count(members: Set) -> Array:
    if isinstance(members, Wide) and members.is_split:
        return operator.add(*map(count, members.parts))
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
    if isinstance(sets, Wide) and sets.is_split:
        return _split([in_runs(union, operator.or_, part, axis) for part in sets.parts])
    if isinstance(sets, Wide):
        return Wide(union(sets.words, axis % sets.ndim))
    return jax.lax.reduce(sets, np.zeros((), sets.dtype), jax.lax.bitwise_or, (axis % sets.ndim,))


def in_runs(reduce: Callable[..., Array], combine: Any, values: Any, axis: int) -> Array:
    """A long reduction as short ones, which an accelerator fuses with their neighbours."""
    length, axis = values.shape[axis], axis % values.ndim
    ends = ((start, min(start + RUN, length)) for start in range(0, length, RUN))
    runs = (jax.lax.slice_in_dim(values, *each, axis=axis) for each in ends)
    return functools.reduce(combine, (reduce(run, axis) for run in runs))


def how_many(flags: Array) -> Array:
    """bool[..., K] -> int32[...]."""
    total = functools.partial(jnp.sum, dtype=np.int32)
    return total(flags, -1) if flags.shape[-1] <= WORD else in_runs(total, operator.add, flags, -1)


def pack(flags: Array) -> Set:
    """bool[..., K] -> sets [...]."""
    *shape, size = flags.shape
    if _splits(size):
        return union(when(flags, only(np.array(range(size), ndmin=flags.ndim), size)))
    if size > WORD:
        whole = jnp.pad(flags, [(0, 0)] * len(shape) + [(0, -size % WORD)])
        return Wide(pack(whole.reshape(*shape, -1, WORD)))
    return union(when(flags, np.uint32(1) << np.arange(size, dtype=np.uint32)))


def unpack(members: Set, size: int) -> Array:
    """Sets [...] -> bool[..., size]."""
    if isinstance(members, Wide) and not members.is_split:
        return unpack(members.words, WORD).reshape(*members.shape, -1)[..., :size]
    return has(members[..., None], np.arange(size))


def nth(members: Set, rank: Array) -> Array:
    """The member with `rank` members below it, by halving."""
    if isinstance(members, Wide):
        (word, *later), start = members.parts, jnp.zeros_like(rank)
        for part in later:
            is_later = rank >= count(word)
            rank, start = rank - is_later * count(word), start + is_later * WORD
            word = jnp.where(is_later, part, word)
        return start + nth(word, rank)
    index = jnp.zeros_like(rank)
    for half in (16, 8, 4, 2, 1):
        index = jnp.where(count(members & first(index + half)) <= rank, index + half, index)
    return index
