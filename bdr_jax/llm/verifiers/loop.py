"""The loop of any task that is played in turns: the model replies, and the task answers."""

from abc import ABC, abstractmethod
from typing import Any

import verifiers.v1 as vf
from pydantic import model_validator

from bdr_jax.llm.verifiers.harness import FILTERED_TURNS, ChatHarness
from bdr_jax.text.replies import UNFINISHED


class TakesTurns(ABC):
    """What `TurnEnv` asks of a task."""

    @abstractmethod
    def answer(self, state: Any, reply: str) -> str | None:
        """Plays a reply in the rollout's state, and gives the next message, or None at the end."""


class TurnEnvConfig(vf.EnvConfig):
    # The library's default is a hosted sandbox. Our harness runs no program, so it needs none.
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())

    @model_validator(mode="after")
    def _harness_can_forget(self) -> "TurnEnvConfig":
        """Any other harness sends the whole chat, which would get round a notebook unnoticed."""
        harness, forgets = self.agent.harness, getattr(self.taskset, "forgets", False)
        if forgets and harness and not isinstance(vf.load_harness(harness), ChatHarness):
            raise ValueError(
                f"the harness {harness.id} sends earlier turns, which a task with a notebook "
                "forbids; leave out --env.agent.harness.id"
            )
        return self


class TurnEnv(vf.Env[TurnEnvConfig]):
    async def run(self, task: vf.Task, agents: vf.Agents) -> None:
        assert isinstance(task, TakesTurns)
        async with agents.agent.interaction(task) as chat:
            segment = await chat.turn()
            while not segment.terminated and not _cut_short(segment, chat.trace):
                # A tool call replaces the state, so it is looked up every time.
                message = task.answer(chat.trace.state, _whole_reply(segment, chat.trace))
                if message is None:
                    break
                segment = await chat.turn(message)


def unfinished_counts(trace: vf.Trace) -> dict[str, float]:
    return {
        "cut_replies": sum(call.finish_reason == "length" for call in trace.calls),
        "filtered_replies": len(trace.info.get(FILTERED_TURNS, ())),
    }


def _whole_reply(segment: vf.Segment, trace: vf.Trace) -> str:
    if trace.num_turns in trace.info.get(FILTERED_TURNS, ()):
        return UNFINISHED["content_filter"]
    reasons = [call.finish_reason for call in trace.calls if call.error is None]
    return UNFINISHED["length"] if reasons[-1:] == ["length"] else segment.last_reply


def _cut_short(segment: vf.Segment, trace: vf.Trace) -> bool:
    """The rollout was stopped among tool calls, so there is no reply to play."""
    last = segment.messages[-1]
    return trace.stop_condition is not None and (last.role == "tool" or bool(last.tool_calls))
