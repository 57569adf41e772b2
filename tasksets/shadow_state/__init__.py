"""Verifiers finds the taskset `shadow-state` by the name of this module."""

from bdr_jax.companions.shadow_state.taskset import ShadowStateTaskset
from bdr_jax.llm.verifiers.harness import ChatHarness
from bdr_jax.llm.verifiers.loop import TurnEnv

__all__ = ["ChatHarness", "ShadowStateTaskset", "TurnEnv"]
