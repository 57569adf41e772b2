"""The marginals of a factored belief."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import matmul, normalised
from bdr_agents.inference.factored import kinds
from bdr_agents.inference.factored.filtering import FactoredBelief
from bdr_agents.inference.factored.scene import Scene
from bdr_agents.inference.marginals import Posterior
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import LIARS


def factored_posterior(belief: FactoredBelief, observation: Observation) -> Posterior:
    scene, tracks, notes = belief.scene(observation), belief.tracks, belief.notes
    traits = kinds.trait_chances(notes, tracks, scene)
    by_kind = jnp.sum(kinds.kind_chances(notes, tracks, scene, traits), axis=1)
    no_spill = jnp.prod(1 - kinds.spill_pending(notes, scene, traits, observation.tick))
    is_over = (jnp.sum(tracks.ended, axis=1) + tracks.unused)[:-1]
    woken = tracks.woken_by[:-1]
    later = jnp.cumsum(woken[:, ::-1], axis=1)[:, ::-1] - woken
    of_each = None
    if observation.terms.mechanisms.traits:
        count = len(LIARS) + len(observation.terms.strategy_cost)
        of_each = matmul(traits, bits.unpack(jnp.arange(traits.shape[1]), count) * 1.0)
    return Posterior(
        exact=False,
        live=tracks.live[:-1, :, None] * by_kind[None],
        cured_by=woken * jnp.maximum(1 - later, 0),
        edge=belief.known.edge_chances(undiscovered_edges(belief, scene)),
        tolerance=tolerance_chances(belief, scene, traits),
        wake_pending=jnp.sum(tracks.asleep * ~scene.is_stopgap[None], axis=1)[:-1],
        spill_pending=1 - no_spill,
        repaired=~observation.failures.replan_owed * no_spill * jnp.prod(is_over),
        lies=None if of_each is None else of_each[:, : len(LIARS)],
        risky=None if of_each is None else of_each[:, len(LIARS) :],
    )


def undiscovered_edges(belief: FactoredBelief, scene: Scene) -> Array:
    """float32[N, N]. The stray's edge starts at something that a fault degrades."""
    live, known = belief.tracks.live, belief.known
    is_open = ~bits.unpack(known.inspected, scene.size)
    may_be = (
        bits.unpack(known.unrelated(scene.observation), scene.size)
        & is_open[:, None]
        & is_open[None]
    )
    sources = may_be * jnp.minimum(matmul(jnp.sum(live[:-1], axis=0), scene.reach), 1)[:, None]
    showing = live[-1][None] * sources / (jnp.sum(sources, axis=0, keepdims=True) + 1e-9)
    dormant = jnp.minimum(belief.prior.edge_chance * belief.prior.free_slots(known), 1)
    return showing + dormant * (1 - jnp.sum(showing)) * normalised(may_be * 1.0)


def tolerance_chances(belief: FactoredBelief, scene: Scene, traits: Array) -> Array:
    """float32[N, levels]. Each change counts by itself, with its class's traits averaged out."""
    notes, prior, changes = belief.notes, belief.prior, scene.observation.changes
    excess = kinds.excess_risk(scene, changes.component, changes.branch, changes.strategy)
    of_change = matmul(matmul(scene.target, scene.classes), traits)
    exceeds = jnp.sum(
        of_change[..., None] * (excess[..., None] > np.arange(prior.levels)[None, None]), axis=1
    )
    chances = 1 - (1 - exceeds) * (1 - notes.spills_anyway[:, None])
    due, spilled = scene.windows.due_by(scene.observation.tick)[:, None], notes.spilled[:, None]
    fits = spilled * chances + (1 - spilled) * (1 - chances * due)
    weights = jnp.exp(matmul(scene.target.T, jnp.log(fits + 1e-3) * ~scene.is_stopgap[:, None]))
    return weights / jnp.sum(weights, axis=1, keepdims=True)
