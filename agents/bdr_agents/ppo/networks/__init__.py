"""The actors and the critic. All take and give columns, as `layers` explains."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from bdr_agents import moves
from bdr_agents.ppo.features import compact_features
from bdr_agents.ppo.networks.flat import FlatActor
from bdr_agents.ppo.networks.graph import GraphActor
from bdr_agents.ppo.networks.layers import NEAR_ZERO, Dense, layer
from bdr_agents.ppo.networks.own import OwnActor, built
from bdr_agents.ppo.networks.tracker import TrackerActor, TrackerMemory
from bdr_agents.ppo.settings import Architecture
from bdr_agents.ppo.tracking.notes import blank_notes
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.columns import in_columns
from bdr_jax.core.flat import flatten
from bdr_jax.core.observation import Observation

Features = Any  # `compact_features`, the flat observation, or what a user's network asks for.

_ACTORS: dict[str, Any] = {"graph": GraphActor, "tracker": TrackerActor, "mlp": FlatActor}


class Critic(nn.Module):
    """Apart from the actor, so that what it may know of the hidden half cannot reach a policy."""

    width: int

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        """float32[., T * E] each -> float32[T * E]."""
        return Dense(1, NEAR_ZERO, name="value")(layer("hidden", self.width, *inputs))[0]


def actor_for(architecture: Architecture, space: ActionSpace) -> Any:
    if architecture.own:
        return OwnActor(built(architecture.own.given, space), space)
    return _ACTORS[architecture.network](architecture, space)


def features_of(architecture: Architecture, observation: Observation) -> Features:
    """For one observation, and a network that takes no notes."""
    if architecture.own:
        return actor_for(architecture, moves.space_of(observation)).features(observation)
    return (compact_features if architecture.network == "graph" else flatten)(observation)


def features_in_columns(architecture: Architecture, observations: Observation) -> Features:
    of_one = functools.partial(features_of, architecture)
    if architecture.own:  # `in_columns` knows only the operations that our own code uses.
        return jax.vmap(of_one, -1, -1)(observations)
    return in_columns(of_one, observations)


def empty_memory(architecture: Architecture, space: ActionSpace) -> Any:
    """For one episode: float32[N, component_width], [width], a user's own, or [1] for none."""
    if architecture.takes_notes:
        state = jnp.zeros(architecture.width if architecture.recurrent else 1)
        return TrackerMemory(blank_notes(space.sensors.rows, space.num_components), state)
    if not architecture.recurrent:
        return jnp.zeros(1)  # An empty array can be neither sharded nor checkpointed.
    if architecture.own:
        return actor_for(architecture, space).module.initial_memory()
    if architecture.network == "mlp":
        return jnp.zeros(architecture.width)
    return jnp.zeros((space.num_components, architecture.component_width))
