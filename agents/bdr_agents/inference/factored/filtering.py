"""The factored belief, and how an observation moves it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference.factored import gibbs, kinds, stacks, tracks
from bdr_agents.inference.factored.gibbs import Fit, Signs
from bdr_agents.inference.factored.kinds import Notes
from bdr_agents.inference.factored.scene import Scene
from bdr_agents.inference.factored.tracks import Tracks
from bdr_agents.inference.known import Known
from bdr_agents.inference.prior import Prior
from bdr_agents.moves import last_move
from bdr_agents.sparingly import only_if
from bdr_jax.core.imagining import Witnessed, nothing_witnessed, witnessed
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import LIARS, Consequence, Reading, Verb

_STRAY_CHANCE = 0.3  # That an edge which has not been found carries a fault's symptoms.
_UNDRAWN_STRAY = 0.005  # The same, in a config that draws no such edge.
_STRAY_MEMORY = 0.75  # The share of what was learnt of it that outlasts an event.
_DOUBT = 1e-3  # That a live fault is somewhere else altogether.
_SWEEPS_AFTER_BOARD = 4


class FactoredBelief(struct.PyTreeNode):
    """Read it with `posterior` and `sample_states`; its fields are not part of the API."""

    prior: Prior
    known: Known
    seen: Witnessed
    before_signs: Tracks
    signs: Signs
    fit: Fit
    notes: Notes
    failures: Array  # int32[3]
    seeded: Array  # int32[]
    tick: Array  # int32[]

    @property
    def tracks(self) -> Tracks:
        return self.before_signs.weighed(self.fit.live, self.fit.otherwise)

    @property
    def graspable(self) -> Array:
        """float32[T, N]: if the track's fault is there, that it is not buried."""
        return jnp.where(self.prior.heeds_order, self.fit.on_top, 1)

    def scene(self, observation: Observation) -> Scene:
        return Scene.of(self.prior, self.known, observation)


def first_factored(prior: Prior, observation: Observation) -> FactoredBelief:
    known = Known.of(observation)
    scene, zeros = Scene.of(prior, known, observation), jnp.zeros(known.size)
    first = _with_stray(tracks.first_tracks(scene), known, scene, memory=0.0)
    return FactoredBelief(
        prior=prior,
        known=known,
        seen=nothing_witnessed(prior.sizes),
        before_signs=first,
        signs=Signs(zeros, zeros, zeros),
        fit=gibbs.first_fit(first),
        notes=kinds.first_notes(scene),
        failures=observation.failures.count,
        seeded=jnp.int32(0),
        tick=observation.tick,
    )


def next_factored(belief: FactoredBelief, observation: Observation) -> FactoredBelief:
    (verb, _), failures = last_move(observation), observation.failures
    landed = failures.count - belief.failures
    seeds = jnp.int32(0) if failures.seeded is None else failures.seeded - belief.seeded
    seen, asked, yes = witnessed(belief.seen, observation, landed, belief.prior.sizes)
    looked, executed = verb == Verb.INSPECT_DEPENDENCY, verb == Verb.EXECUTE
    known = only_if(looked, Known.after, belief.known, observation)
    belief = belief.replace(known=known, seen=seen)
    scene, is_answered = belief.scene(observation), jnp.any(asked != 0)

    belief = only_if(is_answered, _with_answers, belief, scene, asked, yes)
    belief = only_if(executed, _with_change, belief, scene)
    validated = verb == Verb.QUERY_VALIDATION
    belief = only_if(validated, _with_validation, belief, scene)
    belief = belief.replace(before_signs=tracks.after_quiet(belief.before_signs, scene))
    belief = only_if(jnp.any(landed > 0), _with_landings, belief, scene, landed, seeds)
    before = belief.before_signs
    is_open = observation.tick < scene.windows.closes
    belief = belief.replace(before_signs=before.replace(masking=before.masking & is_open[None]))

    is_upset = executed | validated | jnp.any(landed > 0)
    sweeps = jnp.where(verb == Verb.INSPECT_SYSTEM, _SWEEPS_AFTER_BOARD, 1 + is_upset)
    given = (belief.before_signs, belief.signs, scene, sweeps)
    return belief.replace(
        fit=only_if(is_answered | is_upset, gibbs.refitted, belief.fit, *given),
        failures=failures.count,
        seeded=belief.seeded + seeds,
        tick=observation.tick,
    )


def _with_answers(belief: FactoredBelief, scene: Scene, *cells: bits.Set) -> FactoredBelief:
    asked, yes = (bits.unpack(each, scene.size) for each in cells)
    live, rows = belief.tracks.live[:-1], np.array(LIARS)
    exposed = jnp.sum(live * belief.graspable[:-1], axis=0) / (jnp.sum(live, axis=0) + 1e-20)
    exposed *= jnp.diagonal(gibbs.visible(belief.before_signs, scene))
    votes = belief.notes.votes + asked[rows] * (2.0 * yes[rows] - 1) * exposed[None]
    documented = bits.unpack(belief.known.documented, scene.size)
    return belief.replace(
        signs=belief.signs.after(scene, documented, asked, yes),
        notes=belief.notes.replace(votes=votes),
        before_signs=_with_stray(belief.before_signs, belief.known, scene, memory=1.0),
    )


