"""Keeps XLA's chatter off the terminal. It starts when JAX is imported, so this imports none."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def captured_stderr() -> Iterator[list[str]]:
    """Collects what is written to stderr, by C++ too, and shows it only if the block fails."""
    lines: list[str] = []
    sys.stderr.flush()
    terminal = os.dup(2)
    try:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            os.dup2(log.fileno(), 2)
            try:
                yield lines
            finally:
                sys.stderr.flush()
                os.dup2(terminal, 2)
                log.seek(0)
                lines.extend(log)
    except Exception:
        sys.stderr.writelines(lines)
        raise
    finally:
        os.close(terminal)
