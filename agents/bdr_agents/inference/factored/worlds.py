"""Whole worlds from a factored belief. Their parts are drawn from its marginals."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import index_at, matmul, unit
from bdr_agents.inference.factored import kinds
from bdr_agents.inference.factored.courses import Courses, drawn_courses
from bdr_agents.inference.factored.filtering import FactoredBelief
from bdr_agents.inference.factored.gibbs import SAMPLES
from bdr_agents.inference.factored.scene import Scene
from bdr_agents.inference.factored.summary import tolerance_chances, undiscovered_edges
from bdr_jax.core.columns import to_rows
from bdr_jax.core.imagining import World
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import Draws, between, independent_streams
from bdr_jax.core.tables import LIARS, MAX_TOTAL, NONE, Consequence, Kind


def factored_worlds(belief: FactoredBelief, scene: Scene, key: Array, count: int) -> World:
    """Along a leading axis."""
    rounds = -(-count // SAMPLES)
    streams = independent_streams(key, rounds + count)
    courses = jax.vmap(lambda stream: to_rows(drawn_courses(belief, scene, stream)))(
        streams[:rounds]
    )
    courses = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], courses)
    return jax.vmap(lambda *own: _world(belief, scene, *own))(courses, streams[rounds:])


def _drawn(weights: Array, draws: Draws) -> Array:
    """An index into the last axis of float32[..., K]."""
    ends = jnp.cumsum(weights, axis=-1)
    passed = ends[..., :-1] < unit(draws.words(ends.shape[:-1]))[..., None] * ends[..., -1:]
    return jnp.sum(passed, axis=-1, dtype=np.int32)


def _world(belief: FactoredBelief, scene: Scene, courses: Courses, stream: Array) -> World:
    draws, observation, sizes = (
        Draws(stream, in_blocks=False),
        scene.observation,
        belief.prior.sizes,
    )
    chances = kinds.trait_chances(belief.notes, belief.tracks, scene)
    traits, own = _drawn(chances, draws), sizes.chains
    site, kind, cured = _faults(belief, scene, courses, traits, chances, draws)
    level = _drawn(tolerance_chances(belief, scene, chances), draws)
    edges = undiscovered_edges(belief, scene).ravel()
    has_edge = unit(draws.words()) < jnp.sum(edges)
    ends = jnp.divmod(index_at(edges, unit(draws.words((1,)))).astype(np.int32), scene.size)
    source, target = (jnp.where(has_edge, end, NONE) for end in ends)

    helped = jnp.sum(cured) + jnp.round(jnp.sum(scene.is_stopgap * _lifted_by(belief))).astype(
        np.int32
    )
    world = World(
        source=source,
        target=target,
        fault_site=site[:own],
        fault_kind=kind[:own],
        tolerance=observation.present
        * (observation.tolerance_hint + level - belief.prior.tolerance_noise),
        chance=draws.words((2,)),
        cured=cured,
        live=courses.is_live,
        wrong_decisions=jnp.maximum(observation.changes.count - helped, 0),
        **_failure(belief, scene, courses),
        **_pending(belief, scene, courses, chances, draws),
    )
    if sizes.mechanisms.traits:
        lies = sum(
            bits.when(bits.has(traits, bit), bits.only(row)) for bit, row in enumerate(LIARS)
        )
        world = world.replace(lies=lies, risky=(traits >> len(LIARS)).astype(np.uint32))
    if sizes.mechanisms.neglect:
        has_seed = (cured > 0) | courses.is_live | (world.due[: len(cured)] != NONE)
        seeds = (jnp.where(has_seed, each[:, 0], NONE)[own:] for each in (site, kind))
        world = world.replace(**dict(zip(("seed_site", "seed_kind"), seeds, strict=True)))
    return world


def _lifted_by(belief: FactoredBelief) -> Array:
    """float32[M]. A stopgap's return leaves no trace in the tracks, so one that is over counts."""
    return jnp.where(
        jnp.any(belief.tracks.asleep > 1e-3, axis=0), jnp.sum(belief.tracks.asleep, axis=0), 1
    )


