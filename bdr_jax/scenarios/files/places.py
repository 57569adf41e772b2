"""Error messages that name the file, the place in it and the cause."""

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from bdr_jax.errors import InputError

_LONGEST_MESSAGE = 600  # A message may quote a value, and a value may be megabytes long.
_MOST_CHOICES = 32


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


def advice(name: str, known: Collection[str]) -> str:
    """What to write instead of an unknown name."""
    by_folded = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(name[:100].lower(), by_folded, n=1)
    if close:
        return f"did you mean {by_folded[close[0]]}?"
    more = ", ..." if len(known) > _MOST_CHOICES else ""
    return f"choose from {', '.join(list(known)[:_MOST_CHOICES])}{more}"
