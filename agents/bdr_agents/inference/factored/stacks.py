"""The first faults are drawn in a stack, which independent tracks cannot hold.

So one that is found raises the odds of the others below it, once, at the first change to its site.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference.factored.scene import Scene
from bdr_agents.inference.factored.tracks import Tracks

_STACKING = 0.12  # Tuned on the `validation` split of `frontier`.


def given_change(tracks: Tracks, scene: Scene) -> Tracks:
    """Takes in that the latest change was aimed at a fault."""
    number = scene.observation.changes.count - 1
    site = scene.observation.changes.component[number]
    rise = _rise(tracks, scene, number)[:, site]
    return tracks.weighed(1 + rise[:, None] * scene.below[site][None], jnp.ones_like(rise))


def live_below(tracks: Tracks, scene: Scene) -> Array:
    """float32[N, N]: if a fault is at the row, the chance of another at the column, below it."""
    rise, live = _rise(tracks, scene, scene.observation.changes.count)[:-1], tracks.live[:-1]
    return scene.below * matmul(((1 + rise) / (1 + rise * matmul(live, scene.below.T))).T, live)


def _rise(tracks: Tracks, scene: Scene, changes: Array) -> Array:
    """float32[T, N]: in the odds that a track's fault is below another at this site."""
    is_first = (tracks.stage < 0.5) & (np.arange(len(tracks.live)) < scene.prior.sizes.chains)
    is_new = matmul(np.arange(len(scene.target)) < changes, scene.target) == 0
    first_share = matmul(is_first * 1.0, tracks.live) / (jnp.sum(tracks.live[:-1], axis=0) + 1e-20)
    rarity = scene.size / jnp.maximum(jnp.sum(scene.below, axis=1), 1)
    rise = _STACKING * scene.prior.heeds_order * is_new * first_share * rarity
    return is_first[:, None] * (1 - tracks.live) * rise[None]
