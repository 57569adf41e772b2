"""Reads users' JSON and YAML files, the same way for every format."""

import io
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from bdr_jax.errors import InputError

MAX_FILE_BYTES = 16 * 2**20
MAX_YAML_BYTES = 2**20  # It takes seconds to read.
_MOST_YAML_VALUES = 1_000_000
_LONGEST_MESSAGE = 600  # A message may quote a value, and a value may be megabytes long.


@contextmanager
def within(prefix: str) -> Iterator[None]:
    """Puts `prefix` before the message of an `InputError`, which starts with its own place."""
    try:
        yield
    except InputError as error:
        message = str(error)
        if len(message) > _LONGEST_MESSAGE:
            half = _LONGEST_MESSAGE // 2
            message = f"{message[:half]} ... {message[-half:]}"
        raise InputError(prefix + message) from None


def is_yaml(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def read_json(path: str | Path) -> Any:
    """The file's one JSON value. A byte-order mark and UTF-16 are fine; a repeated key is not."""
    return parse_json(_read(path, MAX_FILE_BYTES), str(path))


def read_yaml(path: str | Path) -> Any:
    """As `read_json`. It is YAML 1.2, in which `no` is a name and `1e-3` a number."""
    from ruamel.yaml import YAML, YAMLError

    raw = _read(path, MAX_YAML_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"):  # Of style, in terms of its own interface.
            documents = [d for d in YAML(typ="safe", pure=True).load_all(raw) if d is not None]
        too_many = any(islice(_values(documents), _MOST_YAML_VALUES, None))
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        # A bad date or tag fails with one of Python's own errors.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = str(getattr(error, "problem", None) or error).partition("\n")[0][:200]
        if "\u00a0".encode() in raw:
            cause += "; the file has no-break spaces, which YAML does not take for spaces"
        raise InputError(f"{path}: not valid YAML{where}: {cause}") from None
    except RecursionError:
        raise InputError(f"{path}: the YAML is nested too deeply") from None
    if too_many:
        raise InputError(f"{path}: its aliases expand to over {_MOST_YAML_VALUES:,} values")
    if len(documents) != 1:
        cause = "it holds several documents; give one" if documents else "it is empty"
        raise InputError(f"{path}: {cause}")
    return documents[0]


def yaml_text(value: Any) -> str:
    from ruamel.yaml import YAML

    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(json.loads(json.dumps(value)), text)  # A copy with nothing shared needs no aliases.
    return text.getvalue()


def _values(data: Any) -> Iterator[bool]:
    """One item for each value, as often as aliases repeat it."""
    waiting = [data]
    while waiting:
        value = waiting.pop()
        parts = value.values() if isinstance(value, dict) else value
        for part in parts if isinstance(value, dict | list) else ():
            waiting.append(part)
            yield True


def _read(path: str | Path, most: int) -> bytes:
    try:
        with open(path, "rb") as file:
            raw = file.read(most + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    if len(raw) > most:
        raise InputError(f"{path}: the file is over {most >> 20} MB")
    if raw.lstrip().startswith(b"```"):
        raise InputError(f"{path}: it is in a Markdown code fence; remove the lines with ```")
    return raw


def parse_json(raw: bytes | str, place: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            if key in members:
                raise InputError(f"{place}: the key {key!r} appears twice in one object")
            members[key] = value
        return members

    try:
        return json.loads(raw, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(f"{place}: {_json_fault(error)}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{place}: not UTF-8 text, at byte {error.start}") from None
    except RecursionError:
        raise InputError(f"{place}: the JSON is nested too deeply") from None
    except InputError:
        raise
    except ValueError as error:  # An integer with thousands of digits.
        raise InputError(f"{place}: not valid JSON: {error}") from None


def _json_fault(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    cause = error.msg
    if not before and not after:
        return "it is empty"
    if before.endswith(",") and after.startswith(("]", "}")):
        error = json.JSONDecodeError(cause, error.doc, len(before) - 1)  # As Python 3.13 has it.
    if re.match(r",\s*[\]}]", error.doc[error.pos :]):
        cause = "a trailing comma; remove it"
    elif after.startswith(("//", "/*", "#")):
        cause = "a comment, which JSON does not allow"
    return f"not valid JSON at line {error.lineno}, column {error.colno}: {cause}"
