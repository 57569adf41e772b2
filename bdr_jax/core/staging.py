"""Keeps XLA's CPU backend from fusing across a boundary.

Left alone, it copies the long chain of per-episode scalars into every kernel that uses one, and
evaluates that chain again for each element of a row. That makes a step several times slower.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Result = TypeVar("Result")


def staged(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, with its arguments and its results each computed once."""
    if jax.default_backend() != "cpu":
        return function(*arguments)
    # The CPU backend drops barriers before it fuses, but it keeps a branch that it cannot predict.
    always = jax.lax.optimization_barrier(jnp.ones((), bool))
    traced = jax.jit(function)
    shapes = traced.eval_shape(*arguments)
    return jax.lax.cond(always, traced, lambda *_: jax.tree.map(jnp.zeros_like, shapes), *arguments)
