"""Verifiers finds the taskset `branching-decision-recovery-v1` by the name of this module."""

from bdr_jax.llm.verifiers.harness import ChatHarness
from bdr_jax.llm.verifiers.loop import TurnEnv
from bdr_jax.llm.verifiers.taskset import IncidentTaskset

__all__ = ["ChatHarness", "IncidentTaskset", "TurnEnv"]
