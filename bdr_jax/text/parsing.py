"""Reads one of the game's actions from a reply."""

import functools
import re
from collections.abc import Iterator
from contextlib import suppress

from bdr_jax.core.tables import Verb
from bdr_jax.printing import JOINERS
from bdr_jax.text.calls import ANY_VERB, CALL, read_call, read_object
from bdr_jax.text.names import Names
from bdr_jax.text.replies import Statement, Unclear
from bdr_jax.text.statements import Grammar

_NOT_ENGLISH = "|".join(verb.label.replace("_", r"\\?_") for verb in Verb if "_" in verb.label)
_NAMED = re.compile(rf"\b(?:{ANY_VERB})\(|\b(?:{_NOT_ENGLISH})\b", re.IGNORECASE | re.ASCII)
_FULL_WIDTH = str.maketrans("\uff08\uff09\u3002", "().")
_WRAPPED = re.compile(
    r"(?:(?:on|for|of|with) )?(?:the )?(?:(?:service|component|branch|strategy) ?[ =:] ?)?"
    r"[\[<{\u201c\u2018]?(.+?)[\]>}\u201d\u2019]?(?: (?:service|component|branch|strategy))?",
    re.IGNORECASE,
)
_NAME_AND_NUMBER = re.compile(r"(\d+)[ :,] ?(.+)|(.+) \((\d+)\)")
_OTHER_KEYS = ("final_answer", "answer")


def parse(reply: str, names: Names) -> int:
    """The action's number, allowed or not. Raises `Unclear` with a reason."""
    return Grammar(functools.partial(_read, names), _NAMED).action_in(reply)


def _read(names: Names, statement: Statement) -> int | None:
    if isinstance(statement, dict):
        action = read_object(names, statement)
        for key in _OTHER_KEYS:
            if action is None and isinstance(statement.get(key), str):
                with suppress(Unclear):
                    action = read_object(names, statement | {"action": statement[key]})
        return action
    try:
        return read_call(names, statement)
    except Unclear:
        for calls in _respellings(statement, names):
            with suppress(Unclear):
                if len(actions := {read_call(names, call) for call in calls}) == 1:
                    return actions.pop()
        raise


def _respellings(call: str, names: Names) -> Iterator[list[str]]:
    """Of a call whose argument was not understood. Those in one list must agree."""
    verb, rest = CALL.fullmatch(call.translate(_FULL_WIDTH).strip()).groups()  # type: ignore[union-attr]
    rest = rest.strip(" :.")
    argument = rest[1:-1].strip() if rest[:1] + rest[-1:] == "()" else rest
    yield [f"{verb}({argument})"]
    if wrapped := _WRAPPED.fullmatch(argument):
        yield [f"{verb}({wrapped[1]})"]
        # A joiner cannot be seen, so a player may well leave it out.
        unjoined = str.maketrans("", "", JOINERS)
        written = wrapped[1].strip('"').translate(unjoined)
        yield [
            f"{verb}({name})" for name in names.components if name.translate(unjoined) == written
        ]
    if both := _NAME_AND_NUMBER.fullmatch(argument):  # As the briefing lists them.
        yield [f"{verb}({part})" for part in both.groups() if part]