def _faults(
    belief: FactoredBelief,
    scene: Scene,
    courses: Courses,
    traits: Array,
    chances: Array,
    draws: Draws,
) -> tuple[Array, Array, Array]:
    """Sites and kinds, int32[L, D] each, from each chain's first; and how many are cured, [L]."""
    tracks, changes, length = belief.tracks, scene.observation.changes, courses.site.shape[1]
    by_last = ~courses.is_live & ~courses.is_lifted & (tracks.unused[:-1] < 0.5)
    is_last = np.arange(len(scene.target))[None] == courses.change[:, None]
    cures = ((tracks.woken_by[:-1] > 0.5) | (is_last & by_last[:, None])) & scene.windows.made[None]
    most = jnp.where(np.arange(len(cures)) < belief.prior.sizes.chains, length, 1)
    cured = jnp.minimum(jnp.sum(cures, axis=1, dtype=np.int32), most - (courses.wakes != NONE))
    stage = np.arange(length)[None]
    change = bits.nth(bits.pack(cures)[:, None], jnp.zeros_like(cured)[:, None] + stage)
    is_past, ahead = stage < cured[:, None], jnp.maximum(stage - cured[:, None], 0)
    site = jnp.where(
        is_past, changes.component[change], jnp.take_along_axis(courses.site, ahead, axis=1)
    )

    case = matmul(scene.classes, traits * 1.0).astype(np.int32) % kinds.CASES
    known = kinds.kind_chances(belief.notes, tracks, scene, chances)[site, case[site]]
    is_present = ~is_past & (ahead == 0) & (courses.is_live | courses.is_lifted)[:, None]
    weights = jnp.where(is_present[..., None], known, jnp.ones(len(Kind))[None, None])
    kind = _drawn(jnp.where(is_past[..., None], scene.cures[change], weights), draws)
    return site, jnp.where(site == NONE, NONE, kind), cured


def _failure(belief: FactoredBelief, scene: Scene, courses: Courses) -> dict[str, Array]:
    """The filter does not follow damage, so an active failure gets that of its likeliest site."""
    observation, failures = scene.observation, scene.observation.failures
    newest = courses.site[jnp.argmax(jnp.where(courses.is_live, courses.wakes, NONE)), 0]
    last = observation.changes.component[observation.changes.count - 1]
    site = jnp.maximum(
        jnp.where(failures.active[Consequence.SPILL] | (newest == NONE), last, newest), 0
    )
    return {
        "damage": bits.when(jnp.any(failures.active), bits.only(site, scene.size)),
        "debt": failures.active[Consequence.SPILL] * observation.terms.spill_penalty,
    }


def _pending(
    belief: FactoredBelief, scene: Scene, courses: Courses, chances: Array, draws: Draws
) -> dict[str, Array]:
    """The masks and the queue."""
    observation, windows, known = scene.observation, scene.windows, belief.known
    terms, changes, tick = observation.terms, observation.changes, observation.tick
    site, own, numbers = courses.site[:, 0], belief.prior.sizes.chains, np.arange(len(scene.target))
    opens = jnp.maximum(windows.opens, tick + 1)
    fault_due, spill_due = (
        between(draws.words(opens.shape), opens, jnp.maximum(windows.closes, opens))
        for _ in range(2)
    )
    debts = terms.branch_recovery[changes.branch] + terms.strategy_recovery[changes.strategy]

    masks = belief.tracks.masking[:-1] & courses.is_live[:, None]
    masks &= matmul(scene.reach[site], scene.target.T) > 0
    relapses = jnp.any(masks, axis=1)
    change = jnp.where(
        relapses, jnp.argmin(jnp.where(masks, fault_due[None], 2**30), axis=1), courses.change
    )
    due = jnp.where(relapses, fault_due[change], jnp.where(courses.is_live, NONE, courses.wakes))
    debt = (relapses | courses.is_lifted) * debts[change]
    if terms.seed_penalty is not None:
        has_room = jnp.sum(scene.below, axis=1)[site[:own]] > 0
        burns = (
            courses.may_seed & courses.is_live[:own] & has_room & (courses.fuse[:, 0] < MAX_TOTAL)
        )
        burnt = jnp.maximum(courses.wakes[:own] + courses.fuse[:, 0], tick + 1)
        due = due.at[own:].set(jnp.where(burns, burnt, due[own:]))
        debt = debt.at[own:].set(jnp.where(burns, terms.seed_penalty, debt[own:]))

    spills = unit(draws.words(opens.shape)) < kinds.spill_pending(
        belief.notes, scene, chances, tick
    )
    near = (known.documented | known.found)[changes.component] | bits.only(
        changes.component, scene.size
    )
    spilt = bits.where(
        terms.branch_wide_spill[changes.branch], known.reach[changes.component], near
    )
    damage = bits.only(jnp.where(relapses, changes.component[change], site), scene.size)
    return {
        "masked": bits.union(bits.when(masks, known.reach[changes.component][None])),
        "lifted": courses.is_lifted,
        "due": jnp.append(due, jnp.where(spills, spill_due, NONE)),
        "queued_by": jnp.append(change, numbers).astype(np.int32),
        "queued_damage": jax.tree.map(lambda *sets: jnp.concatenate(sets), damage, spilt),
        "queued_debt": jnp.append(debt, debts + terms.spill_penalty),
    }
