"""A categorical distribution over the valid actions. The first axis is the actions'."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.ppo.networks.layers import held
from bdr_jax.core.ops.devices import on_cpu

_RULED_OUT = -1e9  # Not minus infinity, which would turn products with a chance of 0 into NaN.


def masked_log_probs(logits: Array, mask: Array) -> Array:
    return held(jax.nn.log_softmax(held(jnp.where(mask, logits, _RULED_OUT)), axis=0))


def sample(log_probs: Array, uniform: Array) -> Array:
    """The action at the quantile `uniform`, in [0, 1): one draw, where Gumbel noise needs A."""
    chances = jnp.exp(log_probs)
    below = _sums_before(chances)
    # Taking the last action with a chance keeps rounding from ever choosing a masked one.
    reached = (chances > 0) & (below <= uniform[None])
    return jnp.max(jnp.where(reached, _actions(chances), 0), axis=0)


def _sums_before(chances: Array) -> Array:
    if not on_cpu():
        return jnp.cumsum(chances, axis=0) - chances
    # A CPU would turn the columns into rows for a running sum, which costs more than this.
    return matmul(np.tri(len(chances), k=-1, dtype=np.float32), chances)


def log_prob_of(log_probs: Array, action: Array) -> Array:
    # A sum, because the gradient of a gather is a scatter, which is slow everywhere.
    return jnp.sum(log_probs * (_actions(log_probs) == action[None]), axis=0)


def _actions(like: Array) -> Array:
    return jax.lax.broadcasted_iota(jnp.int32, like.shape, 0)


def entropy(log_probs: Array) -> Array:
    return -jnp.sum(jnp.exp(log_probs) * log_probs, axis=0)


def barrier(log_probs: Array, mask: Array) -> Array:
    """The mean surprise of the valid actions.

    Unlike entropy, it still pulls on an action whose chance has all but vanished. That keeps
    `final_verify` within reach through the early updates, in which it only ever loses.
    """
    return -jnp.sum(log_probs * mask, axis=0) / jnp.sum(mask, axis=0)
