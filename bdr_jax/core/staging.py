"""Keeps XLA's CPU backend from fusing across a boundary.

Left alone, it copies the long chain of per-episode scalars into every kernel that uses one, and
evaluates that chain again for each element of a table. That makes a step several times slower.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from bdr_jax.core.backend import on_cpu

Result = TypeVar("Result")

WIDEST_VECTORISED = 8  # The backend takes a last axis of 9 to about 32 one element at a time.


def staged(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, with its arguments and its results each computed once."""
    if not on_cpu():
        return function(*arguments)
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    given, names = jax.tree.leaves(arguments), traced.jaxpr.outvars
    # A result that is just an argument goes round the branch, which would copy it.
    passed = dict(zip(map(id, traced.jaxpr.invars), given, strict=True))
    computed = traced.jaxpr.replace(outvars=[name for name in names if id(name) not in passed])
    results = iter(_in_a_branch(ClosedJaxpr(computed, traced.consts), given))
    leaves = [passed[id(name)] if id(name) in passed else next(results) for name in names]
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


def _in_a_branch(function: ClosedJaxpr, arguments: list[Array]) -> list[Array]:
    """The backend drops barriers before it fuses, but it keeps a branch that it cannot predict."""

    def never(*_: Array) -> list[Array]:
        shapes: Any = function.out_avals
        return [jnp.zeros(each.shape, each.dtype) for each in shapes]

    always = jax.lax.optimization_barrier(jnp.ones((), bool))
    return jax.lax.cond(always, jaxpr_as_fun(function), never, *arguments)
