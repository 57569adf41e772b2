"""Streams episodes to one JSON Lines file."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bdr_jax.errors import InputError
from bdr_jax.files import atomic_path
from bdr_jax.trajectories.framing import HEADER, MAX_LINE_LENGTH, Closing
from bdr_jax.trajectories.trajectory import Trajectory


@contextmanager
def trajectory_writer(
    path: str | Path, overwrite: bool = False
) -> Iterator[Callable[[Trajectory], None]]:
    """Gives a function that writes one episode. The file appears only if the block succeeds."""
    closing = Closing()
    with atomic_path(Path(path), overwrite) as scratch, open(scratch, "wb") as file:

        def write(trajectory: Trajectory) -> None:
            if not isinstance(trajectory, Trajectory):
                raise InputError(f"{path}: expected a Trajectory, got {type(trajectory).__name__}")
            line = _line(trajectory.to_dict())
            if len(line) > MAX_LINE_LENGTH:
                raise InputError(
                    f"{path}: an episode takes over {MAX_LINE_LENGTH >> 20} MB; shorten its labels"
                )
            file.write(line)
            closing.add(trajectory.digest)

        file.write(_line(HEADER))
        yield write
        file.write(_line(closing.to_dict()))


def write_trajectories(
    path: str | Path, trajectories: Iterable[Trajectory], overwrite: bool = False
) -> None:
    """Write any number of episodes in constant memory. The file appears whole or not at all."""
    with trajectory_writer(path, overwrite) as write:
        for trajectory in trajectories:
            write(trajectory)


def _line(value: dict[str, Any]) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode() + b"\n"
