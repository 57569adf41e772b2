"""Makes a Verifiers task of any companion's episode."""

from abc import abstractmethod
from typing import Self, TypeVar

import verifiers.v1 as vf

from bdr_jax.companions.episode import Episode
from bdr_jax.llm.verifiers.harness import TurnData
from bdr_jax.llm.verifiers.loop import TakesTurns, unfinished_counts


class CompanionData(TurnData):
    """Traces save all of it, and it is enough to play the episode again."""

    version: int


class CompanionState(vf.State):
    # No tool server shares this state, so it can hold the live episode and need not be plain data.
    _episode: Episode


Data = TypeVar("Data", bound=CompanionData)


class CompanionTask(vf.Task[Data, CompanionState, vf.TaskConfig], TakesTurns):
    @abstractmethod
    def new_episode(self) -> Episode: ...

    @abstractmethod
    def reference_episode(self) -> Episode:
        """As the reference player leaves it."""

    def with_prompts(self) -> Self:
        episode = self.new_episode()
        return self.with_data(system_prompt=episode.rules, prompt=episode.opening())

    async def setup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        trace.state._episode = self.new_episode()

    def answer(self, state: CompanionState, reply: str) -> str | None:
        episode = state._episode
        episode.play(reply)
        return None if episode.finished else episode.observation()

    async def validate(self, runtime: vf.Runtime) -> bool:
        return self.reference_episode().reward() == 1

    @vf.reward
    async def reward(self, trace: vf.Trace) -> float:
        return trace.state._episode.reward()

    @vf.metric
    async def metrics(self, trace: vf.Trace) -> dict[str, float]:
        return trace.state._episode.metrics() | unfinished_counts(trace)
