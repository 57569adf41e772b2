"""Plays every attempt of a sweep against an endpoint, several at a time."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.evaluation.external_agents import Attempt
from bdr_jax.llm.answers import EndpointError
from bdr_jax.llm.conversation import Conversation
from bdr_jax.llm.endpoint import LONGEST_PAUSE, Endpoint
from bdr_jax.text.replies import MAX_REPLY, UNFINISHED
from bdr_jax.versions import TEXT

# Before any request has succeeded, these mean a wrong setting and not a passing fault.
_MISCONFIGURED = {
    "connection": "base_url: nothing answers there",
    "http_401": "the endpoint wants another key; see --api-key-var",
    "http_403": "the endpoint refuses this key; see --api-key-var",
    "http_404": "the endpoint knows no such model or path; most base URLs end in /v1",
    "http_402": "the endpoint wants payment",
    "quota": "the account has no quota left",
}

# Tokens. Any turn adds more, while a prompt that has lost its oldest turn may still gain a few.
_LEAST_GROWTH = 16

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
    text_version: int = TEXT.current  # A score is of one version, so a sweep goes on in its own.


@dataclass
class Caller:
    endpoint: Endpoint
    request: dict[str, Any]  # All but the messages.
    concurrency: int
    start: Callable[[Who, int], Conversation]  # It takes the version of the text.
    journal: Journal
    on_attempt: Callable[[], None]
    _has_played: bool = False  # In this sweep, or in the one that it resumes.
    _told: set[str] = field(default_factory=set)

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
        self._has_played = any("reply" in line for e in self.journal.earlier.values() for line in e)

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
        conversation = self.start(who, self.journal.text_version)
        lines = self.journal.earlier.pop(who, [])
        episode = conversation.episode
        for line in lines:
            _play_again(conversation, line)

        def keep(line: Line) -> None:
            self.journal.write(who._asdict() | line)
            lines.append({k: v for k, v in line.items() if k not in ("observation", "reply")})
            self._warn_early(who, line, _stalled_prompts(lines, conversation))

        try:
            while not episode.finished:
                await self._take_turn(who, conversation, keep)
        except EndpointError as error:
            self._stop_if_misconfigured(error)
            _tell(who, episode.game.tick, f"gave up: {error}")
        reasons = [line.get("finish_reason") for line in lines]
        return Attempt(
            episode.actions,
            conversation.interventions,
            sum(line.get("prompt_tokens", 0) for line in lines),
            sum(line.get("completion_tokens", 0) for line in lines),
            reasons.count("length"),
            reasons.count("content_filter"),
            _stalled_prompts(lines, conversation),
            [line["failure"] for line in lines if "failure" in line],
        )

    def _stop_if_misconfigured(self, error: EndpointError) -> None:
        if self.endpoint.answers:
            return
        if error.kind in _MISCONFIGURED:
            raise InputError(f"{_MISCONFIGURED[error.kind]} ({error})") from None
        # On a resume, the first request may be the one that outgrew the context before.
        is_refusal = error.kind.startswith("http_") and not error.may_pass
        if (is_refusal or error.kind in ("malformed", "provider")) and not self._has_played:
            raise InputError(f"the endpoint gives no completion ({error})") from None

    def _warn_early(self, who: Who, line: Line, stalled_prompts: int) -> None:
        """Once for each cause, while the user can still stop a sweep that costs money."""
        reason, causes = line.get("finish_reason", ""), []
        if reason in UNFINISHED:
            causes.append(f"a reply was stopped by {UNFINISHED[reason].stopped_by}")
        elif reason not in ("", "stop", "tool_calls"):
            causes.append(f"a reply with the unknown finish_reason {reason!r} was taken as whole")
        if stalled_prompts:
            causes.append("the prompt has stopped growing, so the endpoint seems to drop turns")
        for cause in sorted(set(causes) - self._told):
            self._told.add(cause)
            _tell(who, line["turn"], f"warning: {cause}")

    async def _take_turn(
        self, who: Who, conversation: Conversation, keep: Callable[[Line], None]
    ) -> None:
        turn, news = conversation.episode.game.tick, conversation.news

        def on_failure(error: EndpointError) -> None:
            keep({"turn": turn, "failure": error.kind, "detail": str(error)})
            if error.may_pass and error.pause > LONGEST_PAUSE:
                _tell(who, turn, f"the endpoint asks for a pause of {error.pause:.0f} s")

        request = self.request | {"messages": conversation.messages()}
        completion = await self.endpoint.complete(request, on_failure)
        reply = completion.text[: MAX_REPLY + 1]  # Any longer one is refused in the same words.
        intervention = conversation.play(reply, completion.finish_reason)
        keep(
            {
                "turn": turn,
                "observation": news,
                "reply": reply,
                "finish_reason": completion.finish_reason,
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
    conversation.play(line["reply"], line.get("finish_reason", ""))


def _stalled_prompts(lines: list[Line], conversation: Conversation) -> int:
    """Until the history is full, each prompt holds the last, so it must count more tokens."""
    counts = [line["prompt_tokens"] for line in lines if "prompt_tokens" in line]
    history, stalled, highest = conversation.history, 0, 0
    for turn, count in enumerate(counts[: None if history is None else history + 1]):
        if turn in conversation.shrinking_turns:
            highest = 0
        stalled += highest > 0 and 0 < count < highest + _LEAST_GROWTH
        highest = max(highest, count)
    return stalled


def _tell(who: Who, tick: int, what: str) -> None:
    value = "" if who.value is None else f" at {who.value:g}"
    place = f"{who.scenario_id or 'episode'} {who.episode}.{who.attempt}{value}"
    print(ascii(f"{who.agent}: {place}, tick {tick}: {what}")[1:-1], file=sys.stderr)
