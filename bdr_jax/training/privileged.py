"""All that privileged training reads of the hidden half, apart from the `guided` reward."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.ppo.game import PrivilegedTargets
from bdr_jax.core.ops import bits
from bdr_jax.core.rules.changes import recovery_price
from bdr_jax.core.rules.faults import current_faults, faults_cured, within_grasp, would_cure
from bdr_jax.core.rules.reward import potential
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, Consequence, Kind, Reading
from bdr_jax.limits import check_kind

_STANDING_SCALES = np.array([0.5, 0.5, 0.5, 0.25, 0.25, 1, 1, 1, 1], np.float32)
_FAR = 60  # Ticks.


def privileged_targets(state: State) -> PrivilegedTargets:
    """For an asymmetric critic and an auxiliary loss, of one state or with any leading axes."""
    check_kind("state", state, State, "a State, such as a batch's `episodes`")
    if state.tick.ndim:
        return jax.vmap(privileged_targets)(state)
    faults, chains = current_faults(state), state.chains
    suspected, cured = within_grasp(state), faults_cured(state)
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
        sites=_even_over(faults.site, chains.live & ~faults.buried, state.size),
        kinds=_even_over(faults.kind, suspected, len(Kind)),
        standing=jnp.stack(standing).astype(jnp.float32),
    )


def detailed_targets(state: State) -> PrivilegedTargets:
    """With a `standing` for long episodes: scaled, and with the debts and risks that lie ahead."""
    targets, faults, queue = privileged_targets(state), current_faults(state), state.queue
    chains, terms, own = state.chains, state.terms, state.sizes.chains
    remains = faults.site != NONE
    unprobed = remains & ~bits.has(state.evidence.asked[Reading.PROBE], faults.site)
    waiting = queue.type[: len(remains)]
    is_seed = (queue.type == Consequence.NEW_FAULT) & (queue.cause == NONE)
    is_sure = (queue.type != NONE) & ~is_seed
    fuse_left = jnp.where(is_seed, queue.due - state.tick, _FAR)
    faults_left = targets.standing[3] + jnp.sum(chains.live[own:])
    bill = jnp.sum(is_sure * (queue.debt + terms.damage_price * bits.count(queue.damage)))
    bill += (state.damage != 0) * recovery_price(state)
    spare_budget, ticks_left = state.budget_left - bill, terms.deadline - state.tick
    spare_changes = len(state.changes.tick) - state.changes.count - faults_left
    outlook = [
        jnp.sum(faults.buried) / 2,
        jnp.sum(faults.buried & unprobed),
        jnp.sum(faults.exposed & unprobed) / 2,
        jnp.sum(~chains.live & (waiting == Consequence.RELAPSE)),
        jnp.sum(chains.live & (waiting == Consequence.RELAPSE)),
        jnp.sum(chains.live[own:]) / 2,
        jnp.sum(jnp.maximum(_FAR - fuse_left, 0)) / _FAR,
        jnp.max(is_sure * (queue.due - state.tick)) / _FAR,
        (faults_left == 0) & ~jnp.any(is_sure),
        bill / 50,
        spare_budget / 200,
        ticks_left / 200,
        jnp.clip(spare_budget / (faults_left + 0.5), -30, 90) / 30 - 1,
        jnp.minimum(ticks_left / (faults_left + 0.5), 75) / 25 - 1,
        jnp.clip(spare_changes, -4, 8) / 4,
        spare_changes < 0,
    ]
    standing = [targets.standing * _STANDING_SCALES, jnp.stack(outlook).astype(jnp.float32)]
    return targets.replace(standing=jnp.concatenate(standing))


def _even_over(values: Array, counted: Array, size: int) -> Array:
    """float32[size], from [C] each."""
    is_there = (values[:, None] == np.arange(size)[None]) & counted[:, None]
    return jnp.sum(is_there, axis=0, dtype=np.float32) / jnp.maximum(jnp.sum(counted), 1)
