"""The pieces that the rule-following agents share."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_agents import moves
from bdr_agents.arrays import pick
from bdr_agents.inference.timing import Windows
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import Consequence, Kind, Reading, Verb


def tried_kinds(observation: Observation) -> Array:
    """bool[N, K]: what the changes since the last new fault would have cured."""
    changes, size = observation.changes, observation.graph.shape[0]
    recent = changes.tick >= jnp.maximum(observation.failures.last_tick[Consequence.NEW_FAULT], 0)
    here = recent[None] & (changes.component[None] == np.arange(size)[:, None])
    cures = pick(observation.terms.branch_cures, changes.branch)
    return bits.unpack(bits.union(bits.when(here, cures)), len(Kind))


def last_change_stands(observation: Observation) -> Array:
    """A change has been made, and neither a relapse nor a new fault has landed since."""
    landed = observation.failures.last_tick
    last_fault = jnp.maximum(landed[Consequence.RELAPSE], landed[Consequence.NEW_FAULT])
    return jnp.max(observation.changes.tick) >= jnp.maximum(last_fault, 0)


def wait_then_verify(observation: Observation) -> Array:
    in_flight = Windows.of(observation).ticks_open(observation.tick) > 0
    return moves.action(observation, jnp.where(in_flight, Verb.WAIT, Verb.FINAL_VERIFY))


def unless_stuck(observation: Observation, mask: Array, chosen: Array) -> Array:
    return jnp.where(mask[chosen], chosen, wait_then_verify(observation))


def change_at(
    observation: Observation, site: Array, liking: Array, margin: ArrayLike, looks: ArrayLike
) -> Array:
    """The next step of the best-liked affordable branch, by its cheapest safe-looking strategy.

    `liking` is float32[B], `margin` the risk accepted above the hint, and `looks` whether to
    inspect the site's dependencies first.
    """
    terms = observation.terms
    price, risk = moves.change_prices(observation), moves.change_risks(observation)
    excess = jnp.maximum(risk - observation.tolerance_hint[site] - margin, 0)
    possible = bits.unpack(terms.branch_strategies, terms.strategy_cost.size)
    possible &= price <= observation.budget_left
    score = jnp.where(possible, 1000 * liking[:, None] - 30 * excess - price, -jnp.inf)
    branch, strategy = jnp.unravel_index(jnp.argmax(score), score.shape)
    needed = terms.branch_requires[branch] | terms.strategy_requires[strategy]
    if "dependency" in terms.sensors:
        needed |= bits.when(looks, bits.only(Reading.DEPENDENCY))
    missing = needed & ~bits.pack(observation.ledger.answers[:, site] != 0)
    return moves.towards_change(observation, site, branch, strategy, missing)
