"""Verifiers finds the taskset `babyai-text` by the name of this module."""

from bdr_jax.adapters.verifiers.harness import ChatHarness
from bdr_jax.adapters.verifiers.loop import TurnEnv
from bdr_jax.companions.babyai_text.taskset import BabyAITextTaskset

__all__ = ["BabyAITextTaskset", "ChatHarness", "TurnEnv"]
