"""Turns a batch between lanes, which the rules use, and rows, which everyone else does."""

import math
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from bdr_jax.core.backend import on_cpu
from bdr_jax.core.observation import Sight
from bdr_jax.core.staging import WIDEST_VECTORISED, staged
from bdr_jax.core.state import State

Shown = TypeVar("Shown", State, Sight)


def from_rows(batch: Shown) -> Shown:
    """[E, ...] -> [..., E] in every leaf but those of the display, which stays in rows."""
    rest = jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -1), batch.replace(display=None))
    return rest.replace(display=batch.display)


def to_rows(batch: Shown) -> Shown:
    """The other way."""
    leaves, structure = jax.tree.flatten(batch.replace(display=None))
    return jax.tree.unflatten(structure, _transposed(leaves)).replace(display=batch.display)


def _transposed(given: list[Array]) -> list[Array]:
    if not on_cpu():
        return [jnp.moveaxis(leaf, -1, 0) for leaf in given]
    # XLA's transposition moves one element at a time. A few interleavings do the same in vectors.
    leaves, factors = given, [_factors(math.prod(leaf.shape[:-1])) for leaf in given]
    while any(factors):
        counts = [each.pop() if each else 1 for each in factors]
        leaves = staged(
            lambda leaves, counts=counts: list(map(_interleaved, leaves, counts)), leaves
        )
    shapes = [(leaf.shape[-1], *leaf.shape[:-1]) for leaf in given]
    return list(map(jnp.reshape, leaves, shapes))


def _factors(number: int) -> list[int]:
    if number == 1:
        return []
    small = [factor for factor in range(2, WIDEST_VECTORISED + 1) if number % factor == 0]
    factor = max(small, default=number)
    return [factor, *_factors(number // factor)]


def _interleaved(values: Array, count: int) -> Array:
    """Cuts the values into `count` runs, and takes one from each in turn."""
    if count == 1:
        return values
    runs = values.reshape(count, -1)
    # As a gather, it is a loop that XLA leaves as it stands.
    columns = runs.at[:, jnp.arange(runs.shape[1])]
    return columns.get(mode="promise_in_bounds", wrap_negative_indices=False).T
