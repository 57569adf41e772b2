"""Scores policies on `validation` during a run, exactly as a sweep would."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from bdr_agents.ppo.policy import Policy
from bdr_jax.core.env import Env
from bdr_jax.core.scenario import Scenario
from bdr_jax.evaluation.rollout import play
from bdr_jax.evaluation.splits import agent_keys, drawer


@dataclass(frozen=True)
class Validation:
    env: Env
    episodes: int

    @functools.cached_property
    def _scenarios(self) -> Scenario:
        return drawer(self.env, "validation")(np.arange(self.episodes)).scenarios

    def score(self, policy: Policy) -> dict[str, Any]:
        keys = agent_keys(np.arange(self.episodes))
        outcome = play(self.env, policy.agent, self._scenarios, keys).outcome
        return {
            "episodes": self.episodes,
            "success_rate": float(np.mean(outcome.report.success)),
            "mean_return": float(np.mean(outcome.report.final_reward)),
            "mean_length": float(np.mean(outcome.steps)),
        }
