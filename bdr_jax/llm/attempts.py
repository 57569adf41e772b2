"""Plays every attempt of a sweep against an endpoint, several at a time."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.evaluation.external_agents import Attempt
from bdr_jax.llm.conversation import Conversation
from bdr_jax.llm.endpoint import Endpoint, EndpointError
from bdr_jax.text.replies import MAX_REPLY

# Before any request has succeeded, these mean a wrong setting and not a passing fault.
_MISCONFIGURED = {
    "connection": "base_url: nothing answers there",
    "http_401": "the endpoint wants another key; see --api-key-var",
    "http_403": "the endpoint refuses this key; see --api-key-var",
    "http_404": "the endpoint knows no such model or path; most base URLs end in /v1",
}

Line = dict[str, Any]  # Of a journal.


class Who(NamedTuple):
    """Names one attempt."""

    agent: str
    scenario_id: str
    episode: int
    value: float | None
    attempt: int


@dataclass
class Journal:
    """By default it keeps nothing."""

    write: Callable[[Line], None] = lambda line: None
    earlier: dict[Who, list[Line]] = field(default_factory=dict)


@dataclass
class Caller:
    endpoint: Endpoint
    request: dict[str, Any]  # All but the messages.
    concurrency: int
    start: Callable[[Who], Conversation]
    journal: Journal
    on_attempt: Callable[[], None]
    has_answered: bool = False

    def play(self, plays: list[Who]) -> dict[Who, Attempt]:
        """In a thread of its own, since a notebook already runs an event loop in this one."""
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        loop = runner.get_loop()
        task = loop.create_task(self._play_all(plays))

        def run() -> dict[Who, Attempt]:
            with runner:
                return loop.run_until_complete(task)

        with ThreadPoolExecutor(1) as pool:
            try:
                return pool.submit(run).result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                raise

    async def _play_all(self, plays: list[Who]) -> dict[Who, Attempt]:
        played, waiting = dict[Who, Attempt](), iter(plays)

        async def work() -> None:
            for who in waiting:
                played[who] = await self._play(who)
                self.on_attempt()

        try:
            async with self.endpoint, asyncio.TaskGroup() as workers:
                for _ in range(min(self.concurrency, len(plays))):
                    workers.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return played

    async def _play(self, who: Who) -> Attempt:
        conversation, lines = self.start(who), self.journal.earlier.pop(who, [])
        episode = conversation.episode
        for line in lines:
            _play_again(conversation, line)

        def keep(line: Line) -> None:
            self.journal.write(who._asdict() | line)
            lines.append({k: v for k, v in line.items() if k not in ("observation", "reply")})

        try:
            while not episode.finished:
                await self._take_turn(who, conversation, keep)
        except EndpointError as error:
            if error.kind in _MISCONFIGURED and not self.has_answered:
                raise InputError(f"{_MISCONFIGURED[error.kind]} ({error})") from None
            _tell(who, episode.game.tick, f"gave up: {error}")
        return Attempt(
            episode.actions,
            conversation.interventions,
            sum(line.get("prompt_tokens", 0) for line in lines),
            sum(line.get("completion_tokens", 0) for line in lines),
            [line["failure"] for line in lines if "failure" in line],
        )

    async def _take_turn(
        self, who: Who, conversation: Conversation, keep: Callable[[Line], None]
    ) -> None:
        turn, news = conversation.episode.game.tick, conversation.news
        completion = await self.endpoint.complete(
            self.request | {"messages": conversation.messages()},
            lambda error: keep({"turn": turn, "failure": error.kind, "detail": str(error)}),
        )
        self.has_answered = True
        reply = completion.text[: MAX_REPLY + 1]  # Any longer one is refused in the same words.
        intervention = conversation.play(reply)
        keep(
            {
                "turn": turn,
                "observation": news,
                "reply": reply,
                "intervention": intervention,
                "prompt_tokens": completion.prompt_tokens,
                "completion_tokens": completion.completion_tokens,
            }
        )
        if intervention:
            _tell(who, turn, intervention)


def _play_again(conversation: Conversation, line: Line) -> None:
    if "failure" in line:
        return
    if conversation.episode.finished or line["observation"] != conversation.news:
        raise InputError(
            f"{line['place']}: the game did not say this here; "
            "the journal was edited, or is of other scenarios"
        )
    conversation.play(line["reply"])


def _tell(who: Who, tick: int, what: str) -> None:
    value = "" if who.value is None else f" at {who.value:g}"
    place = f"{who.scenario_id or 'episode'} {who.episode}.{who.attempt}{value}"
    print(ascii(f"{who.agent}: {place}, tick {tick}: {what}")[1:-1], file=sys.stderr)
