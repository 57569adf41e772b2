"""Spreads sets out into tables of a byte per member, as observations show them."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap

from bdr_jax.core.staging import WIDEST_VECTORISED, staged


def cells(value: Callable[..., Array], size: int, *sets: Array) -> Array:
    """Sets of shape [...] -> [..., size]: `value` of each one's bool for each member."""

    @custom_vmap
    def spread(*sets: Array) -> Array:
        # XLA's CPU backend vectorises a short last axis only under a single long one.
        width = max(width for width in range(1, WIDEST_VECTORISED + 1) if size % width == 0)
        digits = staged(functools.partial(_digits, size, width), *(each.ravel() for each in sets))
        places = (1 << np.arange(width)).astype(np.uint8)
        table = staged(
            lambda *flat: value(*(each[:, None] & places != 0 for each in flat)),
            *(each.ravel() for each in digits),
        )
        return table.reshape(*sets[0].shape, size)

    @spread.def_vmap
    def as_more_rows(rows: int, mapped: list[bool], *sets: Array) -> tuple[Array, bool]:
        pairs = zip(sets, mapped, strict=True)
        whole = [x if own else jnp.broadcast_to(x, (rows, *x.shape)) for x, own in pairs]
        return spread(*whole), True

    return spread(*sets)


def _digits(size: int, width: int, *sets: Array) -> list[Array]:
    """[K] sets -> uint8[K, size / width], with `width` members in the low bits of each."""
    return [
        (each[:, None] >> np.arange(0, size, width, dtype=each.dtype)).astype(jnp.uint8)
        for each in sets
    ]
