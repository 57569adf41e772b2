"""What the player of a playout knows, and how that is read from the agent's belief."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference.belief import Belief
from bdr_agents.inference.marginals import Posterior, Summary, Suspicion
from bdr_agents.inference.prior import Prior
from bdr_agents.inference.replay.course import Population
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.scenario import Terms
from bdr_jax.core.tables import NONE, Consequence

CASCADES = 8


class Ground(struct.PyTreeNode):
    """What stays as it is during a playout."""

    prior: Prior
    terms: Terms
    reach: Set  # [N]
    direct: Set  # [N]: the known dependants
    upstream: Set  # [N]
    tolerance: Array  # float32[N]: its expectation
    is_source: Array  # float32[N]: the chance that an undiscovered edge starts here
    # Given that a fault's site is here, the chances that an undiscovered edge starts at it, and
    # that one spreads the fault to its likeliest target.
    widens: Array  # float32[N]
    aims: Array  # float32[N]
    target: Array  # int32[N]
    damaged: Array  # int32[CASCADES, N]: by a new fault at each site, so many ticks after it landed


class Desk(struct.PyTreeNode):
    """The public state. Each number is an int32[]."""

    tick: Array
    budget: Array
    setbacks: Array
    changes: Array
    suspect: Array
    last_changed: Array
    failing: Array  # Ticks since the active failure landed, or -1.
    has_woken: Array  # bool[]: that failure is a new fault, and nothing else
    closes: Array  # The last tick at which anything can land.
    asked: Set  # [R]
    fresh: Set  # [R]
    validation_fresh: Array  # bool[]
    sources: Set  # Those known to have undocumented dependants.


class Hunch(struct.PyTreeNode):
    """A rough belief about each of C chains. `site`, `waking` and `over` sum to 1."""

    site: Array  # float32[C, N]: its fault is live here
    waking: Array  # float32[C]: that was cured, and another is queued
    over: Array  # float32[C]
    kind: Array  # float32[C, K, N], given the site
    reach: Set  # [C, N]: what a fault at each site most likely degrades
    masked_sites: Set  # [C]: where it would be masked
    hidden: Set  # [C]: and what would then not show
    below: Set  # [C]: where the next fault would wake
    relapse_window: Array  # int32[C, 2]: the first and the last tick
    wake_window: Array  # int32[C, 2]
    follows: Array  # float32[C]
    stage: Array  # int32[C]
    woke_last: Array  # bool[C]
    doubts_edges: Array  # bool[C]: the ground's `widens` and `aims` still hold for it

    @property
    def is_masked(self) -> Array:
        """bool[C, N]."""
        return bits.unpack(self.masked_sites, self.site.shape[1])

    @property
    def shows(self) -> Set:
        """[C, N] sets: the symptoms of a fault at each site."""
        return self.reach & ~bits.when(self.is_masked, self.hidden[:, None])


class Position(struct.PyTreeNode):
    desk: Desk
    hunch: Hunch


def position_of(
    belief: Belief, summary: Summary, observation: Observation, population: Population
) -> tuple[Ground, Position]:
    assert belief.history is not None
    known, size = belief.known, belief.known.size
    posterior, windows = summary.posterior, Windows.of(observation)
    offsets = np.arange(belief.prior.levels, dtype=np.float32) - belief.prior.tolerance_noise
    ground = Ground(
        *(belief.prior, observation.terms, known.reach, known.documented | known.found),
        known.upstream,
        observation.tolerance_hint + matmul(posterior.tolerance, offsets),
        jnp.minimum(jnp.sum(posterior.edge * ~bits.unpack(known.found, size), axis=1), 1),
        *_edges_by_site(population, size),
        _damaged(known.documented | known.found),
    )
    evidence, changes = belief.history.witnessed.evidence, observation.changes
    failures, landed = observation.failures, observation.failures.count
    since = observation.tick - jnp.max(jnp.where(failures.active, failures.last_tick, 0))
    desk = Desk(
        tick=observation.tick,
        budget=observation.budget_left,
        setbacks=landed[Consequence.RELAPSE] + landed[Consequence.SPILL],
        changes=changes.count,
        suspect=observation.plan.suspect,
        last_changed=changes.component[changes.count - 1],
        failing=jnp.where(jnp.any(failures.active), since, NONE),
        has_woken=failures.active[Consequence.NEW_FAULT] & (jnp.sum(failures.active) == 1),
        closes=observation.tick + windows.ticks_open(observation.tick),
        asked=evidence.asked,
        fresh=evidence.fresh,
        validation_fresh=evidence.validation_fresh,
        sources=bits.pack(known.found != 0),
    )
    hunch = jax.vmap(lambda chain: _hunch(ground, observation, posterior, *chain))(
        (summary.suspicions, jnp.arange(len(posterior.live)))
    )
    has_woken = jnp.sum(hunch.site, axis=1) * summary.suspicions.stage
    hunch = hunch.replace(woke_last=np.arange(len(has_woken)) == jnp.argmax(has_woken))
    return ground, Position(desk, hunch)


def _damaged(direct: Set) -> Array:
    def cascade(damage: Set, _: None) -> tuple[Set, Array]:
        return damage | graphs.dependants_of(damage, direct), bits.count(damage)

    start = jax.tree.map(jnp.asarray, graphs.themselves(len(direct)))
    return jax.lax.scan(cascade, start, length=CASCADES)[1]


def _edges_by_site(population: Population, size: int) -> tuple[Array, Array, Array]:
    """`widens`, `aims` and `target` of `Ground`. The axes are [C, U, P]."""
    guess, course = population.guess, population.course
    weights = course.live * population.weights[None]
    site, source = course.site[:, None], guess.source[None]
    reach = jax.tree.map(lambda sets: jnp.moveaxis(sets, -1, 1), course.reach)
    spreads = weights[:, None] * bits.has(reach[:, None], source)
    by_target = jnp.zeros((size, size)).at[site, guess.target[None]].add(spreads)
    starts = jnp.zeros(size).at[course.site].add(weights * jnp.any(source == site, axis=1))
    at_site = jnp.zeros(size).at[course.site].add(weights) + 1e-3
    aims = jnp.minimum(jnp.max(by_target, axis=1) / at_site, 1)
    return starts / at_site, aims, jnp.argmax(by_target, axis=1).astype(np.int32)


def _hunch(
    ground: Ground, seen: Observation, posterior: Posterior, suspicion: Suspicion, chain: Array
) -> Hunch:
    windows, changed, size = Windows.of(seen), seen.changes.component, len(ground.reach)
    site, is_open = suspicion.by_site[:-1], windows.made & (windows.closes > seen.tick)
    reach = ground.reach | bits.when(ground.aims > 0.5, ground.reach[ground.target])
    masking = jnp.where(bits.unpack(suspicion.recent, len(changed)) & is_open, changed, NONE)
    first_mask = jnp.argmin(jnp.where(masking == NONE, 2**30, windows.closes))
    cure = jnp.argmax(posterior.cured_by[chain] * is_open)
    spans = jnp.stack([windows.opens, windows.closes], axis=1) * is_open[:, None]
    waking = posterior.wake_pending[chain]
    return Hunch(
        site=site,
        waking=waking,
        over=jnp.maximum(suspicion.by_site[-1] - waking, 0),
        kind=suspicion.kind.T,
        reach=reach,
        masked_sites=bits.pack(jnp.any(bits.has(reach[:, None], masking[None]), axis=1)),
        hidden=bits.union(bits.when(masking != NONE, ground.reach[changed])),
        below=ground.reach[changed[cure]] & ~bits.only(changed[cure], size),
        relapse_window=spans[first_mask] * jnp.any(masking != NONE),
        wake_window=spans[cure],
        follows=matmul(site, suspicion.follows) / jnp.maximum(jnp.sum(site), 1e-30),
        stage=suspicion.stage,
        woke_last=jnp.bool(False),
        doubts_edges=jnp.bool(True),
    )
