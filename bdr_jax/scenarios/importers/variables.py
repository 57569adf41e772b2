"""Compose's `${VARIABLE:-default}`. The values come from files alone, never from the shell."""

import io
import re
from collections.abc import Iterator, Mapping

from bdr_jax.errors import InputError
from bdr_jax.scenarios.importers.graph import Notes

MAX_DEPTH = 32
MAX_GROWTH = 2**16  # The characters that variables may add to one value.

_NAME = r"[A-Za-z_]\w*+"
_TOKEN = re.compile(rf"\$\$|\$({_NAME})|\$\{{({_NAME})(\}}|:?[-+?])|[^${{}}]+|.", re.DOTALL)


def interpolated(text: str, variables: Mapping[str, str], place: object) -> str:
    """A variable that is not set is empty, even a required one: most are passwords."""

    def expanded(tokens: Iterator[re.Match[str]], depth: int) -> str:
        if depth > MAX_DEPTH:
            raise InputError(f"{place}: variables are nested over {MAX_DEPTH} deep")
        parts, length, open_braces = [], 0, 0
        for token in tokens:
            name, operator = token[1] or token[2], token[3]
            open_braces += (token[0] == "{") - (token[0] == "}")
            if depth and open_braces < 0:
                break
            if not name:
                part = "$" if token[0] == "$$" else token[0]
            elif operator in (None, "}"):
                part = variables.get(name, "")
            else:
                part = _chosen(variables.get(name), operator, expanded(tokens, depth + 1))
            parts.append(part)
            length += len(part)
            if length > len(text) + MAX_GROWTH:
                raise InputError(f"{place}: variables expand to over {MAX_GROWTH:,} characters")
        return "".join(parts)

    return expanded(_TOKEN.finditer(text), 0) if "$" in text else text


def _chosen(value: str | None, operator: str, other: str) -> str:
    is_set = bool(value) if operator.startswith(":") else value is not None
    if operator.endswith("+"):
        return other if is_set else ""
    return other if operator.endswith("-") and not is_set else value or ""


def env_file_values(
    text: str, known: Mapping[str, str], place: str, notes: Notes
) -> dict[str, str]:
    """A value may use the known variables, and those above it."""
    # Unlike `dotenv_values`, it neither reads this process's environment nor logs.
    from dotenv.parser import parse_stream

    values: dict[str, str] = {}
    visible = dict(known)
    for name, value, original, is_malformed in parse_stream(io.StringIO(text)):
        if is_malformed:
            line = original.line + original.string.removesuffix(original.string.lstrip()).count(
                "\n"
            )
            notes.dropped.add("lines that set no variable", f"line {line} of {place}")
        elif name and value is not None:
            is_literal = original.string.partition("=")[2].lstrip().startswith("'")
            values[name] = value if is_literal else interpolated(value, visible, f"{place}: {name}")
            visible.setdefault(name, values[name])
    return values
