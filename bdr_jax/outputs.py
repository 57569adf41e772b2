"""Writes results so that no mistake and no kill loses any work, the same way for every format."""

import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from bdr_jax.errors import InputError

_URL = re.compile(r"[A-Za-z][\w+.-]+:/")  # `Path` drops the second slash. One letter is a drive.

Paths = Mapping[str, str | Path | None]  # By what each is for.


def check_local(path: Path) -> None:
    """Refuses what would be taken for a new folder here, though it is meant to be elsewhere."""
    if os.path.exists(path):  # A run that release 0.1 stored under such a name still resumes.
        return
    if _URL.match(path.as_posix()):
        raise InputError(
            f"{path.as_posix().replace(':/', '://', 1)}: this is a URL, and only local paths can "
            "be written; mount the bucket, or copy the files there afterwards"
        )
    if path.parts[:1] == ("~",):
        raise InputError(f"{path}: only a shell expands ~; write out the home folder")


def check_writable(path: Path, overwrite: bool) -> None:
    """Call it before long work, so that a bad path fails at once."""
    check_local(path)
    if path.is_dir():
        raise InputError(f"{path}: this is a folder; give the name of a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path}: this file exists; choose another name, or pass --overwrite")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")


def check_apart(outputs: Paths, inputs: Paths) -> None:
    """Even with `--overwrite`, no output may replace an input or another output."""
    taken = {role: Path(path) for role, path in inputs.items() if path is not None}
    for role, path in ((role, Path(path)) for role, path in outputs.items() if path is not None):
        for other_role, other in taken.items():
            if _is_same(path, other):
                raise InputError(f"{path}: this is {other_role}; give {role} another name")
            if path.exists() and other.is_dir() and _is_same(path.parent, other):
                raise InputError(f"{path}: this is part of {other_role}; give {role} another name")
        taken[f"the file for {role}"] = path


def _is_same(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def partial_name(name: str) -> str:
    """What a finished file is called for a moment. It is short, however long its own name is."""
    return f".{zlib.crc32(os.fsencode(name)):08x}.partial"


@contextmanager
def atomic_file(path: Path, overwrite: bool = False) -> Iterator[IO[bytes]]:
    """A file whose content appears at `path` only if the block ends without an error.

    Until then it has no name, so that a killed process leaves no hidden half behind.
    """
    check_writable(path, overwrite)
    try:
        nameless = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path}: cannot write there: {error.strerror}") from None
    with nameless:
        yield nameless
        nameless.seek(0)
        partial = path.with_name(partial_name(path.name))
        partial.unlink(missing_ok=True)
        try:
            with partial.open("xb") as file:
                shutil.copyfileobj(nameless, file)
                file.flush()
                os.fsync(file.fileno())
            check_writable(path, overwrite)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path, check_replaceable: Callable[[Path], None]) -> Iterator[Path]:
    """A folder that appears at `path` only if the block ends without an error.

    `check_replaceable` raises unless what is at `path` may go. A folder cannot be nameless, so a
    kill leaves a hidden one, which the next call for the same path clears.
    """
    check_local(path)
    check_replaceable(path)
    target = Path(os.path.realpath(path))
    work = target.with_name(partial_name(target.name))
    new, old, lock = work / "new", work / "old", work / "lock"
    try:
        work.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write there: {error.strerror}") from None

    def clear() -> None:
        if old.exists() and not target.exists():  # It was stopped between the two renames.
            old.rename(target)
        for folder in (new, old):
            shutil.rmtree(folder, ignore_errors=True)

    busy = f"{path}: another process is writing this folder"
    with ExitStack() as once_unlocked, locked(lock, busy):
        once_unlocked.callback(_remove_if_idle, lock)
        try:
            clear()
            check_replaceable(path)
            new.mkdir()
            yield new
            for file in filter(Path.is_file, new.rglob("*")):
                with file.open("r+b") as opened:
                    os.fsync(opened.fileno())
            check_replaceable(path)
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            clear()


def _remove_if_idle(lock: Path) -> None:
    """With its folder, unless another process has already begun to use that."""
    with suppress(OSError):
        if all(entry == lock for entry in lock.parent.iterdir()):
            lock.unlink(missing_ok=True)
            lock.parent.rmdir()


def write_text(path: Path, text: str, overwrite: bool = False) -> None:
    with atomic_file(path, overwrite) as file:
        file.write(text.encode())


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