def _with_stray(before: Tracks, known: Known, scene: Scene, memory: float) -> Tracks:
    may_be = scene.observation.present & ~bits.unpack(known.inspected, scene.size)
    may_be &= scene.prior.free_slots(known) > 0
    is_drawn = scene.prior.edge_chance + jnp.sum(scene.prior.traits[:, 1]) > _UNDRAWN_STRAY
    chance = jnp.where(is_drawn, _STRAY_CHANCE, _UNDRAWN_STRAY)
    stray = may_be * (memory * before.live[-1] + (1 - memory) * chance / scene.size)
    return before.replace(
        live=before.live.at[-1].set(stray),
        unused=before.unused.at[-1].set(jnp.maximum(1 - jnp.sum(stray), 1e-3)),
    )


def _settled(belief: FactoredBelief, scene: Scene) -> FactoredBelief:
    """The tracks take in the signs, which say nothing of the world after an event."""
    now = _with_stray(belief.tracks, belief.known, scene, _STRAY_MEMORY)
    everywhere = (
        _DOUBT * jnp.mean(now.live, axis=1, keepdims=True) * scene.observation.present[None]
    )
    return belief.replace(
        before_signs=now.replace(live=(1 - _DOUBT) * now.live + everywhere),
        signs=jax.tree.map(jnp.zeros_like, belief.signs),
        fit=belief.fit.spent(),
    )


def _with_change(belief: FactoredBelief, scene: Scene) -> FactoredBelief:
    changes, notes = scene.observation.changes, belief.notes
    number, now = changes.count - 1, belief.tracks
    site, cures = changes.component[number], scene.cures[number]
    traits = kinds.trait_chances(notes, now, scene)
    fits = matmul(jnp.sum(kinds.kind_chances(notes, now, scene, traits)[site], axis=0), cures)
    fits = jnp.where(scene.is_stopgap[number], 0.999, jnp.clip(fits, 0.01, 0.99))
    held = jnp.clip(belief.graspable[:, site], 0.01, 0.995).at[-1].set(0)
    there = now.live[:-1, site] + 1e-20
    failed = 1 - matmul(there, held[:-1]) / jnp.sum(there)

    unprobed = scene.below[site] * ~bits.unpack(
        belief.seen.evidence.asked[Reading.PROBE], scene.size
    )
    surges = belief.prior.heeds_order * (1 - jnp.prod(1 - matmul(now.live[:-1], unprobed)))
    is_blind = ~bits.has(belief.known.inspected, site) & (belief.prior.free_slots(belief.known) > 0)
    anyway = jnp.clip(fits * surges + 0.05 * is_blind, 0.005, 0.99)
    notes = notes.replace(
        untried=notes.untried.at[site].multiply(1 - cures * (1 - failed)),
        spills_anyway=notes.spills_anyway.at[number].set(anyway),
    )
    belief = _settled(belief, scene)
    after = tracks.after_change(stacks.given_change(belief.before_signs, scene), scene, held * fits)
    return belief.replace(before_signs=after, notes=notes)


def _with_validation(belief: FactoredBelief, scene: Scene) -> FactoredBelief:
    belief, finds_problem = _settled(belief, scene), scene.observation.ledger.validation > 0
    return belief.replace(
        before_signs=tracks.after_validation(belief.before_signs, scene, finds_problem)
    )


def _with_landings(
    belief: FactoredBelief, scene: Scene, landed: Array, seeds: Array
) -> FactoredBelief:
    def repeated(count: Array, step: Callable[[Any], Any], start: Any) -> Any:
        return jax.lax.fori_loop(0, count, lambda _, value: step(value), start)

    def relapsed(carry: tuple[Tracks, Array]) -> tuple[Tracks, Array]:
        after, by_mask = tracks.after_relapse(carry[0], scene)
        return after, carry[1] | (by_mask > 0.5)

    is_upset = landed[Consequence.RELAPSE] + landed[Consequence.NEW_FAULT] > 0
    belief = only_if(is_upset, _settled, belief, scene)
    start = belief.before_signs, jnp.bool(False)
    before, unmasked = repeated(landed[Consequence.RELAPSE], relapsed, start)
    now = before = before.replace(masking=before.masking & ~unmasked)
    now = repeated(
        landed[Consequence.NEW_FAULT] - seeds, lambda t: tracks.after_wake(t, scene), now
    )
    if scene.prior.sizes.mechanisms.neglect:
        now = repeated(seeds, lambda each: tracks.after_seed(each, scene), now)
    notes = repeated(
        landed[Consequence.SPILL], lambda n: kinds.after_spill(n, now, scene), belief.notes
    )
    is_new = landed[Consequence.NEW_FAULT] > 0
    notes = only_if(is_new, kinds.after_new_fault, notes, before, now, scene)
    return belief.replace(before_signs=now, notes=notes)
