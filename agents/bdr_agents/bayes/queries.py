"""What each query is worth: how much its answer would lower the expected loss."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_agents import moves
from bdr_agents.arrays import FULL, matmul
from bdr_agents.bayes.settings import Estimates
from bdr_agents.inference import likelihoods
from bdr_agents.inference.effects import Effects
from bdr_agents.inference.known import Known
from bdr_agents.inference.likelihoods import says_yes
from bdr_agents.inference.marginals import Suspicion
from bdr_jax.core.columns import kept
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.sensors import PROBE_KIND
from bdr_jax.core.tables import Kind, Verb


class Queries(struct.PyTreeNode):
    """Q candidates."""

    verb: Array  # int32[Q]
    action: Array  # int32[Q]
    worth: Array  # float32[Q], before its price; 0 for a repeat, or a sensor that is left out


def weigh_queries(
    estimates: Estimates,
    observation: Observation,
    known: Known,
    suspicion: Suspicion,
    effects: Effects,
    loss: Array,
) -> Queries:
    """`loss` is that of `Options`. Answers are foreseen as if no other fault were live."""
    terms, ledger, size = observation.terms, observation.ledger, known.size
    sites, by_site, chance = suspicion.sites, suspicion.by_site, chances(suspicion)
    # Rows are components asked about, and columns are the rows of `Effects`.
    everywhere, given = jnp.arange(size), (effects.signs, known)
    at_site = (sites[:, None] == np.arange(size + 1)[None]) & effects.exposed[None]

    def noisy(verb: Verb, truth: Array) -> Array:
        return says_yes(truth, terms.sensor_error[verb])

    about_site = {
        verb: (everywhere, noisy(verb, jax.vmap(partial(truth, *given))(everywhere)[..., 0]))
        for verb, truth in likelihoods.site_sensors(terms).items()
    }
    about_site[Verb.INSPECT_DEPENDENCY] = (sites, suspicion.edge_found)
    about_site[Verb.QUERY_VALIDATION] = (sites[:1], _problem_found(observation, effects))
    yes = jnp.concatenate([yes for _, yes in about_site.values()])
    weighted = loss * chance[None]
    site_loss = jnp.sum(weighted, axis=2)
    outcomes = jnp.stack([yes, 1 - yes], axis=1)
    site_worth = _worth(
        estimates, site_loss, by_site, matmul(outcomes, site_loss.T), outcomes * by_site[None, None]
    )

    about_kind = {
        verb: [yes, 1 - yes, 0 * yes]
        for verb, yes in likelihoods.kind_sensors(terms, at_site).items()
    }
    probe = noisy(Verb.PROBE_STATE, at_site)[..., None]
    bit = likelihoods.kind_yes(PROBE_KIND, terms.probe_kind_error, at_site)
    about_kind[Verb.PROBE_STATE] = [probe * bit, probe * (1 - bit), 1 - probe + 0 * bit]
    outcomes = jnp.concatenate([jnp.stack(each, axis=1) for each in about_kind.values()])
    losses = jnp.einsum("qynk,onk->qyo", outcomes, weighted, precision=FULL)
    kind_worth = _worth(
        estimates, site_loss, by_site, losses, jnp.sum(outcomes * chance[None, None], axis=3)
    )

    asked = {verb: components for verb, (components, _) in about_site.items()}
    asked |= dict.fromkeys(about_kind, sites) | {Verb.INSPECT_SYSTEM: sites[:1]}
    board_worth = _board(estimates, observation, known.documented, by_site, effects)
    worth = jnp.concatenate([site_worth, kind_worth, board_worth])
    verb = np.concatenate([np.full(components.size, verb) for verb, components in asked.items()])
    component = jnp.concatenate(list(asked.values()))
    validates = verb == Verb.QUERY_VALIDATION
    repeats = jnp.where(validates, ledger.validation_fresh, ledger.fresh[verb, component])
    worth = jnp.where(repeats | ~np.isin(verb, list(terms.sensors.by_verb)), 0, worth)
    return Queries(jnp.asarray(verb), moves.action(observation, verb, component), worth)


def chances(suspicion: Suspicion) -> Array:
    """float32[N + 1, K]: of each row of `Effects` with each kind."""
    kind = jnp.pad(suspicion.kind, ((0, 1), (0, 0)), constant_values=1 / len(Kind))
    return suspicion.by_site[:, None] * kind


def _worth(
    estimates: Estimates, site_loss: Array, by_site: Array, losses: Array, after: Array
) -> Array:
    """float32[Q]. For each query and answer, times the answer's chance: `losses` has each option's
    expected loss, and `after` each site's chance."""
    saved = jnp.min(jnp.sum(site_loss, axis=1)) - jnp.sum(jnp.min(losses, axis=-1), axis=-1)
    # One answer seldom changes the decision while the site is in doubt, yet each brings it nearer.
    doubt = jnp.sum(kept(_entropy(after)), axis=(1, 2)) - jnp.sum(
        _entropy(jnp.sum(after, axis=2)), axis=1
    )
    return saved + estimates.site_information * (jnp.sum(_entropy(by_site)) - doubt)


def _entropy(chance: Array) -> Array:
    return -chance * jnp.log(jnp.maximum(chance, 1e-20))


def _board(
    estimates: Estimates,
    observation: Observation,
    documented: bits.Set,
    by_site: Array,
    effects: Effects,
) -> Array:
    """float32[1]: the alarms' information summed, up to all that there is to learn of the site."""
    hit, stray = likelihoods.alarm_rates(observation.terms, documented, effects.exposed)
    alarm = jnp.where(bits.unpack(effects.symptoms[:, 0], len(documented)), hit, stray)

    def doubt(yes: Array) -> Array:
        return _entropy(yes) + _entropy(1 - yes)

    information = jnp.sum(doubt(matmul(by_site, alarm)) - matmul(by_site, doubt(alarm)))
    return estimates.board_information * jnp.minimum(information, jnp.sum(_entropy(by_site)))[None]


def _problem_found(observation: Observation, effects: Effects) -> Array:
    """float32[1, N + 1]."""
    target = observation.changes.component[observation.changes.count - 1]
    degraded = bits.has(effects.reach[:, 0], target)
    return (degraded * (1 - observation.terms.sensor_error[Verb.QUERY_VALIDATION] / 100))[None]
