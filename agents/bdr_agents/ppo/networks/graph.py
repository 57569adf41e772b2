"""The default actor. A stored policy is tied to its layers: a change needs a new `POLICY`."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.ppo.features import GraphFeatures, evidence_columns, scaled
from bdr_agents.ppo.networks.layers import (
    BEFORE_RELU,
    GRU,
    NEAR_ZERO,
    VERIFY_BIAS,
    Dense,
    Output,
    held,
    layer,
    pooled,
    product,
    relu,
)
from bdr_agents.ppo.settings import Architecture
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.columns import kept
from bdr_jax.core.tables import DEFAULT_SENSORS, ActiveSensors, Kind, Verb

_CHOICES = (Verb.SELECT_BRANCH, Verb.SELECT_STRATEGY)
NO_CHANCE = -1e4  # The site logit of padding, whose actions the mask rules out.


def verbs_with_heads(space: ActionSpace) -> tuple[list[Verb], list[Verb]]:
    """Those that take a component, and those that take nothing.

    A default sensor keeps its head when it is left out, so that the same weights still fit.
    """
    known = ActiveSensors(DEFAULT_SENSORS + space.sensors.added).verbs
    component_verbs = [verb for verb in known if verb.takes_component]
    return component_verbs, [verb for verb in known if verb not in (*component_verbs, *_CHOICES)]


class GraphActor(nn.Module):
    """One small network for every component, branch and strategy, so it fits any tier."""

    architecture: Architecture
    space: ActionSpace

    @nn.compact
    def __call__(self, memory: Array, seen: GraphFeatures, first: Array) -> tuple[Array, Output]:
        """`seen` is `compact_features` in columns."""
        width, each = self.architecture.width, self.architecture.component_width
        components = kept(scaled(seen.components))
        system = layer("system", width, seen.system)
        local = Dense(each, BEFORE_RELU, use_bias=False, name="components")(components)
        local = relu(local + Dense(each, 0.5, name="context")(system)[:, None])
        if self.architecture.recurrent:
            # In a stream an answer shows for one tick, and the steady inputs would drown it.
            evidence, rest = jnp.split(components, [evidence_columns(self.space.sensors)])
            memory, remembered = GRU(name="gru")(
                memory, jnp.concatenate([3 * evidence, rest]), first
            )
            local += 2 * remembered

        site_logits = Dense(1, 0.1, use_bias=False, name="site")(local)[0]
        if seen.present is not None:
            site_logits = jnp.where(seen.present, site_logits, NO_CHANCE)
        site_logits = held(site_logits)
        belief = held(nn.softmax(site_logits, axis=0))
        views = [pooled(local, by) for by in (belief, seen.suspect)]
        odds = [2 * jnp.sum(belief * by, axis=0, keepdims=True) for by in (belief, seen.suspect)]
        summary = layer("summary", width, system, *views, *odds)

        of_belief = self.param("belief", nn.initializers.normal(1.0), (each,))
        local = relu(
            Dense(each, use_bias=False, name="components_again")(local)
            + Dense(each, name="context_again")(summary)[:, None]
            + product(of_belief[None], belief.reshape(1, -1)).reshape(local.shape)
        )
        decision = summary + layer("decision", width, summary)
        logits, kind_logits = self._heads(seen, local, decision, site_logits)
        return memory, Output(logits, summary, site_logits, kind_logits)

    def _heads(
        self, seen: GraphFeatures, local: Array, decision: Array, site_logits: Array
    ) -> tuple[Array, Array]:
        component_verbs, plain_verbs = verbs_with_heads(self.space)
        verbs, log_size = len(component_verbs), np.log(self.space.num_components)
        if seen.present is not None:
            log_size = jnp.log(jnp.sum(seen.present, axis=0, keepdims=True, dtype=np.float32))
        widths = [len(plain_verbs), verbs, verbs, seen.branches.shape[1], len(Kind)]
        outputs = Dense(sum(widths) + seen.strategies.shape[1], NEAR_ZERO, name="heads")(decision)
        plain, anywhere, at_suspect, wanted_branch, kind_logits, wanted_strategy = map(
            held, jnp.split(outputs, np.cumsum(widths))
        )
        # With the logarithm of the size taken off, a verb's share is the same in every tier.
        surprise = nn.log_softmax(site_logits, axis=0) + log_size
        trust = self.param("trust", nn.initializers.zeros, (verbs,))
        by_component = held(
            Dense(verbs, NEAR_ZERO, use_bias=False, name="verbs")(local)
            + (anywhere - log_size)[:, None]
            + at_suspect[:, None] * seen.suspect[None]
            + product(trust[None], surprise.reshape(1, -1)).reshape(verbs, *surprise.shape)
        )
        blocks: dict[Verb, Array] = {
            **dict(zip(plain_verbs, jnp.split(plain, len(plain)), strict=True)),
            **dict(zip(component_verbs, jnp.unstack(by_component), strict=True)),
            Verb.SELECT_BRANCH: jnp.sum(seen.branches * wanted_branch[None], axis=1),
            Verb.SELECT_STRATEGY: jnp.sum(seen.strategies * wanted_strategy[None], axis=1),
        }
        blocks[Verb.FINAL_VERIFY] += VERIFY_BIAS
        return jnp.concatenate([blocks[verb] for verb in self.space.sensors.verbs]), kind_logits
