"""The game as the trainer meets it: a batch, with targets and a bonus if it is privileged."""

from dataclasses import dataclass
from typing import Any

from jax import Array

from bdr_agents.ppo.game import Result, View
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.ops import graphs
from bdr_jax.core.rules.faults import faults_cured
from bdr_jax.core.rules.legality import mask_of, open_options
from bdr_jax.core.rules.observing import see, spread_out
from bdr_jax.core.runner import (
    BatchedState,
    PlainBatch,
    Runner,
    first_keys,
    from_plain,
    of_each_episode,
    plain,
)
from bdr_jax.core.sources import Source
from bdr_jax.core.state import State
from bdr_jax.training.privileged import detailed_targets, privileged_targets


@dataclass(frozen=True, eq=False)
class TrainingGame:
    runner: Runner
    source: Source
    truncates: bool
    privileged: bool  # If not, it gives the trainer nothing that the public `step` would not.
    cure_bonus: Any
    detailed: bool = False  # Whether a critic is told of the mechanisms too.

    @property
    def space(self) -> ActionSpace:
        return self.source.sizes.space

    def reset(self, key: Array, num_envs: int) -> PlainBatch:
        return plain(self.runner.start(self.source, first_keys(key, num_envs)))

    def resumed(self, state: PlainBatch) -> BatchedState:
        return from_plain(state, self.source)

    def paused(self, state: BatchedState) -> PlainBatch:
        return plain(state)

    def view(self, state: BatchedState) -> View:
        return of_each_episode(self._view_of, state)

    def advance(self, state: BatchedState, actions: Array) -> tuple[BatchedState, Result]:
        after, reward = self.runner.advance(state, actions)
        if self.privileged:
            cures = of_each_episode(faults_cured, after) - of_each_episode(faults_cured, state)
            reward += self.cure_bonus * cures
        seen = self.runner.timestep(after)
        ending = seen.terminated, seen.truncated, seen.report.success
        return after, Result(reward, *ending, seen.scenario_id)

    def restarted(self, state: BatchedState) -> BatchedState:
        return self.runner.reset_finished(state, None)[0]

    def _view_of(self, state: State) -> View:
        sight = see(state, self.runner.settings.observation)
        targets = detailed_targets if self.detailed else privileged_targets
        return View(
            observation=spread_out(sight),
            dependants=graphs.table_of(graphs.joined(sight.documented, sight.found)),
            action_mask=mask_of(self.space, open_options(state)),
            targets=targets(state) if self.privileged else None,
        )
