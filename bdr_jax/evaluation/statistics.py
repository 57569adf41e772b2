"""Running totals over episodes, in constant memory, and the intervals that go with them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bdr_jax.evaluation.outcomes import FailureMode

Z_95 = 1.959964
Rows = Mapping[str, np.ndarray]  # One array per column, one entry per episode.


def wilson_interval(wins: float, episodes: float) -> tuple[float, float]:
    """The 95% interval of a rate. Unlike the normal one, it is sound at 0 and at 1."""
    centre = wins + Z_95**2 / 2
    half = Z_95 * math.sqrt(wins * (episodes - wins) / episodes + Z_95**2 / 4)
    total = episodes + Z_95**2
    low = 0.0 if wins == 0 else (centre - half) / total
    return low, 1.0 if wins == episodes else (centre + half) / total


@dataclass
class Mean:
    repeats: int = 1  # Values come in groups of this size, and a group counts as one draw.
    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, values: np.ndarray) -> "Mean":
        values = values.astype(np.float64)
        self.count += values.size
        self.total += float(values.sum())
        self.squares += float(values @ values)
        return self

    @property
    def value(self) -> float:
        return self.total / self.count

    @property
    def interval(self) -> tuple[float, float] | None:
        """The normal 95% interval; one value has none."""
        if self.count < 2 * self.repeats:
            return None
        variance = max(self.squares - self.total * self.value, 0) / (self.count - 1)
        half = Z_95 * math.sqrt(variance * self.repeats / self.count)
        return self.value - half, self.value + half

    def to_dict(self) -> dict[str, Any]:
        return {"mean": self.value, "interval": self.interval}


class Totals:
    """The figures of one group of episodes, in which each scenario is played `repeats` times."""

    _AVERAGED = ("score", "total_cost", "final_reward", "progress", "steps")

    def __init__(self, failure_modes: Sequence[str], repeats: int) -> None:
        self.failure_modes, self.repeats, self.sums = failure_modes, repeats, Counter[str]()
        self.means = {column: Mean(repeats) for column in self._AVERAGED}

    def add(self, rows: Rows, chosen: np.ndarray | slice = slice(None)) -> None:
        won = rows["success"][chosen]
        self.sums.update(
            episodes=won.size,
            wins=int(won.sum()),
            recovered_wins=int(np.sum(won & (rows["recoveries"][chosen] > 0))),
        )
        counted = ("changes", "changes_on_site", "steps", "invalid_actions")
        self.sums.update({column: int(rows[column][chosen].sum()) for column in counted})
        self.sums.update(rows["failure_mode"][chosen].tolist())
        for column, mean in self.means.items():
            mean.add(rows[column][chosen])

    def to_dict(self) -> dict[str, Any]:
        sums = self.sums
        forfeits = (mode for mode in FailureMode.forfeits() if sums[mode])
        wins, scenarios = (sums[name] / self.repeats for name in ("wins", "episodes"))
        return {
            "episodes": sums["episodes"],
            "wins": sums["wins"],
            "success_rate": sums["wins"] / sums["episodes"],
            "success_interval": wilson_interval(wins, scenarios),
            "score": self.means["score"].value,
            "score_interval": _within_0_and_1(self.means["score"].interval),
            "wins_with_recovery": share(sums["recovered_wins"], sums["wins"]),
            "mean_cost": self.means["total_cost"].value,
            "cost_interval": self.means["total_cost"].interval,
            "mean_return": self.means["final_reward"].value,
            "mean_steps": self.means["steps"].value,
            "progress_rate": self.means["progress"].value,
            "hypothesis_accuracy": share(sums["changes_on_site"], sums["changes"]),
            "invalid_action_rate": share(sums["invalid_actions"], sums["steps"]),
            "failure_modes": {mode: sums[mode] for mode in (*self.failure_modes, *forfeits)},
        }


def _within_0_and_1(interval: tuple[float, float] | None) -> tuple[float, float] | None:
    return interval and (max(interval[0], 0.0), min(interval[1], 1.0))


def share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


class Summary:
    """All that a sweep reports of one agent at one setting."""

    GROUPINGS = ("family", "topology", "shift", "scenario_id")
    _PAIRED = ("success", "final_reward")

    def __init__(self, failure_modes: Sequence[str], repeats: int = 1) -> None:
        self.verified = 0
        self.first_fault = ""  # Why the agent first forfeited episodes.
        self._overall = Totals(failure_modes, repeats)
        self._groups: dict[str, dict[str, Totals]] = {grouping: {} for grouping in self.GROUPINGS}
        self._regret: dict[str, tuple[Mean, Mean]] = {}
        self._paired: list[np.ndarray] = []  # By chunk, float[2, B]: a row for each of `_PAIRED`.

    def add(self, rows: Rows) -> None:
        overall = self._overall
        overall.add(rows)
        for grouping, groups in self._groups.items():
            for name in set(np.unique(rows[grouping]).tolist()) - {""}:
                totals = groups.setdefault(name, Totals(overall.failure_modes, overall.repeats))
                totals.add(rows, rows[grouping] == name)

    def keep_paired(self, rounds: Sequence[Rows], count: int) -> None:
        """Keeps the first `count` episodes of a chunk for `add_regret`, as means over attempts."""
        if count > 0:
            means = [np.mean([rows[c][:count] for rows in rounds], axis=0) for c in self._PAIRED]
            self._paired.append(np.stack(means))

    def add_regret(self, name: str, reference: "Summary") -> None:
        """Both must have kept the same episodes."""
        theirs, ours = (np.concatenate(each._paired, axis=1) for each in (reference, self))
        success, reward = (Mean().add(column) for column in theirs - ours)
        self._regret[name] = success, reward

    def to_dict(self) -> dict[str, Any]:
        regret = {
            name: {
                "episodes": success.count,
                "success": success.to_dict(),
                "return": reward.to_dict(),
            }
            for name, (success, reward) in self._regret.items()
        }
        breakdown = {
            grouping: {name: groups[name].to_dict() for name in sorted(groups)}
            for grouping, groups in self._groups.items()
            if groups
        }
        return {
            **self._overall.to_dict(),
            "verified": self.verified,
            "regret": regret,
            "breakdown": breakdown,
        }
