"""The strongest rule that we could write without a posterior.

It scores each component by the alarms at and below it, checks the best-scoring one, picks a branch
by the two bits of the kind, and looks again after the change.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial
from jax.typing import ArrayLike

from bdr_agents import moves
from bdr_agents.arrays import matmul
from bdr_agents.protocol import Agent, Memory
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.sensors import HISTORY_BIT, PROBE_BIT
from bdr_jax.core.tables import Consequence, Kind, Reading, Verb

NEVER = 99.0
RULED_OUT = 50


class Script(struct.PyTreeNode):
    """The choices within a family of scripts. The defaults are the best found for `hard`."""

    downstream: float = 1.0  # How much an alarm below a component counts towards it.
    upstream: float = 0.0  # How much an alarm just above it counts against it.
    metrics_weight: float = 2.0  # These three are in alarms.
    probe_weight: float = 5.0
    component_weight: float = 2.0
    walks: bool = True  # Reads the metrics of a suspect and of what it depends on.
    inspects: bool = True  # Checks a suspect with `inspect_component`.
    probes: bool = True
    lead: float = 4.0  # A suspect this far ahead of the next needs no check.
    looks: bool = True  # Inspects the suspect's dependencies before a change.
    broad: bool = True  # Prefers the branches that cure more kinds.
    margin: int = -1  # Risk that it accepts above the tolerance hint.
    validates: bool = True  # Asks `query_validation`, and changes again at once if need be.
    recheck: float = 3.0  # After a change, a board that scores this high reopens the case.


def script_agent() -> Agent:
    return agent_of(Script())


def agent_of(script: Script) -> Agent:
    return Agent(act=Partial(_act, script))


def _act(
    script: Script, memory: Memory, observation: Observation, mask: Array, key: Array
) -> tuple[Memory, Array]:
    ledger, changes, size = observation.ledger, observation.changes, observation.graph.shape[0]
    reach = graphs.closure(bits.pack(observation.graph != 0))
    below = bits.unpack(reach & ~graphs.themselves(size), size) * 1.0
    tried, changed = moves.tried_kinds(observation), moves.last_change_stands(observation)
    board, board_is_fresh = ledger.answers[Reading.ALARM] * 1.0, ledger.fresh[Reading.ALARM, 0]
    loudest = jnp.max(board + matmul(below, board))
    stands = changed & ~(board_is_fresh & (loudest >= script.recheck))

    treated = jnp.where(changed, jnp.any(tried, axis=1), jnp.all(tried, axis=1))
    scores = _scores(script, observation, below) - RULED_OUT * treated
    (top, second), (site, _) = jax.lax.top_k(jnp.where(observation.present, scores, -jnp.inf), 2)
    site = jnp.where(stands, changes.component[changes.count - 1], site)
    doubts = ~stands & (top - second < script.lead)
    unasked = ~ledger.fresh & (ledger.tally == 0)
    unconfirmed = ~ledger.fresh[:, site] & (ledger.tally[:, site] <= 0)
    nearby = (np.arange(size) == site) | (observation.graph[:, site] != 0)
    unread = jnp.max(jnp.where(nearby & unasked[Reading.METRICS], np.arange(size), -1))
    holds = stands & (ledger.validation <= 0)

    def ask(when: Array, verb: Verb, component: Array = site) -> tuple[ArrayLike, Array]:
        return moves.query_rule(observation, when, verb, component)

    rules = [
        *moves.recovery_rules(observation),
        ask(stands & script.validates & (ledger.validation == 0), Verb.QUERY_VALIDATION),
        ask(holds & (script.recheck < NEVER) & ~board_is_fresh, Verb.INSPECT_SYSTEM),
        (holds, moves.wait_then_verify(observation)),
        ask(~stands & ~board_is_fresh, Verb.INSPECT_SYSTEM),
        ask(doubts & script.walks & (unread >= 0), Verb.INSPECT_METRICS, unread),
        ask(doubts & script.inspects & unconfirmed[Reading.COMPONENT], Verb.INSPECT_COMPONENT),
        ask(doubts & script.probes & unconfirmed[Reading.PROBE], Verb.PROBE_STATE),
        ask(~stands & unasked[Reading.HISTORY, site], Verb.INSPECT_HISTORY),
    ]
    liking = _liking(script, observation, site, tried[site])
    change = moves.change_at(observation, site, liking, script.margin, script.looks)
    return memory, moves.unless_stuck(observation, mask, moves.first_of(rules, change))


def _scores(script: Script, observation: Observation, below: Array) -> Array:
    """float32[N]. `below[i, j]` is 1 where j lies downstream of i."""
    tally, changes = observation.ledger.tally * 1.0, observation.changes
    alarms = tally[Reading.ALARM] + script.metrics_weight * tally[Reading.METRICS]
    # A later fault lies downstream of the change before it.
    woke = observation.failures.last_tick[Consequence.NEW_FAULT]
    cured = changes.component[jnp.argmax(jnp.where(changes.tick < woke, changes.tick, -1))]
    return (
        alarms
        + script.downstream * matmul(below, alarms)
        - script.upstream * matmul(jnp.maximum(alarms, 0), observation.graph != 0)
        + script.probe_weight * tally[Reading.PROBE]
        + script.component_weight * tally[Reading.COMPONENT]
        - RULED_OUT * (woke >= 0) * (1 - below[cured])
    )


def _liking(script: Script, observation: Observation, site: Array, tried: Array) -> Array:
    """float32[B]: each bit that a kind agrees with doubles its weight."""
    tally = observation.ledger.tally[:, site]
    agreement = tally[Reading.HISTORY] * (2 * np.array(HISTORY_BIT) - 1)
    agreement += tally[Reading.PROBE_KIND] * (2 * np.array(PROBE_BIT) - 1)
    kinds = jnp.where(tried, 0, 2.0**agreement)
    cures = bits.unpack(observation.terms.branch_cures, len(Kind)) * 1.0
    # A product, not a second sum: XLA's CPU backend miscompiles the two sums in a large batch.
    liking = jnp.where(script.broad, matmul(cures, kinds), jnp.max(cures * kinds[None], axis=1))
    return liking / jnp.maximum(jnp.sum(kinds), 1e-9)
