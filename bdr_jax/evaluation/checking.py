"""Has the Verifier check a sweep's episodes."""

import math
from typing import Any

import jax
import numpy as np

from bdr_jax.core.env import Env
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.errors import Disagreement
from bdr_jax.evaluation.rollout import Episodes
from bdr_jax.reference.verifier import verify


def sample(won: np.ndarray, count: int) -> np.ndarray:
    """`count` positions, wins and losses in turn, so that rare ones of either kind are checked."""
    rank = np.where(won, np.cumsum(won), np.cumsum(~won))
    return np.sort(np.argsort(rank, kind="stable")[:count])


def check_episodes(
    env: Env, scenarios: Scenario, episodes: Episodes, positions: np.ndarray, who: str, first: int
) -> None:
    """Raises `Disagreement` unless the Verifier gives the core's verdict and report."""
    scenarios = jax.device_get(scenarios) if positions.size else scenarios
    for position in positions.tolist():
        verdict = verify(env, row(scenarios, position), episodes.actions_of(position))
        claimed = row(episodes.outcome.report, position).to_dict()
        checked = verdict.report | {"success": verdict.success}
        for name, value in claimed.items():
            if not _same(value, checked[name]):
                raise Disagreement(
                    f"the Verifier disagrees on episode {first + position} of {who}: "
                    f"{name} is {value} in the core and {checked[name]} in the replay"
                )


def _same(claimed: Any, checked: Any) -> bool:
    if isinstance(claimed, float):
        return math.isclose(claimed, checked, abs_tol=1e-5)
    return bool(claimed == checked)
