"""When the consequences of each change can land."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_agents.arrays import pick
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import NONE


class Windows(struct.PyTreeNode):
    """A change's consequence is due on a tick drawn uniformly from its window."""

    made: Array  # bool[M]
    opens: Array  # int32[M]
    closes: Array  # int32[M]

    @staticmethod
    def of(observation: Observation) -> "Windows":
        changes, terms = observation.changes, observation.terms
        start = changes.tick + 1 + pick(terms.strategy_delay, changes.strategy)
        return Windows(
            made=changes.tick != NONE,
            opens=start + pick(terms.branch_min_delay, changes.branch),
            closes=start + pick(terms.branch_max_delay, changes.branch),
        )

    def ticks_open(self, tick: Array) -> Array:
        """int32[]: how long after `tick` something can still land."""
        return jnp.max(self.made * jnp.maximum(self.closes - tick, 0))

    def due_by(self, tick: Array) -> Array:
        """float32[M]."""
        share = (tick - self.opens + 1) / (self.closes - self.opens + 1)
        return self.made * jnp.clip(share, 0, 1)

    def due_at(self, tick: Array) -> Array:
        """float32[M]."""
        return self.due_by(tick) - self.due_by(tick - 1)

    def hazard(self, tick: Array) -> Array:
        """float32[M]: the chance of landing at `tick`, for what has not landed before it."""
        return (self.made & (tick >= self.opens)) / jnp.maximum(self.closes - tick + 1, 1)
