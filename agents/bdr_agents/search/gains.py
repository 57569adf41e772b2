"""Roughly what each query on offer would tell."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.lanes import best, entry, total
from bdr_agents.search.position import Desk, Ground, Hunch
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import Reading, Verb


def gain(chance: Array, error: Array | int) -> Array:
    """About the information in an answer that errs so many times in 100, in bits."""
    return jnp.maximum(4 * chance * (1 - chance), 0) * (1 - error / 50) ** 2


def site_gains(
    ground: Ground,
    desk: Desk,
    hunch: Hunch,
    chain: Array,
    site: Array,
    second: Array,
    elsewhere: bits.Set,
) -> tuple[Array, Array]:
    """The component of each query, int32[Q], and what it would tell of one chain's site."""
    weights, shows, reach = (entry(each, chain) for each in (hunch.site, hunch.shows, hunch.reach))
    size, error = len(weights), ground.terms.sensor_error
    everyone = np.arange(size)

    def mass(holds: Array) -> Array:
        return total(jnp.where(holds, weights, 0))

    symptom = total(jnp.where(bits.unpack(shows, size), weights[:, None], 0))
    is_useful = bits.unpack(~(desk.fresh[Reading.METRICS] | elsewhere), size)
    gains = gain(symptom, error[Verb.INSPECT_METRICS]) * is_useful
    metrics_gain, metrics = best(gains)

    def component(asked: Array) -> Array:
        parents = ground.upstream[asked]
        is_local = bits.has(shows, asked) & ((shows & parents == 0) | (everyone == asked))
        return gain(mass(is_local), error[Verb.INSPECT_COMPONENT]) * (elsewhere & parents == 0)

    def probe(asked: Array) -> Array:
        is_exposed = ~bits.has(entry(hunch.masked_sites, chain), asked)
        return gain(entry(weights, asked) * is_exposed, error[Verb.PROBE_STATE])

    found = entry(hunch.doubts_edges, chain) * total(weights * edge_found(ground, site))
    validation = mass(bits.has(reach, desk.last_changed))
    asked = [0 * site, metrics, site, site, site, site, second, second, 0 * site]
    return jnp.stack(asked), jnp.stack(
        [
            *(jnp.minimum(total(gains) / 2, 1), metrics_gain),
            *(component(site), 0 * found, probe(site), gain(found, 0)),
            *(component(second), probe(second), gain(validation, error[Verb.QUERY_VALIDATION])),
        ]
    )


def edge_found(ground: Ground, asked: Array) -> Array:
    """float32[N]: the chance that inspecting a component finds an edge, given each site."""
    is_site = np.arange(len(ground.target)) == asked
    return jnp.where(is_site, ground.widens, ground.aims * (ground.target == asked))
