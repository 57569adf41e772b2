"""Verifiers finds the taskset `shadow-state` by the name of this module."""

from bdr_jax.adapters.verifiers.harness import ChatHarness
from bdr_jax.adapters.verifiers.loop import TurnEnv
from bdr_jax.companions.shadow_state.taskset import ShadowStateTaskset

__all__ = ["ChatHarness", "ShadowStateTaskset", "TurnEnv"]
