"""The engine behind functions of one episode, for interfaces that leave batching to `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.custom_batching import custom_vmap

from bdr_jax.core._engine import stored
from bdr_jax.core._engine.lanes import alone
from bdr_jax.core._engine.rows import to_lanes, to_rows
from bdr_jax.core.ops.trees import row
from bdr_jax.core.runner import BatchedState
from bdr_jax.core.sources import Source
from bdr_jax.core.state import State


class Row(struct.PyTreeNode):
    """One episode as a batch stores it. Several have a leading axis, as `vmap` gives them."""

    words: stored.Words
    tally: Array  # int8[R, N]

    @staticmethod
    def of(state: State) -> "Row":
        words = alone(stored.to_words, stored.Episode(state, jnp.int32(0)))
        return Row(words, state.evidence.tally)

    @staticmethod
    def all_of(batch: BatchedState) -> "Row":
        return Row(to_rows(stored.unpadded(batch.stored.words)), batch.stored.tally)

    def as_batch(self, keys: Any = None, source: Source | None = None) -> BatchedState:
        """Of several. The arguments are needed only if episodes are to start."""
        words = stored.padded(to_lanes(self.words))
        return BatchedState(stored.Stored(words, self.tally), keys, source)


def rowwise(function: Callable[[Any, Any], Any], shared: Any, own: Any) -> Any:
    """`function(shared, rows)` on the one row `own`. Under `vmap`, all rows go to it as a batch."""

    @custom_vmap
    def batched(shared: Any, rows: Any) -> Any:
        return function(shared, rows)

    @batched.def_vmap
    def as_more_rows(size: int, mapped: list[Any], shared: Any, rows: Any) -> tuple[Any, Any]:
        rows = jax.tree.map(
            lambda x, own: x if own else jax.lax.broadcast(x, (size,)), rows, mapped[1]
        )
        if any(jax.tree.leaves(mapped[0])):
            axes = jax.tree.map(lambda own: 0 if own else None, mapped[0])
            results = jax.vmap(function, (axes, 0))(shared, rows)
        else:
            results = batched(shared, jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), rows))
            results = jax.tree.map(lambda x: x.reshape(size, len(x) // size, *x.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    return row(batched(shared, jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], own)), 0)
