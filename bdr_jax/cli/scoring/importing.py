"""Loads JAX and the game without the garbage collector's delays."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """What imports make is never garbage, and searching it again and again delays the first row."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
