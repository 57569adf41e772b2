"""Which scenarios a stage plays as it goes on: a ramp from an easier game, or replayed levels."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.ppo.learner import Experience
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env
from bdr_jax.core.runner import first_keys
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.sources import Generator, Source
from bdr_jax.core.sources.pool import Pool
from bdr_jax.core.tables import MAX_TOTAL
from bdr_jax.limits import Real, Whole, check_fields


@dataclass(frozen=True, kw_only=True)
class Ramp:
    """Each of the last three is a multiple of the config's values, from which the ramp starts."""

    ramp: Annotated[float, Real(most=1)] = 0.25  # A share of the first stage.
    ramp_noise: Annotated[float, Real(most=1)] = 1.0
    ramp_budget: Annotated[float, Real(most=100, positive=True)] = 1.0
    ramp_faults: Annotated[float, Real(most=100)] = 1.0

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def is_on(self) -> bool:
        return self.ramp > 0 and {self.ramp_noise, self.ramp_budget, self.ramp_faults} != {1}

    def start(self, config: Config) -> Config:
        def quieter(part: Any, *endings: str) -> dict[str, int]:
            rates = {name: rate for name, rate in vars(part).items() if name.endswith(endings)}
            return {name: round(self.ramp_noise * rate) for name, rate in rates.items()}

        chances = ("second_fault_chance", "further_fault_chance")
        return config.replace(
            sensors=quieter(config.sensors, "_error"),
            symptom_profiles={p.name: quieter(p, "_alarm") for p in config.symptom_profiles},
            budget=min(round(self.ramp_budget * config.budget), MAX_TOTAL),
            **{c: min(round(self.ramp_faults * getattr(config, c)), 100) for c in chances},
        )


def ramped(start: Source, end: Source, progress: Any) -> Source:
    """The knobs that lie so far along the line between two configs'. From 1 on they are `end`'s."""
    assert isinstance(start, Generator)
    assert isinstance(end, Generator)
    first, last = start.knobs.values, end.knobs.values
    offset = jnp.round((first - last) * jnp.maximum(1 - progress, 0)).astype(np.int32)
    return end.replace(knobs=end.knobs.replace(values=last + offset))


class Levels(struct.PyTreeNode):
    """Every array has the leading axis [P]."""

    scenarios: Scenario
    scores: Array  # float32: the mean size of its advantages when it was last played
    played: Array  # int32: the number of that update, or -1


@dataclass(frozen=True, kw_only=True)
class Replay:
    """Prioritised level replay (Jiang, Grefenstette and Rocktäschel, 2021), by rank."""

    levels: Annotated[int, Whole(0, 2**20)] = 0
    replay_temperature: Annotated[float, Real(positive=True)] = 1.0
    replay_staleness: Annotated[float, Real(most=1)] = 0.3

    def __post_init__(self) -> None:
        check_fields(self)

    def start(self, source: Source, key: Array) -> Levels:
        scenarios = jax.vmap(source.scenario)(first_keys(key, self.levels))
        return Levels(scenarios, jnp.zeros(self.levels), jnp.full(self.levels, -1, np.int32))

    def pool(self, env: Env, levels: Levels, update: Any) -> Pool:
        """Levels that were never played rank first."""
        scores = jnp.where(levels.played < 0, jnp.inf, levels.scores)
        # Equal scores share a rank.
        ranks = (
            self.levels
            + 1
            - jnp.searchsorted(jnp.sort(scores), scores, side="right", method="sort")
        )
        by_score = jax.nn.softmax(-jnp.log(ranks) / self.replay_temperature)
        waited = (update - levels.played).astype(np.float32)
        mixed = self.replay_staleness
        return Pool(env, levels.scenarios, (1 - mixed) * by_score + mixed * waited / waited.sum())


def rescored(levels: Levels, seen: Experience, update: Array, axis_name: str | None) -> Levels:
    sizes = jnp.stack([jnp.abs(seen.advantage), jnp.ones_like(seen.advantage)], axis=-1)
    sums = jax.ops.segment_sum(sizes.reshape(-1, 2), seen.scenario_id.ravel(), len(levels.scores))
    totals, ticks = (jax.lax.psum(sums, axis_name) if axis_name else sums).T
    return levels.replace(
        scores=jnp.where(ticks > 0, totals / jnp.maximum(ticks, 1), levels.scores),
        played=jnp.where(ticks > 0, update, levels.played),
    )
