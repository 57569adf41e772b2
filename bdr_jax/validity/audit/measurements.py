"""What the checks share: a sample of scenarios to play, and a figure with its bounds."""

import copy
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from bdr_jax.core.env import Env
from bdr_jax.core.scenario import Scenario
from bdr_jax.evaluation.players import Player, entrant_of
from bdr_jax.evaluation.rollout import Episodes, joined
from bdr_jax.evaluation.scoring import verify_sample
from bdr_jax.evaluation.statistics import Mean, wilson_interval
from bdr_jax.scenarios.splits import agent_keys, drawer

VERIFIED_EPISODES = 64


@dataclass(frozen=True)
class Finding:
    """With neither bound, the figure is only reported."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    interval: tuple[float, float] | None = None
    is_rate: bool = True  # Shown as a percentage.
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        high_enough = self.at_least is None or self.value >= self.at_least
        return high_enough and (self.at_most is None or self.value <= self.at_most)


class Sample:
    """The first scenarios of a split, played in batches of one size."""

    def __init__(self, env: Env, split: str, episodes: int, batch: int) -> None:
        self.env, draw = env, drawer(env, split)
        indices = np.arange(episodes).reshape(-1, batch)
        self.batches = [(jax.device_get(draw(i).scenarios), agent_keys(i)) for i in indices]

    @property
    def scenarios(self) -> Scenario:
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *(s for s, _ in self.batches))

    def first(self, episodes: int) -> "Sample":
        """In whole batches."""
        fewer = copy.copy(self)
        fewer.batches = self.batches[: -(-episodes // len(self.batches[0][1]))]
        return fewer

    def play(self, player: Player | str) -> Episodes:
        """A string names a built-in agent."""
        player = entrant_of(player).player_for(self.env) if isinstance(player, str) else player
        return joined([player(scenarios, keys) for scenarios, keys in self.batches])

    def verified_play(self, name: str, player: Player | None = None) -> Episodes:
        episodes = self.play(player or name)
        verify_sample(self.env, self.scenarios, episodes, VERIFIED_EPISODES, name)
        return episodes


def rate(name: str, holds: np.ndarray, **fields: Any) -> Finding:
    if not holds.size:
        return Finding(name, 0.0, **fields)
    interval = wilson_interval(int(holds.sum()), holds.size)
    return Finding(name, float(holds.mean()), interval=interval, **fields)


def loss(name: str, full: np.ndarray, lesser: np.ndarray, at_least: float | None) -> Finding:
    paired = Mean().add(full * 1.0 - lesser)
    return Finding(name, paired.value, at_least, interval=paired.interval)
