"""Works on the few chosen rows of a batch, and pays nothing for the others."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_batching import custom_vmap

from bdr_jax.core import bits
from bdr_jax.core.staging import staged
from bdr_jax.core.trees import row

Tree = TypeVar("Tree")

_CHUNKS = 40  # A chunk is about as many rows as end on one tick of long episodes.
_SMALLEST_CHUNK = 32  # Below this, a pass costs the same however few rows it serves.


def in_chunks(chosen: Array, serve: Callable[[Array, Tree], Tree], batch: Tree) -> Tree:
    """Calls `serve` on int32[K] of the rows in bool[E] at a time. Its padding is out of range."""
    size = chosen.size
    chunk = min(size, _SMALLEST_CHUNK * max(size // (_CHUNKS * _SMALLEST_CHUNK), 1))
    # `nonzero` would take a running sum over every row, and this takes one over every 32nd.
    sets = bits.pack(jnp.pad(chosen, (0, -size % 32)).reshape(-1, 32))
    ends = jnp.cumsum(bits.count(sets))

    def rows_from(first: Array, sets: Array, ends: Array) -> Array:
        rank = first + np.arange(chunk, dtype=np.int32)
        index = jnp.searchsorted(ends, rank, side="right", method="scan_unrolled")
        return 32 * index + bits.nth(sets[index], rank - ends[index] + bits.count(sets[index]))

    def next_chunk(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        served, batch = carry
        return served + chunk, serve(staged(rows_from, served, sets, ends), batch)

    total = ends[-1]
    return jax.lax.while_loop(lambda carry: carry[0] < total, next_chunk, (0 * total, batch))[1]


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
        def serve(rows: Array, batch: Any) -> Any:
            axes = [0 if own else None for own in by_row]
            taken = [leaf[rows] if own else leaf for leaf, own in zip(leaves, by_row, strict=True)]
            new = jax.vmap(make, (axes,), axis_size=rows.size)(taken)
            return jax.tree.map(lambda leaf, part: leaf.at[rows].set(part, mode="drop"), batch, new)

        return in_chunks(chosen, serve, old)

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
