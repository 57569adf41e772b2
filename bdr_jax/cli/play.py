"""`bdr play`."""

import secrets
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from bdr_jax.cli.compile_cache import use_compile_cache
from bdr_jax.cli.output import OverwriteFlag, say
from bdr_jax.cli.trajectories import print_cause, print_ending, print_steps
from bdr_jax.errors import InputError
from bdr_jax.limits import advice, check_count
from bdr_jax.outputs import check_apart, check_writable

if TYPE_CHECKING:
    from bdr_jax.text.game import TextEpisode

_HOW_TO_PLAY = """\
Type one action a turn, such as `inspect_system` or `probe_state 3`. A name can stand for a number.
One that is not allowed wastes its tick. A typo is free, and so are `help`, `map` and `quit`."""
_SHORT = {"?": "help", "h": "help", "m": "map", "q": "quit", "exit": "quit"}


def play(
    tier: Annotated[
        str, Option(help="A tier, a public scenario, a config or a scenario file.")
    ] = "easy",
    split: Annotated[
        str | None,
        Option(help="train, validation, test or shifted. Default: train, or the file's own."),
    ] = None,
    episode: Annotated[int, Option(help="Which of the split, counted from 0.")] = 0,
    seed: Annotated[
        int | None, Option(help="Seeds the train split. Default: a new one each time.")
    ] = None,
    observation: Annotated[str, Option(help="ledger or stream.")] = "ledger",
    save: Annotated[
        Path | None, Option(help="Write the episode to this file, for `bdr replay`.")
    ] = None,
    overwrite: OverwriteFlag = False,
) -> None:
    """Play one incident yourself, in the words that a language model gets."""
    from bdr_jax.scenarios import lookup, splits
    from bdr_jax.text.game import TextEpisode
    from bdr_jax.trajectories import write_trajectories
    from bdr_jax.trajectories.narration import narrate
    from bdr_jax.trajectories.trajectory import record_stored

    env = lookup.single_environment(tier, observation=observation.lower())
    split = (split or ("test" if splits.is_from_file(env) and seed is None else "train")).lower()
    splits.check_split(split)
    if split in ("hidden", "public"):
        raise InputError(f"split: {split} is for sweeps; name a public scenario with --tier")
    seed = secrets.randbelow(splits.MAX_SEED) if seed is None else seed
    check_count("seed", seed, least=0, most=splits.MAX_SEED)
    check_count("episode", episode, least=0, most=splits.MAX_SEED)
    if save:
        check_apart({"the episode": save}, {"the tier's file": lookup.file_behind(tier)})
        check_writable(save, overwrite)

    use_compile_cache()
    played = TextEpisode.of(env, splits.scenario_reader(env, split, seed)(episode))
    _take_turns(played)
    labels = {"agent": "person", "tier": tier, "split": split, "episode": episode}
    labels |= {"seed": seed} if split == "train" else {}
    trajectory = record_stored(played.stored, played.scenario, played.actions, labels)
    if save:
        write_trajectories(save, [trajectory], overwrite)
    story = narrate(trajectory)
    print_steps(story)
    print_ending(story)
    say("The true cause")
    print_cause(story)
    if split == "train":
        say(f"To play it again, add --seed {seed}.")


def _take_turns(episode: "TextEpisode") -> None:
    from bdr_jax.core.tables import NONE

    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  Importing it gives `input` a history.
    free = {"help": episode.rules_with(_HOW_TO_PLAY), "map": episode.briefing}
    _show(f"{free['help']}\n\n{episode.briefing}\n\n{episode.observation(cue='')}")
    while not episode.finished:
        line = _ask()
        word = line.lower().lstrip(":/")
        word = _SHORT.get(word, word)
        if word == "quit":
            return
        if word in free:
            _show(free[word])
        elif (move := episode.read(line)).action != NONE:
            episode.play(move)
            _show(f"\n{episode.observation(cue='')}")
        elif line:
            say(f"Not understood, and no tick has passed: {_reason(line, move.reason, episode)}")


def _reason(line: str, reason: str, episode: "TextEpisode") -> str:
    from bdr_jax.text.replies import NO_ACTION

    verbs = [verb.label for verb in episode.names.sensors.verbs]
    return advice(line.partition("(")[0], verbs) if reason == NO_ACTION else reason


def _ask() -> str:
    try:
        return input("Action: ").removeprefix("\ufeff").strip()
    except UnicodeDecodeError:
        return ""
    except (EOFError, KeyboardInterrupt):
        say()
        return "quit"


def _show(text: str) -> None:
    for line in text.split("\n"):
        say(line)
