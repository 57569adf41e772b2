"""`shadow-state` for Verifiers."""

import secrets
from collections.abc import Iterator
from typing import ClassVar

import verifiers.v1 as vf
from pydantic import Field, field_validator

from bdr_jax.companions.shadow_state import VERSION, players
from bdr_jax.companions.shadow_state.episode import HORIZON, MAX_CHARS, NOISE_RATIO, ShadowEpisode
from bdr_jax.companions.shadow_state.log import LEAST_CHARS
from bdr_jax.companions.task import CompanionData, CompanionTask

_MOST_LINES = 100_000  # A log is held in memory whole.


class ShadowStateConfig(vf.TasksetConfig):
    forgets: ClassVar[bool] = True

    max_chars: int = Field(MAX_CHARS, ge=LEAST_CHARS)
    """The size of the notebook."""
    noise_ratio: float = Field(NOISE_RATIO, ge=0, le=1)
    """The chance that a line is noise."""
    horizon: int = Field(HORIZON, ge=1, le=_MOST_LINES)
    """The lines of a log. Each takes one request."""
    seed: int | None = Field(None, validate_default=True)
    """Default: a new one for each run."""
    num_samples: int = Field(20, ge=1)
    """How many logs."""

    @field_validator("seed")
    @classmethod
    def _drawn_once(cls, seed: int | None) -> int:
        """Here, so that the run's saved config has it, and a resumed run gets the same logs."""
        return secrets.randbelow(2**31) if seed is None else seed


class ShadowStateData(CompanionData):
    seed: int
    episode: int
    max_chars: int
    noise_ratio: float
    horizon: int


class ShadowStateTask(CompanionTask[ShadowStateData]):
    def new_episode(self) -> ShadowEpisode:
        data = self.data
        return ShadowEpisode.drawn(
            data.seed, data.episode, data.max_chars, data.noise_ratio, data.horizon
        )

    def reference_episode(self) -> ShadowEpisode:
        return self.new_episode().read_by(players.reference)


class ShadowStateTaskset(vf.Taskset[ShadowStateTask, ShadowStateConfig]):
    def load(self) -> Iterator[ShadowStateTask]:
        config = self.config
        for episode in range(config.num_samples):
            data = ShadowStateData(
                **config.model_dump(include={"seed", "max_chars", "noise_ratio", "horizon"}),
                name=f"log-{episode}",
                episode=episode,
                forgets=config.forgets,
                version=VERSION,
            )
            yield ShadowStateTask(data, config.task).with_prompts()
