"""Replays every episode of a file and counts the genuine ones."""

from collections.abc import Callable
from typing import Any

from bdr_jax.trajectories.framing import Closing
from bdr_jax.trajectories.reader import TrajectoryFile

MAX_LISTED = 100  # All are counted, but memory must not grow with the file.


def verify_file(file: TrajectoryFile, advance: Callable[[int], None]) -> dict[str, Any]:
    """An edited episode counts as neither a win nor a loss. `advance` hears of each episode."""
    counts = {"wins": 0, "losses": 0, "edited": 0}
    listed: list[dict[str, Any]] = []
    closing = Closing()
    for episode, (line, trajectory) in enumerate(file.read()):
        closing.add(trajectory.digest)
        if edits := trajectory.edits():
            counts["edited"] += 1
            if len(listed) < MAX_LISTED:
                listed.append({"episode": episode, "line": line, "edits": list(edits)})
        else:
            counts["wins" if trajectory.verdict["success"] else "losses"] += 1
        advance(1)
    sequence_intact = closing.to_dict() == file.closing
    return {
        "genuine": sequence_intact and not counts["edited"],
        "episodes": file.episodes,
        **counts,
        "sequence_intact": sequence_intact,
        "edited_episodes": listed,
    }
