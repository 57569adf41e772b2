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

    site: Array  # int32[C]
    kind: Array  # int32[C]
    degraded: bits.Set  # [C] sets, masked or not; empty unless the fault is live
    exposed: Array  # bool[C]: live, with no mask over its site
    exposed_sites: bits.Set
    symptoms: bits.Set


def fault_at(state: State, stage: Array) -> tuple[Array, Array]:
    """The site and the kind, each int32[C], of the fault at `stage` of each chain, or -1."""
    hidden = state.scenario.hidden
    is_there = np.arange(hidden.fault_site.shape[1])[None] == stage[:, None]
    site, kind = (jnp.where(is_there, x, NONE) for x in (hidden.fault_site, hidden.fault_kind))
    return site.max(axis=1), kind.max(axis=1)


def current_faults(state: State) -> Faults:
    chains = state.chains
    site, kind = fault_at(state, chains.cured)
    degraded = bits.when(chains.live, state.reach[site])
    exposed = chains.live & ~bits.has(chains.masked, site)
    return Faults(
        site=site,
        kind=kind,
        degraded=degraded,
        exposed=exposed,
        exposed_sites=bits.union(bits.when(exposed, bits.only(site, state.size))),
        symptoms=bits.union(degraded & ~chains.masked),
    )


def at_suspect(state: State) -> Array:
    """bool[C]: the live faults whose site is the suspect."""
    return state.chains.live & (current_faults(state).site == state.plan.suspect)


def would_cure(state: State) -> Array:
    """bool[C]: the faults that the selected branch would cure at the suspect."""
    branch = state.plan.branch
    kinds = bits.when(branch != NONE, state.terms.branch_cures[branch])
    return at_suspect(state) & bits.has(kinds, current_faults(state).kind)
