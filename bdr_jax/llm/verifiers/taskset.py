"""Lists the incidents of a split, with the families taking turns."""

import itertools
from collections.abc import Iterator
from typing import Literal

import verifiers.v1 as vf
from pydantic import Field, model_validator

from bdr_jax.core.tables import Family
from bdr_jax.llm.guardrail.playbook import playbook
from bdr_jax.llm.verifiers.task import CUES, IncidentData, IncidentTask, Mode, Reader, readers
from bdr_jax.llm.verifiers.tools import IncidentToolset, ToolsConfig
from bdr_jax.scenarios.lookup import split_environments
from bdr_jax.scenarios.secret import load_secret
from bdr_jax.scenarios.splits import MAX_SEED, drawer
from bdr_jax.text import rules
from bdr_jax.text.game import TextEpisode
from bdr_jax.versions import GENERATOR, RULES, TEXT

DEFAULT_SIZE = 30


class IncidentConfig(vf.TasksetConfig):
    mode: Mode = "text"
    """Whether the model acts by text turns or by tool calls."""
    tier: str | None = None
    """A tier, a public scenario, a config file or a scenario file. Default: hard."""
    split: Literal["train", "validation", "test", "shifted", "hidden", "public"] = "test"
    size: int | None = Field(None, ge=1)
    """How many tasks. Default: 30, or each named scenario once."""
    seed: int = Field(0, ge=0, le=MAX_SEED)
    """Seeds the train split."""
    observation: Literal["ledger", "stream"] = "ledger"
    notebook: int | None = Field(None, ge=1)
    """Give the model a notebook of so many characters, and no earlier turn."""
    playbook: bool = False
    """Add the baseline's advice to the rules."""

    @property
    def forgets(self) -> bool:
        return self.notebook is not None

    @model_validator(mode="after")
    def _can_be_drawn(self) -> "IncidentConfig":
        """Here, the commands report a mistake without a traceback."""
        if self.forgets and self.mode != "text":
            raise ValueError("notebook: it needs the mode text")
        drawer(split_environments(self.tier, self.split, self.observation)[0], self.split)
        return self


class IncidentTaskset(vf.Taskset[IncidentTask, IncidentConfig]):
    @classmethod
    def toolsets(cls, config: IncidentConfig) -> list[vf.Toolset]:
        if config.mode != "tools":
            return []
        envs = split_environments(config.tier, config.split, config.observation)
        sensors = {name for env in envs for name in env.config.sensors.active}
        mechanisms = {name for env in envs for name in env.config.mechanisms.names}
        tools = ToolsConfig(sensors=tuple(sorted(sensors)), mechanisms=tuple(sorted(mechanisms)))
        return [IncidentToolset(tools)]

    def load(self) -> Iterator[IncidentTask]:
        config = self.config
        fingerprint = load_secret().fingerprint if config.split == "hidden" else None
        sources = readers(config.tier, config.split, config.seed, config.observation, fingerprint)
        if "" in sources:
            order, size = _by_family(sources[""]), DEFAULT_SIZE
        else:
            order, size = ((name, i) for i in itertools.count() for name in sources), len(sources)
        versions = {"rules": RULES.current, "generator": GENERATOR.current, "text": TEXT.current}
        for scenario_id, index in itertools.islice(order, config.size or size):
            env, read = sources[scenario_id]
            episode = TextEpisode.of(env, read(index), config.notebook)
            # A user's own system prompt replaces ours, which holds the briefing.
            opening = f"{episode.briefing}\n\n" if config.system_prompt else ""
            data = IncidentData(
                **config.model_dump(include={"mode", "tier", "split", "seed", "observation"}),
                notebook=config.notebook,
                forgets=config.forgets,
                name=f"{scenario_id or config.split}-{index}",
                system_prompt=self._system_prompt(episode),
                prompt=opening + episode.observation(CUES[config.mode]),
                secret_fingerprint=fingerprint,
                scenario_id=scenario_id,
                episode=index,
                family=Family(int(episode.scenario.labels.family)).label,
                versions=versions,
            )
            yield IncidentTask(data, config.task)

    def _system_prompt(self, episode: TextEpisode) -> str:
        with_tools = episode.rules_with(rules.REPLY_WITH_TOOLS)
        told = episode.rules if self.config.mode == "text" else with_tools
        advice = [playbook(episode.game.world.mechanisms)] * self.config.playbook
        return "\n\n".join([told, *advice, episode.briefing])


def _by_family(source: Reader) -> Iterator[tuple[str, int]]:
    """The next episode of each family in turn, so that every first part of the list is balanced."""
    env, read = source

    def episodes_of(family: Family) -> Iterator[int]:
        return (i for i in itertools.count() if read(i).labels.family == family)

    drawn = [episodes_of(family) for family in Family if env.config.family_weights[family]]
    return (("", next(episodes)) for episodes in itertools.cycle(drawn))
