"""Counter-based chance in integers, so that every platform draws the same values."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core import bits, lanes
from bdr_jax.core.staging import staged


def key_words(key: Array) -> Array:
    """uint32[2] from a typed or a raw PRNG key."""
    typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    return (jax.random.key_data(key) if typed else key)[:2].astype(jnp.uint32)


def independent_streams(key: Array, number: int) -> Array:
    """uint32[number, 2]. Threefry is one-way here: no stream gives away the key or another."""
    words = key_words(key)
    counters = lanes.places(number, words[0]).astype(np.uint32)
    return jnp.stack(staged(_threefry, words, counters, counters + number), axis=1)


def _threefry(key: Array, left: Array, right: Array) -> tuple[Array, Array]:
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
    return word_at(stream, (jnp.asarray(epoch, np.int32) * 16 + channel) * 32 + index)


class Draws:
    """Hands out a stream's words in order. The position is static, so this traces like a key."""

    def __init__(self, stream: Array) -> None:
        self._stream = stream
        self._position = 0

    def words(self, shape: tuple[int, ...] = ()) -> Array:
        size = int(np.prod(shape))
        counters = self._position + lanes.places(size, self._stream[0])
        self._position += size
        return word_at(self._stream, counters.reshape(shape + counters.shape[1:]))

    def within(self, bounds: Array) -> Array:
        """int32[..., 2] of lowest and highest -> int32[...]."""
        axis = bounds.ndim - self._stream.ndim
        return between(self.words(bounds.shape[:axis]), *jnp.unstack(bounds, axis=axis))

    def happens(self, percent: ArrayLike, shape: tuple[int, ...] = ()) -> Array:
        return below(self.words(shape), 100) < percent

    def weighted(self, weights: Array) -> Array:
        """An index into int32[K] weights that sum to 256 at most."""
        return self._once(_weighted, weights)

    def member(self, members: Array) -> Array:
        """A uniform member of a set, or -1 if it is empty."""
        return self._once(_member, members)

    def _once(self, choose: Callable[[Array, Array], Array], options: Array) -> Array:
        # Later draws rest on these, and a batch would work each one out again for every use.
        is_batch = self._stream.ndim > 1
        return staged(choose, self.words(), options) if is_batch else choose(self.words(), options)


def _weighted(word: Array, weights: Array) -> Array:
    ends = jnp.cumsum(weights, axis=0)
    return lanes.total(below(word, ends[-1]) >= ends)


def _member(word: Array, members: Array) -> Array:
    return jnp.where(members == 0, -1, bits.nth(members, below(word, bits.count(members))))
