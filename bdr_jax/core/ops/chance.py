"""Counter-based chance in integers, so that every platform draws the same values."""

import itertools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.ops import bits
from bdr_jax.errors import InputError

TRAINING_BIT = 0x8000_0000  # Set in the first word of every training key, and of no other split's.
_STRIDE = np.uint32(0x9E3779B9)
_BLOCK = 40  # Words that are hashed together, which is less code to compile than each by itself.


def checked_key(key: Any) -> Any:
    """One typed or raw PRNG key, and not a seed or a batch of keys."""
    dtype, shape = getattr(key, "dtype", np.dtype(object)), getattr(key, "shape", ())
    if jnp.issubdtype(dtype, jax.dtypes.prng_key):
        batch = shape
    elif jnp.issubdtype(dtype, np.integer) and shape[-1:] in ((2,), (4,)):
        batch = shape[:-1]
    else:
        got = f"{dtype} of shape {shape}" if hasattr(key, "dtype") else type(key).__name__
        raise InputError(f"key: expected a PRNG key, such as jax.random.key(0), got {got}")
    if batch:
        raise InputError(f"key: expected one key, got a batch of shape {batch}; use jax.vmap")
    return key


def key_words(key: Array) -> Array:
    """uint32[2] from a typed or a raw PRNG key."""
    typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    return (jax.random.key_data(key) if typed else key)[:2].astype(jnp.uint32)


def training_key(words: Any) -> Any:
    """uint32[..., 2], in NumPy or JAX: the key, moved into the `train` split."""
    return words | np.array([TRAINING_BIT, 0], np.uint32, ndmin=words.ndim)


def next_keys(keys: Any, chosen: Any) -> Any:
    """uint32[..., 2]: a row owns the first word, and its episodes count up through the second."""
    return keys + chosen[..., None] * np.array([0, 1], np.uint32, ndmin=keys.ndim)


def independent_streams(key: Array, number: int) -> Array:
    """uint32[number, 2]. Threefry is one-way here: no stream gives away the key or another."""
    # Each word works out both halves, which makes one kernel of it where a stack makes a dozen.
    counters, half = np.indices((number, 2), np.uint32)
    return jnp.where(half == 0, *_threefry(key_words(key), counters, counters + number))


def _threefry(key: Array, left: Any, right: Any) -> tuple[Array, Array]:
    """Threefry-2x32 with 20 rounds. On a CPU, JAX's own is a loop of tiny kernels."""
    keys = (key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA))
    left, right = left + keys[0], right + keys[1]
    for block in range(1, 6):
        for turn in (13, 15, 26, 6) if block % 2 else (17, 29, 16, 24):
            left += right
            right = (right << turn | right >> 32 - turn) ^ left
        left, right = left + keys[block % 3], right + keys[(block + 1) % 3] + block
    return left, right


def _mix(word: Array) -> Array:
    word = (word ^ (word >> 16)) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * np.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


def word_at(stream: Array, counter: ArrayLike) -> Array:
    """The uint32 that `stream` (uint32[2]) holds at each `counter`."""
    library: Any = jnp if isinstance(counter, Array) else np
    offset = library.multiply(library.asarray(counter).astype(np.uint32), _STRIDE)
    return _mix(_mix(stream[0] + offset) ^ stream[1])


def below(word: Array, limit: ArrayLike) -> Array:
    """An int32 from 0 to `limit` - 1, for `limit` up to 256."""
    return (((word >> 8) * jnp.asarray(limit).astype(jnp.uint32)) >> 24).astype(jnp.int32)


def below_any(word: Array, limit: Array | np.uint32) -> Array:
    """`word * limit >> 32` as a uint32, for any `limit`. JAX has no 64-bit integers by default."""
    (a, b), (c, d) = ((each >> 16, each & np.uint32(0xFFFF)) for each in (word, limit))
    middle = a * d + (b * d >> 16)
    return jnp.asarray(a * c + (middle >> 16) + ((middle & 0xFFFF) + b * c >> 16))


def between(word: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """An int32 from `low` to `high`, both included."""
    return below(word, jnp.asarray(high) - low + 1) + low


def rules_word(stream: Array, epoch: ArrayLike, channel: ArrayLike, index: ArrayLike) -> Array:
    """The word behind a sensor's error or a delay.

    An epoch has 32 words for each channel. Every further 32 indices lie far beyond the last epoch.
    """
    numbers: Any = index
    place = (numbers & 31) + (numbers >> 5 << 24)
    return word_at(stream, (jnp.asarray(epoch, np.int32) * 16 + channel) * 32 + place)


class Draws:
    """Hands out a stream's words in order. The position is static, so this traces like a key."""

    def __init__(self, stream: Array, in_blocks: bool = True) -> None:
        self._stream, self._in_blocks = stream, in_blocks
        self._position = 0
        self._blocks: dict[int, Array] = {}

    def moved(self, words: ArrayLike) -> "Draws":
        """Draws that go on so many words further along, or back. The number may be traced."""
        shift = jnp.asarray(words).astype(np.uint32) * _STRIDE
        draws = Draws(self._stream + shift * np.array([1, 0], np.uint32))
        draws._position = self._position
        return draws

    def words(self, shape: tuple[int, ...] = ()) -> Array:
        start, self._position = self._position, self._position + math.prod(shape)
        block, first = divmod(start, _BLOCK)
        if not self._in_blocks or self._position > (block + 1) * _BLOCK:
            return word_at(self._stream, np.arange(start, self._position).reshape(shape))
        if block not in self._blocks:
            self._blocks[block] = word_at(self._stream, block * _BLOCK + np.arange(_BLOCK))
        return self._blocks[block][first : self._position - block * _BLOCK].reshape(shape)

    def within(self, bounds: Array) -> Array:
        """int32[..., 2] of lowest and highest -> int32[...]."""
        return between(self.words(bounds.shape[:-1]), bounds[..., 0], bounds[..., 1])

    def happens(self, percent: ArrayLike, shape: tuple[int, ...] = ()) -> Array:
        return below(self.words(shape), 100) < percent

    def weighted(self, weights: Array) -> Array:
        """An index into int32[K] weights that sum to 256 at most."""
        ends = list(itertools.accumulate(weights[index] for index in range(len(weights))))
        drawn = below(self.words(), ends[-1])
        return sum(((drawn >= end).astype(np.int32) for end in ends[:-1]), jnp.int32(0))

    def member(self, members: bits.Set) -> Array:
        """A uniform member of a set, or -1 if it is empty."""
        rank = below(self.words(), bits.count(members))
        return jnp.where(members == 0, -1, bits.nth(members, rank))
