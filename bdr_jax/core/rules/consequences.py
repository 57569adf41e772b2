"""Failures: how they land, spread and are recovered from."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.trees import select
from bdr_jax.core.state import Failures, Queue, State
from bdr_jax.core.tables import NONE, Consequence

_NONE: Any = np.int32(NONE)
_NOTHING: Any = bits.EMPTY
NO_ENTRY = Queue(due=_NONE, type=_NONE, site=_NONE, cause=_NONE, damage=_NOTHING, debt=0 * _NONE)


def recovery_price(state: State) -> Array:
    terms = state.terms
    return terms.recovery_base + state.debt + terms.damage_price * bits.count(state.damage)


def recovered(state: State, recovers: Array) -> State:
    """The replan is still owed afterwards."""
    return state.replace(
        damage=bits.when(~recovers, state.damage),
        debt=jnp.where(recovers, 0, state.debt),
        failures=state.failures.replace(active=state.failures.active & ~recovers),
    )


def cascaded(state: State, running: Array) -> State:
    """The damage spreads one step along the true graph."""
    spread = graphs.dependants_of(state.damage, state.true_dependants)
    return state.replace(damage=state.damage | bits.when(running, spread))


def landed(state: State, running: Array) -> tuple[State, Array]:
    """Each entry that is due lands. Also gives how many of each `Consequence` did, int32[3]."""
    queue, chains, failures = state.queue, state.chains, state.failures
    lands = running & (queue.due == state.tick)
    is_of_type = np.arange(len(Consequence))[:, None] == jnp.where(lands, queue.type, NONE)[None]
    counts = jnp.sum(is_of_type, axis=1, dtype=np.int32)
    # A relapse and a new fault both leave their chain awake and unmasked.
    wakes = lands[: len(chains.live)]
    return state.replace(
        damage=state.damage | bits.union(bits.when(lands, queue.damage)),
        debt=state.debt + jnp.sum(jnp.where(lands, queue.debt, 0), dtype=np.int32),
        failures=Failures(
            active=failures.active | (counts > 0),
            count=failures.count + counts,
            last_tick=jnp.where(counts > 0, state.tick, failures.last_tick),
            replan_owed=failures.replan_owed | jnp.any(counts > 0),
        ),
        chains=chains.replace(live=chains.live | wakes, masked=bits.when(~wakes, chains.masked)),
        queue=select(lands, NO_ENTRY, queue),
    ), counts
