"""Verifiers finds the taskset `babyai-text` by the name of this module."""

from bdr_jax.companions.babyai_text.taskset import BabyAITextTaskset
from bdr_jax.llm.verifiers.harness import ChatHarness
from bdr_jax.llm.verifiers.loop import TurnEnv

__all__ = ["BabyAITextTaskset", "ChatHarness", "TurnEnv"]
