"""What PPO optimises: generalised advantage estimation, and the loss of one minibatch."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_agents.ppo import masking
from bdr_agents.ppo.hindsight import Cure
from bdr_agents.ppo.model import Inputs, Model, Params
from bdr_agents.ppo.networks.layers import Output
from bdr_agents.ppo.scanning import scan_back
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.devices import on_cpu

SPREAD_FLOOR = 0.02  # Without it, a batch in which nothing happened is scaled up into a signal.


def advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    truncated: Array,
    discount: ArrayLike,
    gae_lambda: ArrayLike,
) -> Array:
    """Every array is [T, E]. `next_values` are of the state that a step led to, before any reset.

    A terminated episode has no future. A truncated one has, and the value stands in for it.
    """
    errors = rewards + discount * jnp.where(terminated, 0, next_values) - values

    def step_back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        error, ended = now
        advantage = error + discount * gae_lambda * jnp.where(ended, 0, later)
        return advantage, advantage

    return scan_back(step_back, jnp.zeros_like(errors[0]), (errors, terminated | truncated))


def normalised(values: Array, axis_name: str | None = None) -> Array:
    """Centred and scaled over all elements, on all devices along `axis_name`."""

    def mean(array: Array) -> Array:
        return jax.lax.pmean(jnp.mean(array), axis_name) if axis_name else jnp.mean(array)

    centred = values - mean(values)
    return centred / jnp.maximum(jnp.sqrt(mean(centred**2)), SPREAD_FLOOR)


class Samples(struct.PyTreeNode):
    """Every array is [T, ..., E] in a rollout, and [..., T * E] in the loss."""

    inputs: Inputs
    action: Array
    log_prob: Array
    advantage: Array
    target: Array  # For the value.
    recalled: Cure | None = None


def clipped_loss(ratio: Array, advantage: Array, clip: ArrayLike) -> Array:
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def loss(
    params: Params,
    model: Model,
    tuning: Mapping[str, Any],
    memory: Any,
    samples: Samples,
    exploration: Array,
) -> tuple[Array, dict[str, Array]]:
    """The loss and the means of its parts. `exploration` scales the entropy and the barrier."""
    inputs = samples.inputs
    _, predicted = model.predict(params, memory, inputs)
    log_ratio = masking.log_prob_of(predicted.log_probs, samples.action) - samples.log_prob
    ratio = jnp.exp(log_ratio)
    each = {
        "policy_loss": clipped_loss(ratio, samples.advantage, tuning["clip"]),
        "value_loss": (predicted.value - samples.target) ** 2,
        **_belief_losses(predicted.output, samples),
        "entropy": masking.entropy(predicted.log_probs),
        "barrier": masking.barrier(predicted.log_probs, inputs.action_mask),
        "approximate_kl": ratio - 1 - log_ratio,
        "clipped_share": jnp.abs(ratio - 1) > tuning["clip"],
    }
    parts = _means(each)
    total = (
        parts["policy_loss"]
        + tuning["value_weight"] * parts["value_loss"]
        + tuning["belief_weight"] * parts.get("belief_loss", 0)
        + tuning["hindsight_weight"] * parts.get("hindsight_loss", 0)
        - exploration * tuning["entropy_weight"] * parts["entropy"]
        + exploration * tuning["barrier_weight"] * parts["barrier"]
    )
    return total, {"loss": total, **parts}


def _belief_losses(output: Output, samples: Samples) -> dict[str, Array]:
    """float32[T * E] each: against the truth, and against hindsight, where there is either."""
    if output.site_logits is None or output.kind_logits is None:
        return {}
    sites, kinds = (jax.nn.log_softmax(x, axis=0) for x in (output.site_logits, output.kind_logits))
    losses = {}
    if (truth := samples.inputs.targets) is not None:
        true_sites = truth.sites
        if len(sites) > len(true_sites):
            true_sites = jnp.concatenate([true_sites, 1 - jnp.sum(true_sites, 0, keepdims=True)])
        losses["belief_loss"] = -jnp.sum(true_sites * sites, 0) - jnp.sum(truth.kinds * kinds, 0)
    if (cure := samples.recalled) is not None:
        # A branch may cure two kinds, and shows only that the fault was one of them.
        among = bits.has(cure.kinds, np.arange(len(kinds))[:, None]) | (cure.kinds == 0)[None]
        of_kind = jax.nn.logsumexp(kinds, axis=0, where=among)
        losses["hindsight_loss"] = -masking.log_prob_of(sites, cure.site) - of_kind
    return losses


def _means(each: dict[str, Array]) -> dict[str, Array]:
    """[T * E] -> float32[]. An accelerator takes them all in one reduction."""
    if on_cpu():
        return {name: jnp.mean(values) for name, values in each.items()}
    return dict(zip(each, jnp.mean(jnp.stack(list(each.values())), axis=1), strict=True))
