"""What has become of each chain's fault, and how time, changes and landings move that.

There are T = L + 1 tracks. The last is a stray: the far end of an undocumented edge, which shows
symptoms like a fault, but is none.
"""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference.factored.scene import Scene
from bdr_jax.core.tables import Verb

# Nothing is ever certain, so that a surprise leaves a belief to act on.
_MOST_HAZARD = 0.997
_ELSEWHERE = 0.02
_TINY = 1e-20


class Tracks(struct.PyTreeNode):
    """The first four share each track's whole chance among them."""

    live: Array  # float32[T, N]: by site
    asleep: Array  # float32[T, M]: this change cured or lifted it, and a landing is to come
    ended: Array  # float32[T, M]: this change cured the chain's last fault
    unused: Array  # float32[T]: it has had no fault

    woken_by: Array  # float32[T, M]: the cures that a new fault has proved
    masking: Array  # bool[T, M]: a relapse is to come if the fault degrades this change's target
    since: Array  # float32[T]: the tick at which its fault became live

    @property
    def stage(self) -> Array:
        """float32[T]: how many faults have woken."""
        return jnp.sum(self.woken_by, axis=1)

    @property
    def not_live(self) -> Array:
        """float32[T]."""
        return jnp.sum(self.asleep + self.ended, axis=1) + self.unused

    def weighed(self, live: Array, otherwise: Array) -> "Tracks":
        """By likelihoods: float32[T, N] for a live fault at each site, and [T] for none."""
        live = self.live * live
        total = jnp.sum(live, axis=1) + self.not_live * otherwise + _TINY
        return self.scaled(otherwise / total).replace(live=live / total[:, None])

    def scaled(self, share: Array) -> "Tracks":
        return self.replace(
            live=self.live * share[:, None],
            asleep=self.asleep * share[:, None],
            ended=self.ended * share[:, None],
            unused=self.unused * share,
        )

    def cured_by(self, scene: Scene) -> Array:
        """float32[M]: the chance that each change cured."""
        by_track = self.asleep + self.ended + self.woken_by
        return jnp.minimum(jnp.sum(by_track, axis=0), 1) * ~scene.is_stopgap

    def occupied(self, scene: Scene) -> Array:
        """float32[N]: the chance that a fault is at each site, or was."""
        dormant = jnp.sum(self.asleep + self.ended + self.woken_by, axis=0)
        return jnp.minimum(jnp.sum(self.live[:-1], axis=0) + matmul(dormant, scene.target), 1)


def first_tracks(scene: Scene) -> Tracks:
    sizes, present = scene.prior.sizes, scene.observation.present * np.float32(1)
    sites = present / jnp.sum(present)
    if sizes.mechanisms.order and sizes.chains > 1:  # A stack favours the well connected.
        stacked = _evenly(scene.successors)
        sites = _evenly(sites + (1 - 1 / sizes.chains) * matmul(sites, stacked))
    is_own = np.arange(sizes.all_chains + 1) < sizes.chains
    nothing = jnp.zeros((len(is_own), sizes.changes))
    return Tracks(
        live=sites[None] * is_own[:, None],
        asleep=nothing,
        ended=nothing,
        unused=jnp.where(is_own, 1e-4, 1.0),
        woken_by=nothing,
        masking=nothing > 0,
        since=jnp.zeros(len(is_own)),
    )


def _evenly(weights: Array) -> Array:
    return weights / jnp.maximum(jnp.sum(weights, axis=-1, keepdims=True), _TINY)


def _hazard(scene: Scene) -> Array:
    return jnp.minimum(scene.windows.hazard(scene.observation.tick), _MOST_HAZARD)


def _by_site(tracks: Tracks, scene: Scene, by_change: Array) -> Array:
    """float32[T, N]: the sum of float32[M] over the changes that would mask a fault there."""
    return matmul(matmul(tracks.masking * by_change[None], scene.target), scene.reach.T)


def after_quiet(tracks: Tracks, scene: Scene) -> Tracks:
    """Had nothing landed on this tick. Each landing then corrects that."""
    stays = 1 - _hazard(scene)
    survives = jnp.exp(_by_site(tracks, scene, jnp.log(stays)))
    tracks = tracks.replace(asleep=tracks.asleep * stays[None])
    return tracks.weighed(survives, jnp.ones_like(tracks.unused))


def after_change(tracks: Tracks, scene: Scene, works: Array) -> Tracks:
    """`works` is float32[T]: the chance of a cure or a lift, if the fault is at the target."""
    number = scene.observation.changes.count - 1
    is_it, target = np.arange(len(scene.target)) == number, scene.target[number]
    moved = matmul(tracks.live, target) * works
    has_room = jnp.sum(matmul(target, scene.successors)) > 0
    follows = jnp.clip(scene.follows(tracks.stage) * has_room, 1e-3, 1 - 1e-3)
    returns = jnp.where(scene.is_stopgap[number], 1, follows)
    masks = is_it & ~scene.is_stopgap
    return tracks.replace(
        live=tracks.live * (1 - works[:, None] * target[None]),
        asleep=tracks.asleep + (moved * returns)[:, None] * is_it[None],
        ended=tracks.ended + (moved * (1 - returns))[:, None] * is_it[None],
        masking=tracks.masking | masks[None] & (np.arange(len(works)) < len(works) - 1)[:, None],
    )


