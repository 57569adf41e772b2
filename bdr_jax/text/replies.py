"""What every task does with a reply before it looks for an action or an edit in it."""

import json
import re
from typing import Any

from bdr_jax.versions import TEXT

MAX_REPLY = 200_000  # Characters, reasoning included.
MAX_STATEMENT = 500
CUE = "\nAction:"  # Ends an observation that wants a reply in text.
NO_ACTION = "the reply gives no action; end it with a line `Action: ...`"
FENCE = re.compile(r"```(?:[\w-]{0,20}[ \t]{0,9}(?=\n(?!```)))?")
_MAX_OBJECTS = 100
_MAX_SHOWN = 4000

Statement = str | dict[str, Any]

_TAGS = "think|thinking|reasoning"
# How reasoning starts and ends, by the version of the text.
_REASONING = {
    1: (rf"<(?:{_TAGS})>", rf"</(?:{_TAGS})>"),
    2: (
        rf"<(?:{_TAGS}|thought)>|\[think\]|<\|channel\|>analysis",
        rf"</(?:{_TAGS}|thought)>|\[/think\]|<\|channel\|>final<\|message\|>",
    ),
}
_SPECIAL_TOKEN = re.compile(r"<\|\w{1,20}\|>|</s>|<end_of_turn>")
_OBJECT_STARTS = re.compile(r'\{\s{0,99}"')


class Unclear(ValueError):
    """A reply gives no single action. The message is the reason, for the player."""


class Unfinished(str):
    """Stands for a reply that the endpoint stopped. It is empty, so no part of one is played."""

    def __new__(cls, stopped_by: str) -> "Unfinished":
        return super().__new__(cls)

    def __init__(self, stopped_by: str) -> None:
        self.stopped_by = stopped_by


# By the endpoint's `finish_reason`.
UNFINISHED = {
    "length": Unfinished("the token limit"),
    "content_filter": Unfinished("a content filter"),
}


def json_objects(reply: str, version: int = TEXT.current) -> list[dict[str, Any]]:
    """Those outside the reasoning, with their keys in lower case. Raises `Unclear`."""
    return split_objects(without_reasoning(reply, version))[1]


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


def without_reasoning(reply: str, version: int = TEXT.current) -> str:
    """Raises `Unclear` if the reply is oversized, or if nothing is left of it."""
    if isinstance(reply, Unfinished):
        raise Unclear(f"the reply was stopped by {reply.stopped_by}")
    if len(reply) > MAX_REPLY:
        raise Unclear(f"the reply is over {MAX_REPLY:,} characters long")
    starts, ends = _REASONING[version]
    answer = re.split(ends, reply, flags=re.IGNORECASE)[-1].replace("\r\n", "\n")
    if re.search(starts, answer, re.IGNORECASE):
        raise Unclear("the reply ends in the middle of its reasoning")
    if version > 1:
        answer = _SPECIAL_TOKEN.sub("", answer)
    if not answer.strip():
        raise Unclear("the reply is empty")
    return answer


def split_objects(text: str) -> tuple[list[str], list[dict[str, Any]]]:
    """The texts before, between and after the JSON objects, and those objects."""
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
        kept.append(text[position:start])
        objects.append(found)
        position = end
    return [*kept, text[position:]], objects


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {key.strip().lower(): value for key, value in pairs}
    if len(members) < len(pairs):
        raise Unclear("a key appears twice in the reply's JSON")
    return members
