"""`babyai-text` for Verifiers.

Verifiers reports any failed import as an unknown taskset. So whatever needs `minigrid` is
imported late, and the config says how to install it.
"""

from collections.abc import Iterator

import verifiers.v1 as vf
from pydantic import Field, model_validator

from bdr_jax.companions.babyai_text import VERSION, levels
from bdr_jax.companions.episode import Episode
from bdr_jax.companions.task import CompanionData, CompanionTask


class BabyAITextConfig(vf.TasksetConfig):
    split: levels.Split = "train"
    """Three seeds of each of the 28 families, the fourth, or all four."""
    base_seed: int = Field(levels.BASE_SEED, ge=0)
    """The first of the four seeds."""
    max_turns: int = Field(levels.MAX_TURNS, ge=1)

    @model_validator(mode="after")
    def _can_be_played(self) -> "BabyAITextConfig":
        levels.check_minigrid()
        return self


class BabyAITextData(CompanionData):
    family: str
    seed: int
    max_turns: int


class BabyAITextTask(CompanionTask[BabyAITextData]):
    def new_episode(self) -> Episode:
        from bdr_jax.companions.babyai_text.episode import BabyAIEpisode

        return BabyAIEpisode(self.data.family, self.data.seed, self.data.max_turns)

    def reference_episode(self) -> Episode:
        """Whether the mission can be done, however low the task's limit on turns is."""
        from bdr_jax.companions.babyai_text.episode import BabyAIEpisode
        from bdr_jax.companions.babyai_text.expert import ENOUGH_TURNS, expert

        return BabyAIEpisode(self.data.family, self.data.seed, ENOUGH_TURNS).played_by(expert)


class BabyAITextTaskset(vf.Taskset[BabyAITextTask, BabyAITextConfig]):
    def load(self) -> Iterator[BabyAITextTask]:
        config = self.config
        for family, seed in levels.episodes_of(config.split, config.base_seed):
            data = BabyAITextData(
                name=f"{family}-{seed}",
                family=family,
                seed=seed,
                max_turns=config.max_turns,
                version=VERSION,
            )
            yield BabyAITextTask(data, config.task).with_prompts()
