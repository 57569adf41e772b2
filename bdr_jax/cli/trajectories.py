"""`bdr replay` and `bdr verify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bdr_jax.cli.output import JsonFlag, print_json, progress_bar, say
from bdr_jax.cli.story import print_cause, print_ending, print_steps

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="A file from `bdr sweep --trajectories`.")
]


def replay(
    file: File,
    episode: Annotated[int, typer.Option(help="Which episode, counted from 0.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Show one episode step by step: what the agent was told, and what really happened."""
    from bdr_jax.evaluation.trajectories.narration import narrate
    from bdr_jax.evaluation.trajectories.reader import TrajectoryFile

    opened = TrajectoryFile(file)
    trajectory = opened.episode(episode)
    edits = list(trajectory.edits())
    story = {"episode": episode, "episodes": opened.episodes, "genuine": not edits, "edits": edits}
    story |= narrate(trajectory)
    if as_json:
        print_json(story)
    else:
        _print_replay(story)
    if edits:
        raise typer.Exit(1)


def verify(file: File, as_json: JsonFlag = False) -> None:
    """Replay every episode of a file. Exits with 1 if any was edited; a lost one is fine."""
    from bdr_jax.evaluation.trajectories.reader import TrajectoryFile
    from bdr_jax.evaluation.trajectories.verification import verify_file

    opened = TrajectoryFile(file)
    with progress_bar("Verifying", opened.episodes) as advance:
        result = verify_file(opened, advance)
    if as_json:
        print_json(result)
    else:
        _print_verification(result)
    if not result["genuine"]:
        raise typer.Exit(1)


def _print_replay(story: dict[str, Any]) -> None:
    say(f"Episode {story['episode']} (the file holds 0 to {story['episodes'] - 1})")
    if story["labels"]:
        say("Labels: " + ", ".join(f"{name}={value}" for name, value in story["labels"].items()))
    say(f"Budget {story['budget']}, deadline {story['deadline']}")
    print_cause(story)
    print_steps(story)
    print_ending(story)
    if story["edits"]:
        say("EDITED: the above is a fresh replay, and the file is not as it was recorded.")
        for edit in story["edits"]:
            say(f"  {edit}")


def _print_verification(result: dict[str, Any]) -> None:
    for entry in result["edited_episodes"]:
        say(f"Episode {entry['episode']} (line {entry['line']}) was edited:")
        for edit in entry["edits"]:
            say(f"  {edit}")
    if unlisted := result["edited"] - len(result["edited_episodes"]):
        say(f"Edited but not listed: {unlisted}")
    if not result["sequence_intact"]:
        say("The closing digest does not match: episodes were reordered, replaced or edited.")
    say(", ".join(f"{name}: {result[name]}" for name in ("episodes", "wins", "losses", "edited")))
    say("Every episode is genuine." if result["genuine"] else "Verification failed.")
