"""Writes, reads and verifies a file a line at a time: a header, episodes and a closing line."""

import hashlib
import io
import json
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from bdr_jax.core.tables import TASK_ID
from bdr_jax.errors import InputError
from bdr_jax.files import parse_json, within
from bdr_jax.limits import check_kind
from bdr_jax.outputs import atomic_file
from bdr_jax.trajectories.trajectory import Trajectory
from bdr_jax.versions import RULES, TRAJECTORIES

FORMAT = "bdr-trajectories"
MAX_LINE_LENGTH = 4 * 2**20  # The longest episode that the rules allow takes a tenth of it.
MAX_LISTED = 100  # All edited episodes are counted, but memory must not grow with the file.


@contextmanager
def trajectory_writer(
    path: str | Path, overwrite: bool = False
) -> Iterator[Callable[[Trajectory], None]]:
    """Gives a function that writes one episode. The file appears only if the block succeeds."""
    episodes, digests = 0, hashlib.sha256()  # The digest of the digests fixes their order.
    with atomic_file(Path(path), overwrite) as file:

        def write(trajectory: Trajectory) -> None:
            nonlocal episodes
            check_kind(str(path), trajectory, Trajectory, "a Trajectory")
            line = _line(**trajectory.to_dict())
            if len(line) > MAX_LINE_LENGTH:
                raise InputError(
                    f"{path}: an episode takes over {MAX_LINE_LENGTH >> 20} MB; shorten its labels"
                )
            file.write(line)
            digests.update(trajectory.digest.encode())
            episodes += 1

        rules = {"task_id": TASK_ID, "rules_version": RULES.current}
        file.write(_line(format=FORMAT, format_version=TRAJECTORIES.current, **rules))
        yield write
        file.write(_line(end=FORMAT, episodes=episodes, digest=digests.hexdigest()))


def write_trajectories(
    path: str | Path, trajectories: Iterable[Trajectory], overwrite: bool = False
) -> None:
    """Write any number of episodes in constant memory. The file appears whole or not at all."""
    with trajectory_writer(path, overwrite) as write:
        for trajectory in trajectories:
            write(trajectory)


def read_trajectories(path: str | Path) -> Iterator[Trajectory]:
    """The file's episodes, in constant memory. `Trajectory.edits` verifies one.

    A truncated file, or one of newer rules or a newer format, raises `InputError` at once. A
    malformed episode raises it when its turn comes.
    """
    file = TrajectoryFile(path)
    return (trajectory for _, trajectory in file.read())


class TrajectoryFile:
    """A file that is known to be whole, and of a format and rules that this release knows."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        with closing(self._lines()) as lines:
            number, text = next(lines, (0, ""))
            if not text:
                raise InputError(f"{path}: the file is empty")
            with within(f"{path}: line {number}: "):
                _check_header(text)
            self.episodes = -1  # The closing line is no episode.
            for number, text in lines:  # noqa: B007
                self.episodes += 1
        with within(f"{path}: line {number}: "):
            self.digest = _closing_digest(text, self.episodes)

    def read(self, start: int = 0) -> Iterator[tuple[int, Trajectory]]:
        """Each episode from number `start` on, with the number of its line."""
        from bdr_jax.trajectories.schema import checked_episode

        with closing(self._lines()) as lines:
            for number, text in islice(lines, 1 + start, 1 + self.episodes):
                with within(f"{self.path}: line {number}: "):
                    trajectory = checked_episode(_parsed(text))
                yield number, trajectory

    def episode(self, number: int) -> Trajectory:
        if not 0 <= number < self.episodes:
            held = f"episodes 0 to {self.episodes - 1}" if self.episodes else "none"
            raise InputError(f"{self.path}: there is no episode {number}; the file holds {held}")
        return next(self.read(number))[1]

    def _lines(self) -> Generator[tuple[int, str], None, None]:
        """All but the blank ones, each with its number."""
        try:
            # A pipe cannot be read twice, once to see that it is whole and once for its episodes.
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"{self.path}: expected a file, not a folder, pipe or device")
            with open(self.path, "rb") as raw:
                file = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)[:4]))
                lines = iter(lambda: file.readline(MAX_LINE_LENGTH + 1), "")
                for number, text in enumerate(lines, 1):
                    if len(text) > MAX_LINE_LENGTH:
                        most = f"{MAX_LINE_LENGTH >> 20} MB"
                        raise InputError(f"{self.path}: line {number}: the line is over {most}")
                    if not text.isspace():
                        yield number, text
        except OSError as error:
            raise InputError(f"{self.path}: cannot read it: {error.strerror}") from None
        except UnicodeDecodeError:
            raise InputError(
                f"{self.path}: not UTF-8 text; it may be compressed, damaged or truncated"
            ) from None


def verify_file(file: TrajectoryFile, advance: Callable[[int], None]) -> dict[str, Any]:
    """An edited episode counts as neither a win nor a loss. `advance` hears of each episode."""
    counts = {"wins": 0, "losses": 0, "edited": 0}
    listed: list[dict[str, Any]] = []
    digests = hashlib.sha256()
    for episode, (line, trajectory) in enumerate(file.read()):
        digests.update(trajectory.digest.encode())
        if edits := trajectory.edits():
            counts["edited"] += 1
            if len(listed) < MAX_LISTED:
                listed.append({"episode": episode, "line": line, "edits": list(edits)})
        else:
            counts["wins" if trajectory.verdict["success"] else "losses"] += 1
        advance(1)
    sequence_intact = digests.hexdigest() == file.digest
    return {
        "genuine": sequence_intact and not counts["edited"],
        "episodes": file.episodes,
        **counts,
        "sequence_intact": sequence_intact,
        "edited_episodes": listed,
    }


def _check_header(text: str) -> None:
    from bdr_jax.schemas import validated
    from bdr_jax.trajectories.schema import Header

    try:
        header = _parsed(text)
    except InputError as error:
        raise InputError(
            f"{error}; the file is truncated, or is not a trajectory file, "
            "which has one JSON object a line"
        ) from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f'not a trajectory file: its first line must have "format": "{FORMAT}"')
    # The version comes first, because a newer format may have other fields.
    TRAJECTORIES.check("format_version", header.get("format_version"))
    RULES.check("rules_version", validated(Header, header).rules_version)


def _closing_digest(text: str, episodes: int) -> str:
    from bdr_jax.schemas import validated
    from bdr_jax.trajectories.schema import Closing

    last = None
    with suppress(InputError):
        last = _parsed(text)
    if not isinstance(last, dict) or "end" not in last:
        raise InputError(
            "the last line is not the closing line: "
            "the file is truncated, or something was added after its end"
        )
    if validated(Closing, last).episodes != episodes:
        raise InputError(
            f"episodes: the closing line counts {last['episodes']}, "
            f"but the file holds {episodes}; lines were removed or added"
        )
    return last["digest"]


def _line(**fields: Any) -> bytes:
    return json.dumps(fields, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def _parsed(text: str) -> Any:
    try:
        return parse_json(text.rstrip("\n"), "")
    except InputError as error:
        # To the parser, every line of the file is line 1.
        raise InputError(str(error).removeprefix(": ").replace("line 1, ", "", 1)) from None
