"""A categorical distribution over the valid actions. The last axis is the actions'."""

import jax
import jax.numpy as jnp
from jax import Array

_RULED_OUT = -1e9  # Not minus infinity, which would turn products with a chance of 0 into NaN.


def masked_log_probs(logits: Array, mask: Array) -> Array:
    return jax.nn.log_softmax(jnp.where(mask, logits, _RULED_OUT))


def sample(log_probs: Array, uniform: Array) -> Array:
    """The action at the quantile `uniform`, in [0, 1): one draw, where Gumbel noise needs A."""
    chances = jnp.exp(log_probs)
    below = jnp.cumsum(chances, axis=-1) - chances
    # Taking the last action with a chance keeps rounding from ever choosing a masked one.
    reached = (chances > 0) & (below <= uniform[..., None])
    return jnp.max(jnp.where(reached, jnp.arange(chances.shape[-1]), 0), axis=-1)


def log_prob_of(log_probs: Array, action: Array) -> Array:
    # A sum, because the gradient of a gather is a scatter, which is slow everywhere.
    return jnp.sum(log_probs * jax.nn.one_hot(action, log_probs.shape[-1]), axis=-1)


def entropy(log_probs: Array) -> Array:
    return -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1)


def barrier(log_probs: Array, mask: Array) -> Array:
    """The mean surprise of the valid actions.

    Unlike entropy, it still pulls on an action whose chance has all but vanished. That keeps
    `final_verify` within reach through the early updates, in which it only ever loses.
    """
    return -jnp.sum(log_probs * mask, axis=-1) / jnp.sum(mask, axis=-1)
