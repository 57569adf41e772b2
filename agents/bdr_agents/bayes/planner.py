"""The decision at each tick: recover, ask, change, wait or verify."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial

from bdr_agents import moves
from bdr_agents.bayes.options import IMPOSSIBLE, tick_price, weigh_options
from bdr_agents.bayes.queries import chances, weigh_queries
from bdr_agents.bayes.settings import Abilities, Estimates, Waiting
from bdr_agents.inference.belief import Belief, first_belief, update_belief
from bdr_agents.inference.effects import Effects
from bdr_agents.inference.known import Known
from bdr_agents.inference.marginals import Posterior, Suspicion
from bdr_agents.inference.prior import Prior
from bdr_agents.protocol import Agent
from bdr_agents.timing import Windows
from bdr_agents.triage.planner import triage_agent
from bdr_agents.triage.settings import Triage
from bdr_jax.core.config import Config
from bdr_jax.core.observation import Observation
from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.tables import COIN, NONE, Verb

SURE = 0.995


class Planner(struct.PyTreeNode):
    abilities: Abilities
    estimates: Estimates


def bayes_agent(config: Config) -> Agent:
    """The planner whose prior is the generator's for `config`."""
    return planner_agent(config, Abilities())


def planner_agent(
    config: Config, abilities: Abilities, estimates: Estimates | None = None
) -> Agent:
    if Prior.of(config).is_factored:
        return triage_agent(config, Triage(lookahead=1, recovers=abilities.recovers))
    if "dependency" not in config.sensors.active:
        abilities = abilities.replace(inspects_dependencies=False)
    planner = Planner(abilities, estimates or Estimates())
    return Agent(act=Partial(_act, planner), init=Partial(_init, Prior.of(config)))


def _init(prior: Prior, observation: Observation) -> Belief:
    return first_belief(prior, observation, draws_worlds=False)


def _act(
    planner: Planner, belief: Belief, observation: Observation, action_mask: Array, key: Array
) -> tuple[Belief, Array]:
    abilities = planner.abilities
    observation = _as_read(abilities, observation)
    belief = update_belief(belief, observation)
    summary = belief.summary(observation)
    marginals = summary.posterior
    wait = moves.action(observation, Verb.WAIT)
    verify = moves.action(observation, Verb.FINAL_VERIFY)

    propose = partial(_proposal, planner, belief.known, observation, action_mask, marginals)
    proposals = jax.vmap(propose)(summary.suspicions)
    in_flight = Windows.of(observation).ticks_open(observation.tick) > 0
    may_wait = in_flight & (abilities.waiting != Waiting.NEVER)
    rules = [
        (observation.failures.replan_owed & jnp.logical_not(abilities.recovers), verify),
        *moves.recovery_rules(observation),
        ((abilities.waiting == Waiting.ALWAYS) & _within_longest_delay(observation), wait),
        (marginals.repaired > SURE, verify),
        *[(proposal != NONE, proposal) for proposal in proposals],
        (may_wait, wait),
    ]
    return belief, moves.first_of(rules, verify)


def _proposal(
    planner: Planner,
    known: Known,
    observation: Observation,
    action_mask: Array,
    marginals: Posterior,
    suspicion: Suspicion,
) -> Array:
    """The best query or step of a change for one chain, or -1 if it is best left alone."""
    abilities, estimates = planner.abilities, planner.estimates
    sites, live, chance = suspicion.sites, suspicion.by_site[:-1], chances(suspicion)
    effects = Effects.of(known.reach[:, None], suspicion.recent, observation)
    follows = suspicion.follows[sites] * (effects.downstream(sites)[:, 0] != 0)
    options = weigh_options(abilities, estimates, observation, marginals, effects, sites, follows)
    expected = jnp.sum(options.loss * chance[None], axis=(1, 2))
    best = jnp.unravel_index(jnp.argmin(expected[:-1]), options.price.shape)
    can_change = (jnp.min(expected[:-1]) < IMPOSSIBLE / 4) & (jnp.sum(live) > estimates.negligible)

    queries = weigh_queries(estimates, observation, known, suspicion, effects, options.loss)
    price = observation.terms.sensor_price[queries.verb]
    # A query is of use only if it leaves the budget and the time for the change that it informs.
    usable = (
        action_mask[queries.action]
        & (abilities.inspects_dependencies | (queries.verb != Verb.INSPECT_DEPENDENCY))
        & (price + options.price[best] <= observation.budget_left)
        & (options.ticks[best] + 1 < moves.ticks_left(observation))
    )
    changes = jnp.min(expected[:-1]) < expected[-1]
    outlay = price + jnp.where(changes, tick_price(estimates, observation), 0) + 1e-3
    gain = jnp.where(usable, queries.worth / outlay, 0)

    change = moves.towards_change(
        observation, sites[best[0]], best[1], options.strategy[best], options.missing[best]
    )
    rules = [
        (~can_change, jnp.int32(NONE)),
        (jnp.max(gain) > 1, queries.action[jnp.argmax(gain)]),
        (changes, change),
    ]
    return moves.first_of(rules, jnp.int32(NONE))


def _as_read(abilities: Abilities, observation: Observation) -> Observation:
    """Without evidence of the kind, the sensors that tell it count as coins."""
    terms = observation.terms
    tells_kind = np.array([bool(sensor.by_kind) for sensor in SENSORS[: terms.sensors.rows]])
    deaf = terms.replace(
        sensor_error=jnp.where(tells_kind, COIN, terms.sensor_error),
        probe_kind_error=jnp.int32(COIN),
    )
    terms = jax.tree.map(lambda a, b: jnp.where(abilities.reads_kind, a, b), terms, deaf)
    return observation.replace(terms=terms)


def _within_longest_delay(observation: Observation) -> Array:
    terms, last_change = observation.terms, jnp.max(observation.changes.tick)
    longest = jnp.max(terms.branch_max_delay) + jnp.max(terms.strategy_delay)
    nothing_landed = jnp.max(observation.failures.last_tick) <= last_change
    return (last_change != NONE) & nothing_landed & (observation.tick <= last_change + longest)
