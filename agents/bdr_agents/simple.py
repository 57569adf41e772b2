"""The floor of the ladder: `random` and `alarm`."""

import jax
import jax.numpy as jnp
from jax import Array

from bdr_agents import moves
from bdr_agents.protocol import Agent, Memory
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.tables import Kind, Reading, Verb


def random_agent() -> Agent:
    """Picks uniformly among the valid actions."""
    return Agent(act=_random)


def alarm_agent() -> Agent:
    """Treats the most upstream alarm, trying the broad branches in turn."""
    return Agent(act=_alarm)


def _random(
    memory: Memory, observation: Observation, mask: Array, key: Array
) -> tuple[Memory, Array]:
    valid_so_far = jnp.cumsum(mask)
    rank = jax.random.randint(key, (), 0, valid_so_far[-1])
    return memory, jnp.sum(valid_so_far <= rank)


def _alarm(
    memory: Memory, observation: Observation, mask: Array, key: Array
) -> tuple[Memory, Array]:
    ledger, tried = observation.ledger, moves.tried_kinds(observation)
    untreated = (ledger.answers[Reading.ALARM] > 0) & ~jnp.all(tried, axis=1)
    site = jnp.argmax(untreated)  # Dependencies have lower numbers, but for cycles.
    cures = bits.unpack(observation.terms.branch_cures, len(Kind))
    liking = jnp.sum(cures & ~tried[site][None], axis=1)
    rules = [
        *moves.recovery_rules(observation),
        (moves.last_change_stands(observation), moves.wait_then_verify(observation)),
        moves.query_rule(observation, ~ledger.fresh[Reading.ALARM, 0], Verb.INSPECT_SYSTEM),
    ]
    chosen = moves.first_of(rules, moves.change_at(observation, site, liking, 0, False))
    return memory, moves.unless_stuck(observation, mask, chosen)
