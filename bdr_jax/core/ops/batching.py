"""Lets a function of a whole batch stand where `vmap` expects a function of one row."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from bdr_jax.core.ops.trees import row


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
