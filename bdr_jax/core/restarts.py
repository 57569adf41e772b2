"""Starts new episodes in part of a batch, at a cost that follows the number of those episodes."""

from typing import Any

import jax
import numpy as np
from jax import Array

from bdr_jax.core import lanes
from bdr_jax.core.generator import generate_with_reach
from bdr_jax.core.knobs import Knobs
from bdr_jax.core.sparse import in_chunks
from bdr_jax.core.staging import staged
from bdr_jax.core.start import initial_state, no_progress
from bdr_jax.core.state import State
from bdr_jax.core.storage import narrowed, stored_like, without_fixed_terms

TRAINING_BIT = 0x8000_0000  # Set in the first word of every training key, and of no other split's.
_DRAWN = ("scenario", "reach", "linked")
_PROGRESS = [name for name in State.__dataclass_fields__ if name not in (*_DRAWN, "display")]


def training_key(words: Any) -> Any:
    """uint32[..., 2], in NumPy or JAX: the key, moved into the `train` split."""
    return words | np.array([TRAINING_BIT, 0], np.uint32)


def next_keys(keys: Any, chosen: Any) -> Any:
    """uint32[..., 2]: a row owns the first word, and its episodes count up through the second."""
    return keys + chosen[..., None] * np.array([0, 1], np.uint32)


def started(knobs: Knobs, max_changes: int, key: Array) -> State:
    return initial_state(*generate_with_reach(knobs, key), max_changes)


def started_batch(knobs: Knobs, max_changes: int, keys: Array) -> State:
    """From uint32[E, 2], a batch as it is stored: in lanes, narrow, and without the fixed terms."""

    def start(keys: Array) -> State:
        return narrowed(without_fixed_terms(started(lanes.shared(knobs), max_changes, keys)))

    return staged(start, keys.T)


def restarted(knobs: Knobs, max_changes: int, batch: State, keys: Array, chosen: Array) -> State:
    """A stored batch, with the scenario of `keys`, uint32[E, 2], begun where bool[E] is true."""

    def draw(rows: Array, batch: State) -> State:
        new = started_batch(knobs, max_changes, keys[rows])
        put = jax.tree.map(
            lambda old, part: old.at[..., rows].set(part, mode="drop"),
            *({name: getattr(each, name) for name in _DRAWN} for each in (batch, new)),
        )
        display = jax.tree.map(
            lambda old, part: old.at[rows].set(part, mode="drop"), batch.display, new.display
        )
        return batch.replace(display=display, **put)

    progress = {name: getattr(batch, name) for name in _PROGRESS}
    drawn = in_chunks(chosen, draw, batch.replace(**dict.fromkeys(progress)))
    # The rest is cleared in every lane at once, inside the kernels that wrote it.
    blank = stored_like(progress, no_progress(drawn.scenario, max_changes))
    return drawn.replace(**lanes.select(chosen, blank, progress))
