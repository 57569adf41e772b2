"""Costly work that only some episodes of a batch need at any tick."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.ops.trees import row

Tree = TypeVar("Tree")


def only_if(is_needed: Array, update: Callable[..., Tree], value: Tree, *given: Any) -> Tree:
    """`update(value, *given)` if that is needed, and otherwise `value`.

    Under `vmap`, a CPU takes the episodes that need it one by one, so each loop in `update` runs
    only as long as that episode needs. An accelerator takes them all at once.
    """

    def alone(is_needed: Array, value: Tree, given: Any) -> Tree:
        return jax.lax.cond(is_needed, lambda: update(value, *given), lambda: value)

    def in_turn(size: int, mapped: list[Any], *arguments: Any) -> tuple[Tree, Any]:
        needs, values = jax.tree.map(
            lambda leaf, own: leaf if own else jax.lax.broadcast(leaf, (size,)),
            *(arguments[:2], tuple(mapped[:2])),
        )
        (needing,) = jnp.nonzero(needs, size=size)

        def turn(number: Array, values: Tree) -> Tree:
            index = needing[number]
            given = jax.tree.map(
                lambda x, own: jnp.asarray(x)[index] if own else x, arguments[2], mapped[2]
            )
            updated = update(row(values, index), *given)
            return jax.tree.map(
                lambda all, one: jax.lax.dynamic_update_index_in_dim(all, one, index, 0),
                *(values, updated),
            )

        values = jax.lax.fori_loop(0, jnp.sum(needs), turn, values)
        return values, jax.tree.map(lambda _: True, values)

    if not on_cpu():
        return alone(is_needed, value, given)
    batched = custom_vmap(alone)
    batched.def_vmap(in_turn)
    return batched(is_needed, value, given)
