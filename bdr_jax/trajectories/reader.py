"""Reads a trajectory file, one line at a time."""

import io
import json
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.files import parse_json
from bdr_jax.trajectories.framing import MAX_LINE_LENGTH, check_closing, check_header
from bdr_jax.trajectories.trajectory import Trajectory, trajectory_from_dict


class _Line(NamedTuple):
    number: int
    text: str


class TrajectoryFile:
    """A file that is known to be whole, and of this format and these rules."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        with closing(self._lines()) as lines:
            last = next(lines, None)
            if last is None:
                raise InputError(f"{path}: the file is empty")
            self._check_first(last)
            after_header = 0
            for line in lines:
                last = line
                after_header += 1
        self.closing = self._read_closing(last)
        self.episodes: int = self.closing["episodes"]
        if self.episodes != after_header - 1:
            raise InputError(
                f"{path}: line {last.number}: episodes: the closing line counts {self.episodes}, "
                f"but the file holds {after_header - 1}; lines were removed or added"
            )

    def read(self, start: int = 0) -> Iterator[tuple[int, Trajectory]]:
        """Each episode from number `start` on, with the number of its line."""
        with closing(self._lines()) as lines:
            for line in islice(lines, 1 + start, 1 + self.episodes):
                with self._at(line):
                    trajectory = trajectory_from_dict(_parsed(line))
                yield line.number, trajectory

    def episode(self, number: int) -> Trajectory:
        if not 0 <= number < self.episodes:
            held = f"episodes 0 to {self.episodes - 1}" if self.episodes else "none"
            raise InputError(f"{self.path}: there is no episode {number}; the file holds {held}")
        return next(self.read(number))[1]

    def _check_first(self, line: _Line) -> None:
        with self._at(line):
            try:
                header = _parsed(line)
            except InputError as error:
                raise InputError(
                    f"{error}; the file is truncated, or is not a trajectory file, "
                    "which has one JSON object a line"
                ) from None
            check_header(header)

    def _read_closing(self, line: _Line) -> dict[str, Any]:
        with self._at(line):
            try:
                last = _parsed(line)
            except InputError:
                last = None
            if not isinstance(last, dict) or "end" not in last:
                raise InputError(
                    "the last line is not the closing line: "
                    "the file is truncated, or something was added after its end"
                )
            check_closing(last, "")
        return last

    @contextmanager
    def _at(self, line: _Line) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.path}: line {line.number}: {error}") from None

    def _lines(self) -> Generator[_Line, None, None]:
        """All but the blank ones."""
        with self._opened() as file:
            for number in count(1):
                text = file.readline(MAX_LINE_LENGTH + 1)
                if not text:
                    return
                if len(text) > MAX_LINE_LENGTH:
                    raise InputError(
                        f"{self.path}: line {number}: the line is over {MAX_LINE_LENGTH >> 20} MB"
                    )
                if not text.isspace():
                    yield _Line(number, text)

    @contextmanager
    def _opened(self) -> Iterator[io.TextIOWrapper]:
        try:
            # A pipe cannot be read twice, once to see that it is whole and once for its episodes.
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"{self.path}: expected a file, not a folder, pipe or device")
            with open(self.path, "rb") as raw:
                encoding = json.detect_encoding(raw.peek(4)[:4])
                with io.TextIOWrapper(raw, encoding) as file:
                    yield file
        except OSError as error:
            raise InputError(f"{self.path}: cannot read it: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(
                f"{self.path}: not UTF-8 text; it may be compressed, damaged or truncated"
            ) from None


def read_trajectories(path: str | Path) -> Iterator[Trajectory]:
    """The file's episodes, in constant memory. `Trajectory.edits` verifies one.

    A truncated file, or one of other rules or a newer format, raises `InputError` at once. A
    malformed episode raises it when its turn comes.
    """
    file = TrajectoryFile(path)
    return (trajectory for _, trajectory in file.read())


def _parsed(line: _Line) -> Any:
    try:
        return parse_json(line.text.rstrip("\n"), "")
    except InputError as error:
        # To the parser, every line of the file is line 1.
        raise InputError(str(error).removeprefix(": ").replace("line 1, ", "", 1)) from None
