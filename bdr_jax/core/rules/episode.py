"""A step as a learner meets it: the tick, its reward, and the two ways in which an episode ends."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_jax.core.rules.ledger import Votes
from bdr_jax.core.rules.reward import RewardWeights, reward
from bdr_jax.core.rules.tick import advance
from bdr_jax.core.state import State
from bdr_jax.core.tables import Status


class Settings(struct.PyTreeNode):
    """What a step needs besides the state. Only the static fields recompile."""

    observation: str = struct.field(pytree_node=False)
    reward: str = struct.field(pytree_node=False)
    weights: RewardWeights
    max_steps: Array  # int32[]


def endings(settings: Settings, state: State) -> tuple[Array, Array]:
    """`terminated` and `truncated`, bool[] each."""
    terminated = state.status != Status.RUNNING
    return terminated, ~terminated & (state.tick >= settings.max_steps)


def is_finished(settings: Settings, state: State) -> Array:
    return jnp.logical_or(*endings(settings, state))


def play(settings: Settings, state: State, action: Array) -> tuple[State, Votes, Array]:
    """`advance`, and the reward as float32[]. It means nothing once the episode has finished."""
    after, votes = advance(state, action)
    paid = reward(state, after, settings.weights, settings.reward)
    return after, votes, paid.astype(jnp.float32)
