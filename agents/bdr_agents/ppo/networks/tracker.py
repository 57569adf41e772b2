"""The actor for long episodes. Stored policies are tied to it: a change needs a new `POLICY`."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.lanes import total
from bdr_agents.ppo.networks.graph import NO_CHANCE, verbs_with_heads
from bdr_agents.ppo.networks.layers import (
    BEFORE_RELU,
    GRU,
    NEAR_ZERO,
    Dense,
    Output,
    held,
    layer,
    relu,
)
from bdr_agents.ppo.settings import Architecture
from bdr_agents.ppo.tracking.components import unpacked
from bdr_agents.ppo.tracking.features import TrackerFeatures
from bdr_agents.ppo.tracking.notes import Notes
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.columns import kept
from bdr_jax.core.tables import Kind, Verb

_VERIFY_BIAS = -4.0  # Otherwise early episodes end long before their deadline.


class TrackerMemory(struct.PyTreeNode):
    notes: Notes | None  # The features are made from them, so a gradient needs none.
    state: Array  # float32[width] of the GRU, or [1] if there is none


class TrackerActor(nn.Module):
    """Its logits are those of the listed space. The depth and the GRU are the whole system's."""

    architecture: Architecture
    space: ActionSpace

    @nn.compact
    def __call__(
        self, memory: TrackerMemory, seen: TrackerFeatures, first: Array
    ) -> tuple[TrackerMemory, Output]:
        width, each = self.architecture.width, self.architecture.component_width
        component_verbs, plain_verbs = verbs_with_heads(self.space)
        verbs = len(component_verbs)
        components = kept(unpacked(seen.components))
        system = layer("system", width, seen.system, components[:, 0] * seen.suspect[:1])
        local = Dense(each, BEFORE_RELU, use_bias=False, name="components")(components)
        local = relu(local + held(Dense(each, 0.5, name="context")(system))[:, None])
        own = held(Dense(1 + verbs, 0.01, use_bias=False, name="site_and_verbs")(local))

        sites = own[0] if seen.present is None else jnp.where(seen.present, own[0], NO_CHANCE)
        # One more entry stands for the faults being elsewhere, or none being left to find.
        site_logits = held(jnp.concatenate([sites, Dense(1, NEAR_ZERO, name="nowhere")(system)]))
        log_belief = held(nn.log_softmax(sites, axis=0))
        views = _views(components, site_logits, log_belief, seen.suspect)
        summary = layer("summary", width, system, *jax.lax.stop_gradient(views))
        if self.architecture.recurrent:
            state, remembered = GRU(name="gru")(memory.state, summary, first)
            memory, summary = memory.replace(state=state), summary + remembered
        decision = summary + layer("decision", width, summary)

        tables = (seen.kinds, seen.branches, seen.strategies)
        widths = [len(plain_verbs), verbs, verbs, verbs, 1, *(table.shape[1] for table in tables)]
        outputs = Dense(sum(widths), NEAR_ZERO, name="heads")(decision)
        plain, anywhere, at_suspect, trust, kind_trust, *wanted = map(
            held, jnp.split(outputs, np.cumsum(widths[:-1]))
        )
        kind_logits, branch_logits, strategy_logits = (
            held(jnp.sum(table * weights[None], axis=1))
            for table, weights in zip(tables, wanted, strict=True)
        )
        # A new policy follows its belief, which learns far sooner than rewards could teach it.
        by_component = held(
            own[1:]
            + anywhere[:, None]
            + at_suspect[:, None] * seen.suspect[None]
            + (1 + trust[:, None]) * jnp.maximum(log_belief, -20)[None]
        )
        blocks: dict[Verb, Array] = {
            **dict(zip(plain_verbs, jnp.split(plain, len(plain)), strict=True)),
            **dict(zip(component_verbs, jnp.unstack(by_component), strict=True)),
            Verb.SELECT_BRANCH: branch_logits + (3 + kind_trust) * _cure_chances(seen, kind_logits),
            Verb.SELECT_STRATEGY: strategy_logits,
        }
        blocks[Verb.FINAL_VERIFY] += _VERIFY_BIAS
        logits = jnp.concatenate([blocks[verb] for verb in self.space.sensors.verbs])
        return memory, Output(logits, summary, site_logits, kind_logits)


def _views(components: Array, site_logits: Array, log_belief: Array, suspect: Array) -> list[Any]:
    """The likely sites' features, and how sure the belief is: [., T * E] each."""
    belief = kept(jnp.exp(log_belief))
    nowhere = nn.softmax(site_logits, axis=0)[-1:]
    odds = [jnp.sum(belief * by, axis=0, keepdims=True) for by in (belief, suspect)]
    pooled = kept(total(components * belief[None], axis=1))
    return [pooled, *(2 * each for each in (nowhere, *odds))]


def _cure_chances(seen: TrackerFeatures, kind_logits: Array) -> Array:
    """float32[B, T * E], about 0 while every kind is as likely as any other."""
    chances = jax.lax.stop_gradient(nn.softmax(kind_logits, axis=0))
    return kept(jnp.sum(seen.branches[:, : len(Kind)] * chances[None], axis=1) - 0.5)
