"""Reads an action that is written as a call or as a JSON object, in every version of the text."""

import json
import re
from contextlib import suppress
from typing import Any

from bdr_jax.core.tables import Verb
from bdr_jax.text.names import Names, argument_kind
from bdr_jax.text.replies import Unclear, quoted
from bdr_jax.text.rules import signature

_VERBS = {verb.label.replace("_", ""): verb for verb in Verb}
ANY_VERB = "|".join(verb.label.replace("_", r"(?:\\?_|[ -])?") for verb in Verb)
CALL = re.compile(rf"({ANY_VERB})(?![\w-])(.*)", re.IGNORECASE | re.DOTALL | re.ASCII)
_KEYWORD = re.compile(r"\w+ ?[=:] ?(.+)")
_VERB_KEYS = ("action", "tool", "function", "command", "verb", "name")
_ARGUMENT_KEYS = (
    *("service", "component", "branch", "strategy", "suspect", "target", "name", "index"),
    *("argument", "arguments", "arg", "args", "parameters", "params", "input", "action_input"),
)


def read_call(names: Names, text: str) -> int | None:
    match = CALL.fullmatch(text.strip())
    if match is None:
        return None
    rest = match[2].strip().rstrip(".;").strip()
    bracketed = rest[:1] + rest[-1:] in ("()", "[]")
    argument = rest[1:-1].strip() if bracketed else rest.removeprefix(":").strip()
    return _number(names, _verb(match[1]), argument or None)


def _verb(text: str) -> Verb:
    return _VERBS[re.sub("[^a-z]", "", text.lower())]


def read_object(names: Names, fields: dict[str, Any]) -> int | None:
    key = next((key for key in _VERB_KEYS if key in fields), None)
    if key is None:
        return None
    stated = fields[key]
    if isinstance(stated, dict):
        return read_object(names, stated)
    match = CALL.fullmatch(stated.strip()) if isinstance(stated, str) else None
    if match is None:
        if key == "name":  # Any object may have a name.
            return None
        raise Unclear(f"{quoted(stated)} is not an action")
    given = [_sole(fields[name]) for name in _ARGUMENT_KEYS if name in fields and name != key]
    verb = _verb(match[1])
    actions = {_number(names, verb, each) for each in given if each is not None}
    if match[2].strip() or not actions:
        actions.add(read_call(names, stated))  # type: ignore[arg-type]
    if len(actions) > 1:
        raise Unclear(f"{verb.label} is given more than one argument")
    return actions.pop()


def _sole(value: Any) -> str | None:
    """The one value inside any wrapping of lists and objects, or None if there is none."""
    for _ in range(4):
        if isinstance(value, str) and value.startswith("{"):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if not isinstance(value, dict | list):
            return None if value in (None, "") else str(value)
        values = list(value.values() if isinstance(value, dict) else value)
        if len(values) > 1:
            break
        value = values[0] if values else None
    raise Unclear("an action takes at most one argument")


def _number(names: Names, verb: Verb, argument: str | None) -> int:
    if verb not in names.sensors.verbs:
        raise Unclear(f"this system has no {verb.label}")
    choices = names.arguments(verb)
    if argument is not None and argument.startswith("{") and argument not in choices:
        argument = _sole(argument)
    if not choices:
        if argument is not None:
            raise Unclear(f"{verb.label} takes no argument, but {quoted(argument)} follows it")
        return names.space.number(verb)
    if argument is None:
        raise Unclear(f"{verb.label} needs an argument, as in {signature(verb)}")
    keyword = _KEYWORD.fullmatch(argument)
    found = _matches(argument, choices) or (_matches(keyword[1], choices) if keyword else set())
    if len(found) != 1:
        problem = "could be more than one" if found else "is no"
        raise Unclear(f"{quoted(argument)} {problem} {argument_kind(verb)}")
    return names.space.number(verb, found.pop())


def _matches(text: str, choices: tuple[str, ...]) -> set[int]:
    """By exact name or by number, and failing that whatever the letter case and the separators."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'`":
        inner = text[1:-1]
        with suppress(ValueError):
            inner = json.loads(text)
        if inner in choices:
            return {choices.index(inner)}
        text = text if text in choices else inner
    exact = {i for i, name in enumerate(choices) if text in (name, str(i))}
    return exact or {i for i, name in enumerate(choices) if _folded(name) == _folded(text)}


def _folded(name: str) -> str:
    return re.sub(r"(?:\\?_|[\s-])+", "_", name.strip().casefold())
