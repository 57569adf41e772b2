"""Keeps each finished batch, so that a killed sweep goes on where it was."""

import base64
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from bdr_jax.errors import InputError
from bdr_jax.evaluation.chunks import Batching
from bdr_jax.evaluation.sharing.batches import Batch, Key
from bdr_jax.journals import append, check_settings, journal_file, stored_lines
from bdr_jax.versions import SWEEP_JOURNAL

FORMAT = "bdr-sweep-journal"


@dataclass
class SweepJournal:
    _file: BinaryIO
    batching: Batching  # That of the first run, so that its batches line up on any machine.
    places: dict[Key, int] = field(default_factory=dict)  # Of each batch's line in the file.

    def write(self, key: Key, data: bytes) -> None:
        self.places[key] = self._file.seek(0, 2)
        line = {**key._asdict(), "batch": base64.b64encode(data).decode()}
        append(self._file, line | {"checksum": _checksum(line)})

    def read(self, key: Key) -> Batch:
        self._file.seek(self.places[key])
        return Batch.from_bytes(base64.b64decode(json.loads(self._file.readline())["batch"]))


@contextmanager
def open_journal(
    path: Path, settings: dict[str, Any], resume: bool, overwrite: bool
) -> Iterator[SweepJournal]:
    with journal_file(path, resume, overwrite) as file:
        journal = SweepJournal(file, Batching.here())
        for place, offset, line in stored_lines(file, str(path)):
            if offset == 0:
                journal.batching = _checked_header(line, settings, str(path))
            elif not _is_whole(line):
                raise InputError(f"{place}: it is damaged; delete it, and that batch is replayed")
            else:
                journal.places[Key(*(line[name] for name in Key._fields))] = offset
        if file.tell() == 0:
            head = {"format": FORMAT, "version": SWEEP_JOURNAL.current, "settings": settings}
            append(file, head | {"batching": journal.batching._asdict()})
        try:
            yield journal
        except InputError:
            if not journal.places and not resume:  # It would only stand in the way of a next try.
                path.unlink()
            raise


def _checked_header(found: Any, settings: dict[str, Any], name: str) -> Batching:
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise InputError(f"{name}: this is not the journal of a sweep without a language model")
    SWEEP_JOURNAL.check(f"{name}: version", found.get("version"))
    check_settings(name, found.get("settings"), settings)
    return Batching.checked(f"{name}: batching", found.get("batching"))


def _is_whole(line: Any) -> bool:
    return isinstance(line, dict) and line.get("checksum") == _checksum(line)


def _checksum(line: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([line.get(name) for name in (*Key._fields, "batch")]).encode())
