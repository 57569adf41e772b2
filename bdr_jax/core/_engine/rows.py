"""Writes a batch out in rows, [E, ...], which is how everyone but the engine holds it.

XLA's CPU backend vectorises a last axis of up to 8, and takes a longer one element by element.
So on a CPU both transposing and spreading sets into tables go by runs of 8 at most.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap

from bdr_jax.core._engine.staging import kept
from bdr_jax.core.ops.bits import WORD, Set, Wide
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.rules import observing

Tree = TypeVar("Tree")

_WIDEST_VECTORISED = 8


def to_lanes(rows: Tree) -> Tree:
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), rows)


def to_rows(lanes: Tree) -> Tree:
    """Fuses into whatever reads it, which suits results of which only a part is read."""

    def turned(leaf: Array) -> Array:
        count = math.prod(leaf.shape[:-1])
        # Seeing a transposition, a GPU's compiler would lay out all that leads to it in rows too.
        if on_cpu() or count == 1:
            return jnp.moveaxis(leaf, -1, 0)
        return _interleaved(leaf, count).reshape(leaf.shape[-1], *leaf.shape[:-1])

    return jax.tree.map(turned, lanes)


def written_in_rows(lanes: Array) -> Array:
    """`to_rows` for an array that is written whole on every step."""
    left = math.prod(lanes.shape[:-1])
    if not on_cpu() or left == 1:
        return to_rows(kept(lanes))
    values = kept(lanes) if left > _WIDEST_VECTORISED else lanes
    while (count := _widest_factor(left)) not in (1, left):
        left //= count
        values = kept(_interleaved(values, count))
    return kept(_interleaved(values, left)).reshape(lanes.shape[-1], *lanes.shape[:-1])


def written_flat(rows: Array) -> Array:
    """The same array, worked out in one long loop in place of a short one for each row."""
    return kept(rows.ravel()).reshape(rows.shape) if on_cpu() else rows


def _interleaved(values: Array, count: int) -> Array:
    """Cuts the values into `count` runs, and takes one from each in turn."""
    runs = values.reshape(count, -1)
    # As a gather, it is a loop that XLA leaves as it stands.
    columns = runs.at[:, jnp.arange(runs.shape[1])]
    return columns.get(mode="promise_in_bounds", wrap_negative_indices=False).T


def table(value: Callable[..., Array], size: int, *sets: Set, onto: Array | None = None) -> Array:
    """As `observing.table`. The cells of the table `onto`, if given, are the first argument."""
    given = [] if onto is None else [onto]
    if not on_cpu():
        return observing.table(functools.partial(value, *given), size, *sets)
    if isinstance(sets[0], Wide):
        return _table_by_word(value, size, [each.words for each in sets], onto)
    width = _widest_factor(size)
    shifts = np.arange(0, size, width, dtype=np.uint32)[None]
    places = (1 << np.arange(width)).astype(np.uint8)[None]

    @custom_vmap
    def spread(given: list[Array], sets: tuple[Array, ...]) -> Array:
        runs = [kept((each.reshape(-1, 1) >> shifts).astype(np.uint8)) for each in sets]
        flags = [run.reshape(-1, 1) & places != 0 for run in runs]
        cells = kept(value(*(each.reshape(-1, width) for each in given), *flags))
        return cells.reshape(*sets[0].shape, size)

    @spread.def_vmap
    def as_more_rows(rows: int, mapped: list[Any], *arrays: Any) -> tuple[Array, bool]:
        def for_each_row(is_mapped: bool, array: Array) -> Array:
            return array if is_mapped else jax.lax.broadcast(array, (rows,))

        return spread(*jax.tree.map(for_each_row, tuple(mapped), arrays)), True

    return spread(given, sets)


def _table_by_word(
    value: Callable[..., Array], size: int, words: list[Array], onto: Array | None
) -> Array:
    if onto is not None:
        whole = jnp.pad(onto, [(0, 0)] * (onto.ndim - 1) + [(0, -size % WORD)])
        onto = whole.reshape(*words[0].shape, WORD)
    return table(value, WORD, *words, onto=onto).reshape(*words[0].shape[:-1], -1)[..., :size]


def _widest_factor(number: int) -> int:
    return max(width for width in range(1, _WIDEST_VECTORISED + 1) if number % width == 0)
