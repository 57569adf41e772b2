"""Subgoals: split the way through a maze into ordered stages."""

from bdr_jax.companions.maze_subgoal.stages import potential, shaping, stage_map

# Raise it with any change to the mazes, the scoring or the wording.
VERSION = 2

__all__ = ["VERSION", "potential", "shaping", "stage_map"]
