"""The filter: weights over site, kind and edge for each chain, updated by each observation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import matmul
from bdr_agents.inference import likelihoods
from bdr_agents.inference.chain import Chain
from bdr_agents.inference.edges import Finding, hypotheses
from bdr_agents.inference.prior import Prior, first_faults
from bdr_agents.inference.spills import Spills, after_landings, no_spills
from bdr_agents.inference.worlds import Elsewhere, Worlds
from bdr_agents.moves import last_move
from bdr_agents.timing import Windows
from bdr_jax.core.config import Config
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.trees import select
from bdr_jax.core.tables import DOCUMENTED, UNDOCUMENTED, Consequence, Verb


class Belief(struct.PyTreeNode):
    """The filter's memory. Read it with `posterior`; its fields are not part of the API."""

    prior: Prior
    chains: tuple[Chain, ...]
    spills: Spills
    documented: bits.Set  # [N]
    found: bits.Set  # [N]: undocumented edges seen so far
    reach: bits.Set  # [N]: the closure of both
    inspected: bits.Set  # The components whose edges are known.
    failures: Array  # int32[3]
    tick: Array  # int32[]

    def worlds(self, observation: Observation) -> list[Worlds]:
        reach = hypotheses(len(self.reach)).reach(self.reach)
        return [Worlds.of(reach, chain.recent, observation) for chain in self.chains]


def init_belief(config: Config, observation: Observation) -> Belief:
    """The belief at the first observation of an episode drawn from `config`."""
    return first_belief(Prior.of(config), observation)


def first_belief(prior: Prior, observation: Observation) -> Belief:
    documented = bits.pack(observation.graph == DOCUMENTED)
    weights, follows = first_faults(prior, observation)
    max_changes = observation.changes.tick.size
    return Belief(
        prior=prior,
        chains=tuple(Chain.start(w, f, max_changes) for w, f in zip(weights, follows, strict=True)),
        spills=no_spills(max_changes),
        documented=documented,
        found=documented & bits.EMPTY,
        reach=graphs.closure(documented),
        inspected=documented[0] & bits.EMPTY,
        failures=observation.failures.count,
        tick=observation.tick,
    )


@jax.jit
def update_belief(belief: Belief, observation: Observation) -> Belief:
    """The belief after the next `ledger` or `stream` observation of a running episode.

    Give it every observation in turn. One that it has seen already changes nothing.
    """
    return select(observation.tick > belief.tick, next_belief(belief, observation), belief)


def next_belief(belief: Belief, observation: Observation) -> Belief:
    verb, component = last_move(observation)
    landed = observation.failures.count - belief.failures

    updated = _with_change(belief, observation, verb == Verb.EXECUTE)
    updated = _with_edges(updated, observation, verb == Verb.INSPECT_DEPENDENCY, component)
    worlds = updated.worlds(observation)
    chains = _with_answer(updated, worlds, observation, verb, component)
    due_now = Windows.of(observation).due_at(observation.tick)
    return updated.replace(
        chains=_with_landings(belief.prior, chains, worlds, observation, landed),
        spills=after_landings(updated.spills, due_now, landed[Consequence.SPILL]),
        failures=observation.failures.count,
        tick=observation.tick,
    )


def _with_change(belief: Belief, observation: Observation, executed: Array) -> Belief:
    number = observation.changes.count - 1
    change = bits.when(executed, bits.only(number))
    looked = bits.has(belief.inspected, observation.changes.component[number])
    return belief.replace(
        chains=tuple(
            c.with_change(observation, executed, belief.prior.floor) for c in belief.chains
        ),
        spills=belief.spills.replace(unlooked=belief.spills.unlooked | bits.when(~looked, change)),
    )


