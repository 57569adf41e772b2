"""Keeps each reply as it arrives, so that a sweep can be read afterwards, or resumed."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.files import check_writable, locked, parse_json
from bdr_jax.llm.model import GUARDED, PLAIN
from bdr_jax.trajectories import checks

FORMAT, JOURNAL_VERSION = "bdr-journal", 1

Line = dict[str, Any]


class Who(NamedTuple):
    """Names one attempt."""

    agent: str
    scenario_id: str
    episode: int
    value: float | None
    attempt: int


_count = checks.whole(0, 2**53)
_PLACE = {
    "agent": checks.one_of((PLAIN, GUARDED)),
    "scenario_id": checks.text,
    "episode": _count,
    "value": checks.or_null(checks.number(-(2**31), 2**31)),
    "attempt": _count,
    "turn": _count,
}
_check_failure = checks.object_of({**_PLACE, "failure": checks.text, "detail": checks.text})
_check_turn = checks.object_of(
    {
        **_PLACE,
        "observation": checks.text,
        "reply": checks.text,
        "intervention": checks.or_null(checks.text),
        "prompt_tokens": _count,
        "completion_tokens": _count,
    }
)


class Journal:
    """Without a file it keeps nothing."""

    def __init__(self, file: BinaryIO | None = None) -> None:
        self._file = file
        self.earlier: dict[Who, list[Line]] = defaultdict(list)

    def write(self, line: Line) -> None:
        if self._file:
            self._file.write(json.dumps(line).encode() + b"\n")
            self._file.flush()


@contextmanager
def open_journal(
    path: str | Path | None, settings: Line, resume: bool, overwrite: bool
) -> Iterator[Journal]:
    if path is None:
        yield Journal()
        return
    path = Path(path)
    if resume and not path.is_file():
        raise InputError(f"{path}: there is no journal to resume")
    if path.is_file() and not (resume or overwrite):
        raise InputError(f"{path}: this file exists; pass --resume, or choose another name")
    check_writable(path, overwrite=True)
    header = {"format": FORMAT, "version": JOURNAL_VERSION, "settings": settings}
    lock = locked(
        path.with_name(f".{path.name}.lock"), f"{path}: another sweep is writing this journal"
    )
    with lock, path.open("r+b" if resume else "wb") as file:
        journal = Journal(file)
        if resume:
            _read(file, str(path), header, journal)
        if file.tell() == 0:
            journal.write(header)
        try:
            yield journal
        finally:
            os.fsync(file.fileno())


def _read(file: BinaryIO, name: str, header: Line, journal: Journal) -> None:
    """Leaves the file at the end of its last whole line. A kill can tear the one after."""
    whole = 0
    for number, raw in enumerate(file, 1):
        place = f"{name}, line {number}"
        if number == 1:
            _check_header(parse_json(raw, place), header, name)
        elif raw.strip():
            try:
                line = parse_json(raw, place)
            except InputError:
                if raw.endswith(b"\n"):
                    raise
                break
            _add(line, place, journal)
        whole, ended = whole + len(raw), raw.endswith(b"\n")
    file.seek(whole)
    file.truncate()
    if whole and not ended:
        file.write(b"\n")


def _check_header(found: Any, header: Line, name: str) -> None:
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise InputError(f"{name}: this is not a journal")
    if found.get("version") != JOURNAL_VERSION:
        raise InputError(
            f"{name}: journal version {found.get('version')!r} is not known to this release, "
            f"which reads version {JOURNAL_VERSION}"
        )
    stored = found["settings"] if isinstance(found.get("settings"), dict) else {}
    for setting, value in header["settings"].items():
        if stored.get(setting) != value:
            raise InputError(
                f"{name}: it was written with {setting} {stored.get(setting)!r}, not {value!r}; "
                "resume with the same settings"
            )


def _add(line: Any, place: str, journal: Journal) -> None:
    try:
        (_check_failure if isinstance(line, dict) and "failure" in line else _check_turn)(line, "")
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    journal.earlier[Who(*(line[field] for field in Who._fields))].append(line | {"place": place})