def after_validation(tracks: Tracks, scene: Scene, finds_problem: Array) -> Tracks:
    observation = scene.observation
    degrades = matmul(scene.reach, scene.target[observation.changes.count - 1])
    missed = jnp.clip(observation.terms.sensor_error[Verb.QUERY_VALIDATION] / 100, 0.01, 0.99)
    if_so = jnp.where(finds_problem, 1 - missed, missed)
    if_not = jnp.where(finds_problem, 1e-4, 1)
    otherwise = if_so + (if_not - if_so) * none_of_the_others(matmul(tracks.live, degrades))
    return tracks.weighed(jnp.where(degrades[None] > 0, if_so, otherwise[:, None]), otherwise)


def none_of_the_others(chances: Array) -> Array:
    """float32[T, ...]: for each track, that no other has what these are the chances of."""
    logs = jnp.log(jnp.maximum(1 - chances, 1e-6))
    return jnp.exp(jnp.sum(logs, axis=0, keepdims=True) - logs)


def after_relapse(tracks: Tracks, scene: Scene) -> tuple[Tracks, Array]:
    """A mask has worn off, or a stopgap. Also gives the chance that it was a mask."""
    odds = _hazard(scene) / (1 - _hazard(scene))
    unmasked = tracks.live * _by_site(tracks, scene, odds)
    returned = matmul(tracks.asleep * (odds * scene.is_stopgap)[None], scene.target)
    total = jnp.sum(unmasked + returned) + _TINY
    after = _made_live(tracks, (unmasked + returned) / total)
    return _restarted(after, scene, returned / total), jnp.sum(unmasked) / total


def after_wake(tracks: Tracks, scene: Scene) -> Tracks:
    odds = _hazard(scene) / (1 - _hazard(scene)) * ~scene.is_stopgap
    woken = tracks.asleep * odds[None]
    woken /= jnp.sum(woken) + _TINY
    sites = matmul(woken, _new_sites(tracks, scene, matmul(scene.target, scene.successors)))
    is_cured = matmul(scene.target, matmul(jnp.sum(woken, axis=0), scene.target)) > 0.5
    is_other = jnp.sum(woken, axis=1) < 0.5
    return _restarted(_made_live(tracks, sites), scene, sites).replace(
        woken_by=tracks.woken_by + woken,
        masking=tracks.masking & is_other[:, None] & ~is_cured[None],
    )


def after_seed(tracks: Tracks, scene: Scene) -> Tracks:
    """It goes to the track of the likeliest chain, but may lie below the fault of any."""
    terms, count = scene.observation.terms, scene.prior.sizes.chains
    assert terms.min_fuse is not None
    assert terms.max_fuse is not None
    age = scene.observation.tick - tracks.since[:count]
    is_due = (age >= terms.min_fuse) & (age <= terms.max_fuse + 1)
    rate = jnp.where(is_due, 1 / jnp.maximum(terms.max_fuse + 1 - age, 1), 1e-3)
    is_free = tracks.unused[count:-1] > 0.5
    has_room = jnp.sum(scene.below, axis=1) > 0
    parents = tracks.live[:count] * has_room[None] * (rate * is_free)[:, None]
    chain = jnp.argmax(jnp.where(is_free, jnp.sum(parents, axis=1), -1))
    sites = matmul(_evenly(jnp.sum(parents, axis=0) + 1e-9), _new_sites(tracks, scene, scene.below))
    sites = (np.arange(len(tracks.live)) == count + chain)[:, None] * sites[None] * (1 - 1e-4)
    after = _restarted(_made_live(tracks, sites), scene, sites)
    return after.replace(masking=tracks.masking & (jnp.sum(sites, axis=1) < 0.5)[:, None])


def _new_sites(tracks: Tracks, scene: Scene, allowed: Array) -> Array:
    """float32[., N]: even over those that are allowed, and that no other fault has taken."""
    free = scene.observation.present * np.float32(1)
    if scene.prior.sizes.mechanisms.order:
        free *= 1.001 - tracks.occupied(scene)
    return _evenly(_evenly(allowed * free[None]) + _ELSEWHERE * _evenly(free)[None])


def _made_live(tracks: Tracks, sites: Array) -> Tracks:
    """`sites` is float32[T, N]: the chance that the landing was this track's, at this site."""
    rest = tracks.scaled(jnp.maximum(1 - jnp.sum(sites, axis=1), 0))
    return rest.replace(live=rest.live + sites)


def _restarted(tracks: Tracks, scene: Scene, sites: Array) -> Tracks:
    share = jnp.sum(sites, axis=1) / (jnp.sum(tracks.live, axis=1) + _TINY)
    return tracks.replace(since=tracks.since + share * (scene.observation.tick - tracks.since))
