"""A trained actor, and the agent that plays it."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from bdr_agents import moves
from bdr_agents.ppo.masking import masked_log_probs, sample
from bdr_agents.ppo.networks import actor_for, empty_memory, features_of
from bdr_agents.ppo.settings import Architecture
from bdr_agents.protocol import Agent
from bdr_jax.core.config import Config
from bdr_jax.core.observation import Observation


@dataclass(frozen=True, eq=False)
class Policy:
    architecture: Architecture
    weights: dict[str, Any]  # Of the actor alone.
    config: Config  # What it was last trained on.
    observation: str  # Likewise.
    about: dict[str, Any]  # Plain data on how it was made.

    @property
    def agent(self) -> Agent:
        """It samples its actions, as it did in training."""
        init, act = _functions(self.architecture)
        return Agent(Partial(act, self.weights), init)


@functools.cache
def _functions(architecture: Architecture) -> tuple[Any, Any]:
    """The same two objects for all weights of one shape, so that they share a compile."""
    return (
        lambda observation: empty_memory(architecture, observation),
        lambda *arguments: _act(architecture, *arguments),
    )


def _act(
    architecture: Architecture,
    weights: dict[str, Any],
    memory: Array,
    observation: Observation,
    mask: Array,
    key: Array,
) -> tuple[Array, Array]:
    # In float32 on every device, unlike training, so that a score does not depend on the device.
    with jax.default_matmul_precision("highest"):
        features = features_of(architecture, observation)
        one = jax.tree.map(lambda leaf: leaf[None], (memory, features))
        applied: Any = actor_for(architecture, moves.space_of(observation)).apply(
            {"params": weights}, *one, np.zeros((1, 1), bool)
        )
    memories, output = applied
    log_probs = masked_log_probs(output.logits[0], mask)
    return memories[0], sample(log_probs, jax.random.uniform(key, dtype=jnp.float32))
