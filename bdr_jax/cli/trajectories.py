"""`bdr replay` and `bdr verify`, and the tables of an episode that `bdr play` also prints."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from bdr_jax.cli.output import JsonFlag, OverwriteFlag, print_json, print_table, progress_bar, say
from bdr_jax.outputs import check_apart, check_writable

File = Annotated[Path, Argument(metavar="FILE", help="A file from `bdr sweep --trajectories`.")]


def replay(
    file: File,
    episode: Annotated[int, Option(help="Which episode, counted from 0.")] = 0,
    html: Annotated[
        Path | None, Option(metavar="OUT", help="Write a page to step through instead.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show one episode step by step: what the agent was told, and what really happened."""
    from bdr_jax.trajectories.files import TrajectoryFile
    from bdr_jax.trajectories.narration import narrate

    if html is not None:
        check_apart({"the page": html}, {"the trajectory file": file})
        check_writable(html, overwrite)
    opened = TrajectoryFile(file)
    trajectory = opened.episode(episode)
    edits = list(trajectory.edits())
    story = {"episode": episode, "episodes": opened.episodes, "genuine": not edits, "edits": edits}
    story |= narrate(trajectory)
    if html is not None:
        from bdr_jax.viewer.page import view

        view(trajectory).save(html, overwrite=overwrite)
    if as_json:
        print_json(story)
    elif html is None:
        _print_replay(story)
    else:
        say(f"Wrote episode {episode} to {html}.")
        _print_edits(story, "the page")
    if edits:
        raise typer.Exit(1)


def verify(file: File, as_json: JsonFlag = False) -> None:
    """Replay every episode of a file. Exits with 1 if any was edited; a lost one is fine."""
    from bdr_jax.trajectories.files import TrajectoryFile, verify_file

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
    _print_edits(story, "the above")


def print_cause(story: dict[str, Any]) -> None:
    names = story["component_names"]
    for chain in story["faults"]:
        say("Fault: " + ", then ".join(f"{f['kind']} at {names[f['site']]}" for f in chain))
    for source, dependant in story["undocumented_edges"]:
        say(f"Undocumented: {names[dependant]} depends on {names[source]}")
    for hit in story["consequences"]:
        if seed := hit.get("seed"):
            say(
                f"Seeded at tick {hit['tick']}: {seed['kind']} at {names[hit['site']]}, by the "
                f"neglected {seed['neglected_kind']} at {names[seed['neglected_site']]}"
            )
    for name, traits in story.get("traits", {}).items():
        said = [f"{sensor} lies" for sensor in traits["lies"]]
        said += [f"{strategy} is risky" for strategy in traits["risky"]]
        own = [n for n, each in zip(names, story["component_classes"], strict=True) if each == name]
        say(f"Class {name} ({', '.join(own) or 'no component'}): {', '.join(said) or 'no trait'}")


def print_steps(story: dict[str, Any]) -> None:
    rows = [
        [
            step["tick"],
            step["name"],
            "; ".join(step["told"]),
            "; ".join(step["truth"]),
            step["cost"],
            step["budget_left"],
            f"{step['reward']:+.3f}",
        ]
        for step in story["steps"]
    ]
    print_table("", ["tick", "action", "told", "truth", "cost", "left", "reward"], rows, left=4)


def print_ending(story: dict[str, Any]) -> None:
    from bdr_jax.trajectories.narration import describe

    for entry in story["unlanded"]:
        if entry["fate"] == "pending":
            say(f"Pending: {describe(entry, story['component_names'])}, due at {entry['due']}")
    verdict, report = story["verdict"], story["report"]
    checks = [[name, "holds" if holds else "FAILS"] for name, holds in verdict["checks"].items()]
    title = f"Verdict: {'won' if verdict['success'] else 'lost'}"
    print_table(title, ["check", "result"], checks, left=2)
    rounded = report | {"final_reward": f"{report['final_reward']:.3f}"}
    print_table("Report", ["field", "value"], [list(item) for item in rounded.items()], left=2)


def _print_edits(story: dict[str, Any], shown: str) -> None:
    if story["edits"]:
        say(f"EDITED: {shown} is a fresh replay, and the file is not as it was recorded.")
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
