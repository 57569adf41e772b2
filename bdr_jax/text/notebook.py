"""A bounded notebook, the only memory of a player that is sent no earlier turn."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bdr_jax.printing import is_printable
from bdr_jax.text.replies import Unclear, json_objects
from bdr_jax.versions import TEXT

_FIELDS = {"WRITE": ("key", "value"), "UPDATE": ("key", "value"), "FORGET": ("key",), "NO_OP": ()}
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)

NOTEBOOK_RULES = """\
You are shown no earlier turn, so your notebook is your only memory. It holds lines of the form \
`key: value`, and has a limit on its characters, line breaks included. An edit is one JSON object:
{"op": "WRITE", "key": "some_key", "value": "some text"} adds a key that is not in the notebook.
{"op": "UPDATE", "key": "some_key", "value": "other text"} changes a key that is in it.
{"op": "FORGET", "key": "some_key"} removes a key that is in it.
{"op": "NO_OP"} leaves the notebook as it is.
A key has letters, digits and underscores, and starts with no digit. A value is one line. An edit \
that is malformed or does not fit changes nothing."""


class _Edit(NamedTuple):
    op: str
    key: str
    value: str


@dataclass
class Notebook:
    """No `error` repeats the player's words, since they would be memory beyond the limit."""

    max_chars: int
    entries: dict[str, str] = field(default_factory=dict)
    error: str = ""  # Why the latest edit was refused.
    invalid_edits: int = 0

    def edit(self, reply: str, required: bool, version: int = TEXT.current) -> None:
        """Makes the edit in a reply. A reply with none is an error only if one is `required`."""
        self.error = ""
        try:
            edits = {
                _read(found, version) for found in json_objects(reply, version) if "op" in found
            }
            if len(edits) > 1:
                raise Unclear(f"the reply gives {len(edits)} different edits; give one")
            if edits:
                self.entries = self._after(edits.pop())
            elif required:
                raise Unclear('the reply holds no JSON object with an "op"')
        except Unclear as error:
            self.error = str(error)
            self.invalid_edits += 1

    def page(self) -> str:
        text = written(self.entries)
        lines = [
            f"Notebook ({self.max_chars - len(text)} of {self.max_chars} characters free):",
            text or "(empty)",
        ]
        if self.error:
            lines.append(f"Your last edit was refused: {self.error}.")
        return "\n".join(lines)

    def _after(self, edit: _Edit) -> dict[str, str]:
        if edit.op == "NO_OP":
            return self.entries
        if edit.op == "WRITE" and edit.key in self.entries:
            raise Unclear("WRITE needs a key that is not in the notebook")
        if edit.op != "WRITE" and edit.key not in self.entries:
            raise Unclear(f"{edit.op} needs a key that is in the notebook")
        entries = self.entries | {edit.key: edit.value}
        if edit.op == "FORGET":
            del entries[edit.key]
        if len(written(entries)) > self.max_chars:
            raise Unclear("it does not fit")
        return entries


def written(entries: Mapping[str, str]) -> str:
    """The text whose length is a notebook's size."""
    return "\n".join(f"{key}: {entries[key]}" for key in sorted(entries))


def _read(fields: dict[str, Any], version: int) -> _Edit:
    op = fields["op"].upper() if isinstance(fields["op"], str) else ""
    if op not in _FIELDS:
        raise Unclear(f"op must be one of {', '.join(_FIELDS)}")
    if set(fields) != {"op", *_FIELDS[op]}:
        raise Unclear(f"{op} takes these fields and no other: {', '.join(['op', *_FIELDS[op]])}")
    key, value = fields.get("key", ""), fields.get("value", "")
    if "key" in fields and not (isinstance(key, str) and _IDENTIFIER.fullmatch(key)):
        raise Unclear("a key has letters, digits and underscores, and starts with no digit")
    is_one_line = str.isprintable if version == 1 else is_printable
    if type(value) not in (str, int) or not is_one_line(str(value)):
        raise Unclear("a value is one line of text, or a whole number")
    return _Edit(op, key, str(value))
