"""A rollout's state. Verifiers neither saves it nor shows it, so it may hold the hidden half."""

from typing import Any

import verifiers.v1 as vf
from pydantic import Field

from bdr_jax.text.game import Move, TextEpisode
from bdr_jax.text.notebook import Notebook
from bdr_jax.trajectories.environment import StoredEnv, scenario_from_dict, scenario_to_dict


class IncidentState(vf.State):
    """Plain data, since it travels to the tool server and back with every call."""

    environment: dict[str, Any] = Field(default_factory=dict)
    scenario: dict[str, Any] = Field(default_factory=dict)
    actions: list[int] = Field(default_factory=list)
    notebook: Notebook | None = None
    finished: bool = False

    def start(self, episode: TextEpisode) -> None:
        self.environment = episode.stored.to_dict()
        self.scenario = scenario_to_dict(episode.scenario)
        self.notebook = episode.notebook

    def episode(self) -> TextEpisode:
        stored = StoredEnv.from_dict(self.environment)
        episode = TextEpisode(stored, scenario_from_dict(self.scenario, stored))
        episode.notebook = self.notebook
        for action in self.actions:
            episode.game.step(action)
        return episode

    def play(self, reply: str | Move, cue: str = "") -> str:
        episode = self.episode()
        if isinstance(reply, str):
            episode.take_note(reply)
        episode.play(episode.read(reply) if isinstance(reply, str) else reply)
        self.actions, self.finished = episode.actions, episode.finished
        return episode.observation(cue)
