"""`python -m bdr_jax.companions`: measures the floors, and prints the tables of the manual."""

import argparse
import functools
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean

from bdr_jax.companions.babyai_text import levels
from bdr_jax.companions.episode import Episode
from bdr_jax.companions.maze_subgoal import players as maze_players
from bdr_jax.companions.maze_subgoal.episode import MazeEpisode
from bdr_jax.companions.maze_subgoal.mazes import LEVELS, SEED, draw_maze
from bdr_jax.companions.shadow_state import players as shadow_players
from bdr_jax.companions.shadow_state.episode import MAX_CHARS, ShadowEpisode
from bdr_jax.errors import InputError

_LOGS, _MAZES, _RANDOM_PLAYS = 20, 200, 5
_TIGHT_CHARS = 500

Row = Sequence[object]


def shadow_state() -> Iterator[Row]:
    names = ("hamming_distance", "value_fidelity", "staleness_ratio")
    yield ("Player", "`max_chars`", "`reward`", *(f"`{name}`" for name in names))
    for player, max_chars in (
        (shadow_players.idle, MAX_CHARS),
        (shadow_players.never_forget, MAX_CHARS),
        (shadow_players.reference, MAX_CHARS),
        (shadow_players.never_forget, _TIGHT_CHARS),
        (shadow_players.reference, _TIGHT_CHARS),
    ):
        played = [ShadowEpisode.drawn(SEED, log, max_chars).read_by(player) for log in range(_LOGS)]
        yield (player.__name__.replace("_", " "), max_chars, *_means(played, "reward", *names))


def maze_subgoal() -> Iterator[Row]:
    players: dict[str, Callable[[MazeEpisode], str]] = {
        "Idle": lambda episode: "",
        "Random on the path": functools.partial(maze_players.random_on_path, random.Random(SEED)),
        "Evenly spaced": maze_players.evenly_spaced,
        "Reference": maze_players.reference,
    }
    yield ("Level", "Side", "K", "Different mazes", *players)
    for level, (side, stages) in LEVELS.items():
        mazes = [draw_maze(SEED, level, episode) for episode in range(_MAZES)]
        rewards = (
            fmean(MazeEpisode(maze).played_by(player).reward() for maze in mazes)
            for player in players.values()
        )
        different = len({maze.layout for maze in mazes})
        yield (level, side, " or ".join(map(str, stages)), different, *rewards)


def babyai_text() -> Iterator[Row]:
    levels.check_minigrid()
    from bdr_jax.companions.babyai_text import players
    from bdr_jax.companions.babyai_text.episode import BabyAIEpisode
    from bdr_jax.companions.babyai_text.expert import expert

    at_random = functools.partial(players.random_legal, random.Random(SEED))
    rows: Iterable[tuple[str, Callable[[BabyAIEpisode], str], int]] = (
        ("idle", players.idle, 1),
        ("turning on the spot", players.spinning, 1),
        ("random legal actions", at_random, _RANDOM_PLAYS),
        ("expert", expert, 1),
    )
    yield ("Player", "`reward`", "Successes", "Mean turns", "Most turns")
    for name, player, plays in rows:
        played = [
            BabyAIEpisode(family, seed).played_by(player)
            for family, seed in levels.episodes_of("all") * plays
        ]
        wins = f"{sum(episode.progress.success for episode in played)} of {len(played)}"
        reward, turns = _means(played, "reward", "turns")
        yield (name, reward, wins, f"{turns:.1f}", max(each.turns for each in played))


TABLES = {"shadow-state": shadow_state, "maze-subgoal": maze_subgoal, "babyai-text": babyai_text}


def _means(played: Iterable[Episode], *names: str) -> list[float]:
    scores = [episode.metrics() | {"reward": episode.reward()} for episode in played]
    return [fmean(each[name] for each in scores) for name in names]


def _markdown(rows: Iterable[Row]) -> str:
    head, *body = (
        [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows
    )
    lines = [f"| {' | '.join(row)} |" for row in (head, *body)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m bdr_jax.companions", description="Score simple players on a companion task."
    )
    parser.add_argument("task", choices=TABLES)
    try:
        print(_markdown(TABLES[parser.parse_args().task]()))
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
