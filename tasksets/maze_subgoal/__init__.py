"""Verifiers finds the taskset `maze-subgoal` by the name of this module."""

from bdr_jax.adapters.verifiers.harness import ChatHarness
from bdr_jax.adapters.verifiers.loop import TurnEnv
from bdr_jax.companions.maze_subgoal.taskset import MazeSubgoalTaskset

__all__ = ["ChatHarness", "MazeSubgoalTaskset", "TurnEnv"]
