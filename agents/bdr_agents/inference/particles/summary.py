"""The marginals of weighted particles."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import matmul, normalised
from bdr_agents.inference.marginals import CANDIDATE_SITES, Posterior, Summary, Suspicion
from bdr_agents.inference.replay.course import Population, Setting, tolerance_level
from bdr_agents.lanes import either, largest, total
from bdr_agents.moves import first_of
from bdr_jax.core.columns import kept
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import NONE, Kind

# So few particles overrate what most of them hold. These shares of the weight of sites, and of
# edges where there are several faults, are spread evenly. They were fitted on `very_hard`.
_MISSED_SITES, _MISSED_EDGES = 0.015, 0.15
_RARE = 1e-3  # Less than the weight of one particle.


def summary_of_particles(setting: Setting, population: Population) -> Summary:
    guess, course, weights = population.guess, population.course, population.weights
    size, changes = setting.known.size, np.arange(len(setting.made.component))[None, :, None]
    rows = jnp.where(course.live, course.site, size)
    aligned = partial(_in_order, kept(_aligned(rows, weights, size)))
    rows, kinds = aligned(rows), aligned(course.kind)
    by_site = _by_row(rows, weights[None], size)
    _, sites = jax.lax.top_k(by_site[:, :-1], CANDIDATE_SITES)
    ends = jnp.concatenate([guess.source, guess.target])
    columns = [
        kinds / jnp.maximum(total(kinds, axis=1)[:, None], 1e-30),
        aligned(course.follows)[:, None],
        either(sites[:, :, None, None] == ends[None, None], axis=2),
    ]
    weighted = jnp.swapaxes(kept(jnp.concatenate(columns, axis=1) * weights[None, None]), 1, 2)
    sums = _by_row(rows, weighted, size)
    live, follows, found = jnp.split(sums, [len(Kind), len(Kind) + 1], axis=2)
    each = jnp.maximum(by_site, 1e-30)[..., None]

    present = normalised(bits.unpack(setting.terms.present(size), size) * 1.0)
    elsewhere = jnp.sum(by_site[:, :-1], axis=1)[:, None, None] * present[None, :, None] / len(Kind)
    pending, is_live = aligned(course.pending), rows < size
    masks = matmul(bits.has(bits.when(is_live, pending)[:, None], changes) * 1.0, weights)
    is_over = ~jnp.any(course.live | (course.pending != 0), axis=0) & (course.spilling == 0)
    posterior = Posterior(
        exact=False,
        live=(1 - _MISSED_SITES) * live[:, :-1] + _MISSED_SITES * elsewhere,
        cured_by=matmul((aligned(course.cured_by)[:, None] == changes) * 1.0, weights),
        edge=setting.known.edge_chances(_edges(setting, population)),
        tolerance=_tolerances(setting, population),
        wake_pending=matmul((~is_live & (pending != 0)) * 1.0, weights),
        spill_pending=jnp.sum(weights * (course.spilling != 0)),
        repaired=jnp.sum(weights * is_over),
    )
    suspicions = Suspicion(
        by_site=by_site,
        kind=((live + 1e-30) / (each + len(Kind) * 1e-30))[:, :-1],
        follows=(follows / each)[:, :-1, 0],
        recent=bits.pack(masks > _RARE),
        stage=jnp.round(matmul(aligned(course.stage) * 1.0, weights)).astype(np.int32),
        sites=sites,
        edge_found=jnp.swapaxes(found / each, 1, 2),
    )
    return Summary(posterior, suspicions)


def _by_row(rows: Array, weights: Array, size: int) -> Array:
    """Sums float32[C or 1, P, ...] by int32[C, P], into [C, N + 1, ...]."""
    cells = kept(rows + (size + 1) * np.arange(len(rows))[:, None]).ravel()
    each = jnp.broadcast_to(weights, (len(rows), *weights.shape[1:]))
    sums = _summed(kept(each).reshape(-1, *each.shape[2:]), cells, len(rows) * (size + 1))
    return sums.reshape(len(rows), size + 1, *each.shape[2:])


def _summed(values: Array, cells: Array, count: int) -> Array:
    return jax.ops.segment_sum(values, cells, count, mode="promise_in_bounds")


def _in_order(order: Array, values: Array) -> Array:
    """[C, ..., P], with each particle's chains as int32[C, P] lists them."""
    index = order.reshape(len(order), *[1] * (values.ndim - 2), -1)
    return first_of([(index == c, values[c][None]) for c in range(1, len(order))], values[:1])


def _aligned(rows: Array, weights: Array, size: int) -> Array:
    """int32[C, P]: each particle's chains, in an order in which a place means one fault to all.

    Evidence hardly tells chains apart, so as they stand each place would be a blend of faults.
    """
    orders = np.array(list(itertools.permutations(range(len(rows)))), np.int32)
    places = np.arange(len(rows))

    def best(scores: Array) -> Array:
        """From float32[C, C, P], for each place and chain."""
        totals = [total(jnp.stack([scores[pair] for pair in enumerate(each)])) for each in orders]
        most = largest(jnp.stack(totals))
        rules = [((each == most)[None], orders[n][:, None]) for n, each in enumerate(totals)]
        return first_of(rules, jnp.zeros_like(rows))

    if len(rows) == 1:
        return jnp.zeros_like(rows)
    by_site = jnp.sum(_by_row(rows, weights[None], size), axis=0).at[size].set(0)
    likeliest_first = best(kept(by_site[rows])[None] * -places[:, None, None])
    by_place = _by_row(_in_order(likeliest_first, rows), weights[None], size)
    return best(kept(kept(jnp.log(by_place + _RARE))[:, rows]))


def _edges(setting: Setting, population: Population) -> Array:
    guess, size, is_open = population.guess, setting.known.size, ~setting.known.inspected
    pairs = jnp.where(guess.source == NONE, size * size, guess.source * size + guess.target)
    weights = jnp.broadcast_to(population.weights[None], pairs.shape)
    sums = _summed(kept(weights).ravel(), kept(pairs).ravel(), size * size + 1)
    chances = jnp.minimum(sums[:-1].reshape(size, size), 1)
    possible = bits.unpack(bits.when(bits.unpack(is_open, size), setting.unrelated & is_open), size)
    missed = _MISSED_EDGES * (setting.prior.sizes.chains > 1)
    return (1 - missed) * chances + missed * jnp.sum(chances) * normalised(possible * 1.0)


def _tolerances(setting: Setting, population: Population) -> Array:
    made, levels = setting.made, setting.prior.levels
    changes = jnp.arange(len(made.component))
    drawn = tolerance_level(setting, population.guess, changes)
    chances = matmul((drawn[:, None] == np.arange(levels)[None, :, None]) * 1.0, population.weights)
    flat = jnp.full((setting.known.size + 1, levels), np.float32(1 / levels))
    return flat.at[made.component].set(chances)[:-1]
