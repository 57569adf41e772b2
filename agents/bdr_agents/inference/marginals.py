"""The posterior's marginals, read from a belief."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_agents.inference import spills
from bdr_agents.inference.belief import Belief
from bdr_agents.inference.chain import Chain
from bdr_agents.inference.edges import hypotheses
from bdr_agents.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits


class Posterior(struct.PyTreeNode):
    """Probabilities, all float32, given the observations so far.

    `exact` is false with several faults at once, several undocumented edges or more than 32
    components. The filter treats chains as independent, and their order need not be the scenario's.
    """

    exact: bool = struct.field(pytree_node=False)
    live: Array  # [C, N, K]: the chain has a live fault of this site and kind
    cured_by: Array  # [C, M]: this change cured the fault that woke last
    edge: Array  # [N, N]: j depends on i without being documented to; 1 once found
    tolerance: Array  # [N, L]: over the L = 2 * tolerance_noise + 1 levels centred on the hint
    wake_pending: Array  # [C]
    spill_pending: Array  # []
    repaired: Array  # []: `final_verify` would succeed now


def weighed_chains(belief: Belief, observation: Observation) -> list[Chain]:
    """The chains with the evidence of spills, each summing to 1."""
    size = len(belief.reach)
    by_source = _spill_evidence(belief, observation, _flat_tolerance(belief), settled=False)
    fit = by_source / jnp.maximum(jnp.max(by_source), 1e-30) + belief.prior.floor
    rows = (jnp.arange(size), observation.changes.component)
    fits = [hypotheses(size).by_source(fit, sites) for sites in rows]
    return [chain.times(*fits).normalised() for chain in belief.chains]


@jax.jit
def posterior(belief: Belief, observation: Observation) -> Posterior:
    """The marginals of a belief, with the observation that it last took in."""
    return marginals_of(belief, weighed_chains(belief, observation), observation)


def marginals_of(belief: Belief, chains: list[Chain], observation: Observation) -> Posterior:
    size, sites = len(belief.reach), observation.changes.component
    past = Windows.of(observation).due_by(observation.tick)
    waking = [
        chain.cured * chain.wake_chance(worlds, sites, 1 - past, past)
        for chain, worlds in zip(chains, belief.worlds(observation), strict=True)
    ]
    each = [hypotheses(size).pairs(chain.live, chain.cured, sites) for chain in chains]
    edges, sources = (jnp.mean(jnp.stack(part), axis=0) for part in zip(*each, strict=True))
    no_spill, tolerance = _spill_marginals(belief, observation, sources)

    repaired = ~observation.failures.replan_owed * 1.0
    for c, chain in enumerate(chains):
        is_quiet = hypotheses(size).by_source(no_spill, sites) if c == 0 else 1
        repaired *= jnp.sum((chain.cured - waking[c]) * is_quiet)
    return Posterior(
        exact=belief.prior.is_exact,
        live=jnp.stack([jnp.sum(c.live, axis=1, keepdims=True) * c.kind for c in chains]),
        cured_by=jnp.stack([jnp.sum(chain.cured, axis=1) for chain in chains]),
        edge=jnp.where(bits.unpack(belief.found, size), 1, edges),
        tolerance=tolerance,
        wake_pending=jnp.stack([jnp.sum(weights) for weights in waking]),
        spill_pending=jnp.sum(sources * (1 - no_spill)),
        repaired=repaired,
    )


def _flat_tolerance(belief: Belief) -> Array:
    levels = 2 * belief.prior.tolerance_noise + 1
    return jnp.full((len(belief.reach), levels), 1 / levels)


def _spill_evidence(
    belief: Belief, observation: Observation, tolerance: Array, settled: bool
) -> Array:
    known_sources = bits.pack(belief.found != 0)
    return spills.evidence(belief.spills, observation, known_sources, tolerance, settled)


def _spill_marginals(
    belief: Belief, observation: Observation, sources: Array
) -> tuple[Array, Array]:
    """P(no spill is queued | the edge's source), float32[N + 1] like the chances of `sources`, and
    the tolerances' marginals, float32[N, L]."""
    flat = _flat_tolerance(belief)
    seen, pull_back = jax.vjp(lambda t: _spill_evidence(belief, observation, t, False), flat)
    settled = _spill_evidence(belief, observation, flat, settled=True)
    explained = seen > 1e-20
    safe = jnp.where(explained, seen, 1)
    # The likelihood is linear in each component's prior, so its gradient is the update.
    (update,) = pull_back(jnp.where(explained, sources / safe, 0))
    update += 1e-9
    no_spill = jnp.where(explained, settled / safe, 1)
    return no_spill, update / jnp.sum(update, axis=1, keepdims=True)
