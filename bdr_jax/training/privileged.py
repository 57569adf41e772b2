"""All that privileged training reads of the hidden half, apart from the `guided` reward."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.ppo.game import PrivilegedTargets
from bdr_jax.core.rules.faults import at_suspect, current_faults, would_cure
from bdr_jax.core.rules.reward import potential
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, Consequence, Kind
from bdr_jax.limits import check_kind


def privileged_targets(state: State) -> PrivilegedTargets:
    """For an asymmetric critic and an auxiliary loss, of one state or with any leading axes."""
    check_kind("state", state, State, "a State, such as a batch's `episodes`")
    if state.tick.ndim:
        return jax.vmap(privileged_targets)(state)
    faults, chains = current_faults(state), state.chains
    suspected, cured = at_suspect(state), faults_cured(state)
    standing = [
        jnp.sum(chains.live),
        jnp.sum(faults.exposed),
        jnp.sum(faults.site != NONE),
        jnp.sum(state.scenario.hidden.fault_site != NONE) - cured,
        cured,
        jnp.any(suspected),
        jnp.any(would_cure(state)),
        jnp.any(state.queue.type == Consequence.SPILL),
        3 * potential(state, "progress"),
    ]
    return PrivilegedTargets(
        sites=_even_over(faults.site, chains.live, state.size),
        kinds=_even_over(faults.kind, suspected, len(Kind)),
        standing=jnp.stack(standing).astype(jnp.float32),
    )


def faults_cured(state: State) -> Array:
    """int32[...]."""
    return jnp.sum(state.chains.cured, axis=-1)


def _even_over(values: Array, counted: Array, size: int) -> Array:
    """float32[size], from [C] each."""
    is_there = (values[:, None] == np.arange(size)[None]) & counted[:, None]
    return jnp.sum(is_there, axis=0, dtype=np.float32) / jnp.maximum(jnp.sum(counted), 1)
