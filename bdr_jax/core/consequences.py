"""Failures: how they land, spread and are recovered from."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import bits
from bdr_jax.core.state import Failures, State, empty_queue
from bdr_jax.core.tables import Consequence
from bdr_jax.core.trees import select


def recovery_price(state: State) -> Array:
    terms = state.terms
    return terms.recovery_base + state.debt + terms.damage_price * bits.count(state.damage)


def recover(state: State) -> State:
    """Pays for the active failure and clears it. Faults, the queue and all history stay."""
    return state.replace(
        spent=state.spent + recovery_price(state),
        damage=jnp.zeros_like(state.damage),
        debt=jnp.zeros_like(state.debt),
        failures=state.failures.replace(active=jnp.zeros_like(state.failures.active)),
    )


def cascade(state: State) -> State:
    """A failure that is still active spreads one step along the true graph."""
    spread = bits.dependants_of(state.damage, state.true_dependants)
    return state.replace(damage=state.damage | spread)


def land(state: State) -> tuple[State, Array]:
    """Lands what is due at the state's tick. Also gives int32[3]: how many of each type."""
    queue, chains, failures = state.queue, state.chains, state.failures
    lands = queue.due == state.tick
    of_type = queue.type == np.arange(len(Consequence))[:, None]
    landed = jnp.sum(lands & of_type, axis=1, dtype=jnp.int32)
    # A relapse and a new fault both leave their chain awake and unmasked.
    surfaces = lands[: chains.live.size]
    state = state.replace(
        queue=select(lands, empty_queue(lands.size), queue),
        chains=chains.replace(
            live=chains.live | surfaces, masked=bits.when(~surfaces, chains.masked)
        ),
        damage=state.damage | bits.union(bits.when(lands, queue.damage)),
        debt=state.debt + jnp.sum(jnp.where(lands, queue.debt, 0), dtype=jnp.int32),
        failures=Failures(
            active=failures.active | (landed > 0),
            count=failures.count + landed,
            last_tick=jnp.where(landed > 0, state.tick, failures.last_tick),
            replan_owed=failures.replan_owed | jnp.any(lands),
        ),
    )
    return state, landed
