"""The actors and the critic. Arrays lead with one axis of T * E samples: ticks by environments.

Only the GRU takes that axis apart, since XLA's CPU kernels are far slower with two.

A stored policy is tied to these layers. Changing one needs a new `versions.POLICY`.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents import moves
from bdr_agents.ppo.features import GraphFeatures, evidence_columns, graph_features
from bdr_agents.ppo.settings import Architecture
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.flat import flatten
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import DEFAULT_SENSORS, ActiveSensors, Kind, Verb

Features = Any  # `GraphFeatures`, or float32[F] for the MLP.

_BEFORE_RELU = 2.0
_NEAR_ZERO = 1e-3  # Heads start out silent: an even policy, and a value of 0.
_VERIFY_BIAS = -2.0  # Otherwise early episodes end before they reach a change.
_CHOICES = (Verb.SELECT_BRANCH, Verb.SELECT_STRATEGY)


class Output(struct.PyTreeNode):
    logits: Array  # float32[T * E, A], before the mask
    summary: Array  # float32[T * E, width], which the critic reads
    site_logits: Array  # float32[T * E, N]: where a fault is
    kind_logits: Array  # float32[T * E, 4]: what the fault is, if it is at the suspect


def _dense(name: str, width: int, gain: float = 1.0, bias: bool = True, **options: Any) -> nn.Dense:
    initializer = nn.initializers.variance_scaling(gain, "fan_in", "normal")
    return nn.Dense(width, use_bias=bias, kernel_init=initializer, name=name, **options)


def _layer(name: str, width: int, *inputs: Array) -> Array:
    return nn.relu(_dense(name, width, _BEFORE_RELU)(jnp.concatenate(inputs, axis=-1)))


@jax.custom_vjp
def _wide_product(inputs: Array, kernel: Array) -> Array:
    """float32[B, F] @ [F, W], for F far above W."""
    return inputs @ kernel


def _wide_product_back(saved: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    inputs, kernel = saved
    # XLA's CPU kernel is faster with the long side last. The barrier keeps it from swapping back.
    turned = jax.lax.optimization_barrier(jnp.einsum("bw,bf->wf", slope, inputs))
    return slope @ kernel.T, turned.T


_wide_product.defvjp(lambda *both: (_wide_product(*both), both), _wide_product_back)


def flat_input_layer(name: str, width: int, seen: Array) -> Array:
    """As `_layer`, for the flat observation, float32[B, F]."""
    dense = _dense(
        name, width, _BEFORE_RELU, dot_general=lambda a, b, *_, **__: _wide_product(a, b)
    )
    return nn.relu(dense(seen))


class GRU(nn.Module):
    """Unlike a scanned `nn.GRUCell`, it projects the inputs of all ticks in one product."""

    @nn.compact
    def __call__(self, memory: Array, inputs: Array, first: Array) -> tuple[Array, Array]:
        """`memory` is [E, ..., W] and `inputs` [T * E, ..., F]. `first`, bool[T, E], forgets."""
        width = memory.shape[-1]
        projected = _dense("input", 3 * width)(inputs).reshape(
            *first.shape, *memory.shape[1:-1], -1
        )
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (width, 3 * width))

        def tick(before: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            given, forgets = now
            before = jnp.where(forgets.reshape(-1, *(1,) * (before.ndim - 1)), 0, before)
            reset_in, keep_in, new_in = jnp.split(given, 3, axis=-1)
            reset_of, keep_of, new_of = jnp.split(before @ kernel, 3, axis=-1)
            keep = nn.sigmoid(keep_in + keep_of + 3)  # It starts out inclined to remember.
            new = jnp.tanh(new_in + nn.sigmoid(reset_in + reset_of) * new_of)
            after = keep * before + (1 - keep) * new
            return after, after

        memory, outputs = jax.lax.scan(tick, memory, (projected, first))
        return memory, outputs.reshape(*inputs.shape[:-1], width)


class GraphActor(nn.Module):
    """One small network for every component, branch and strategy, so it fits any tier."""

    architecture: Architecture
    space: ActionSpace

    @nn.compact
    def __call__(self, memory: Array, seen: GraphFeatures, first: Array) -> tuple[Array, Output]:
        width, each = self.architecture.width, self.architecture.component_width
        system = _layer("system", width, seen.system)
        local = _dense("components", each, _BEFORE_RELU, bias=False)(seen.components)
        local = nn.relu(local + _dense("context", each, 0.5)(system)[..., None, :])
        if self.architecture.recurrent:
            # In a stream an answer shows for one tick, and the steady inputs would drown it.
            evidence, rest = jnp.split(
                seen.components, [evidence_columns(self.space.sensors)], axis=-1
            )
            inputs = jnp.concatenate([3 * evidence, rest], axis=-1)
            memory, remembered = GRU(name="gru")(memory, inputs, first)
            local += 2 * remembered

        site_logits = _dense("site", 1, 0.1, bias=False)(local)[..., 0]
        belief = nn.softmax(site_logits)
        views = [jnp.sum(local * by[..., None], axis=-2) for by in (belief, seen.suspect)]
        odds = [2 * jnp.sum(belief * by, axis=-1, keepdims=True) for by in (belief, seen.suspect)]
        summary = _layer("summary", width, system, *views, *odds)

        local = nn.relu(
            _dense("components_again", each, bias=False)(local)
            + _dense("context_again", each)(summary)[..., None, :]
            + belief[..., None]
            * self.param("belief", nn.initializers.normal(1.0), (each,))[None, None]
        )
        decision = summary + _layer("decision", width, summary)
        logits, kind_logits = self._heads(seen, local, decision, site_logits)
        return memory, Output(logits, summary, site_logits, kind_logits)

    def _heads(
        self, seen: GraphFeatures, local: Array, decision: Array, site_logits: Array
    ) -> tuple[Array, Array]:
        # A default sensor keeps its head when it is left out, so that the same weights still fit.
        known = ActiveSensors(DEFAULT_SENSORS + self.space.sensors.added).verbs
        component_verbs = [verb for verb in known if verb.takes_component]
        plain_verbs = [verb for verb in known if verb not in (*component_verbs, *_CHOICES)]
        verbs, log_size = len(component_verbs), np.log(self.space.num_components)
        widths = [len(plain_verbs), verbs, verbs, seen.branches.shape[-1], len(Kind)]
        outputs = _dense("heads", sum(widths) + seen.strategies.shape[-1], _NEAR_ZERO)(decision)
        plain, anywhere, at_suspect, wanted_branch, kind_logits, wanted_strategy = jnp.split(
            outputs, np.cumsum(widths), axis=-1
        )
        # With the logarithm of the size taken off, a verb's share is the same in every tier.
        by_component = (
            jnp.swapaxes(_dense("verbs", verbs, _NEAR_ZERO, bias=False)(local), -1, -2)
            + (anywhere[..., None] - log_size)
            + at_suspect[..., None] * seen.suspect[..., None, :]
            + self.param("trust", nn.initializers.zeros, (verbs,))[None, :, None]
            * (nn.log_softmax(site_logits) + log_size)[..., None, :]
        )
        blocks: dict[Verb, Array] = {
            **{verb: plain[..., i, None] for i, verb in enumerate(plain_verbs)},
            **{verb: by_component[..., i, :] for i, verb in enumerate(component_verbs)},
            Verb.SELECT_BRANCH: jnp.sum(seen.branches * wanted_branch[..., None, :], -1),
            Verb.SELECT_STRATEGY: jnp.sum(seen.strategies * wanted_strategy[..., None, :], -1),
        }
        blocks[Verb.FINAL_VERIFY] += _VERIFY_BIAS
        return jnp.concatenate(
            [blocks[verb] for verb in self.space.sensors.verbs], axis=-1
        ), kind_logits


class FlatActor(nn.Module):
    """Two layers over the flat observation. It fits only the sizes that it was made for."""

    architecture: Architecture
    space: ActionSpace

    @nn.compact
    def __call__(self, memory: Array, seen: Array, first: Array) -> tuple[Array, Output]:
        width, space = self.architecture.width, self.space
        hidden = flat_input_layer("input", width, seen)
        if self.architecture.recurrent:
            memory, remembered = GRU(name="gru")(memory, hidden, first)
            hidden += remembered
        summary = _layer("summary", width, hidden)
        widths = [space.size, space.num_components]
        outputs = _dense("heads", sum(widths) + len(Kind), _NEAR_ZERO)(summary)
        logits, site_logits, kind_logits = jnp.split(outputs, np.cumsum(widths), axis=-1)
        logits += np.float32(_VERIFY_BIAS) * (space.verbs[None] == Verb.FINAL_VERIFY)
        return memory, Output(logits, summary, site_logits, kind_logits)


class Critic(nn.Module):
    """Apart from the actor, so that what it may know of the hidden half cannot reach a policy."""

    sees_truth: bool

    @nn.compact
    def __call__(self, summary: Array, standing: Array) -> Array:
        """float32[T * E]."""
        inputs = (summary, standing) if self.sees_truth else (summary,)
        return _dense("value", 1, _NEAR_ZERO)(_layer("hidden", summary.shape[-1], *inputs))[..., 0]


def actor_for(architecture: Architecture, space: ActionSpace) -> nn.Module:
    return (GraphActor if architecture.network == "graph" else FlatActor)(architecture, space)


def features_of(architecture: Architecture, observation: Observation) -> Features:
    """For one observation."""
    return graph_features(observation) if architecture.network == "graph" else flatten(observation)


def empty_memory(architecture: Architecture, observation: Observation) -> Array:
    """For one episode: float32[N, component_width], [width], or [1] without a GRU."""
    if not architecture.recurrent:
        return jnp.zeros(1)  # An empty array can be neither sharded nor checkpointed.
    if architecture.network == "mlp":
        return jnp.zeros(architecture.width)
    return jnp.zeros((moves.space_of(observation).num_components, architecture.component_width))
