"""Keeps each reply as it arrives, so that a sweep can be read afterwards, or resumed."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from bdr_jax.errors import InputError
from bdr_jax.files import within
from bdr_jax.journals import append, check_settings, journal_file, stored_lines
from bdr_jax.llm.attempts import Journal, Line, Who
from bdr_jax.llm.conversation import GUARDED, PLAIN
from bdr_jax.schemas import Model, one_of, validated
from bdr_jax.versions import JOURNAL, TEXT

FORMAT = "bdr-journal"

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
    with journal_file(Path(path), resume, overwrite) as file:
        journal = Journal(functools.partial(append, file))
        for place, offset, line in stored_lines(file, str(path)):
            if offset == 0:
                journal.text_version = _checked_header(line, settings, str(path))
                continue
            with within(f"{place}: "):
                validated(_Failure if isinstance(line, dict) and "failure" in line else _Turn, line)
            who = Who(*(line[field] for field in Who._fields))
            journal.earlier.setdefault(who, []).append(line | {"place": place})
        if file.tell() == 0:
            journal.write({"format": FORMAT, "version": JOURNAL.current, "settings": settings})
        yield journal


def _checked_header(found: Any, settings: Line, name: str) -> int:
    """Gives the version of the text."""
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise InputError(f"{name}: this is not a journal of a language model")
    JOURNAL.check(f"{name}: version", found.get("version"))
    check_settings(name, found.get("settings"), settings)
    return TEXT.check(f"{name}: text_version", found["settings"].get("text_version"))
