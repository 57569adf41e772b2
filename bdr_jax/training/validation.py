"""Scores policies on `validation` during a run, exactly as a sweep would."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from bdr_agents.ppo.policy import Policy
from bdr_jax.core.env import Env
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.evaluation.rollout import play
from bdr_jax.scenarios.splits import agent_keys, drawer


@dataclass(frozen=True)
class Validation:
    env: Env
    systems: tuple[ScenarioEnv, ...]  # If there are any, they take turns.
    episodes: int

    @functools.cached_property
    def _scenarios(self) -> Scenario:
        envs = self.systems[: self.episodes] or (self.env,)
        indices = np.arange(-(-self.episodes // len(envs)))
        each = [drawer(env, "validation")(indices).scenarios for env in envs]
        in_turn = jax.tree.map(
            lambda *rows: np.stack(rows, 1).reshape(-1, *rows[0].shape[1:]), *each
        )
        return row(in_turn, slice(self.episodes))

    def score(self, policy: Policy) -> dict[str, Any]:
        keys = agent_keys(np.arange(self.episodes))
        outcome = play(self.env, policy.agent, self._scenarios, keys).outcome
        return {
            "episodes": self.episodes,
            "success_rate": float(np.mean(outcome.report.success)),
            "mean_return": float(np.mean(outcome.report.final_reward)),
            "mean_length": float(np.mean(outcome.steps)),
        }
