"""Keeps the terminal clean: of users' control characters, and of native libraries' chatter."""

import os
import sys
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

JOINERS = "\u200c\u200d"  # Of no width, but part of the spelling in Persian and Indian scripts.


def is_printable(text: str) -> bool:
    """Unlike `str.isprintable`, it takes every script's spaces, and the joiners."""
    return text.isprintable() or all(
        c.isprintable() or c in JOINERS or unicodedata.category(c) == "Zs" for c in text
    )


def printable(text: object) -> str:
    """Text with its control characters spelt out."""
    return "".join(c if is_printable(c) else ascii(c)[1:-1] for c in str(text))


@contextmanager
def redirected(descriptor: int, target: int) -> Iterator[None]:
    """Unlike `contextlib`'s redirections, it holds for what C and C++ write too."""
    stream = sys.stdout if descriptor == 1 else sys.stderr
    stream.flush()
    kept = os.dup(descriptor)
    os.dup2(target, descriptor)
    try:
        yield
    finally:
        stream.flush()
        os.dup2(kept, descriptor)
        os.close(kept)


@contextmanager
def captured_stderr() -> Iterator[list[str]]:
    """Collects what is written to stderr, and shows it only if the block fails."""
    lines: list[str] = []
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            with redirected(2, log.fileno()):
                yield lines
        except Exception:
            log.seek(0)
            sys.stderr.writelines(log)
            raise
        log.seek(0)
        lines.extend(log)
