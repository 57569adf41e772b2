"""The marginals of the exact filter."""

import jax
import jax.numpy as jnp
from jax import Array

from bdr_agents.inference.exact import spills
from bdr_agents.inference.exact.chain import Chain
from bdr_agents.inference.exact.edges import hypotheses
from bdr_agents.inference.exact.tables import Tables
from bdr_agents.inference.known import Known
from bdr_agents.inference.marginals import CANDIDATE_SITES, Posterior, Summary, Suspicion
from bdr_agents.inference.prior import FLOOR, Prior
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation


def spill_fit(tables: Tables, prior: Prior, known: Known, observation: Observation) -> Array:
    """float32[1, E]: how well each edge fits the spills, seen and unseen."""
    by_source = spills.evidence(
        tables.spills, observation, known, _flat_tolerance(prior), settled=False
    )
    fit = by_source / jnp.maximum(jnp.max(by_source), 1e-30) + FLOOR
    return fit[hypotheses(known.size).source][None]


def still_to_wake(tables: Tables, known: Known, observation: Observation) -> Array:
    """float32[M, E]: that a new fault is queued, if this change was the cure."""
    past, sites = Windows.of(observation).due_by(observation.tick), observation.changes.component
    return tables.chain.wake_chance(tables.effects(known, observation), sites, 1 - past, past)


def summary_of_tables(
    tables: Tables, prior: Prior, known: Known, observation: Observation
) -> Summary:
    edges, fit = hypotheses(known.size), spill_fit(tables, prior, known, observation)
    chain = tables.chain.times(fit, fit).normalised()
    waking = chain.cured * still_to_wake(tables, known, observation)
    pairs, sources = edges.pairs(chain.live.sum(axis=0) + chain.cured.sum(axis=0))
    no_spill, tolerance = _spill_marginals(tables, prior, known, observation, sources)
    is_over = jnp.sum((chain.cured - waking) * no_spill[edges.source][None])
    posterior = Posterior(
        exact=True,
        live=(jnp.sum(chain.live, axis=1, keepdims=True) * chain.kind)[None],
        cured_by=jnp.sum(chain.cured, axis=1)[None],
        edge=known.edge_chances(pairs),
        tolerance=tolerance,
        wake_pending=jnp.sum(waking)[None],
        spill_pending=jnp.sum(sources * (1 - no_spill)),
        repaired=is_over,
    )
    return Summary(posterior, jax.tree.map(lambda leaf: leaf[None], _suspicion(chain)))


def _suspicion(chain: Chain) -> Suspicion:
    by_site = jnp.append(jnp.sum(chain.live, axis=1), jnp.sum(chain.cured))
    _, sites = jax.lax.top_k(by_site[:-1], CANDIDATE_SITES)
    weights = jnp.concatenate([chain.live, jnp.sum(chain.cured, axis=0, keepdims=True)])
    found = hypotheses(len(chain.live)).touching(weights, sites)
    return Suspicion(
        by_site=by_site,
        kind=chain.kind,
        follows=chain.follows[:, 0],
        recent=chain.recent,
        stage=chain.stage,
        sites=sites,
        edge_found=jnp.minimum(found / jnp.maximum(by_site, 1e-30)[None], 1),
    )


def _flat_tolerance(prior: Prior) -> Array:
    return jnp.full((prior.sizes.components, prior.levels), 1 / prior.levels)


def _spill_marginals(
    tables: Tables, prior: Prior, known: Known, observation: Observation, sources: Array
) -> tuple[Array, Array]:
    """P(no spill is queued | the edge's source), float32[N + 1] like the chances of `sources`, and
    the tolerances' marginals, float32[N, L]."""
    flat, given = _flat_tolerance(prior), (tables.spills, observation, known)
    seen, pull_back = jax.vjp(lambda tolerance: spills.evidence(*given, tolerance, False), flat)
    settled = spills.evidence(*given, flat, settled=True)
    explained = seen > 1e-20
    safe = jnp.where(explained, seen, 1)
    # The likelihood is linear in each component's prior, so its gradient is the update.
    (update,) = pull_back(jnp.where(explained, sources / safe, 0))
    update += 1e-9
    no_spill = jnp.where(explained, settled / safe, 1)
    return no_spill, update / jnp.sum(update, axis=1, keepdims=True)
