"""The `mlp` actor. A stored policy is tied to its layers: a change needs a new `POLICY`."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.ppo.networks.layers import GRU, NEAR_ZERO, VERIFY_BIAS, Dense, Output, layer
from bdr_agents.ppo.settings import Architecture
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.tables import Kind, Verb


class FlatActor(nn.Module):
    """Two layers over the flat observation. It fits only the sizes that it was made for."""

    architecture: Architecture
    space: ActionSpace

    @nn.compact
    def __call__(self, memory: Array, seen: Array, first: Array) -> tuple[Array, Output]:
        """`seen` is float32[F, T * E]."""
        width, space = self.architecture.width, self.space
        hidden = layer("input", width, seen)
        if self.architecture.recurrent:
            memory, remembered = GRU(name="gru")(memory, hidden, first)
            hidden += remembered
        summary = layer("summary", width, hidden)
        widths = [space.size, space.num_components]
        outputs = Dense(sum(widths) + len(Kind), NEAR_ZERO, name="heads")(summary)
        logits, site_logits, kind_logits = jnp.split(outputs, np.cumsum(widths))
        logits += np.float32(VERIFY_BIAS) * (space.verbs[:, None] == Verb.FINAL_VERIFY)
        return memory, Output(logits, summary, site_logits, kind_logits)
