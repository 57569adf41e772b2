"""Generalised advantage estimation."""

import jax
import jax.numpy as jnp
from jax import Array

from bdr_jax.core.ops.backend import on_cpu

SPREAD_FLOOR = 0.02  # Without it, a batch in which nothing happened is scaled up into a signal.
_TICKS_FUSED = 16  # On an accelerator, where each trip of a loop launches its own kernels.


def advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    discount: float,
    gae_lambda: float,
) -> Array:
    """Every array is [T, E]. `next_values` are of the state that a step led to, before any reset.

    A terminated episode has no future. A truncated one has, and the value stands in for it.
    """
    errors = rewards + discount * jnp.where(terminated, 0, next_values) - values

    def step_back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        error, ended = now
        advantage = error + discount * gae_lambda * jnp.where(ended, 0, later)
        return advantage, advantage

    steps = (errors, terminated | truncated)
    unroll = 1 if on_cpu() else _TICKS_FUSED
    return jax.lax.scan(step_back, jnp.zeros_like(errors[0]), steps, reverse=True, unroll=unroll)[1]


def normalised(values: Array, axis_name: str | None = None) -> Array:
    """Centred and scaled over all elements, on all devices along `axis_name`."""

    def mean(array: Array) -> Array:
        return jax.lax.pmean(jnp.mean(array), axis_name) if axis_name else jnp.mean(array)

    centred = values - mean(values)
    return centred / jnp.maximum(jnp.sqrt(mean(centred**2)), SPREAD_FLOOR)
