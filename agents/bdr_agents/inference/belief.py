"""The agent's memory, whichever filter keeps it."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_agents.inference.exact import drawing, tables
from bdr_agents.inference.exact.summary import summary_of_tables
from bdr_agents.inference.factored.filtering import FactoredBelief, first_factored, next_factored
from bdr_agents.inference.factored.summary import factored_posterior
from bdr_agents.inference.history import History
from bdr_agents.inference.known import Known
from bdr_agents.inference.marginals import Posterior, Summary
from bdr_agents.inference.particles import filtering
from bdr_agents.inference.prior import Prior
from bdr_agents.inference.replay.course import Population, Setting
from bdr_agents.inference.replay.run import record_of, replayed
from bdr_agents.sparingly import only_if
from bdr_jax.core.config import Config
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops.trees import select


class Belief(struct.PyTreeNode):
    """Read it with `posterior` and `sample_states`; its fields are not part of the API."""

    prior: Prior
    known: Known
    history: History | None  # The exact filter needs it only to draw worlds.
    filter: tables.Tables | filtering.Particles
    failures: Array  # int32[3]
    tick: Array  # int32[]

    def setting(self, observation: Observation) -> Setting:
        return Setting.of(self.prior, self.known, observation)

    def summary(self, observation: Observation) -> Summary:
        if isinstance(self.filter, tables.Tables):
            summary = summary_of_tables(self.filter, self.prior, self.known, observation)
        else:
            summary = self.filter.summary
        repaired = ~observation.failures.replan_owed * summary.posterior.repaired
        return summary.replace(posterior=summary.posterior.replace(repaired=repaired))

    def reconciled(self, observation: Observation) -> "Belief":
        """With a further search for guesses that explain everything, if the particles lack one."""
        if isinstance(self.filter, tables.Tables):
            return self
        assert self.history is not None
        given = (self.setting(observation), self.history, observation)
        population = filtering.reconciled(self.filter.population, *given)
        return self.replace(filter=self.filter.replace(population=population))

    def population(self, observation: Observation, stream: Array, least: int) -> Population:
        """Weighted guesses. The exact filter draws at least `least`, from `stream`, uint32[2]."""
        assert self.history is not None
        setting, history = self.setting(observation), self.history
        if isinstance(self.filter, tables.Tables):
            return drawing.drawn(self.filter, setting, history, observation, stream, least)
        population, record = self.filter.population, record_of(setting, history)
        return population.replace(course=replayed(setting, record, population.guess, True))


def init_belief(config: Config, observation: Observation) -> Any:
    """The belief at the first observation of an episode drawn from `config`."""
    return any_first_belief(Prior.of(config), observation)


def any_first_belief(prior: Prior, observation: Observation, draws_worlds: bool = True) -> Any:
    """A `FactoredBelief` where the prior needs one, and otherwise a `Belief`."""
    if prior.is_factored:
        return jax.jit(first_factored)(prior, observation)
    return first_belief(prior, observation, draws_worlds)


@jax.jit(static_argnames="draws_worlds")
def first_belief(prior: Prior, observation: Observation, draws_worlds: bool = True) -> Belief:
    known, history = Known.of(observation), History.start(prior.sizes, observation)
    return Belief(
        prior=prior,
        known=known,
        history=history if draws_worlds or not prior.is_exact else None,
        filter=(
            tables.first_tables(prior, known, observation)
            if prior.is_exact
            else filtering.first_particles(prior, known, observation)
        ),
        failures=observation.failures.count,
        tick=observation.tick,
    )


@jax.jit
def update_belief(belief: Belief | FactoredBelief, observation: Observation) -> Any:
    """The belief after the next `ledger` or `stream` observation of a running episode.

    Give it every observation in turn. One that it has seen already changes nothing.
    """
    prior, is_new = belief.prior, observation.tick > belief.tick
    if isinstance(belief, FactoredBelief):
        return only_if(is_new, next_factored, belief, observation)
    landed = observation.failures.count - belief.failures
    known, history = belief.known.after(observation), belief.history
    if history is not None:
        history = select(is_new, history.after(observation, landed, prior.sizes), history)
    updated: tables.Tables | filtering.Particles
    if isinstance(belief.filter, tables.Tables):
        updated = belief.filter.after(prior, belief.known, known, observation, landed)
        updated = select(is_new, updated, belief.filter)
    else:
        assert history is not None
        before, now = (Setting.of(prior, k, observation) for k in (belief.known, known))
        is_needed = is_new & filtering.brings_news(now, history, observation)
        given = (before, now, history, observation)
        updated = only_if(is_needed, filtering.next_particles, belief.filter, *given)
    return belief.replace(
        known=select(is_new, known, belief.known),
        history=history,
        filter=updated,
        failures=jnp.where(is_new, observation.failures.count, belief.failures),
        tick=jnp.maximum(observation.tick, belief.tick),
    )


@jax.jit
def posterior(belief: Belief | FactoredBelief, observation: Observation) -> Posterior:
    """The marginals of a belief, with the observation that it last took in."""
    if isinstance(belief, FactoredBelief):
        return factored_posterior(belief, observation)
    return belief.summary(observation).posterior
