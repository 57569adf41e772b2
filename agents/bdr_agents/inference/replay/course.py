"""A guess at the hidden half, and the course that the episode has taken if it is right."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import index_at, normalised, unit
from bdr_agents.inference.known import Known
from bdr_agents.inference.prior import FLOOR, Prior
from bdr_agents.lanes import either, total
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.ops.chance import below, word_at
from bdr_jax.core.scenario import Terms
from bdr_jax.core.tables import NONE, Kind

MISFIT = float(np.log(FLOOR))
_FORBIDDEN = -200.0  # An edge that was looked for in vain, or that no scenario could hold.
_TOLERANCE_DRAW = 2**16  # Beyond the words that a change's other draws take.


class Made(struct.PyTreeNode):
    """The M changes. Their sets are by the known graph."""

    count: Array  # int32[]
    component: Array  # int32[M]
    components: Set
    first_there: Array  # int32[M]: the first change to the same component
    cures: Array  # [M] sets of kinds
    excess: Array  # int32[M]: the risk above the lowest tolerance that the hint allows
    debt: Array  # int32[M]
    is_wide: Array  # bool[M]
    unlooked: Array  # bool[M]
    has_found_edge: Array  # bool[M]
    reach: Set  # [M]
    spill: Set  # [M]: what a spill would damage
    windows: Windows


class Setting(struct.PyTreeNode):
    """What all guesses share."""

    prior: Prior
    known: Known
    terms: Terms
    made: Made
    unrelated: Set  # [N]
    with_dependants: Set  # Documented ones.
    found_edges: Array  # int32[N]: how many start at each
    sources: Set  # The components that have an unrelated one.
    free_slots: Array  # int32[]
    traits: Array  # float32[2, 2]
    site_shares: Array  # float32[2]: of one component among all, and among those with dependants

    @staticmethod
    def of(prior: Prior, known: Known, observation: Observation) -> "Setting":
        terms, changes = observation.terms, observation.changes
        component, branch, strategy = changes.component, changes.branch, changes.strategy
        risk = terms.branch_risk[branch] + terms.strategy_risk[strategy]
        near = (known.documented | known.found)[component] | bits.only(component, known.size)
        made = Made(
            count=changes.count,
            component=component,
            components=bits.union(bits.only(component, known.size)),
            first_there=jnp.argmax(component[:, None] == component[None], axis=1),
            cures=terms.branch_cures[branch],
            excess=risk - observation.tolerance_hint[component] + prior.tolerance_noise,
            debt=terms.branch_recovery[branch] + terms.strategy_recovery[strategy],
            is_wide=terms.branch_wide_spill[branch],
            unlooked=bits.unpack(known.unlooked, len(component)),
            has_found_edge=known.found[component] != 0,
            reach=known.reach[component],
            spill=bits.where(terms.branch_wide_spill[branch], known.reach[component], near),
            windows=Windows.of(observation),
        )
        unrelated, choices = known.unrelated(observation), (observation.present, known.documented)
        return Setting(
            *(prior, known, terms, made, unrelated),
            with_dependants=bits.pack(known.documented != 0),
            found_edges=bits.count(known.found),
            sources=bits.pack(unrelated != 0),
            free_slots=prior.free_slots(known),
            traits=prior.traits_of(observation),
            site_shares=jnp.stack([jnp.max(normalised((x != 0) * 1.0)) for x in choices]),
        )

    @property
    def edge_chance(self) -> Array:
        """Never 0 or 1, since a family or a file may have an edge or lack one whatever it is."""
        return jnp.clip(self.prior.edge_chance, 1e-3, 1 - 1e-3)

    def edge_prior(self, source: Array, target: Array) -> Array:
        """Of what free slots hold, as float32 in their shape; 0 if it cannot be."""
        choices, inspected = self.unrelated[source], self.known.inspected
        may_be = bits.has(choices, target) & ~bits.has(inspected, source)
        may_be &= ~bits.has(inspected, target)
        each = self.edge_chance / jnp.maximum(bits.count(self.sources) * bits.count(choices), 1)
        return jnp.where(source == NONE, 1 - self.edge_chance, may_be * each)


class Guess(struct.PyTreeNode):
    """Kinds are summed out. What a change did and when that landed are drawn from `luck`."""

    sites: Array  # int32[C * D]: of the first faults, and then of the others as they woke; or -1
    source: Array  # int32[U]: of the undiscovered edges, or -1
    target: Array  # int32[U]
    luck: Array  # uint32[M + 1]: for each change, and last for the landings
    cures: Array | None = None  # If they are not to be drawn, the set of changes that cured,
    wakes: Array | None = None  # and of those that queued a new fault.


class Past(struct.PyTreeNode):
    """What no longer bears on the future. Only a whole world needs it."""

    site: Array  # int32[C, D]: of the faults before each chain's latest
    kind: Array  # int32[C, D]
    wrong_decisions: Array  # int32[]


class Course(struct.PyTreeNode):
    beyond: Set  # [U]: what each undiscovered edge leads to

    # Of each chain's latest fault to wake.
    site: Array  # int32[C]
    stage: Array  # int32[C]
    live: Array  # bool[C]
    cured_by: Array  # int32[C]
    kind: Array  # float32[C, K]: the prior times the likelihood of its readings
    follows: Array  # float32[C]: the chance of a further fault, if there is room downstream
    reach: Set  # [C]
    upstream: Set  # [C]
    masked: Set  # [C]

    # Sets of changes whose consequences are queued, and of those that might land with the event.
    pending: Array  # [C]
    spilling: Array
    undecided: Array
    undecided_spills: Array
    damage: Set
    debt: Array  # int32[]
    past: Past | None
    touched: Set  # An undiscovered edge that starts elsewhere has made no difference.

    misfits: Array  # int32[]: landings, silences and prices that it cannot explain
    sites: Array  # The guess's, with those drawn that it lacked,
    drawn: Array  # and the log of their chance.
    fault_fit: Array  # float32[]: the log of the prior, and of the readings' and faults' likelihood
    damage_fit: Array  # float32[]: the same for the spills and the recoveries' prices

    @property
    def fit(self) -> Array:
        """The log of the posterior density, up to a constant. It takes P guesses too."""
        kinds = jnp.log(jnp.maximum(total(self.kind, axis=1), 1e-30))
        return self.fault_fit + self.damage_fit + total(kinds, axis=0)


class Population(struct.PyTreeNode):
    """P guesses, along the last axis."""

    guess: Guess
    course: Course
    weights: Array  # float32[P], summing to 1

    def resampled(self, shares: Array) -> tuple[Guess, Course]:
        """Those at which the running sum of the weights passes each of `shares`."""
        index = index_at(self.weights, shares)
        return jax.tree.map(lambda leaf: leaf[..., index], (self.guess, self.course))


def first_course(setting: Setting, guess: Guess, keeps_past: bool = False) -> Course:
    known, prior = setting.known, setting.prior
    chains, length, slots = prior.sizes.chains, prior.sizes.chain_length, len(guess.source)
    beyond = edges_beyond(known.reach, guess.source, guess.target)
    edges = setting.edge_prior(guess.source, guess.target)
    edge_fit = jnp.where(edges > 0, jnp.log(edges), _FORBIDDEN)

    # The first chain's prior is special, and any of the guess's may be that one. It may have an
    # edge that starts at its site, where another would start anywhere.
    site, traits, (anywhere, upstream) = guess.sites[:chains], setting.traits, setting.site_shares
    own_edges = setting.found_edges[site] + total(guess.source[:, None] == site[None])
    widening = own_edges / (slots * setting.edge_chance)
    has_dependants = bits.has(setting.with_dependants, site)
    cascading = traits[1, 1] * widening + traits[0, 1] * upstream * has_dependants
    first = total(cascading + traits[1, 0] * widening + (traits[0, 0] + 1e-4) * anywhere)
    certain = (length > 1) * cascading / first
    shared_sites = chains - bits.count(either(bits.only(site, known.size)))

    reach = widened(known.reach[site], guess.source, beyond)
    unknown, empty = jnp.full((chains, length), np.int32(NONE)), jnp.uint32(0)
    return Course(
        beyond=beyond,
        site=site,
        stage=jnp.zeros(chains, np.int32),
        live=jnp.ones(chains, bool),
        cured_by=unknown[:, 0],
        kind=jnp.full((chains, len(Kind)), np.float32(1 / len(Kind))),
        follows=certain + (1 - certain) * prior.follows(jnp.int32(0)),
        reach=reach,
        touched=either(reach),
        upstream=known.upstream[site],
        masked=bits.first(np.zeros(chains, np.int32), known.size),
        pending=jnp.zeros(chains, np.uint32),
        spilling=empty,
        undecided=empty,
        undecided_spills=empty,
        damage=bits.first(0, known.size),
        debt=jnp.int32(0),
        past=Past(unknown, unknown, jnp.int32(0)) if keeps_past else None,
        misfits=jnp.int32(0),
        sites=guess.sites,
        drawn=jnp.float32(0),
        fault_fit=jnp.log(first)
        + shared_sites * MISFIT
        + total(jnp.where(np.arange(slots) < setting.free_slots, edge_fit, 0)),
        damage_fit=jnp.float32(0),
    )


def edges_beyond(reach: Set, source: Array, target: Array) -> Set:
    """[U] sets: all that each of these further edges leads to, by the others too."""
    beyond = bits.when(source != NONE, reach[target])
    for via in range(len(source) if len(source) > 1 else 0):
        beyond |= bits.when(bits.has(beyond, source[via]), beyond[via][None])
    return beyond


def widened(reach: Set, source: Array, beyond: Set) -> Set:
    """Sets of any shape that no known edge leads out of, with what further edges add to them."""
    further = reach
    for slot in range(len(source)):
        further |= bits.when(bits.has(reach, source[slot]), beyond[slot][(None,) * reach.ndim])
    return further


def spill_damage(setting: Setting, guess: Guess, course: Course, change: Array | int) -> Set:
    made, size = setting.made, setting.known.size
    direct = bits.only(jnp.where(guess.source == made.component[change], guess.target, NONE), size)
    near = made.spill[change]
    wide = widened(near, guess.source, course.beyond)
    return bits.where(made.is_wide[change], wide, near | either(direct))


def tolerance_level(setting: Setting, guess: Guess, change: Array | int) -> Array:
    """Of that change's component, from 0 to L - 1."""
    luck = guess.luck[setting.made.first_there[change]]
    return below(lucky_word(luck, _TOLERANCE_DRAW), setting.prior.levels)


def lucky_word(luck: Array, number: Array | np.ndarray | int) -> Array:
    return word_at((luck, np.uint32(0)), number)  # type: ignore[arg-type]


def lucky_share(luck: Array, number: Array | np.ndarray | int) -> Array:
    return unit(lucky_word(luck, number))
