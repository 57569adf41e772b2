"""One stage of a plan as pure functions, for one seed."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
from flax import struct
from jax import Array

from bdr_agents.ppo.learner import Learner, Learning, Metrics
from bdr_agents.ppo.rollout import Players
from bdr_jax.core.env import Env
from bdr_jax.core.runner import Runner
from bdr_jax.core.sources import Source, source_of
from bdr_jax.training.curricula import Levels, ramped, rescored
from bdr_jax.training.game import TrainingGame
from bdr_jax.training.plan import Plan, Stage

Numbers = Mapping[str, Any]  # `Plan.numbers`, or traced values in their place.


class TrainingState(struct.PyTreeNode):
    learning: Learning
    players: Players
    levels: Levels | None = None


@dataclass(frozen=True)
class StageProgram:
    plan: Plan
    stage: Stage

    @functools.cached_property
    def env(self) -> Env:
        return self.plan.training_env(self.stage.config)

    @functools.cached_property
    def _own_source(self) -> Source:
        return source_of(self.stage.systems or self.env)

    def learner(self, numbers: Numbers | None = None, source: Source | None = None) -> Learner:
        plan, runner = self.plan, Runner.of(self.env)
        numbers = numbers or plan.numbers
        weights = runner.settings.weights.replace(discount=numbers["discount"])
        game = TrainingGame(
            runner=runner.replace(settings=runner.settings.replace(weights=weights)),
            source=source or self._own_source,
            truncates=plan.max_steps is not None,
            privileged=plan.privileged,
            cure_bonus=numbers["cure_bonus"],
            detailed=plan.architecture.takes_notes,
        )
        return Learner(game, plan.architecture, plan.algorithm, numbers, numbers["updates"])

    def enter(self, key: Array, learning: Learning | None, actor: Any = None) -> TrainingState:
        """New players, and new weights too if there are none yet, unless `actor` gives them."""
        learning_key, players_key = jax.random.split(key)
        players_key, levels = jax.random.fold_in(players_key, self.stage.start), None
        if self.plan.replay.levels and self.stage.stop == self.plan.updates:
            levels = self.plan.replay.start(self._own_source, jax.random.fold_in(players_key, 2))
        learner = self.learner(source=self._source(levels, self.stage.start))
        players = learner.start_players(players_key)
        if learning is None:
            learning = learner.start_learning(learning_key, players)
            if actor is not None:
                learning = learning.replace(params=learning.params | {"actor": actor})
        return TrainingState(learning, players, levels)

    def update(
        self, state: TrainingState, numbers: Numbers, axis_name: str | None = None
    ) -> tuple[TrainingState, Metrics]:
        number = state.learning.updates
        learner = self.learner(numbers, self._source(state.levels, number))
        learning, players, metrics, seen = learner.update(state.learning, state.players, axis_name)
        levels = state.levels and rescored(state.levels, seen, number, axis_name)
        return TrainingState(learning, players, levels), metrics

    def _source(self, levels: Levels | None, update: Any) -> Source:
        plan, stage = self.plan, self.stage
        if levels is not None:
            return source_of(plan.replay.pool(self.env, levels, update))
        if stage.start or not plan.easing.is_on:
            return self._own_source
        start = source_of(dataclasses.replace(self.env, config=plan.easing.start(stage.config)))
        return ramped(start, self._own_source, update / (plan.easing.ramp * stage.stop))
