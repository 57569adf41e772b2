"""Error messages that name the file, the place in it and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager

from bdr_jax.errors import InputError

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
