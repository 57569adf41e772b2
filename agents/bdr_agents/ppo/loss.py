"""What PPO optimises: generalised advantage estimation, and the loss of one minibatch."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_agents.ppo import masking
from bdr_agents.ppo.model import Inputs, Model, Params
from bdr_agents.ppo.settings import Algorithm
from bdr_jax.core.ops.devices import on_cpu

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


class Samples(struct.PyTreeNode):
    """Every array has the leading axes [T, E]."""

    inputs: Inputs
    action: Array
    log_prob: Array
    advantage: Array
    target: Array  # For the value.


def clipped_loss(ratio: Array, advantage: Array, clip: float) -> Array:
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def loss(
    params: Params,
    model: Model,
    algorithm: Algorithm,
    memory: Array,
    samples: Samples,
    exploration: Array,
) -> tuple[Array, dict[str, Array]]:
    """The loss and the means of its parts. `exploration` scales the entropy and the barrier."""
    samples = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), samples)
    inputs, hints = samples.inputs, samples.inputs.hints
    _, predicted = model.predict(params, memory, inputs)
    log_ratio = masking.log_prob_of(predicted.log_probs, samples.action) - samples.log_prob
    ratio = jnp.exp(log_ratio)
    each = {
        "policy_loss": clipped_loss(ratio, samples.advantage, algorithm.clip),
        "value_loss": (predicted.value - samples.target) ** 2,
        "belief_loss": _cross_entropy(predicted.output.site_logits, hints.sites)
        + _cross_entropy(predicted.output.kind_logits, hints.kinds),
        "entropy": masking.entropy(predicted.log_probs),
        "barrier": masking.barrier(predicted.log_probs, inputs.action_mask),
        "approximate_kl": ratio - 1 - log_ratio,
        "clipped_share": jnp.abs(ratio - 1) > algorithm.clip,
    }
    parts = _means(each)
    total = (
        parts["policy_loss"]
        + algorithm.value_weight * parts["value_loss"]
        + algorithm.belief_weight * parts["belief_loss"]
        - exploration * algorithm.entropy_weight * parts["entropy"]
        + exploration * algorithm.barrier_weight * parts["barrier"]
    )
    return total, {"loss": total, **parts}


def _means(each: dict[str, Array]) -> dict[str, Array]:
    """[T * E] -> float32[]. An accelerator takes them all in one reduction."""
    if on_cpu():
        return {name: jnp.mean(values) for name, values in each.items()}
    return dict(zip(each, jnp.mean(jnp.stack(list(each.values())), axis=1), strict=True))


def _cross_entropy(logits: Array, truth: Array) -> Array:
    return -jnp.sum(truth * jax.nn.log_softmax(logits), axis=-1)
