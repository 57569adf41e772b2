"""Players that are given the path. All but the reference ignore its landmarks."""

import random

from bdr_jax.companions.maze_subgoal.episode import MazeEpisode, reply_with


def reference(episode: MazeEpisode) -> str:
    return reply_with(episode.maze.reference)


def evenly_spaced(episode: MazeEpisode) -> str:
    maze = episode.maze
    places = (round(j * maze.length / (maze.stages - 1)) for j in range(maze.stages))
    return reply_with([maze.path[place] for place in places])


def random_on_path(chance: random.Random, episode: MazeEpisode) -> str:
    maze = episode.maze
    interior = sorted(chance.sample(range(1, maze.length), maze.stages - 2))
    return reply_with([maze.path[place] for place in (0, *interior, maze.length)])
