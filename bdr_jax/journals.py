"""A file of JSON lines that grows in place, and that a kill can tear only at its end."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from bdr_jax.errors import InputError
from bdr_jax.files import parse_json
from bdr_jax.outputs import check_writable, locked
from bdr_jax.versions import GENERATOR, RESULTS, RULES, TEXT

# These settings may have grown since, because a later version plays an earlier one's episodes.
_VERSIONS = {
    "results_version": RESULTS,
    "rules_version": RULES,
    "generator_version": GENERATOR,
    "text_version": TEXT,
}


@contextmanager
def journal_file(path: Path, resume: bool, overwrite: bool) -> Iterator[BinaryIO]:
    if resume and not path.is_file():
        raise InputError(f"{path}: there is no journal to resume")
    if path.is_file() and not (resume or overwrite):
        raise InputError(f"{path}: this file exists; pass --resume, or choose another name")
    check_writable(path, overwrite=True)
    lock = locked(
        path.with_name(f".{path.name}.lock"), f"{path}: another sweep is writing this journal"
    )
    with lock, path.open("r+b" if resume else "w+b") as file:
        try:
            yield file
        finally:
            os.fsync(file.fileno())


def append(file: BinaryIO, line: Mapping[str, Any]) -> None:
    file.write(json.dumps(line).encode() + b"\n")
    file.flush()


def stored_lines(file: BinaryIO, name: str) -> Iterator[tuple[str, int, Any]]:
    """Each line's place, offset and value. It leaves the file at the end of the last whole one."""
    whole = 0
    for number, raw in enumerate(file, 1):
        place = f"{name}, line {number}"
        if number == 1 or raw.strip():
            try:
                line = parse_json(raw, place)
            except InputError:
                if number == 1 or raw.endswith(b"\n"):
                    raise
                break
            yield place, whole, line
        whole, ended = whole + len(raw), raw.endswith(b"\n")
    file.seek(whole)
    file.truncate()
    if whole and not ended:
        file.write(b"\n")


def check_settings(name: str, stored: Any, settings: Mapping[str, Any]) -> None:
    stored = stored if isinstance(stored, dict) else {}
    for setting, value in settings.items():
        if setting in _VERSIONS:
            _VERSIONS[setting].check(f"{name}: {setting}", stored.get(setting))
        elif stored.get(setting) != value:
            raise InputError(
                f"{name}: it was written with {setting} {stored.get(setting)!r}, not {value!r}; "
                "resume with the same settings"
            )
