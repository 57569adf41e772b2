"""A finished batch of episodes, and its bytes in a journal or between hosts. None is a pickle."""

import io
from typing import NamedTuple

import numpy as np

from bdr_jax.evaluation.statistics import Rows

_COLUMN = "rows."


class Key(NamedTuple):
    """Names one batch of a sweep."""

    agent: str
    part: int  # Which of the sweep's environments it is on.
    value: float | None
    start: int
    episodes: int


class Batch(NamedTuple):
    rows: Rows
    actions: np.ndarray  # int16[B, T]: -1 past an episode's end, and for an action out of range
    verified: int  # How many of its episodes the Verifier replayed.
    fault: str  # Why the agent forfeited the episodes that it did not finish.

    def to_bytes(self) -> bytes:
        arrays = {_COLUMN + name: column for name, column in self.rows.items()}
        arrays |= {name: np.asarray(getattr(self, name)) for name in self._fields[1:]}
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, **arrays)
        return file.getvalue()

    @staticmethod
    def from_bytes(data: bytes) -> "Batch":
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            rows = {n.removeprefix(_COLUMN): arrays[n] for n in arrays if n.startswith(_COLUMN)}
            return Batch(rows, arrays["actions"], int(arrays["verified"]), str(arrays["fault"]))
