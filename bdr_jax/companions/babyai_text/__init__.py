"""Grounded action: carry out a BabyAI mission through text."""

# Raise it with any change to the actions, the subgoals, the wording or the pin of `minigrid`.
VERSION = 2

__all__ = ["VERSION"]
