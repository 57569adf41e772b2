"""The file of a run's metrics, as both training and the plots read it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bdr_jax.errors import InputError
from bdr_jax.files import parse_json

METRICS_VERSION = 1
METRICS_FILE = "metrics.jsonl"


def whole_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Each line's place, for messages, and its value."""
    try:
        # The run may be writing the last line, or a kill may have cut it short.
        lines = path.read_bytes().split(b"\n")[:-1]
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    for number, line in enumerate(lines, 1):
        place = f"{path}, line {number}"
        yield place, parse_json(line, place)
