"""Finds where a reply states its action, whatever the task. It never guesses."""

import json
import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

MAX_REPLY = 200_000  # Characters, reasoning included.
CUE = "\nAction:"  # Ends an observation that wants a reply in text.
_MAX_STATEMENT = 500
_MAX_OBJECTS = 100
_MAX_SHOWN = 4000

Action = TypeVar("Action", bound=Hashable)
Statement = str | dict[str, Any]

_THINKING_ENDS = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_THINKING_STARTS = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_OBJECT_STARTS = re.compile(r'\{\s{0,99}"')
_FENCE = re.compile(r"```(?:[\w-]{0,20}[ \t]{0,9}(?=\n(?!```)))?")
_SEPARATE_INPUT = re.compile(r"\n[ \t]{0,9}action input:[ \t]{0,9}(.*)", re.IGNORECASE)
_TAGGED = re.compile(rf"<action>([^<]{{0,{_MAX_STATEMENT}}})</action>", re.IGNORECASE)
# At the start of a line or a sentence, so that "my last action: ..." is no command.
_MARKED = re.compile(
    r"(?:^|[.!?] )[ \t>#*_`-]{0,12}(?:(?:my|next|final|chosen) ){0,2}action[*_`]{0,3} ?:"
    r"(?:\*\*|__)?\s{0,99}(.*)",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_ENDS = re.compile(r"[.!?]\s")


class Unclear(ValueError):
    """A reply gives no single action. The message is the reason, for the player."""


def read_action(reply: str, read: Callable[[Statement], Action | None]) -> Action:
    """The one action in a reply.

    `read` turns a line or a JSON object into an action. It gives None for what is no attempt at
    one, and raises `Unclear` for a failed attempt. What the reply marks as its action outranks
    bare lines, which may be part of its reasoning.
    """
    text, objects = _split_objects(_SEPARATE_INPUT.sub(r"(\1)", without_reasoning(reply)))
    text = _FENCE.sub("\n", text)
    marked = [*_TAGGED.findall(text), *_MARKED.findall(_TAGGED.sub("", text))]
    actions = {read(found) for found in objects} - {None}
    for line in filter(None, map(_undecorated, marked)):
        action = _read_line(line, read)
        if action is None:
            raise Unclear(f"{quoted(line)} is not an action")
        actions.add(action)
    actions = actions or _bare_actions(text, read)
    if len(actions) > 1:
        raise Unclear(f"the reply gives {len(actions)} different actions; give one")
    action = actions.pop() if actions else None
    if action is None:
        raise Unclear("the reply gives no action; end it with a line `Action: ...`")
    return action


def json_objects(reply: str) -> list[dict[str, Any]]:
    """Those outside the reasoning, with their keys in lower case. Raises `Unclear`."""
    return _split_objects(without_reasoning(reply))[1]


def quoted(text: object) -> str:
    """A player's words as one short line of ASCII, safe to show anywhere."""
    text = str(text)
    return json.dumps(text if len(text) <= 60 else text[:57] + "...")


def clipped(reply: str) -> str:
    """A reply as later turns show it, so that one huge reply cannot fill the context."""
    half = _MAX_SHOWN // 2
    if len(reply) > _MAX_SHOWN:
        return f"{reply[:half]}\n[...]\n{reply[-half:]}"
    return reply if reply.strip() else "[empty]"  # Some endpoints refuse an empty message.


def without_reasoning(reply: str) -> str:
    """Raises `Unclear` if the reply is oversized, or if nothing is left of it."""
    if len(reply) > MAX_REPLY:
        raise Unclear(f"the reply is over {MAX_REPLY:,} characters long")
    answer = _THINKING_ENDS.split(reply)[-1].replace("\r\n", "\n")
    if _THINKING_STARTS.search(answer):
        raise Unclear("the reply ends in the middle of its reasoning")
    if not answer.strip():
        raise Unclear("the reply is empty")
    return answer


def _split_objects(text: str) -> tuple[str, list[dict[str, Any]]]:
    """The text without its JSON objects, and those objects."""
    decoder, kept, objects, position = json.JSONDecoder(object_pairs_hook=_distinct), [], [], 0
    for count, start in enumerate(match.start() for match in _OBJECT_STARTS.finditer(text)):
        if count >= _MAX_OBJECTS:
            raise Unclear("the reply holds too many JSON objects")
        if start < position:
            continue
        try:
            found, end = decoder.raw_decode(text, start)
        except Unclear:
            raise
        except (ValueError, RecursionError):
            continue
        if text[start - 1 : start] == "(":  # The argument of a call, and so part of its line.
            continue
        kept.append(text[position:start] + "{}")
        objects.append(found)
        position = end
    return "".join([*kept, text[position:]]), objects


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {key.strip().lower(): value for key, value in pairs}
    if len(members) < len(pairs):
        raise Unclear("a key appears twice in the reply's JSON")
    return members


def _bare_actions(text: str, read: Callable[[Statement], Action | None]) -> set[Action | None]:
    """Lines that are an action and nothing else, and likewise the last sentence."""
    *earlier, last = [line for line in map(_undecorated, text.split("\n")) if line] or [""]
    actions: set[Action | None] = set()
    for line in earlier:
        with suppress(Unclear):  # A sentence of reasoning can start like an action.
            actions.add(_read_line(line, read))
    failed = None
    for line in (last, _undecorated(_SENTENCE_ENDS.split(last)[-1])):
        try:
            actions.add(_read_line(line, read))
        except Unclear as error:
            failed = failed or error
    actions.discard(None)
    if failed and not actions:
        raise failed
    return actions


def _read_line(line: str, read: Callable[[Statement], Action | None]) -> Action | None:
    return read(line) if len(line) <= _MAX_STATEMENT else None


def _undecorated(line: str) -> str:
    """Without the marks of Markdown, and without the place of a JSON object."""
    line = line.strip().removesuffix("{}").strip(" \t*`$>")
    for closing in ("`.", "**."):
        line = line.removesuffix(closing)
    quoted_whole = len(line) > 1 and line[0] == line[-1] and line[0] in "\"'"
    return line[1:-1] if quoted_whole else line
