"""An actor with its critic."""

from dataclasses import dataclass
from typing import Any

import jax
from flax import struct
from jax import Array

from bdr_agents.ppo.game import Hints, View
from bdr_agents.ppo.masking import masked_log_probs
from bdr_agents.ppo.networks import Critic, Features, Output, actor_for, features_of
from bdr_agents.ppo.settings import Architecture
from bdr_jax.core.actions import ActionSpace

Params = dict[str, Any]  # "actor" and "critic"


class Inputs(struct.PyTreeNode):
    """The leading axis is [E] for one tick, and [T * E] for several."""

    features: Features
    action_mask: Array  # bool[..., A]
    hints: Hints
    first: Array  # bool[...]: an episode starts here


class Prediction(struct.PyTreeNode):
    log_probs: Array  # float32[..., A]
    value: Array  # float32[...]
    output: Output


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    space: ActionSpace
    critic_sees_truth: bool

    def inputs(self, view: View, first: Array) -> Inputs:
        features = jax.vmap(lambda one: features_of(self.architecture, one))(view.observation)
        return Inputs(features, view.action_mask, view.hints, first)

    def init(self, key: Array, memory: Array, inputs: Inputs) -> Params:
        """`inputs` are of one tick."""
        actor_key, critic_key = jax.random.split(key)
        (_, output), actor = actor_for(self.architecture, self.space).init_with_output(
            actor_key, memory, inputs.features, inputs.first[None]
        )
        critic = Critic(self.critic_sees_truth).init(
            critic_key, output.summary, inputs.hints.standing
        )
        return {"actor": actor["params"], "critic": critic["params"]}

    def predict(self, params: Params, memory: Array, inputs: Inputs) -> tuple[Array, Prediction]:
        """For the E environments of `memory`, over as many ticks as `inputs` hold."""
        first = inputs.first.reshape(-1, len(memory))
        applied: Any = actor_for(self.architecture, self.space).apply(
            {"params": params["actor"]}, memory, inputs.features, first
        )
        memory, output = applied
        value: Any = Critic(self.critic_sees_truth).apply(
            {"params": params["critic"]}, output.summary, inputs.hints.standing
        )
        log_probs = masked_log_probs(output.logits, inputs.action_mask)
        return memory, Prediction(log_probs, value, output)