def _with_edges(
    belief: Belief, observation: Observation, looked: Array, component: Array
) -> Belief:
    """An edge that is found joins the map, and the hypotheses become ones about the next edge."""
    prior, size, present = belief.prior, len(belief.reach), observation.present
    edges, asked = hypotheses(size), bits.when(looked, bits.only(component, size))
    new = bits.when(looked, bits.pack(observation.graph == UNDOCUMENTED)) & ~belief.found
    found, inspected = belief.found | new, belief.inspected | asked
    discovered = jnp.any(new != 0)
    reach = graphs.closure(belief.documented | found)

    update = edges.update(Finding(asked & ~belief.inspected, inspected, new, reach))
    has_room = jnp.sum(bits.count(found)) < prior.max_edges
    next_edge = edges.stray(reach, present, jnp.where(has_room, prior.edge_chance, prior.floor))
    # With several edges, the one found need not be the one that a hypothesis names.
    count = jnp.sum(present)
    coincidence = prior.floor * 1e-3 if prior.is_exact else 1 / (1 + count * (count - 1))

    def moved(weights: Array, sites: Any) -> Array:
        onwards = update.confirmed(weights, sites)
        onwards *= next_edge[sites] if len(next_edge) > 1 else next_edge
        weights = jnp.where(discovered, onwards + coincidence * weights, weights)
        return weights * update.possible(sites)

    def updated(chain: Chain) -> Chain:
        return chain.replace(
            live=moved(chain.live, np.arange(size)),
            cured=moved(chain.cured, observation.changes.component),
            follows=jnp.where(discovered, chain.follows[:, update.named, None], chain.follows),
        )

    chains = tuple(updated(chain) for chain in belief.chains)
    return belief.replace(chains=chains, found=found, reach=reach, inspected=inspected)


def _with_answer(
    belief: Belief, worlds: list[Worlds], observation: Observation, verb: Array, component: Array
) -> list[Chain]:
    """Updates the chains in turn, so that a later one need not explain what an earlier one does."""
    chains = list(belief.chains)
    for c, chain in enumerate(chains):
        others = [(chains[o], worlds[o]) for o in range(len(chains)) if o != c]
        elsewhere = _elsewhere(others, len(belief.reach))
        factors = likelihoods.of_answer(
            worlds[c],
            elsewhere,
            observation,
            belief.documented,
            verb,
            component,
            belief.prior.floor,
        )
        chains[c] = chain.with_answer(*factors)
    return chains


def _elsewhere(others: list[tuple[Chain, Worlds]], size: int) -> Elsewhere:
    absent = Elsewhere(*[jnp.ones(size)] * 3)
    for chain, worlds in others:
        live = chain.normalised().live
        present = Elsewhere(
            symptom=worlds.symptom_chance(live),
            site=jnp.sum(live, axis=1) * worlds.exposed[:-1],
            degraded=matmul(jnp.sum(live, axis=1), bits.unpack(worlds.reach[:-1, 0], size)),
        )
        absent = jax.tree.map(lambda so_far, chance: so_far * (1 - chance), absent, present)
    return jax.tree.map(lambda chance: jnp.clip(1 - chance, 0, 1), absent)


def _with_landings(
    prior: Prior, chains: list[Chain], worlds: list[Worlds], observation: Observation, landed: Array
) -> tuple[Chain, ...]:
    windows, tick, sites = Windows.of(observation), observation.tick, observation.changes.component
    due, past = windows.due_at(tick), windows.due_by(tick - 1)
    relapse = [world.relapse_chance(windows.hazard(tick)) for world in worlds]
    wake = [c.wake_chance(w, sites, due, past) for c, w in zip(chains, worlds, strict=True)]
    scaled = [chain.normalised() for chain in chains]
    relapsed = _likeliest([c.live for c in scaled], relapse, landed[Consequence.RELAPSE])
    woke = _likeliest([c.cured for c in scaled], wake, landed[Consequence.NEW_FAULT])

    def updated(c: int) -> Chain:
        if_live = jnp.where(relapsed[c], relapse[c], (1 - relapse[c]) * ~woke[c])
        if_cured = jnp.where(woke[c], wake[c], jnp.maximum(1 - wake[c], 0) * ~relapsed[c])
        chain = chains[c].times(if_live + prior.floor, if_cured + prior.floor)
        chain = chain.replace(recent=bits.when(~relapsed[c], chain.recent))
        return select(woke[c], chain.woken(prior, worlds[c], observation), chain).normalised()

    return tuple(updated(c) for c in range(len(chains)))


def _likeliest(weights: list[Array], chances: list[Array], count: Array) -> Array:
    """bool[C]: the `count` chains that best explain as many landings."""
    if len(weights) == 1:
        return (count > 0)[None]
    totals = jnp.stack([jnp.sum(w * p) for w, p in zip(weights, chances, strict=True)])
    return jnp.argsort(jnp.argsort(-totals)) < count
