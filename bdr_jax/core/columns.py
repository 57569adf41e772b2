"""Batches in columns: every array *ends* in the axis of episodes, which is how PPO holds them."""

from collections.abc import Callable
from typing import Any

from bdr_jax.core._engine.lanes import in_lanes
from bdr_jax.core._engine.rows import to_lanes as to_columns
from bdr_jax.core._engine.rows import to_rows
from bdr_jax.core._engine.staging import kept

__all__ = ["in_columns", "in_lanes", "kept", "to_columns", "to_rows"]


def in_columns(function: Callable[[Any], Any], columns: Any) -> Any:
    """As `jax.vmap(function, -1, -1)(columns)`, and on a CPU many times faster."""
    return in_lanes(lambda _, one: function(one), None, columns)
