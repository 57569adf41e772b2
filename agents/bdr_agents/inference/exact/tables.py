"""The filter: weights over site, kind and edge, updated by each observation."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents.arrays import normalised
from bdr_agents.inference.effects import Effects
from bdr_agents.inference.exact import answers
from bdr_agents.inference.exact.chain import Chain
from bdr_agents.inference.exact.edges import hypotheses
from bdr_agents.inference.exact.spills import Spills, after_landings, no_spills
from bdr_agents.inference.known import Known
from bdr_agents.inference.prior import FLOOR, Prior
from bdr_agents.moves import last_move
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.trees import select
from bdr_jax.core.tables import Consequence, Verb

_COINCIDENCE = FLOOR * 1e-3


class Tables(struct.PyTreeNode):
    chain: Chain
    spills: Spills
    # [N, E] sets: the damage, while a new fault is the only failure that is active; else empty.
    damage: Array
    budget_left: Array  # int32[]

    def effects(self, known: Known, observation: Observation) -> Effects:
        return Effects.of(hypotheses(known.size).reach(known.reach), self.chain.recent, observation)

    def after(
        self, prior: Prior, before: Known, known: Known, observation: Observation, landed: Array
    ) -> "Tables":
        """With the next observation, at which int32[3] failures `landed`."""
        executed = last_move(observation)[0] == Verb.EXECUTE
        due_now = Windows.of(observation).due_at(observation.tick)
        spills = after_landings(self.spills, due_now, landed[Consequence.SPILL])

        chain = self.chain.with_change(observation, executed)
        new = known.found & ~before.found
        chain, damage = _with_edges(chain, self.damage, prior, new, known, observation)
        effects = self.replace(chain=chain).effects(known, observation)
        chain = chain.with_answer(*answers.factors(effects, known, observation))
        chain = _with_bill(chain, damage, self.budget_left - observation.budget_left, observation)
        return Tables(
            _with_landings(chain, prior, effects, observation, landed),
            spills,
            _cascaded(damage, known, observation, landed),
            observation.budget_left,
        )


def first_tables(prior: Prior, known: Known, observation: Observation) -> Tables:
    edges, present = hypotheses(known.size), observation.present
    stray = edges.stray(known.reach, present, prior.edge_chance)
    anywhere = stray * normalised(present * 1.0)[:, None]
    upstream = stray * normalised((known.documented != 0) * 1.0)[:, None]
    widening = normalised(edges.from_site(known.reach, present))

    traits = prior.traits_of(observation)
    cascading = traits[1, 1] * widening + traits[0, 1] * upstream
    first = cascading + traits[1, 0] * widening + traits[0, 0] * anywhere + _COINCIDENCE * anywhere
    certain = cascading / jnp.maximum(first, 1e-30)
    follows = (certain + (1 - certain) * prior.second_fault_chance) * (prior.sizes.chain_length > 1)
    chain, spills = Chain.start(first, follows, prior.sizes), no_spills(prior.sizes.changes)
    return Tables(chain, spills, jnp.zeros(first.shape, np.uint32), observation.budget_left)


def _with_edges(
    chain: Chain, damage: Array, prior: Prior, new: Array, known: Known, observation: Observation
) -> tuple[Chain, Array]:
    """An edge that is found joins the map, and the hypotheses become ones about the next edge.

    `new` is [N] sets: the edges that the last action found.
    """
    edges, discovered = hypotheses(known.size), jnp.any(new != 0)
    possible = ~(bits.has(known.inspected, edges.source) | bits.has(known.inspected, edges.target))
    named = jnp.argmax(bits.has(new[edges.source], edges.target))
    chance = jnp.where(prior.free_slots(known) > 0, prior.edge_chance, FLOOR)
    next_edge = edges.stray(known.reach, observation.present, chance)

    def moved(weights: Array) -> Array:
        onwards = weights[:, named, None] * next_edge + _COINCIDENCE * weights
        return jnp.where(discovered, onwards, weights) * possible[None]

    def given_edge(values: Array) -> Array:
        return jnp.where(discovered, values[..., named, None], values)

    return chain.replace(
        live=moved(chain.live),
        cured=moved(chain.cured),
        follows=given_edge(chain.follows),
        earlier=given_edge(chain.earlier),
    ), given_edge(damage)


def _with_bill(chain: Chain, damage: Array, paid: Array, observation: Observation) -> Chain:
    """The longer a recovery from a new fault is put off, the more its price tells of the site."""
    terms = observation.terms
    tells = (last_move(observation)[0] == Verb.RECOVER) & (damage[0, 0] != 0)
    fits = terms.recovery_base + terms.damage_price * bits.count(damage) == paid
    return chain.times(jnp.where(tells & ~fits, FLOOR, 1), jnp.ones(()))


def _cascaded(damage: Array, known: Known, observation: Observation, landed: Array) -> Array:
    edges, direct = hypotheses(known.size), known.documented | known.found
    spread = damage | bits.when(bits.has(damage, edges.source[None]), bits.only(edges.target)[None])
    for component in range(known.size):
        spread |= bits.when(bits.has(damage, component), direct[component])
    active, has_woken = observation.failures.active, landed[Consequence.NEW_FAULT] > 0
    is_alone = active[Consequence.NEW_FAULT] & (jnp.sum(active) == 1)
    return bits.when(is_alone, jnp.where(has_woken, graphs.themselves(known.size)[:, None], spread))


def _with_landings(
    chain: Chain, prior: Prior, effects: Effects, observation: Observation, landed: Array
) -> Chain:
    windows, tick, sites = Windows.of(observation), observation.tick, observation.changes.component
    relapse = effects.relapse_chance(windows.hazard(tick))
    wake = chain.wake_chance(effects, sites, windows.due_at(tick), windows.due_by(tick - 1))
    relapsed, woke = landed[Consequence.RELAPSE] > 0, landed[Consequence.NEW_FAULT] > 0
    if_live = jnp.where(relapsed, relapse, (1 - relapse) * ~woke)
    if_cured = jnp.where(woke, wake, jnp.maximum(1 - wake, 0) * ~relapsed)
    chain = chain.times(if_live + FLOOR, if_cured + FLOOR)
    chain = chain.replace(recent=bits.when(~relapsed, chain.recent))
    return select(woke, chain.woken(prior, effects, observation), chain).normalised()
