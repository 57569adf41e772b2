"""Plays every attempt of a sweep against an endpoint, several at a time."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from bdr_jax.errors import InputError
from bdr_jax.evaluation.external_agents import Attempt, Attempts, Case, Cases
from bdr_jax.llm.conversation import Conversation
from bdr_jax.llm.endpoint import Endpoint, EndpointError
from bdr_jax.llm.guardrail.loops import Guardrail
from bdr_jax.llm.journal import Journal, Line, Who, open_journal
from bdr_jax.llm.model import GUARDED, LanguageModel
from bdr_jax.text.episode import TextEpisode
from bdr_jax.text.replies import MAX_REPLY

# Before any request has succeeded, these mean a wrong setting and not a passing fault.
_MISCONFIGURED = {
    "connection": "base_url: nothing answers there",
    "http_401": "the endpoint wants another key; see --api-key-var",
    "http_403": "the endpoint refuses this key; see --api-key-var",
    "http_404": "the endpoint knows no such model or path; most base URLs end in /v1",
}


def play_cases(
    model: LanguageModel,
    cases: Cases,
    about: dict[str, Any],
    overwrite: bool,
    on_attempt: Callable[[], None],
) -> Attempts:
    endpoint = Endpoint(model.base_url, model._key(), model.timeout, model.retries)
    with open_journal(model.journal, about | model._settings(), model.resume, overwrite) as journal:
        plays = [
            Who(arm, *case, attempt)
            for attempt in range(model.attempts)
            for case in cases
            for arm in model._arms()
        ]
        caller = _Caller(model, cases, endpoint, journal, on_attempt)
        played = _run_apart(caller.play_all(plays))
    return {
        (arm, case): [played[Who(arm, *case, attempt)] for attempt in range(model.attempts)]
        for arm in model._arms()
        for case in cases
    }


@dataclass
class _Caller:
    model: LanguageModel
    cases: Cases
    endpoint: Endpoint
    journal: Journal
    on_attempt: Callable[[], None]
    has_answered: bool = False

    async def play_all(self, plays: list[Who]) -> dict[Who, Attempt]:
        played, waiting = dict[Who, Attempt](), iter(plays)

        async def work() -> None:
            for who in waiting:
                played[who] = await self._play(who)
                self.on_attempt()

        try:
            async with self.endpoint, asyncio.TaskGroup() as workers:
                for _ in range(min(self.model.concurrency, len(plays))):
                    workers.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return played

    async def _play(self, who: Who) -> Attempt:
        env, scenario = self.cases[Case(who.scenario_id, who.episode, who.value)]
        episode = TextEpisode.of(env, scenario, self.model.notebook)
        guardrail = Guardrail(self.model.max_interventions) if who.agent == GUARDED else None
        conversation = Conversation(episode, self.model.history, guardrail)
        lines = self.journal.earlier.pop(who, [])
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
        model, turn, news = self.model, conversation.episode.game.tick, conversation.news
        sampling = {"max_tokens": model.max_tokens, "temperature": model.temperature}
        request: dict[str, Any] = {"model": model.model, "messages": conversation.messages()}
        request |= {name: value for name, value in sampling.items() if value is not None}
        completion = await self.endpoint.complete(
            request, lambda error: keep({"turn": turn, "failure": error.kind, "detail": str(error)})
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


def _run_apart(work: Coroutine[Any, Any, dict[Who, Attempt]]) -> dict[Who, Attempt]:
    """In a thread of its own, since a notebook already runs an event loop in this one."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def run() -> dict[Who, Attempt]:
        with runner:
            return loop.run_until_complete(task)

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(run).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
