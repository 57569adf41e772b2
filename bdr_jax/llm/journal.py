"""Keeps each reply as it arrives, so that a sweep can be read afterwards, or resumed."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from pydantic import Field

from bdr_jax.errors import InputError
from bdr_jax.files import parse_json, within
from bdr_jax.llm.attempts import Journal, Line, Who
from bdr_jax.llm.conversation import GUARDED, PLAIN
from bdr_jax.outputs import check_writable, locked
from bdr_jax.schemas import Model, one_of, validated
from bdr_jax.versions import GENERATOR, JOURNAL, RESULTS, RULES, TEXT

FORMAT = "bdr-journal"
# These settings may have grown since: each stored turn is checked against what the game says now.
_VERSIONS = {
    "results_version": RESULTS,
    "rules_version": RULES,
    "generator_version": GENERATOR,
    "text_version": TEXT,
}

Count = Annotated[int, Field(ge=0, le=2**53)]


class _Request(Model):
    agent: Annotated[str, one_of((PLAIN, GUARDED))]
    scenario_id: str
    episode: Count
    value: float | None
    attempt: Count
    turn: Count


class _Failure(_Request):
    failure: str
    detail: str


class _Turn(_Request):
    observation: str
    reply: str
    finish_reason: str = ""  # Version 1 has none.
    intervention: str | None
    prompt_tokens: Count
    completion_tokens: Count


@contextmanager
def open_journal(
    path: str | Path, settings: Line, resume: bool, overwrite: bool
) -> Iterator[Journal]:
    path = Path(path)
    if resume and not path.is_file():
        raise InputError(f"{path}: there is no journal to resume")
    if path.is_file() and not (resume or overwrite):
        raise InputError(f"{path}: this file exists; pass --resume, or choose another name")
    check_writable(path, overwrite=True)
    lock = locked(
        path.with_name(f".{path.name}.lock"), f"{path}: another sweep is writing this journal"
    )
    with lock, path.open("r+b" if resume else "wb") as file:

        def write(line: Line) -> None:
            file.write(json.dumps(line).encode() + b"\n")
            file.flush()

        journal = Journal(write)
        if resume:
            _read(file, str(path), settings, journal)
        if file.tell() == 0:
            write({"format": FORMAT, "version": JOURNAL.current, "settings": settings})
        try:
            yield journal
        finally:
            os.fsync(file.fileno())


def _read(file: BinaryIO, name: str, settings: Line, journal: Journal) -> None:
    """Leaves the file at the end of its last whole line. A kill can tear the one after."""
    whole = 0
    for number, raw in enumerate(file, 1):
        place = f"{name}, line {number}"
        if number == 1:
            journal.text_version = _checked_header(parse_json(raw, place), settings, name)
        elif raw.strip():
            try:
                line = parse_json(raw, place)
            except InputError:
                if raw.endswith(b"\n"):
                    raise
                break
            with within(f"{place}: "):
                validated(_Failure if isinstance(line, dict) and "failure" in line else _Turn, line)
            who = Who(*(line[field] for field in Who._fields))
            journal.earlier.setdefault(who, []).append(line | {"place": place})
        whole, ended = whole + len(raw), raw.endswith(b"\n")
    file.seek(whole)
    file.truncate()
    if whole and not ended:
        file.write(b"\n")


def _checked_header(found: Any, settings: Line, name: str) -> int:
    """Gives the version of the text."""
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise InputError(f"{name}: this is not a journal")
    JOURNAL.check(f"{name}: version", found.get("version"))
    stored = found["settings"] if isinstance(found.get("settings"), dict) else {}
    for setting, value in settings.items():
        if setting in _VERSIONS:
            _VERSIONS[setting].check(f"{name}: {setting}", stored.get(setting))
        elif stored.get(setting) != value:
            raise InputError(
                f"{name}: it was written with {setting} {stored.get(setting)!r}, not {value!r}; "
                "resume with the same settings"
            )
    return TEXT.check(f"{name}: text_version", stored.get("text_version"))
