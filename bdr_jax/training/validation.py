"""Scores policies on `validation` during a run, exactly as a sweep would."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from bdr_agents.ppo.policy import Policy
from bdr_jax.core.env import Env, make
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.evaluation.rollout import play
from bdr_jax.scenarios.splits import agent_keys, drawer
from bdr_jax.training.plan import Plan


@dataclass(frozen=True)
class Validation:
    plan: Plan
    times: int  # In the whole run, evenly spaced.
    episodes: int

    def is_due(self, updates_before: int, updates: int) -> bool:
        total = self.plan.updates
        return self.times * updates_before // total < self.times * updates // total

    @functools.cached_property
    def _env(self) -> Env:
        return make(self.plan.config, observation=self.plan.observation)

    @functools.cached_property
    def _scenarios(self) -> Scenario:
        envs = self.plan.systems[: self.episodes] or (self._env,)  # Systems take turns.
        indices = np.arange(-(-self.episodes // len(envs)))
        each = [drawer(env, "validation")(indices).scenarios for env in envs]
        in_turn = jax.tree.map(
            lambda *rows: np.stack(rows, 1).reshape(-1, *rows[0].shape[1:]), *each
        )
        return row(in_turn, slice(self.episodes))

    def score(self, policy: Policy) -> dict[str, Any]:
        keys = agent_keys(np.arange(self.episodes))
        outcome = play(self._env, policy.agent, self._scenarios, keys).outcome
        return {
            "episodes": self.episodes,
            "success_rate": float(np.mean(outcome.report.success)),
            "score": float(np.mean(outcome.score)),
            "mean_return": float(np.mean(outcome.report.final_reward)),
            "mean_length": float(np.mean(outcome.steps)),
        }
