"""Agents that follow short rules and keep no posterior."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.tree_util import Partial

from bdr_agents import moves
from bdr_agents.inference.timing import Windows
from bdr_agents.protocol import Agent
from bdr_jax.core import bits
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import HISTORY_BIT, PROBE_BIT, Consequence, Kind, Reading, Verb


class Script(struct.PyTreeNode):
    """The choices within a family of scripts. `bdr audit` searches them for a better one."""

    downstream: float = 1.0  # How much an alarm below a component counts towards it.
    upstream: float = 1.0  # How much an alarm just above it counts against it.
    probe_weight: float = 3.0
    component_weight: float = 2.0
    metrics_weight: float = 2.0
    walks: bool = False  # Reads the metrics of a suspect and of what it depends on.
    probes: bool = True  # Checks a suspect with a probe.
    inspects: bool = False  # Checks a suspect with `inspect_component`, first.
    lead: float = 99.0  # A suspect this far ahead of the next needs no check.
    looks: bool = True  # Inspects the suspect's dependencies.
    broad: float = 0.0  # Above 0 it prefers the branches that cure more kinds.
    margin: int = 0  # Risk that it accepts above the tolerance hint.
    validates: bool = True  # Asks `query_validation`, and changes again at once if need be.
    recheck: float = (
        99.0  # After a change it reads the board, and a score this high reopens the case.
    )


def script_agent(script: Script | None = None) -> Agent:
    return Agent(act=Partial(_script, script or Script()), init=_known_reach)


def alarm_agent() -> Agent:
    """Treats the most upstream alarm, trying the broad branches in turn."""
    return Agent(act=_alarm)


def random_agent() -> Agent:
    return Agent(act=_random)


def _random(
    memory: tuple, observation: Observation, mask: Array, key: Array
) -> tuple[tuple, Array]:
    valid_so_far = jnp.cumsum(mask)
    rank = jax.random.randint(key, (), 0, valid_so_far[-1])
    return memory, jnp.sum(valid_so_far <= rank)


def _known_reach(observation: Observation) -> Array:
    return bits.closure(bits.pack(observation.graph != 0))


def _tried_kinds(observation: Observation) -> Array:
    """bool[N, K]: what the changes since the last new fault would have cured."""
    changes, size = observation.changes, observation.graph.shape[0]
    recent = changes.tick >= jnp.maximum(observation.failures.last_tick[Consequence.NEW_FAULT], 0)
    here = recent & (changes.component == np.arange(size)[:, None])
    cures = observation.terms.branch_cures[changes.branch]
    return bits.unpack(bits.union(bits.when(here, cures)), len(Kind))


def _last_change_stands(observation: Observation) -> Array:
    """A change has been made, and neither a relapse nor a new fault has landed since."""
    landed = observation.failures.last_tick
    surfaced = jnp.maximum(landed[Consequence.RELAPSE], landed[Consequence.NEW_FAULT])
    return jnp.max(observation.changes.tick) >= jnp.maximum(surfaced, 0)


def _wait_then_verify(observation: Observation) -> Array:
    windows = Windows.of(observation)
    in_flight = jnp.any(windows.made & (windows.closes > observation.tick))
    return moves.action(observation, jnp.where(in_flight, Verb.WAIT, Verb.FINAL_VERIFY))


def _change(
    observation: Observation, site: Array, liking: Array, margin: int, looks: bool
) -> Array:
    """The next step of the best-liked affordable branch, by its cheapest safe-looking strategy."""
    terms = observation.terms
    price = terms.branch_cost[:, None] + terms.strategy_cost + moves.surcharge(observation)
    risk = terms.branch_risk[:, None] + terms.strategy_risk
    excess = jnp.maximum(risk - observation.tolerance_hint[site] - margin, 0)
    possible = bits.unpack(terms.branch_strategies, terms.strategy_cost.size)
    possible &= price <= observation.budget_left
    score = jnp.where(possible, 1000 * liking[:, None] - 30 * excess - price, -jnp.inf)
    branch, strategy = jnp.unravel_index(jnp.argmax(score), score.shape)
    needed = terms.branch_requires[branch] | terms.strategy_requires[strategy]
    needed |= bits.when(looks, bits.only(Reading.DEPENDENCY))
    missing = needed & ~bits.pack(observation.ledger.answers[:, site] != 0)
    return moves.towards_change(observation, site, branch, strategy, missing)


def _unless_stuck(observation: Observation, mask: Array, chosen: Array) -> Array:
    return jnp.where(mask[chosen], chosen, _wait_then_verify(observation))


def _alarm(memory: tuple, observation: Observation, mask: Array, key: Array) -> tuple[tuple, Array]:
    ledger, tried = observation.ledger, _tried_kinds(observation)
    untreated = (ledger.answers[Reading.ALARM] > 0) & ~jnp.all(tried, axis=1)
    site = jnp.argmax(untreated)  # Documented edges run from lower to higher numbers.
    cures = bits.unpack(observation.terms.branch_cures, len(Kind))
    liking = jnp.sum(cures & ~tried[site], axis=1)
    rules = [
        *moves.recovery_rules(observation),
        (_last_change_stands(observation), _wait_then_verify(observation)),
        (~ledger.fresh[Reading.ALARM, 0], moves.action(observation, Verb.INSPECT_SYSTEM)),
    ]
    chosen = moves.first_of(rules, _change(observation, site, liking, 0, False))
    return memory, _unless_stuck(observation, mask, chosen)


def _script(
    script: Script, reach: Array, observation: Observation, mask: Array, key: Array
) -> tuple[Array, Array]:
    ledger, tried = observation.ledger, _tried_kinds(observation)
    tally, size = ledger.tally.astype(jnp.float32), reach.size
    reach = _known_reach(observation)
    below = bits.unpack(reach & ~bits.only(np.arange(size)), size)
    alarms = tally[Reading.ALARM] + script.metrics_weight * tally[Reading.METRICS]
    score = (
        alarms
        + script.downstream * (below @ alarms)
        - script.upstream * (jnp.maximum(alarms, 0) @ (observation.graph != 0))
        + script.probe_weight * tally[Reading.PROBE]
        + script.component_weight * tally[Reading.COMPONENT]
    )
    # A later fault lies downstream of the change before it.
    changes, woke = observation.changes, observation.failures.last_tick[Consequence.NEW_FAULT]
    cured = changes.component[jnp.argmax(jnp.where(changes.tick < woke, changes.tick, -1))]
    score -= 50 * ((woke >= 0) & ~below[cured]) + 50 * jnp.all(tried, axis=1)
    score -= 50 * (_last_change_stands(observation) & jnp.any(tried, axis=1))
    (top, second), (site, _) = jax.lax.top_k(score, 2)
    changed = _last_change_stands(observation)
    rechecks = changed & (script.recheck < 99)
    latest = ledger.answers[Reading.ALARM].astype(jnp.float32)
    reopened = (
        rechecks
        & ledger.fresh[Reading.ALARM, 0]
        & (jnp.max(latest + below @ latest) >= script.recheck)
    )
    stands = changed & ~reopened
    site = jnp.where(stands, changes.component[changes.count - 1], site)

    def lacks(reading: Reading) -> Array:
        return ~ledger.fresh[reading, site] & (tally[reading, site] <= 0) & ~stands

    def ask(verb: Verb) -> Array:
        return moves.action(observation, verb, site)

    hints = tally[Reading.HISTORY, site] * (2 * np.array(HISTORY_BIT) - 1)
    hints += tally[Reading.PROBE_KIND, site] * (2 * np.array(PROBE_BIT) - 1)
    kinds = jnp.where(tried[site], 0, 2.0**hints)
    cures = bits.unpack(observation.terms.branch_cures, len(Kind))
    liking = jnp.where(script.broad > 0, cures @ kinds, jnp.max(cures * kinds, axis=1))
    liking /= jnp.maximum(jnp.sum(kinds), 1e-9)
    nearby = (np.arange(size) == site) | (observation.graph[:, site] != 0)
    unread = nearby & (tally[Reading.METRICS] == 0) & ~ledger.fresh[Reading.METRICS] & ~stands
    last_unread = jnp.max(jnp.where(unread, np.arange(size), 0))
    doubts = top - second < script.lead
    no_history = (tally[Reading.HISTORY, site] == 0) & lacks(Reading.HISTORY)
    rules = [
        *moves.recovery_rules(observation),
        (stands & script.validates & (ledger.validation == 0), ask(Verb.QUERY_VALIDATION)),
        (
            rechecks & (ledger.validation <= 0) & ~ledger.fresh[Reading.ALARM, 0],
            ask(Verb.INSPECT_SYSTEM),
        ),
        (stands & (ledger.validation <= 0), _wait_then_verify(observation)),
        (~stands & ~ledger.fresh[Reading.ALARM, 0], ask(Verb.INSPECT_SYSTEM)),
        (
            doubts & script.walks & jnp.any(unread),
            moves.action(observation, Verb.INSPECT_METRICS, last_unread),
        ),
        (doubts & script.inspects & lacks(Reading.COMPONENT), ask(Verb.INSPECT_COMPONENT)),
        (doubts & script.probes & lacks(Reading.PROBE), ask(Verb.PROBE_STATE)),
        (no_history, ask(Verb.INSPECT_HISTORY)),
    ]
    chosen = moves.first_of(rules, _change(observation, site, liking, script.margin, script.looks))
    return reach, _unless_stuck(observation, mask, chosen)
