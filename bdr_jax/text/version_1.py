"""How version 1 of the text read a reply. Its journals go on in it, so never mend it."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress

from bdr_jax.text.calls import ANY_VERB, read_call, read_object
from bdr_jax.text.names import Names
from bdr_jax.text.replies import (
    FENCE,
    MAX_STATEMENT,
    NO_ACTION,
    Unclear,
    quoted,
    split_objects,
    without_reasoning,
)

Read = Callable[[str], int | None]

_SEPARATE_INPUT = re.compile(r"\n[ \t]{0,9}action input:[ \t]{0,9}(.*)", re.IGNORECASE)
_TAGGED = re.compile(rf"<action>([^<]{{0,{MAX_STATEMENT}}})</action>", re.IGNORECASE)
# At the start of a line or a sentence, so that "my last action: ..." is no command.
_MARKED = re.compile(
    r"(?:^|[.!?] )[ \t>#*_`-]{0,12}(?:(?:my|next|final|chosen) ){0,2}action[*_`]{0,3} ?:"
    r"(?:\*\*|__)?\s{0,99}(.*)",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_ENDS = re.compile(r"[.!?]\s")
_ANOTHER_CALL = re.compile(rf"\b(?:{ANY_VERB})\(", re.IGNORECASE | re.ASCII)
_COMMENT = re.compile("[`*]*(?: ?#| ?//| -+ | ?[\u2013\u2014]|,? because )")


def parse(reply: str, names: Names) -> int:
    read = functools.partial(_read, names)
    pieces, objects = split_objects(_SEPARATE_INPUT.sub(r"(\1)", without_reasoning(reply, 1)))
    text = FENCE.sub("\n", "{}".join(pieces))
    marked = [*_TAGGED.findall(text), *_MARKED.findall(_TAGGED.sub("", text))]
    actions = {read_object(names, found) for found in objects} - {None}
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
        raise Unclear(NO_ACTION)
    return action


def _read(names: Names, line: str) -> int | None:
    try:
        return read_call(names, line)
    except Unclear:
        call, *comment = _COMMENT.split(line, maxsplit=1)
        if not comment or _ANOTHER_CALL.search(comment[0]):
            raise
        return read_call(names, call)


def _bare_actions(text: str, read: Read) -> set[int | None]:
    """Lines that are an action and nothing else, and likewise the last sentence."""
    *earlier, last = [line for line in map(_undecorated, text.split("\n")) if line] or [""]
    actions: set[int | None] = set()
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


def _read_line(line: str, read: Read) -> int | None:
    return read(line) if len(line) <= MAX_STATEMENT else None


def _undecorated(line: str) -> str:
    """Without the marks of Markdown, and without the place of a JSON object."""
    line = line.strip().removesuffix("{}").strip(" \t*`$>")
    for closing in ("`.", "**."):
        line = line.removesuffix(closing)
    quoted_whole = len(line) > 1 and line[0] == line[-1] and line[0] in "\"'"
    return line[1:-1] if quoted_whole else line
