"""One update of PPO as a pure function: a rollout, its advantages, and some gradient steps."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from bdr_agents.ppo.game import Game
from bdr_agents.ppo.loss import Samples, advantages, loss, normalised
from bdr_agents.ppo.model import Model, Params
from bdr_agents.ppo.optimizers import clip, gradient_norm, muon
from bdr_agents.ppo.rollout import Players, Rollout, episode_totals, roll_out, start_players
from bdr_agents.ppo.scanning import packed_scan
from bdr_agents.ppo.settings import Algorithm, Architecture
from bdr_jax.errors import InputError

Metrics = dict[str, Array]

_WARM_UP = 20  # Gradient steps.
_FINAL_EXPLORATION = 0.1


class Learning(struct.PyTreeNode):
    """What every device holds alike, and what carries over from one tier to the next."""

    params: Params
    optimizer: Any
    key: Array  # uint32[2]
    updates: Array  # int32[]


@dataclass(frozen=True)
class Learner:
    game: Game
    architecture: Architecture
    algorithm: Algorithm
    total_updates: int  # Of the whole run: the schedules end there.

    @property
    def model(self) -> Model:
        return Model(self.architecture, self.game.space, self.algorithm.critic_sees_truth)

    def check_division(self, devices: int) -> None:
        """A GRU needs whole sequences, so its minibatches are environments. Others' are ticks."""
        algorithm = self.algorithm
        if algorithm.num_envs % devices:
            raise InputError(
                f"num_envs: {algorithm.num_envs} environments cannot be shared evenly among "
                f"{devices} devices; choose a multiple of {devices}, or fewer devices"
            )
        divided, what = algorithm.rollout_length, "ticks of a rollout"
        if self.architecture.recurrent:
            divided, what = algorithm.num_envs // devices, "environments of a device"
        if divided % algorithm.minibatches:
            raise InputError(
                f"minibatches: {algorithm.minibatches} does not divide the {divided} {what}"
            )

    def start_players(self, key: Array) -> Players:
        return start_players(self.game, self.model, key, self.algorithm.num_envs)

    def start_learning(self, key: Array, players: Players) -> Learning:
        params_key, shuffle_key = jax.random.split(key)
        params = self.model.init(params_key, players.memory, players.inputs)
        optimizer = self._optimizer().init(params)
        return Learning(params, optimizer, jax.random.key_data(shuffle_key), jnp.int32(0))

    def update(
        self, learning: Learning, players: Players, axis_name: str | None = None
    ) -> tuple[Learning, Players, Metrics]:
        """With `axis_name`, `players` is one device's share, and the result is as for the whole."""
        memory, length = players.memory, self.algorithm.rollout_length
        players, rollout = roll_out(self.game, self.model, learning.params, players, length)
        samples = self._samples(rollout, axis_name)
        learning, means = self._descend(learning, memory, samples, axis_name)
        totals = episode_totals(rollout)
        if axis_name:
            means, totals = jax.lax.pmean(means, axis_name), jax.lax.psum(totals, axis_name)
        return learning, players, means | totals

    def _samples(self, rollout: Rollout, axis_name: str | None) -> Samples:
        advantage = advantages(
            rollout.reward,
            rollout.value,
            rollout.next_value,
            rollout.terminated,
            rollout.truncated,
            self.algorithm.discount,
            self.algorithm.gae_lambda,
        )
        return Samples(
            inputs=rollout.inputs,
            action=rollout.action,
            log_prob=rollout.log_prob,
            advantage=normalised(advantage, axis_name),
            target=advantage + rollout.value,
        )

    def _descend(
        self, learning: Learning, memory: Array, samples: Samples, axis_name: str | None
    ) -> tuple[Learning, Metrics]:
        optimizer = self._optimizer()
        exploration = 1 - (1 - _FINAL_EXPLORATION) * learning.updates / self.total_updates

        def step(before: Learning, chosen: Array) -> tuple[Learning, Metrics]:
            gradients, parts = jax.grad(loss, has_aux=True)(
                before.params,
                self.model,
                self.algorithm,
                *self._minibatch(memory, samples, chosen),
                exploration,
            )
            if axis_name:
                gradients = jax.lax.pmean(gradients, axis_name)
            changes, state = optimizer.update(gradients, before.optimizer, before.params)
            params = optax.apply_updates(before.params, changes)
            parts["gradient_norm"] = gradient_norm(gradients)
            return before.replace(params=params, optimizer=state), parts

        order = self._order(jax.random.fold_in(learning.key, learning.updates))
        learning, parts = packed_scan(step, learning, order)
        return learning.replace(updates=learning.updates + 1), jax.tree.map(jnp.mean, parts)

    def _order(self, key: Array) -> Array:
        """int32[epochs * minibatches, .]: the ticks of each minibatch, or its number for a GRU.

        Environments are independent and out of step, so one order serves them all, and no
        sample has to cross to another device.
        """
        algorithm = self.algorithm
        size = algorithm.minibatches if self.architecture.recurrent else algorithm.rollout_length
        keys = jax.random.split(key, algorithm.epochs)
        orders = jax.vmap(lambda one: jax.random.permutation(one, size))(keys)
        return orders.reshape(algorithm.epochs * algorithm.minibatches, -1)

    def _minibatch(self, memory: Array, samples: Samples, chosen: Array) -> tuple[Array, Samples]:
        if not self.architecture.recurrent:
            return memory, jax.tree.map(lambda leaf: leaf[chosen], samples)
        rows = jnp.arange(0, len(memory), self.algorithm.minibatches) + chosen[0]
        return memory[rows], jax.tree.map(lambda leaf: leaf[:, rows], samples)

    def _optimizer(self) -> optax.GradientTransformation:
        algorithm = self.algorithm
        steps = float(self.total_updates * algorithm.epochs * algorithm.minibatches)

        def rate(step: Any) -> Array:
            warmed = jnp.minimum((step + 1) / _WARM_UP, 1)
            return algorithm.learning_rate * warmed * (1 - step / steps)

        if algorithm.optimizer == "adam":
            descent = optax.adam(rate, b2=0.99, eps=1e-6)
        else:
            descent = muon(rate)
        return optax.chain(clip(algorithm.max_gradient_norm), descent)
