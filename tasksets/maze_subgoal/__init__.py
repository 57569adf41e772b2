"""Verifiers finds the taskset `maze-subgoal` by the name of this module."""

from bdr_jax.companions.maze_subgoal.taskset import MazeSubgoalTaskset
from bdr_jax.llm.verifiers.harness import ChatHarness
from bdr_jax.llm.verifiers.loop import TurnEnv

__all__ = ["ChatHarness", "MazeSubgoalTaskset", "TurnEnv"]
