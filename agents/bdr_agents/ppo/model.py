"""An actor with its critic."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_agents.ppo.game import PrivilegedTargets, View
from bdr_agents.ppo.masking import masked_log_probs
from bdr_agents.ppo.networks import Critic, Features, actor_for, features_in_columns
from bdr_agents.ppo.networks.layers import Output
from bdr_agents.ppo.settings import Architecture
from bdr_agents.ppo.tracking.features import tracked
from bdr_agents.ppo.tracking.shortlist import listed_mask, real_action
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
        """A network that takes notes has the view itself for features, until they are `noted`."""
        seen, architecture = view.observation, self.architecture
        features = view if architecture.takes_notes else features_in_columns(architecture, seen)
        return Inputs(features, view.action_mask, view.targets, seen.tick == 0)

    def noted(self, memory: Any, inputs: Inputs) -> tuple[Any, Inputs]:
        """Takes notes of one tick's inputs, unless that is done or the network takes none.

        From then on, the mask and the targets are those of its shortlist.
        """
        if not isinstance(view := inputs.features, View):
            return memory, inputs
        notes, features = tracked(memory.notes, view.observation, view.dependants)
        targets = inputs.targets and inputs.targets.replace(
            sites=jnp.take_along_axis(inputs.targets.sites, features.listed, axis=0, mode="clip")
        )
        mask = listed_mask(self.space, inputs.action_mask, features.present)
        return memory.replace(notes=notes), Inputs(features, mask, targets, inputs.first)

    def real_action(self, inputs: Inputs, action: Array) -> Array:
        """int32[E]: the game's own number for an action of the network."""
        if not self.architecture.takes_notes:
            return action
        return real_action(self.space, inputs.features.listed, action)

    def init(self, key: Array, memory: Any, inputs: Inputs) -> Params:
        """`inputs` are of one tick."""
        memory, inputs = self.noted(memory, inputs)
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
        memory, inputs = self.noted(memory, inputs)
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
