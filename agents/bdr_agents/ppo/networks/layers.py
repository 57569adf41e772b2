"""Layers over columns: features lead, and the last axis holds T * E samples, ticks by environments.

In that layout XLA's CPU backend gives every product, a weight's gradient included, to its fast
library, and one vector instruction serves many samples. The gradients that are written out here
are the usual ones, in the forms that it runs best.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_jax.core.columns import kept
from bdr_jax.core.ops.devices import on_cpu

BEFORE_RELU = 2.0
NEAR_ZERO = 1e-3  # Heads start out silent: an even policy, and a value of 0.
VERIFY_BIAS = -2.0  # Otherwise early episodes end before they reach a change.


class Output(struct.PyTreeNode):
    logits: Array  # float32[A, T * E], before the mask
    summary: Array  # float32[., T * E], which the critic reads
    site_logits: Array | None  # float32[N, T * E]: where a fault is; one more is for nowhere
    kind_logits: Array | None  # float32[4, T * E]: what the fault is, if it is at the suspect


@jax.custom_vjp
def product(kernel: Array, inputs: Array) -> Array:
    """float32[F, W] and [F, B] -> [W, B]."""
    return kept(kernel.T) @ inputs


def _product_back(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    kernel, inputs = saved
    return jnp.einsum("fb,wb->fw", inputs, slope), kernel @ slope


product.defvjp(lambda *both: (product(*both), both), _product_back)


@jax.custom_vjp
def shifted(values: Array, bias: Array) -> Array:
    """float32[W, B] and [W]."""
    return values + bias[:, None]


def _shifted_back(_: None, slope: Array) -> tuple[Array, Array]:
    return slope, slope @ jnp.ones(slope.shape[1]) if on_cpu() else jnp.sum(slope, axis=1)


shifted.defvjp(lambda *both: (shifted(*both), None), _shifted_back)


@jax.custom_vjp
def relu(values: Array) -> Array:
    return kept(jnp.maximum(values, 0))


def _relu_back(outputs: Array, slope: Array) -> tuple[Array]:
    return (kept(jnp.where(outputs > 0, slope, 0)),)


relu.defvjp(lambda values: (relu(values),) * 2, _relu_back)


@jax.custom_vjp
def held(values: Array) -> Array:
    """The same values. A CPU works them and their gradient out once, not for each reader."""
    return kept(values)


held.defvjp(lambda values: (kept(values), None), lambda _, slope: (kept(slope),))


@jax.custom_vjp
def pooled(local: Array, weights: Array) -> Array:
    """float32[W, N, B] and [N, B] -> [W, B]."""
    return kept(jnp.sum(local * weights[None], axis=1))


def _pooled_back(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    (local, weights), slope = saved, kept(slope)[:, None]
    return slope * weights[None], _summed_down(local * slope)


pooled.defvjp(lambda *both: (pooled(*both), both), _pooled_back)


def _summed_down(values: Array) -> Array:
    if not on_cpu():
        return jnp.sum(values, axis=0)
    total = jnp.ones((1, len(values))) @ kept(values).reshape(len(values), -1)
    return kept(total.reshape(values.shape[1:]))


class Dense(nn.Module):
    """With the weights of an `nn.Dense`: float32[F, ...] -> [width, ...]."""

    width: int
    gain: float = 1.0
    use_bias: bool = True

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        initializer = nn.initializers.variance_scaling(self.gain, "fan_in", "normal")
        kernel = self.param("kernel", initializer, (len(inputs), self.width), jnp.float32)
        outputs = product(kernel, inputs.reshape(len(inputs), -1))
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.width,), jnp.float32)
            outputs = shifted(outputs, bias)
        return outputs.reshape(self.width, *inputs.shape[1:])


def layer(name: str, width: int, *inputs: Array) -> Array:
    return relu(Dense(width, BEFORE_RELU, name=name)(jnp.concatenate(inputs)))


class GRU(nn.Module):
    """Unlike a scanned `nn.GRUCell`, it projects the inputs of all ticks in one product."""

    @nn.compact
    def __call__(self, memory: Array, inputs: Array, first: Array) -> tuple[Array, Array]:
        """`memory` is [..., W, E] and `inputs` [F, ..., T * E]. `first`, bool[T, E], forgets."""
        width = memory.shape[-2]
        projected = Dense(3 * width, name="input")(inputs)
        by_tick = jnp.moveaxis(projected.reshape(*projected.shape[:-1], *first.shape), -2, 0)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (width, 3 * width))

        def tick(before: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            given, forgets = now
            before = jnp.where(jnp.broadcast_to(forgets, before.shape), 0, before)
            own = product(kernel, before.reshape(width, -1)).reshape(given.shape)
            reset_in, keep_in, new_in = jnp.split(given, 3)
            reset_of, keep_of, new_of = jnp.split(own, 3)
            keep = nn.sigmoid(keep_in + keep_of + 3)  # It starts out inclined to remember.
            new = jnp.tanh(new_in + nn.sigmoid(reset_in + reset_of) * new_of)
            after = keep * before + (1 - keep) * new
            return after, after

        last, outputs = jax.lax.scan(tick, jnp.moveaxis(memory, -2, 0), (by_tick, first))
        return jnp.moveaxis(last, 0, -2), jnp.moveaxis(outputs, 0, -2).reshape(
            -1, *inputs.shape[1:]
        )
