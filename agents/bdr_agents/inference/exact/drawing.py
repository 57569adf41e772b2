"""Draws guesses from the exact tables: the edge and the latest fault, and then backwards."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.arrays import index_at, unit
from bdr_agents.inference.exact.edges import hypotheses
from bdr_agents.inference.exact.summary import spill_fit, still_to_wake
from bdr_agents.inference.exact.tables import Tables
from bdr_agents.inference.history import History
from bdr_agents.inference.replay.course import Guess, Population, Setting
from bdr_agents.inference.replay.run import record_of, replayed
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.chance import Draws
from bdr_jax.core.tables import NONE


def drawn(
    tables: Tables,
    setting: Setting,
    history: History,
    observation: Observation,
    stream: Array,
    count: int,
) -> Population:
    """The tables settle the faults and the edge. The replay draws the tolerances and the spills,
    and weighs them, with the recoveries' prices, against what the tables assumed."""
    prior, known, chain, draws = setting.prior, setting.known, tables.chain, Draws(stream)
    edges, size, changed = hypotheses(known.size), known.size, observation.changes.component
    fit = spill_fit(tables, prior, known, observation)
    weights = jnp.concatenate([chain.live, chain.cured]) * fit
    place, edge = jnp.divmod(index_at(weights.ravel(), unit(draws.words((count,)))), fit.size)
    cure = jnp.where(place < size, NONE, place - size)
    site = jnp.where(place < size, place, changed[cure])
    is_queued = unit(draws.words((count,))) < still_to_wake(tables, known, observation)[cure, edge]
    cures, wakes = bits.only(cure), bits.when(is_queued, bits.only(cure))

    downstream, sites = tables.effects(known, observation).downstream(changed)[:, edge], []
    for stage in reversed(range(prior.sizes.chain_length)):
        if stage < len(chain.earlier):
            odds = chain.earlier[stage][:, edge] * bits.has(downstream, site[None])
            before = jnp.sum(
                jnp.cumsum(odds, 0) < (unit(draws.words((count,))) * odds.sum(0))[None], 0
            )
            site = jnp.where(stage < chain.stage, changed[before], site)
            earlier_cure = bits.when(stage < chain.stage, bits.only(before))
            cures, wakes = cures | earlier_cure, wakes | earlier_cure
        sites.append(jnp.where(stage <= chain.stage, site, NONE))
    guess = Guess(
        sites=jnp.stack(sites[::-1]).astype(np.int32),
        source=jnp.asarray(edges.source)[edge][None],
        target=jnp.asarray(edges.target)[edge][None],
        luck=draws.words((changed.size + 1, count)),
        cures=cures,
        wakes=wakes,
    )
    course = replayed(setting, record_of(setting, history), guess, keeps_past=True)
    return Population(guess, course, jax.nn.softmax(course.damage_fit - jnp.log(fit[0, edge])))
