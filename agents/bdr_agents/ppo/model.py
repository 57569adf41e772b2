"""An actor with its critic."""

from dataclasses import dataclass
from typing import Any

import jax
from flax import struct
from jax import Array

from bdr_agents.ppo.game import PrivilegedTargets, View
from bdr_agents.ppo.masking import masked_log_probs
from bdr_agents.ppo.networks import Critic, Features, actor_for, features_in_columns
from bdr_agents.ppo.networks.layers import Output
from bdr_agents.ppo.settings import Architecture
from bdr_jax.core.actions import ActionSpace

Params = dict[str, Any]  # "actor" and "critic"


class Inputs(struct.PyTreeNode):
    """The last axis is [E] for one tick, and [T * E] for several."""

    features: Features
    action_mask: Array  # bool[A, ...]
    targets: PrivilegedTargets | None
    first: Array  # bool[...]: an episode starts here


class Prediction(struct.PyTreeNode):
    log_probs: Array  # float32[A, ...]
    value: Array  # float32[...]
    output: Output


@dataclass(frozen=True)
class Model:
    architecture: Architecture
    space: ActionSpace
    critic_sees_truth: bool

    def inputs(self, view: View) -> Inputs:
        features = features_in_columns(self.architecture, view.observation)
        return Inputs(features, view.action_mask, view.targets, view.observation.tick == 0)

    def init(self, key: Array, memory: Any, inputs: Inputs) -> Params:
        """`inputs` are of one tick."""
        actor_key, critic_key = jax.random.split(key)
        (_, output), actor = actor_for(self.architecture, self.space).init_with_output(
            actor_key, memory, inputs.features, inputs.first[None]
        )
        params = {"actor": actor["params"], "critic": {}}
        if known := self._known_to_critic(output, inputs):
            params["critic"] = Critic(self.architecture.width).init(critic_key, *known)["params"]
        return params

    def predict(self, params: Params, memory: Any, inputs: Inputs) -> tuple[Any, Prediction]:
        """For the E environments of `memory`, over as many ticks as `inputs` hold."""
        first = inputs.first.reshape(-1, jax.tree.leaves(memory)[0].shape[-1])
        memory, output = actor_for(self.architecture, self.space).apply(
            {"params": params["actor"]}, memory, inputs.features, first
        )
        value: Any = output.summary[0] if self.architecture.own else 0
        if known := self._known_to_critic(output, inputs):
            value += Critic(self.architecture.width).apply({"params": params["critic"]}, *known)
        log_probs = masked_log_probs(output.logits, inputs.action_mask)
        return memory, Prediction(log_probs, value, output)

    def _known_to_critic(self, output: Output, inputs: Inputs) -> tuple[Array, ...]:
        """A user's network gives its own value, so a critic is there only to add the truth."""
        if self.critic_sees_truth:
            assert inputs.targets is not None
            return output.summary, inputs.targets.standing
        return () if self.architecture.own else (output.summary,)
