"""The text actions, and the reading of one from a reply."""

import re
from typing import NamedTuple

from bdr_jax.text.replies import Statement, Unclear, quoted
from bdr_jax.text.statements import Grammar

PLAIN_VERBS = ("turn left", "turn right", "move forward", "drop", "toggle")
AIMED_VERBS = ("go to", "pickup", "go through", "toggle and go through")

_VERB = re.compile(rf"({'|'.join([*AIMED_VERBS, *PLAIN_VERBS])})\b ?(.*)")
_NAME = re.compile(r"[a-z]+ (?:ball|box|key|(?:open|closed|locked) door) [0-9]{1,3}")
_NAMED = re.compile(rf"\b(?:{'|'.join([*AIMED_VERBS, *PLAIN_VERBS, 'pick up'])})\b", re.IGNORECASE)


class Command(NamedTuple):
    verb: str
    name: str = ""  # Of a thing in view.

    def __str__(self) -> str:
        return f"{self.verb} {self.name}".strip()


def read_command(reply: str) -> Command:
    """Raises `Unclear` with a reason."""
    return Grammar(_read, _NAMED).action_in(reply)


def _read(statement: Statement) -> Command | None:
    if isinstance(statement, dict):
        if "action" not in statement:
            return None
        stated = statement["action"]
        if isinstance(stated, str) and (command := _read(stated)):
            return command
        raise Unclear(f"{quoted(stated)} is not an action")
    words = " ".join(statement.rstrip(". ").lower().split()).replace("pick up", "pickup")
    match = _VERB.fullmatch(words)
    if match is None:
        return None
    verb, name = match.groups()
    if verb in PLAIN_VERBS and name:
        raise Unclear(f"nothing may follow {verb}, but {quoted(name)} does")
    if verb in AIMED_VERBS and not _NAME.fullmatch(name):
        raise Unclear(f"{verb} needs a whole name, such as red ball 1 or blue closed door 2")
    return Command(verb, name)
