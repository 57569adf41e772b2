"""Counter-based chance in integers, so that every platform draws the same values."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry_2x32
from jax.typing import ArrayLike

from bdr_jax.core import bits


def key_words(key: Array) -> Array:
    """uint32[2] from a typed or a raw PRNG key."""
    typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    return (jax.random.key_data(key) if typed else key)[:2].astype(jnp.uint32)


def independent_streams(key: Array, number: int) -> Array:
    """uint32[number, 2]. Threefry is one-way here: no stream gives away the key or another."""
    words = key_words(key)
    counters = jnp.arange(2 * number, dtype=jnp.uint32)
    return threefry_2x32((words[0], words[1]), counters).reshape(2, number).T


def _mix(word: Array) -> Array:
    word = (word ^ (word >> 16)) * np.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * np.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


def word_at(stream: Array, counter: ArrayLike) -> Array:
    """The uint32 that `stream` (uint32[2]) holds at each `counter`."""
    counter = jnp.asarray(counter).astype(jnp.uint32)
    return _mix(_mix(stream[0] + counter * np.uint32(0x9E3779B9)) ^ stream[1])


def below(word: Array, limit: ArrayLike) -> Array:
    """An int32 from 0 to `limit` - 1, for `limit` up to 256."""
    return (((word >> 8) * jnp.asarray(limit).astype(jnp.uint32)) >> 24).astype(jnp.int32)


def between(word: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """An int32 from `low` to `high`, both included."""
    return below(word, jnp.asarray(high) - low + 1) + low


def rules_word(stream: Array, epoch: ArrayLike, channel: ArrayLike, index: ArrayLike) -> Array:
    """The word behind a sensor's error or a delay."""
    return word_at(stream, (jnp.asarray(epoch) * 16 + channel) * 32 + index)


class Draws:
    """Hands out a stream's words in order. The position is static, so this traces like a key."""

    def __init__(self, stream: Array) -> None:
        self._stream = stream
        self._position = 0

    def words(self, shape: tuple[int, ...] = ()) -> Array:
        size = int(np.prod(shape))
        counters = self._position + np.arange(size).reshape(shape)
        self._position += size
        return word_at(self._stream, counters)

    def within(self, bounds: Array) -> Array:
        """int32[..., 2] of lowest and highest -> int32[...]."""
        return between(self.words(bounds.shape[:-1]), bounds[..., 0], bounds[..., 1])

    def happens(self, percent: ArrayLike, shape: tuple[int, ...] = ()) -> Array:
        return below(self.words(shape), 100) < percent

    def weighted(self, weights: Array) -> Array:
        """An index into int32[K] weights that sum to 256 at most."""
        ends = jnp.cumsum(weights)
        return jnp.sum(below(self.words(), ends[-1]) >= ends, dtype=jnp.int32)

    def member(self, members: Array) -> Array:
        """A uniform member of a set, or -1 if it is empty."""
        choice = bits.nth(members, below(self.words(), bits.count(members)))
        return jnp.where(members == 0, -1, choice)
