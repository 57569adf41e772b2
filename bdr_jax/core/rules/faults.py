"""The faults as they stand: which are live, what they degrade, and what of that shows."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.ops import bits
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE


class Faults(NamedTuple):
    """Each chain's first uncured fault, awake or not."""

    site: Array  # int32[L]
    kind: Array  # int32[L]
    degraded: bits.Set  # [L] sets, masked or not; empty unless the fault is live
    buried: Array  # bool[L]: with order, a live fault further upstream degrades its site
    exposed: Array  # bool[L]: live, not buried, and with no mask over its site
    exposed_sites: bits.Set
    symptoms: bits.Set


def all_faults(state: State) -> tuple[Array, Array]:
    """Sites and kinds, int32[L, D] each: the scenario's, and then the seeds."""
    hidden, chains = state.scenario.hidden, state.chains
    if chains.seed_site is None or chains.seed_kind is None:
        return hidden.fault_site, hidden.fault_kind
    is_first = np.arange(hidden.fault_site.shape[1])[None] == 0
    return (
        jnp.concatenate([hidden.fault_site, jnp.where(is_first, chains.seed_site[:, None], NONE)]),
        jnp.concatenate([hidden.fault_kind, jnp.where(is_first, chains.seed_kind[:, None], NONE)]),
    )


def fault_at(state: State, stage: Array) -> tuple[Array, Array]:
    """The site and the kind, each int32[L], of the fault at `stage` of each chain, or -1."""
    is_there = np.arange(state.sizes.chain_length)[None] == stage[:, None]
    site, kind = (jnp.where(is_there, table, NONE) for table in all_faults(state))
    return site.max(axis=1), kind.max(axis=1)


def current_faults(state: State) -> Faults:
    chains = state.chains
    site, kind = fault_at(state, chains.cured)
    degraded = bits.when(chains.live, state.reach[site])
    exposed = chains.live & ~bits.has(chains.masked, site)
    buried = jnp.zeros_like(exposed)
    if state.terms.mechanisms.order:
        # Faults in one cycle degrade each other, and neither is upstream.
        buried = jnp.any(degrades(degraded, site) & ~degrades(degraded, site, turned=True), axis=0)
        exposed &= ~buried
    return Faults(
        site=site,
        kind=kind,
        degraded=degraded,
        buried=buried,
        exposed=exposed,
        exposed_sites=bits.union(bits.when(exposed, bits.only(site, state.size))),
        symptoms=bits.union(degraded & ~chains.masked),
    )


def degrades(degraded: bits.Set, site: Array, turned: bool = False) -> Array:
    """bool[L, L]: the fault of the row degrades the site of the column, or the other way round."""
    if turned:
        return bits.has(degraded[None, :], site[:, None])
    return bits.has(degraded[:, None], site[None, :])


def at_suspect(state: State) -> Array:
    """bool[L]: the live faults whose site is the suspect."""
    return state.chains.live & (current_faults(state).site == state.plan.suspect)


def within_grasp(state: State) -> Array:
    """bool[L]: the faults that a change to the suspect can cure or lift."""
    if state.terms.mechanisms.order:
        return at_suspect(state) & ~current_faults(state).buried
    return at_suspect(state)


def would_cure(state: State) -> Array:
    """bool[L]: the faults that the selected branch would cure at the suspect."""
    branch = state.plan.branch
    kinds = bits.when(branch != NONE, state.terms.branch_cures[branch])
    return within_grasp(state) & bits.has(kinds, current_faults(state).kind)


def would_help(state: State) -> Array:
    """bool[L]: those that it would cure, or lift if it is a stopgap."""
    if state.terms.stopgaps is None:
        return would_cure(state)
    is_stopgap = bits.has(state.terms.stopgaps, state.plan.branch)
    return would_cure(state) | is_stopgap & within_grasp(state)


def faults_cured(state: State) -> Array:
    """int32[...]: of the scenario's own. Seeds do not count, so neglect earns nothing."""
    return jnp.sum(state.chains.cured[..., : state.scenario.hidden.fault_site.shape[-2]], axis=-1)
