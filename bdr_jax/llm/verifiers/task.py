"""One incident: where its scenario comes from, and how a rollout of it is scored."""

import functools
from collections.abc import Callable
from typing import Literal

import verifiers.v1 as vf

from bdr_jax.core.env import Env
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import NONE
from bdr_jax.errors import InputError
from bdr_jax.llm.verifiers.harness import TurnData
from bdr_jax.llm.verifiers.loop import TakesTurns, unfinished_counts
from bdr_jax.llm.verifiers.state import IncidentState
from bdr_jax.reference import oracle
from bdr_jax.scenarios.lookup import split_environments
from bdr_jax.scenarios.secret import load_secret
from bdr_jax.scenarios.splits import scenario_reader
from bdr_jax.text.game import Move, TextEpisode
from bdr_jax.text.replies import CUE

Mode = Literal["text", "tools"]
Reader = tuple[Env, Callable[[int], Scenario]]

CUES: dict[Mode, str] = {"text": CUE, "tools": ""}


class IncidentData(TurnData):
    """Traces save all of it. Without the secret, it does not lead to a `hidden` scenario."""

    mode: Mode
    tier: str | None
    split: str
    seed: int
    observation: str
    notebook: int | None
    secret_fingerprint: str | None
    scenario_id: str
    episode: int
    family: str
    versions: dict[str, int]


@functools.lru_cache(maxsize=8)
def readers(
    tier: str | None, split: str, seed: int, observation: str, secret_fingerprint: str | None
) -> dict[str, Reader]:
    """By `scenario_id`, which is empty for a generated tier."""
    secret = load_secret() if split == "hidden" else None
    if secret and secret.fingerprint != secret_fingerprint:
        raise InputError("secret: this task was made with another secret than the one here")
    return {
        getattr(env, "scenario_id", ""): (env, scenario_reader(env, split, seed, secret))
        for env in split_environments(tier, split, observation)
    }


class IncidentTask(vf.Task[IncidentData, IncidentState, vf.TaskConfig], TakesTurns):
    async def setup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        trace.state.start(self._new_episode())

    def answer(self, state: IncidentState, reply: str) -> str | None:
        move = reply if self.data.mode == "text" else Move(NONE, "the reply calls no tool")
        observation = state.play(move, CUES[self.data.mode])
        if state.finished:
            return None
        if not self.data.forgets:
            return observation
        briefing = state.episode().briefing
        is_kept = briefing in (self.data.system_prompt or "")
        return observation if is_kept else f"{briefing}\n\n{observation}"

    async def validate(self, runtime: vf.Runtime) -> bool:
        """The Oracle's plan, played as text, must win."""
        episode = self._new_episode()
        for action in oracle.plan(episode.stored.for_reference(), episode.scenario):
            episode.play(episode.read(f"Action: {episode.names.action(action)}"))
        return episode.verdict().success

    @vf.stop
    async def incident_over(self, trace: vf.Trace) -> bool:
        # Under another harness a bad call never reaches the game, and so takes no tick.
        deadline = trace.state.scenario["public"]["terms"]["deadline"]
        return trace.state.finished or trace.num_turns >= deadline

    @vf.reward
    async def verdict(self, trace: vf.Trace) -> float:
        return float(trace.state.episode().verdict().success)

    @vf.metric
    async def report(self, trace: vf.Trace) -> dict[str, float]:
        episode = trace.state.episode()
        trace.info["report"] = report = episode.verdict().report
        numbers = {name: float(v) for name, v in report.items() if not isinstance(v, str)}
        if episode.notebook:
            numbers["invalid_edits"] = episode.notebook.invalid_edits
        return numbers | episode.rates() | unfinished_counts(trace)

    def _new_episode(self) -> TextEpisode:
        data = self.data
        source = readers(
            data.tier, data.split, data.seed, data.observation, data.secret_fingerprint
        )
        env, read = source[data.scenario_id]
        return TextEpisode.of(env, read(data.episode), data.notebook)
