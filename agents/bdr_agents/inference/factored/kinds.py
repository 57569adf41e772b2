"""The kind of the fault at each site, and the traits of each class, which explain each other.

A class has one of H sets of traits, numbered as `Prior.trait_sets`. Its two lowest bits, which say
which sensors lie, make four cases.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference.factored.scene import Scene
from bdr_agents.inference.factored.tracks import Tracks
from bdr_jax.core.ops import bits
from bdr_jax.core.sensors import HISTORY_BIT, PROBE_BIT
from bdr_jax.core.tables import LIARS, ComponentClass, Kind

CASES = 2 ** len(LIARS)
# [2, 4, 4]: by sensor, case and kind, 1 if an answer without noise is yes, and otherwise -1.
SAYS = np.array(
    [
        [[1 if bit != bool(case >> sensor & 1) else -1 for bit in by_kind] for case in range(CASES)]
        for sensor, by_kind in enumerate((HISTORY_BIT, PROBE_BIT))
    ],
    np.float32,
)


class Notes(struct.PyTreeNode):
    votes: Array  # float32[2, N]: for each of `LIARS`, the sum of its answers about the fault there
    untried: Array  # float32[N, 4]: the chance that a fault of each kind outlived the changes there
    lessons: Array  # float32[4, 4]: by class, each case's log-likelihood from faults long cured
    is_filed: Array  # bool[M]: the change is among those lessons
    spilled: Array  # float32[M]: a spill of this change has landed
    spills_anyway: Array  # float32[M]: the chance of a spill for another reason than risk


def first_notes(scene: Scene) -> Notes:
    nothing = jnp.zeros(len(scene.target))
    return Notes(
        votes=jnp.zeros((len(LIARS), scene.size)),
        untried=jnp.ones((scene.size, len(Kind))),
        lessons=jnp.zeros((len(ComponentClass), CASES)),
        is_filed=nothing > 0,
        spilled=nothing,
        spills_anyway=nothing,
    )


def kind_errors(scene: Scene) -> Array:
    """float32[2], for `LIARS`."""
    terms = scene.observation.terms
    return jnp.clip(jnp.stack([terms.sensor_error[LIARS[0]], terms.probe_kind_error]), 1, 99) / 100


def _answers_fit(notes: Notes, scene: Scene) -> Array:
    """float32[N, 4, 4]: by site, case and kind."""
    errors = kind_errors(scene)
    odds = jnp.clip(notes.votes * jnp.log((1 - errors) / errors)[:, None], -8, 8)
    return jnp.exp(matmul(odds.T, SAYS.reshape(len(LIARS), -1)) / 2).reshape(-1, CASES, len(Kind))


def _lessons_by_site(notes: Notes, tracks: Tracks, scene: Scene) -> Array:
    """float32[N, 4]: each case's log-likelihood, from the answers and what the changes did."""
    cured = (tracks.cured_by(scene) * ~notes.is_filed)[:, None]
    unsure = jnp.maximum(1 - tracks.occupied(scene), 0.01)
    outcome = matmul(scene.target.T, cured * scene.cures) + unsure[:, None] * 0.25
    outcome += jnp.sum(tracks.live[:-1], axis=0)[:, None] * notes.untried
    logs = jnp.log(jnp.sum(_answers_fit(notes, scene) * outcome[:, None], axis=2))
    return logs - jnp.max(logs, axis=1, keepdims=True)


def after_new_fault(notes: Notes, before: Tracks, after: Tracks, scene: Scene) -> Notes:
    """A site may have a fault for the first time, or again, so what was said of it fades."""
    live_before, live_after = (jnp.sum(each.live[:-1], axis=0) for each in (before, after))
    is_done = matmul(after.cured_by(scene) * ~notes.is_filed, scene.target) > 0.97
    is_done &= live_before < 0.5
    filed = matmul(scene.classes.T, _lessons_by_site(notes, after, scene) * is_done[:, None])
    arrived = jnp.maximum(live_after - live_before, 0)
    stays = ~is_done * (1 - arrived / (arrived + before.occupied(scene) + 1e-9))
    return notes.replace(
        votes=notes.votes * stays[None],
        untried=1 - (1 - notes.untried) * stays[:, None],
        lessons=notes.lessons + filed,
        is_filed=notes.is_filed | (matmul(scene.target, is_done * 1.0) > 0),
    )


