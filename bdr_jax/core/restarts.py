"""Starts new episodes in some rows of a batch, at a cost that follows the number of those rows."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap

from bdr_jax.core.generator import generate_with_reach
from bdr_jax.core.knobs import Knobs
from bdr_jax.core.state import State, initial_state
from bdr_jax.core.trees import row

Tree = TypeVar("Tree")

TRAINING_BIT = 0x8000_0000  # Set in the first word of every training key, and of no other split's.
_ROWS_PER_GENERATED = 64  # One pass of the generator serves this share of the batch.
_FEWEST_GENERATED = 32  # Below this, a pass costs the same however few rows it serves.


def training_key(words: Any) -> Any:
    """uint32[..., 2], in NumPy or JAX: the key, moved into the `train` split."""
    return words | np.array([TRAINING_BIT, 0], np.uint32)


def next_keys(keys: Any, chosen: Any) -> Any:
    """uint32[..., 2]: a row owns the first word, and its episodes count up through the second."""
    return keys + chosen[..., None] * np.array([0, 1], np.uint32)


def started(knobs: Knobs, max_changes: int, key: Array) -> State:
    return initial_state(*generate_with_reach(knobs, key), max_changes)


def restarted(knobs: Knobs, max_changes: int, batch: State, keys: Array, chosen: Array) -> State:
    """The batch, with the scenario of `keys`, uint32[B, 2], begun in each chosen row, bool[B]."""
    start = jax.vmap(lambda key: started(knobs, max_changes, key))
    return _rows_replaced(chosen, batch, lambda rows: start(keys[rows]))


def replaced_if(chosen: Array, old: Tree, make: Callable[..., Tree], *arguments: Any) -> Tree:
    """`make(*arguments)` if `chosen`, bool[], and otherwise `old`.

    Under `vmap`, `lax.cond` runs both sides for every row. This runs `make` for the chosen rows.
    """
    leaves, structure = jax.tree.flatten(arguments)
    shared = [False] * len(leaves)
    replace = _replacer(lambda taken: make(*jax.tree.unflatten(structure, taken)), shared)
    return row(replace(*jax.tree.map(lambda leaf: leaf[None], (chosen, old)), leaves), 0)


def _replacer(make: Callable[[list[Array]], Any], by_row: list[bool]) -> Callable[..., Any]:
    """`by_row` says which of the leaves have an axis of rows; all rows share the others."""

    @custom_vmap
    def replace(chosen: Array, old: Any, leaves: list[Array]) -> Any:
        def make_rows(rows: Array) -> Any:
            axes = [0 if own else None for own in by_row]
            taken = [leaf[rows] if own else leaf for leaf, own in zip(leaves, by_row, strict=True)]
            return jax.vmap(make, (axes,), axis_size=rows.size)(taken)

        return _rows_replaced(chosen, old, make_rows)

    @replace.def_vmap
    def as_more_rows(size: int, mapped: list[Any], chosen: Array, old: Any, leaves: Any) -> Any:
        inner = chosen.shape[-1]

        def merged(leaf: Array, is_mapped: bool, has_rows: bool = True) -> Array:
            leaf = leaf if is_mapped else leaf[None]
            leaf = leaf if has_rows else leaf[:, None]
            tail = leaf.shape[2:]
            return jnp.broadcast_to(leaf, (size, inner, *tail)).reshape(size * inner, *tail)

        flags = list(zip(mapped[2], by_row, strict=True))
        new = _replacer(make, [any(pair) for pair in flags])(
            merged(chosen, mapped[0]),
            jax.tree.map(merged, old, mapped[1]),
            [merged(x, *pair) if any(pair) else x for x, pair in zip(leaves, flags, strict=True)],
        )
        new = jax.tree.map(lambda leaf: leaf.reshape(size, inner, *leaf.shape[1:]), new)
        return new, jax.tree.map(lambda _: True, new)

    return replace


def _rows_replaced(chosen: Array, old: Tree, make_rows: Callable[[Array], Tree]) -> Tree:
    """`make_rows` gives the new values at int32[K] rows. It is called on a few at a time."""
    size = chosen.size
    chunk = max(-(-size // _ROWS_PER_GENERATED), min(size, _FEWEST_GENERATED))
    total = jnp.sum(chosen, dtype=jnp.int32)
    # The padding is out of range, so the writes below drop it.
    (chosen_rows,) = jnp.nonzero(chosen, size=size + chunk, fill_value=size)

    def serve(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        served, batch = carry
        rows = jax.lax.dynamic_slice(chosen_rows, (served,), (chunk,))
        new = make_rows(rows)
        batch = jax.tree.map(lambda leaf, part: leaf.at[rows].set(part, mode="drop"), batch, new)
        return served + chunk, batch

    return jax.lax.while_loop(lambda carry: carry[0] < total, serve, (0 * total, old))[1]
