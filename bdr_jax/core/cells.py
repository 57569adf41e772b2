"""Spreads sets out into tables of a byte per member, as observations show them.

On the way a set is cut into *digits*: bytes that each hold the same number of members in their low
bits. XLA's CPU backend vectorises a last axis that short, if it lies under a single long one.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap

from bdr_jax.core import bits
from bdr_jax.core.staging import WIDEST_VECTORISED, staged


def digits(sets: Array, size: int) -> Array:
    """[..., K] sets of up to `size` members -> uint8[..., K * size / width]."""
    width = _width(size)
    shifts = np.arange(0, size, width, dtype=sets.dtype)

    def cut(sets: Array) -> Array:
        return (sets[:, None] >> shifts).astype(np.uint8) & np.uint8(2**width - 1)

    return _on_one_axis(cut, sets)


def cells(value: Callable[..., Array], size: int, *tables: Array) -> Array:
    """The digits of [..., K] sets -> [..., K, size]: `value` of each table's bool in each cell."""
    places = (1 << np.arange(_width(size))).astype(np.uint8)
    flat = _on_one_axis(lambda *runs: value(*(run[:, None] & places != 0 for run in runs)), *tables)
    return flat.reshape(*flat.shape[:-1], flat.shape[-1] // size, size)


def touching(graph: Array, members: Array, size: int) -> Array:
    """Of the digits of a graph, the edges that have an end among `members`, a set."""
    width = _width(size)
    source, place = np.divmod(np.arange(graph.shape[-1]), size // width)

    def kept(graph: Array, sources: list[Array], targets: list[Array]) -> Array:
        whole = bits.in_bytes([byte[..., None] for byte in sources], source) * np.uint8(255)
        for number, digit in enumerate(targets):
            whole |= digit[..., None] & ((place == number) * 255).astype(np.uint8)
        return graph & whole

    targets = [(members >> shift).astype(np.uint8) for shift in range(0, size, width)]
    return staged(kept, graph, bits.bytes_of(members, size), targets)


def _width(size: int) -> int:
    return max(width for width in range(1, WIDEST_VECTORISED + 1) if size % width == 0)


def _on_one_axis(expand: Callable[..., Array], *arrays: Array) -> Array:
    """[..., K] -> [..., K * J], where `expand` takes [L] to [L, J]. `vmap` only lengthens L."""

    @custom_vmap
    def flat(*arrays: Array) -> Array:
        expanded = staged(expand, *(array.ravel() for array in arrays))
        return expanded.reshape(*arrays[0].shape[:-1], arrays[0].shape[-1] * expanded.shape[1])

    @flat.def_vmap
    def as_more_rows(rows: int, mapped: list[bool], *arrays: Any) -> tuple[Array, bool]:
        pairs = zip(arrays, mapped, strict=True)
        return flat(
            *(x if own else jnp.broadcast_to(x, (rows, *x.shape)) for x, own in pairs)
        ), True

    return flat(*arrays)
