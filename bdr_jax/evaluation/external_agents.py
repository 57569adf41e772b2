"""Agents that play outside the batched core, as a language model does, and hand in their actions.

The core replays those actions, so they are scored and verified like any other agent's.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bdr_jax.core.env import Env
from bdr_jax.core.scenario import Scenario
from bdr_jax.evaluation.statistics import Rows, share
from bdr_jax.outputs import Paths

ENDPOINT_ERROR = "endpoint_error"
COUNTS = (
    "interventions",
    "prompt_tokens",
    "completion_tokens",
    "cut_replies",
    "filtered_replies",
    "stalled_prompts",
    "failed_requests",
)


class Case(NamedTuple):
    """Names one scenario of a sweep."""

    scenario_id: str
    episode: int
    value: float | None


class Attempt(NamedTuple):
    actions: list[int]  # They stop short of the end if the endpoint failed.
    interventions: int
    prompt_tokens: int
    completion_tokens: int
    cut_replies: int
    filtered_replies: int
    stalled_prompts: int
    failures: list[str]  # The kind of each failed request, retried or not.

    @property
    def failed_requests(self) -> int:
        return len(self.failures)


Cases = Mapping[Case, tuple[Env, Scenario]]
Attempts = dict[tuple[str, Case], list[Attempt]]  # By the name of the arm.


class OutsideAgent(ABC):
    attempts: int

    @abstractmethod
    def _arms(self) -> tuple[str, ...]:
        """The names under which it is scored."""

    @abstractmethod
    def _files(self) -> Paths:
        """Those that it writes."""

    @abstractmethod
    def _play(
        self,
        cases: Cases,
        about: dict[str, Any],
        overwrite: bool,
        on_attempt: Callable[[], None],
    ) -> tuple[Attempts, dict[str, Any]]:
        """Gives also all that its scores depend on, as plain data."""


def count_columns(attempts: Sequence[Attempt]) -> dict[str, np.ndarray]:
    return {name: np.array([getattr(a, name) for a in attempts], np.int64) for name in COUNTS}


class AttemptTotals:
    """What a sweep reports of an outside agent, beyond its `Summary`."""

    def __init__(self, attempts: int, settings: dict[str, Any]) -> None:
        self._attempts, self._recorded = attempts, settings
        self._sums = Counter[str]()
        self._failures = Counter[str]()
        self._scenarios_by_wins = Counter[int]()

    def add(self, rounds: Sequence[Rows], attempts: Sequence[Attempt]) -> None:
        """Each round is one attempt at each of the same scenarios."""
        self._scenarios_by_wins.update(np.sum([r["success"] for r in rounds], axis=0).tolist())
        self._failures.update(kind for attempt in attempts for kind in attempt.failures)
        for rows in rounds:
            summed = (*COUNTS, "success", "steps", "invalid_actions")
            self._sums.update({name: int(rows[name].sum()) for name in summed})
            cut_off = int(np.sum(rows["failure_mode"] == ENDPOINT_ERROR))
            self._sums.update(cut_off=cut_off, answered=len(rows["success"]) - cut_off)

    def to_dict(self) -> dict[str, Any]:
        sums, attempts = self._sums, self._attempts
        return {
            "attempts": attempts,
            "pass_k": [self._all_of(k) for k in range(1, attempts + 1)],
            "endpoint_errors": sums["cut_off"],
            "answered_success_rate": share(sums["success"], sums["answered"]),
            "grounding": share(sums["steps"] - sums["invalid_actions"], sums["steps"]),
            **{name: sums[name] for name in COUNTS},
            "failed_requests_by_kind": dict(sorted(self._failures.items())),
            "settings": self._recorded,
        }

    def _all_of(self, k: int) -> float:
        """An unbiased estimate of the chance that k attempts at one scenario all win."""
        by_wins = self._scenarios_by_wins
        winning = sum(count * math.comb(wins, k) for wins, count in by_wins.items())
        return winning / (by_wins.total() * math.comb(self._attempts, k))
