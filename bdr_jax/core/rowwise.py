"""The engine behind functions of one episode, for interfaces that leave batching to `vmap`."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_jax.core._engine import stored
from bdr_jax.core._engine.lanes import alone
from bdr_jax.core._engine.rows import to_lanes, to_rows
from bdr_jax.core.runner import BatchedState
from bdr_jax.core.sources import Source
from bdr_jax.core.state import State


class Row(struct.PyTreeNode):
    """One episode as a batch stores it. Several have a leading axis, as `vmap` gives them."""

    words: stored.Words
    tally: Array  # int8[R, N]

    @staticmethod
    def of(state: State) -> "Row":
        words = alone(stored.to_words, stored.Episode(state, jnp.int32(0)))
        return Row(words, state.evidence.tally)

    @staticmethod
    def all_of(batch: BatchedState) -> "Row":
        return Row(to_rows(stored.unpadded(batch.stored.words)), batch.stored.tally)

    def as_batch(self, keys: Any = None, source: Source | None = None) -> BatchedState:
        """Of several. The arguments are needed only if episodes are to start."""
        words = stored.padded(to_lanes(self.words))
        return BatchedState(stored.Stored(words, self.tally), keys, source)
