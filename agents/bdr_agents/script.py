"""The strongest rule that we could write without a posterior.

It scores each component by the summed log-odds of the readings, checks the leader until it is clear
of its rival, picks a branch by the two bits of the kind, and looks again after the change.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial
from jax.typing import ArrayLike

from bdr_agents import moves, script_frontier
from bdr_agents.arrays import matmul
from bdr_agents.moves import NEVER, log_odds
from bdr_agents.protocol import Agent, Memory
from bdr_agents.script_frontier import FrontierScript
from bdr_agents.script_notes import Notes
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.sensors import HISTORY_BIT, PROBE_BIT
from bdr_jax.core.tables import DOCUMENTED, UNDOCUMENTED, Consequence, Kind, Reading, Verb


class Script(struct.PyTreeNode):
    """The choices within a family of scripts. The defaults are the best found for `hard`."""

    edge: float = 3.0  # Added to the source of an undocumented edge, which may be the first site.
    ruled_out: float = 1e5  # More than any readings add up to.
    traces: bool = True  # Inspects the dependencies of every suspect, before any other check.
    walks: bool = True  # Reads the metrics of a suspect and of what it depends on,
    splits: bool = True  # or instead of what only one of the suspect and its rival would degrade.
    inspects: bool = True  # Checks a suspect with `inspect_component`.
    probes: bool = True
    lead: float = 2.0  # A suspect this far ahead of its rival needs no check.
    looks: bool = True  # Inspects the suspect's dependencies before a change.
    broad: bool = True  # Prefers the branches that cure more kinds.
    stake: float = 0.071  # The lower, the sooner a cheap or safe branch beats a likelier one.
    margin: int = -1  # Risk that it accepts above the tolerance hint.
    validates: bool = True  # Asks `query_validation`, and changes again at once if need be.
    recheck: float = 2.5  # After a change, a board that scores this high reopens the case.

    def scores(self, observation: Observation, tally: Array, reach: Array) -> Array:
        """float32[N]: the log-odds of `tally`, float32[7, N], for a fault at each site or at none.

        `reach[i, j]`, bool[N, N], says that a fault at i degrades j.
        """
        terms, error = observation.terms, observation.terms.sensor_error

        def of(row: Reading) -> Array:
            return log_odds(tally[row], 100 - error[row], error[row])

        alarms = log_odds(tally[Reading.ALARM], 100 - error[Reading.ALARM], terms.false_alarm)
        echoes = log_odds(tally[Reading.ALARM], terms.neighbour_alarm, terms.false_alarm)
        return (
            matmul(reach, alarms + of(Reading.METRICS))
            + matmul(echoes, (observation.graph == DOCUMENTED) & ~reach.T)
            + of(Reading.COMPONENT)
            + of(Reading.PROBE)
        )


def script_agent() -> Agent:
    """Plays `FrontierScript` in a game with any mechanism, and `Script` in the others."""
    return Agent(act=Partial(_act_as_suits, Script(), FrontierScript()), init=_notes_if_needed)


def agent_of(script: Script | FrontierScript) -> Agent:
    if isinstance(script, FrontierScript):
        return Agent(act=Partial(script_frontier.act, script), init=Notes.blank)
    return Agent(act=Partial(_act, script))


def _notes_if_needed(observation: Observation) -> Memory:
    return Notes.blank(observation) if observation.terms.mechanisms.names else ()


def _act_as_suits(
    classic: Script,
    frontier: FrontierScript,
    memory: Memory,
    observation: Observation,
    mask: Array,
    key: Array,
) -> tuple[Memory, Array]:
    if observation.terms.mechanisms.names:
        return script_frontier.act(frontier, memory, observation, mask, key)
    return _act(classic, memory, observation, mask, key)


def _act(
    script: Script, memory: Memory, observation: Observation, mask: Array, key: Array
) -> tuple[Memory, Array]:
    ledger, changes, size = observation.ledger, observation.changes, observation.graph.shape[0]
    reach = bits.unpack(graphs.closure(bits.pack(observation.graph != 0)), size)
    tried, changed = moves.tried_kinds(observation), moves.last_change_stands(observation)
    board = jnp.zeros(ledger.answers.shape).at[Reading.ALARM].set(ledger.answers[Reading.ALARM])
    loudest = jnp.max(script.scores(observation, board, reach))
    board_is_fresh = ledger.fresh[Reading.ALARM, 0]
    stands = changed & ~(board_is_fresh & (loudest >= script.recheck))

    treated = jnp.where(changed, jnp.any(tried, axis=1), jnp.all(tried, axis=1))
    scores = script.scores(observation, ledger.tally * 1.0, reach) - script.ruled_out * treated
    scores = jnp.where(observation.present, scores + _prior(script, observation, reach), -jnp.inf)
    (top, second), (site, rival) = jax.lax.top_k(scores, 2)
    site = jnp.where(stands, changes.component[changes.count - 1], site)
    doubts = ~stands & (top - second < script.lead)
    unasked = ~ledger.fresh & (ledger.tally == 0)
    unconfirmed = ~ledger.fresh[:, site] & (ledger.tally[:, site] <= 0)
    nearby = (np.arange(size) == site) | (observation.graph[:, site] != 0)
    telling = jnp.where(script.splits, reach[site] != reach[rival], nearby)
    unread = jnp.max(jnp.where(telling & unasked[Reading.METRICS], np.arange(size), -1))
    holds = stands & (ledger.validation <= 0)

    def ask(when: Array, verb: Verb, component: Array = site) -> tuple[ArrayLike, Array]:
        return moves.query_rule(observation, when, verb, component)

    rules = [
        *moves.recovery_rules(observation),
        ask(stands & script.validates & (ledger.validation == 0), Verb.QUERY_VALIDATION),
        ask(holds & (script.recheck < NEVER) & ~board_is_fresh, Verb.INSPECT_SYSTEM),
        (holds, moves.wait_then_verify(observation)),
        ask(~stands & ~board_is_fresh, Verb.INSPECT_SYSTEM),
        ask(~stands & script.traces & unasked[Reading.DEPENDENCY, site], Verb.INSPECT_DEPENDENCY),
        ask(doubts & script.walks & (unread >= 0), Verb.INSPECT_METRICS, unread),
        ask(doubts & script.inspects & unconfirmed[Reading.COMPONENT], Verb.INSPECT_COMPONENT),
        ask(doubts & script.probes & unconfirmed[Reading.PROBE], Verb.PROBE_STATE),
        ask(~stands & unasked[Reading.HISTORY, site], Verb.INSPECT_HISTORY),
    ]
    liking = script.stake * _liking(script, observation, site, tried[site])
    change = moves.change_at(observation, site, liking, script.margin, script.looks)
    return memory, moves.unless_stuck(observation, mask, moves.first_of(rules, change))


def _prior(script: Script, observation: Observation, reach: Array) -> Array:
    """float32[N]. A later fault lies downstream of the change before it."""
    changes, woke = observation.changes, observation.failures.last_tick[Consequence.NEW_FAULT]
    cured = changes.component[jnp.argmax(jnp.where(changes.tick < woke, changes.tick, -1))]
    below = reach[cured] & (np.arange(len(reach)) != cured)
    has_edge = jnp.any(observation.graph == UNDOCUMENTED, axis=1)
    return jnp.where(woke >= 0, -script.ruled_out * ~below, script.edge * has_edge)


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
