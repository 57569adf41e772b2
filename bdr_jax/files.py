"""Reads users' JSON and YAML files, the same way for every format."""

import io
import json
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from bdr_jax.errors import InputError

MAX_FILE_BYTES = 16 * 2**20
MAX_YAML_BYTES = 2**20  # It takes seconds to read.
_MOST_YAML_VALUES = 1_000_000
_DEEPEST_YAML = 100
_YAML_TOO_DEEP = f"the YAML is nested too deeply, over {_DEEPEST_YAML} levels"
_LONGEST_MESSAGE = 600  # A message may quote a value, and a value may be megabytes long.
_NOT_SPACE = re.compile(r"\S")
# The start of a parser's message, as far as it quotes only a key or YAML's own syntax.
_WITHOUT_QUOTED_VALUES = re.compile(
    r"""found duplicate key "[^"]*"|(?:[^'"]|'(?:<[a-z ]+>|[-,:?\[\]{}]|\\t)')*"""
)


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
    return parse_json(read_text(path, MAX_FILE_BYTES), str(path))


def read_yaml(path: str | Path) -> Any:
    """As `read_json`. It is YAML 1.2, in which `no` is a name and `1e-3` a number."""
    documents = parse_yaml(read_text(path, MAX_YAML_BYTES), str(path))
    if len(documents) != 1:
        cause = "it holds several documents; give one" if documents else "it is empty"
        raise InputError(f"{path}: {cause}")
    return documents[0]


def read_text(path: str | Path, most_bytes: int, place: str | None = None) -> str:
    """Messages call the file `place`, if that is given."""
    place = place or str(path)
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # It is 0 for a pipe.
            raw = b"" if size > most_bytes else file.read(size or most_bytes + 1)
    except OSError as error:
        raise InputError(f"{place}: cannot read it: {error.strerror}") from None
    if max(size, len(raw)) > most_bytes:
        raise InputError(f"{place}: the file is over {most_bytes >> 20:,} MB")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        raise InputError(f"{place}: not UTF-8 text, at byte {error.start}") from None
    if re.match(r"\s*```", text):
        raise InputError(f"{place}: it is in a Markdown code fence; remove the lines with ```")
    return text


def parse_yaml(text: str, place: str, constructor: type | None = None) -> list[Any]:
    """The documents that are not empty. `constructor` stands in for ruamel's safe one."""
    from ruamel.yaml import YAML, YAMLError

    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = constructor or yaml.Constructor
    try:
        with warnings.catch_warnings(action="ignore"):  # Of style, in terms of its own interface.
            roots = list(yaml.compose_all(text))
            _check_expansion(roots, place)
            documents = [yaml.constructor.construct_document(root) for root in roots]
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        # A bad date or tag fails with one of Python's own errors.
        raise InputError(f"{place}: {_yaml_fault(error, text)}") from None
    except RecursionError:
        raise InputError(f"{place}: {_YAML_TOO_DEEP}") from None
    return [document for document in documents if document is not None]


def yaml_text(value: Any) -> str:
    from ruamel.yaml import YAML

    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(json.loads(json.dumps(value)), text)  # A copy with nothing shared needs no aliases.
    return text.getvalue()


def _check_expansion(roots: list[Any], place: str) -> None:
    """Before anything is built, since `<<` copies what it merges."""
    level, count, depth = roots, 0, 0
    while level:
        inner: list[Any] = []
        for node in level:
            if node.id != "scalar":
                inner += chain.from_iterable(node.value) if node.id == "mapping" else node.value
            if count + len(inner) > _MOST_YAML_VALUES:
                raise InputError(
                    f"{place}: its aliases expand to over {_MOST_YAML_VALUES:,} values"
                )
        level, count, depth = inner, count + len(inner), depth + 1
    if depth > _DEEPEST_YAML:
        raise InputError(f"{place}: {_YAML_TOO_DEEP}")


def _yaml_fault(error: Exception, text: str) -> str:
    """It leaves out what the parser quotes from the file, which may be a password."""
    mark = getattr(error, "problem_mark", None)
    where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
    problem = str(getattr(error, "problem", None) or error).partition("\n")[0]
    cause = _WITHOUT_QUOTED_VALUES.findall(problem)[0].strip()[:200]
    if "\u00a0" in text:
        cause += "; the file has no-break spaces, which YAML does not take for spaces"
    elif re.search(r"\{\{-? *(\.Values|\.Release|include|if)\b", text):
        cause += "; if it is a Helm template, render it first with helm template"
    return f"not valid YAML{where}: {cause}"


def parse_json(raw: bytes | str, place: str) -> Any:
    with _reading_json(place):
        return json.loads(raw, object_pairs_hook=partial(_without_repeats, place))


def parse_json_values(text: str, place: str, trim: Callable[[dict[str, Any]], Any]) -> list[Any]:
    """One value or several, as in JSON Lines. `trim` gives what to keep of each object."""
    decoder = json.JSONDecoder(object_pairs_hook=lambda pairs: trim(_without_repeats(place, pairs)))
    values, end = [], 0
    with _reading_json(place):
        while start := _NOT_SPACE.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
    return values


def _without_repeats(place: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{place}: the key {key!r} appears twice in one object")
    return members


@contextmanager
def _reading_json(place: str) -> Iterator[None]:
    try:
        yield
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
