"""One update of PPO as a pure function: a rollout, its advantages, and some gradient steps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from bdr_agents.ppo.game import Game
from bdr_agents.ppo.hindsight import recalled
from bdr_agents.ppo.loss import Samples, advantages, loss, normalised
from bdr_agents.ppo.model import Model, Params
from bdr_agents.ppo.optimizers import clip, gradient_norm, muon
from bdr_agents.ppo.rollout import Players, Rollout, episode_totals, roll_out, start_players
from bdr_agents.ppo.scanning import packed_scan
from bdr_agents.ppo.settings import Algorithm, Architecture
from bdr_agents.ppo.tracking.shortlist import places_of
from bdr_jax.core.columns import kept, to_columns
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.ops.trees import row
from bdr_jax.errors import InputError

Metrics = dict[str, Array]

_WARM_UP = 20  # Gradient steps.
_FINAL_EXPLORATION = 0.1
_CACHED_SAMPLES = 512


class Learning(struct.PyTreeNode):
    """What every device holds alike, and what carries over from one tier to the next."""

    params: Params
    optimizer: Any
    key: Array  # uint32[2]
    updates: Array  # int32[]


class Experience(NamedTuple):
    """What an update learnt from, as [T, E] each."""

    scenario_id: Array
    advantage: Array  # Before normalising.


@dataclass(frozen=True)
class Learner:
    game: Game
    architecture: Architecture
    algorithm: Algorithm
    tuning: Mapping[str, Any]  # It stands in for `algorithm.tuning`, and may be traced.
    total_updates: Any  # Of the whole run: the schedules end there.

    @property
    def model(self) -> Model:
        return Model(self.architecture, self.game.space, self.algorithm.critic_sees_truth)

    @property
    def _divides_environments(self) -> bool:
        """A GRU needs sequences. A `tracker` takes runs of ticks, and other networks any ticks."""
        return self.architecture.recurrent and not self.architecture.takes_notes

    def check_division(self, devices: int) -> None:
        algorithm = self.algorithm
        if algorithm.num_envs % devices:
            raise InputError(
                f"num_envs: {algorithm.num_envs} environments cannot be shared evenly among "
                f"{devices} devices; choose a multiple of {devices}, or fewer devices"
            )
        divided, what = algorithm.rollout_length, "ticks of a rollout"
        if self._divides_environments:
            divided, what = algorithm.num_envs // devices, "environments of a device"
        if divided % algorithm.minibatches:
            raise InputError(
                f"minibatches: {algorithm.minibatches} does not divide the {divided} {what}"
            )

    def start_players(self, key: Array) -> Players:
        return start_players(self.game, self.model, key, self.algorithm.num_envs)

    def start_learning(self, key: Array, players: Players) -> Learning:
        params_key, shuffle_key = jax.random.split(key)
        view = jax.eval_shape(lambda rows: self.game.view(self.game.resumed(rows)), players.game)
        # Only their shapes matter.
        inputs = jax.tree.map(jnp.zeros_like, jax.eval_shape(self.model.inputs, view))
        params = self.model.init(params_key, to_columns(players.memory), inputs)
        optimizer = self._optimizer().init(params)
        return Learning(params, optimizer, jax.random.key_data(shuffle_key), jnp.int32(0))

    def update(
        self, learning: Learning, players: Players, axis_name: str | None = None
    ) -> tuple[Learning, Players, Metrics, Experience]:
        """With `axis_name`, `players` is one device's share, and the result is as for the whole."""
        memory, length = to_columns(players.memory), self.algorithm.rollout_length
        players, rollout = roll_out(self.game, self.model, learning.params, players, length)
        samples = self._samples(rollout)
        experience = Experience(rollout.scenario_id, samples.advantage)
        samples = samples.replace(advantage=normalised(samples.advantage, axis_name))
        memory = memory if rollout.memory is None else rollout.memory
        learning, means = self._descend(learning, memory, samples, axis_name)
        totals = episode_totals(rollout)
        if axis_name:
            means, totals = jax.lax.pmean(means, axis_name), jax.lax.psum(totals, axis_name)
        return learning, players, means | totals, experience

    def _samples(self, rollout: Rollout) -> Samples:
        advantage = advantages(
            rollout.reward,
            rollout.value,
            rollout.next_value,
            rollout.terminated,
            rollout.truncated,
            self.tuning["discount"],
            self.tuning["gae_lambda"],
        )
        ended = rollout.terminated | rollout.truncated
        cure = None
        if self.algorithm.hindsight_weight > 0:
            cure = recalled(rollout.clues, ended, rollout.success)
            if self.architecture.takes_notes:
                cure = cure.replace(
                    site=jax.vmap(places_of)(rollout.inputs.features.listed, cure.site)
                )
        return Samples(
            inputs=rollout.inputs,
            action=rollout.action,
            log_prob=rollout.log_prob,
            advantage=advantage,
            target=advantage + rollout.value,
            recalled=cure,
        )

    def _descend(
        self, learning: Learning, memory: Any, samples: Samples, axis_name: str | None
    ) -> tuple[Learning, Metrics]:
        optimizer = self._optimizer()
        exploration = 1 - (1 - _FINAL_EXPLORATION) * learning.updates / self.total_updates

        def step(before: Learning, chosen: Array) -> tuple[Learning, Metrics]:
            def gradients_of(part: Array) -> tuple[Params, Metrics]:
                batch = self._minibatch(memory, samples, part)
                arguments = (before.params, self.model, self.tuning, *batch, exploration)
                return jax.grad(loss, has_aux=True)(*arguments)

            gradients, parts = _mean_over(gradients_of, self._parts(chosen, samples))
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
        """int32[epochs * minibatches, .]: the ticks of each minibatch, or just its number.

        Environments are independent and out of step, so one order serves them all, and no
        sample has to cross to another device.
        """
        algorithm = self.algorithm
        is_numbered = self.architecture.recurrent or self.architecture.takes_notes
        size = algorithm.minibatches if is_numbered else algorithm.rollout_length
        keys = jax.random.split(key, algorithm.epochs)
        orders = jax.vmap(lambda one: jax.random.permutation(one, size))(keys)
        return orders.reshape(algorithm.epochs * algorithm.minibatches, -1)

    def _parts(self, chosen: Array, samples: Samples) -> Array:
        """int32[parts, .]. A CPU takes a minibatch in parts, so that its cache holds each."""
        if not self.architecture.takes_notes:
            return chosen[:, None] if on_cpu() else chosen[None]
        starts = jnp.arange(0, samples.action.shape[-1], self._part_shape(samples)[1])
        return jnp.stack([jnp.broadcast_to(chosen, starts.shape), starts], axis=1)

    def _part_shape(self, samples: Samples) -> tuple[int, int]:
        """The ticks and the environments in a part of a `tracker`'s minibatch."""
        ticks, envs = len(samples.action) // self.algorithm.minibatches, samples.action.shape[-1]
        room = _CACHED_SAMPLES // ticks if on_cpu() else envs
        return ticks, max(n for n in range(1, max(room, 1) + 1) if envs % n == 0)

    def _minibatch(self, memory: Any, samples: Samples, chosen: Array) -> tuple[Any, Samples]:
        if self.architecture.takes_notes:
            ticks, envs = self._part_shape(samples)

            def cut(leaf: Array) -> Array:
                leaf = jax.lax.dynamic_slice_in_dim(leaf, chosen[0] * ticks, ticks)
                return jax.lax.dynamic_slice_in_dim(leaf, chosen[1], envs, axis=leaf.ndim - 1)

            memory, samples = jax.tree.map(cut, (memory, samples))
            return row(memory, 0), kept(jax.tree.map(joined_ticks, samples))
        if self.architecture.recurrent:
            count = self.algorithm.minibatches
            columns = jnp.arange(0, samples.action.shape[-1], count) + chosen[0]
            memory, samples = jax.tree.map(lambda leaf: leaf[..., columns], (memory, samples))
        elif len(chosen) == 1:
            return memory, row(samples, chosen[0])
        else:
            samples = row(samples, chosen)
        return memory, jax.tree.map(joined_ticks, samples)

    def _optimizer(self) -> optax.GradientTransformation:
        algorithm, tuning = self.algorithm, self.tuning
        steps = 1.0 * self.total_updates * algorithm.epochs * algorithm.minibatches

        def rate(step: Any) -> Array:
            warmed = jnp.minimum((step + 1) / _WARM_UP, 1)
            return tuning["learning_rate"] * warmed * (1 - step / steps)

        if algorithm.optimizer == "adam":
            descent = optax.adam(rate, b2=0.99, eps=1e-6)
        else:
            descent = muon(rate)
        return optax.chain(clip(tuning["max_gradient_norm"]), descent)


def joined_ticks(values: Array) -> Array:
    """[T, ..., E] -> [..., T * E]."""
    return jnp.moveaxis(values, 0, -2).reshape(*values.shape[1:-1], -1)


def _mean_over(function: Callable[[Array], Any], parts: Array) -> Any:
    if len(parts) == 1:
        return function(parts[0])
    results = jax.lax.map(function, parts)
    return jax.tree.map(lambda leaf: jnp.mean(leaf, axis=0), results)
