"""`maze-subgoal` for Verifiers."""

import itertools
from collections.abc import Iterator

import verifiers.v1 as vf
from pydantic import Field

from bdr_jax.companions.maze_subgoal import VERSION, players
from bdr_jax.companions.maze_subgoal.episode import MazeEpisode
from bdr_jax.companions.maze_subgoal.mazes import LEVELS, SEED, Maze, draw_maze
from bdr_jax.companions.task import CompanionData, CompanionTask


class MazeSubgoalConfig(vf.TasksetConfig):
    num_samples: int = Field(1000, ge=1)
    """How many mazes."""
    seed: int = SEED
    level: int | None = Field(None, ge=min(LEVELS), le=max(LEVELS))
    """From 1 (5x5) to 5 (21x21). Default: all, in rotation."""


class MazeSubgoalData(CompanionData):
    level: int
    layout: tuple[str, ...]
    stages: int


class MazeSubgoalTask(CompanionTask[MazeSubgoalData]):
    def new_episode(self) -> MazeEpisode:
        return MazeEpisode(Maze(self.data.layout, self.data.stages))

    def reference_episode(self) -> MazeEpisode:
        return self.new_episode().played_by(players.reference)


class MazeSubgoalTaskset(vf.Taskset[MazeSubgoalTask, MazeSubgoalConfig]):
    def load(self) -> Iterator[MazeSubgoalTask]:
        config = self.config
        levels = [config.level] if config.level else list(LEVELS)
        order = ((level, episode) for episode in itertools.count() for level in levels)
        for level, episode in itertools.islice(order, config.num_samples):
            maze = draw_maze(config.seed, level, episode)
            data = MazeSubgoalData(
                name=f"level-{level}-{episode}",
                level=level,
                layout=maze.layout,
                stages=maze.stages,
                version=VERSION,
            )
            yield MazeSubgoalTask(data, config.task).with_prompts()