def excess_risk(scene: Scene, site: Array, branch: Array, strategy: Array) -> Array:
    """int32[..., H]: how many of the possible tolerances a change exceeds, from int32[...] each."""
    observation, prior = scene.observation, scene.prior
    terms, sets = observation.terms, np.arange(len(prior.trait_sets), dtype=np.int32)
    risk = terms.branch_risk[branch] + terms.strategy_risk[strategy]
    excess = risk - observation.tolerance_hint[site] + prior.tolerance_noise
    is_risky = bits.has(sets, strategy[..., None] + len(LIARS))
    return excess[..., None] + is_risky * (0 if terms.trait_risk is None else terms.trait_risk)


def too_risky(scene: Scene, site: Array, branch: Array, strategy: Array) -> Array:
    """float32[..., H]: the chance that it exceeds the true one."""
    return jnp.clip(excess_risk(scene, site, branch, strategy) / scene.prior.levels, 0, 1)


def spill_chances(notes: Notes, scene: Scene) -> Array:
    """float32[M, H]: of each change made, before anything was seen of it."""
    changes = scene.observation.changes
    risky = too_risky(scene, changes.component, changes.branch, changes.strategy)
    chances = 1 - (1 - 0.99 * risky) * (1 - notes.spills_anyway[:, None])
    return chances * (scene.windows.made & ~scene.is_stopgap)[:, None]


def spill_pending(notes: Notes, scene: Scene, traits: Array, tick: Array) -> Array:
    """float32[M]: that each change has a spill still to land after `tick`."""
    of_change = matmul(matmul(scene.target, scene.classes), traits)
    chance, due = (
        jnp.sum(of_change * spill_chances(notes, scene), axis=1),
        scene.windows.due_by(tick),
    )
    return (1 - notes.spilled) * chance * (1 - due) / (1 - chance * due + 1e-9)


def after_spill(notes: Notes, tracks: Tracks, scene: Scene) -> Notes:
    tick = scene.observation.tick
    pending = spill_pending(notes, scene, trait_chances(notes, tracks, scene), tick - 1)
    rate = pending * scene.windows.hazard(tick)
    odds = rate / (1.01 - rate)
    return notes.replace(spilled=jnp.minimum(notes.spilled + odds / (jnp.sum(odds) + 1e-20), 1))


def trait_chances(notes: Notes, tracks: Tracks, scene: Scene) -> Array:
    """float32[4, H], by class."""
    lies = notes.lessons + matmul(scene.classes.T, _lessons_by_site(notes, tracks, scene))
    chances, due = spill_chances(notes, scene), scene.windows.due_by(scene.observation.tick)
    spilled = notes.spilled[:, None]
    fits = spilled * chances + (1 - spilled) * (1 - chances * due[:, None])
    risks = matmul(matmul(scene.target, scene.classes).T, jnp.log(fits + 1e-6))
    prior = scene.prior.trait_sets
    logs = jnp.log(prior + 1e-30)[None] + jnp.tile(lies, (1, len(prior) // CASES)) + risks
    return jax.nn.softmax(logs, axis=1)


def kind_chances(notes: Notes, tracks: Tracks, scene: Scene, traits: Array) -> Array:
    """float32[N, 4, 4]: if a fault is live at a site, the chances of each case and kind."""
    cases = matmul(scene.classes, jnp.sum(traits.reshape(len(traits), -1, CASES), axis=1))
    from_elsewhere = cases * jnp.exp(-_lessons_by_site(notes, tracks, scene))
    joint = from_elsewhere[:, :, None] * _answers_fit(notes, scene) * notes.untried[:, None] + 1e-20
    return joint / jnp.sum(joint, axis=(1, 2), keepdims=True)
