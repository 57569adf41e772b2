"""Reads users' JSON files and writes results, the same way for every format."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bdr_jax.errors import InputError

MAX_FILE_BYTES = 16 * 2**20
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


def read_json(path: str | Path) -> Any:
    """The file's one JSON value. A byte-order mark and UTF-16 are fine; a repeated key is not."""
    try:
        with open(path, "rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise InputError(f"{path}: the file is over {MAX_FILE_BYTES >> 20} MB")
    return parse_json(raw, str(path))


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
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{place}: not valid JSON at {where}: {error.msg}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{place}: not UTF-8 text, at byte {error.start}") from None
    except RecursionError:
        raise InputError(f"{place}: the JSON is nested too deeply") from None
    except InputError:
        raise
    except ValueError as error:  # An integer with thousands of digits.
        raise InputError(f"{place}: not valid JSON: {error}") from None


def check_writable(path: Path, overwrite: bool) -> None:
    """Call it before long work, so that a bad path fails at once."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; give the name of a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path}: this file exists; choose another name, or pass --overwrite")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")


@contextmanager
def atomic_path(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """A scratch path that takes the name `path` only if the block ends without an error."""
    check_writable(path, overwrite)
    try:
        folder = tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent)
    except OSError as error:
        raise InputError(f"{path}: cannot write there: {error.strerror}") from None
    with folder:
        scratch = Path(folder.name) / path.name
        yield scratch
        check_writable(path, overwrite)
        os.replace(scratch, path)


@contextmanager
def locked(lock_file: Path, if_held: str) -> Iterator[None]:
    """Fails at once with the message `if_held`. The system frees the lock if the process dies."""
    import filelock  # Slow to import, and most commands lock nothing.

    lock = filelock.FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(if_held) from None
    try:
        yield
    finally:
        lock.release()
