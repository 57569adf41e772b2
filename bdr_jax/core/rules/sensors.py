"""What the sensors answer."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.chance import below, rules_word
from bdr_jax.core.rules.faults import Faults, current_faults
from bdr_jax.core.rules.legality import Move
from bdr_jax.core.state import State
from bdr_jax.core.tables import HISTORY_BIT, PROBE_BIT, Channel, Reading, Verb

COIN = 50


class Answer(NamedTuple):
    """What one action learnt, by `Reading`; nothing unless it is a query."""

    asked: Array  # [7] sets
    yes: Array  # [7] sets
    finds_problem: Array  # bool[]: what `query_validation` would say


def ask(state: State, move: Move) -> Answer:
    faults = current_faults(state)
    says_yes, kind_bit = _about_component(state, faults, move)
    asked = cells_asked(state, move.verb, move.argument, says_yes)
    said = jnp.where(move.verb == Verb.INSPECT_SYSTEM, _alarms(state, faults), _all_if(says_yes))
    said = jnp.where(np.arange(len(Reading)) == Reading.PROBE_KIND, _all_if(kind_bit), said)
    return Answer(asked, asked & said, _finds_problem(state, faults))


def cells_asked(state: State, verb: Array, component: Array, says_yes: Array) -> Array:
    """[7] sets: the cells of the ledger that an action answers."""
    reading = np.arange(len(Reading))
    tells_kind = (verb == Verb.PROBE_STATE) & says_yes
    rows = jnp.where(reading == Reading.PROBE_KIND, tells_kind, reading == verb)
    columns = jnp.where(verb == Verb.INSPECT_SYSTEM, bits.first(state.size), bits.only(component))
    return bits.when(rows, columns)


def _all_if(condition: Array) -> Array:
    return bits.when(condition, ~bits.EMPTY)


def _roll(state: State, channel: ArrayLike, index: ArrayLike) -> Array:
    return below(rules_word(state.scenario.hidden.chance, state.epoch, channel, index), 100)


def _alarms(state: State, faults: Faults) -> Array:
    """The set of components that the board shows alarmed."""
    terms, size = state.terms, state.size
    is_neighbour = state.scenario.public.dependants & faults.exposed_sites != 0
    false = jnp.where(is_neighbour, terms.neighbour_alarm, terms.false_alarm)
    missed = terms.sensor_error[Verb.INSPECT_SYSTEM]
    error = jnp.where(bits.unpack(faults.symptoms, size), missed, false)
    return faults.symptoms ^ bits.pack(_roll(state, Reading.ALARM, np.arange(size)) < error)


def _about_component(state: State, faults: Faults, move: Move) -> tuple[Array, Array]:
    """The answer about one component, and the kind bit that a probe would add to a yes."""
    terms, verb, component = state.terms, move.verb, move.argument
    undocumented = state.scenario.hidden.undocumented
    explained = graphs.dependants_of(faults.symptoms, state.scenario.public.dependants)
    linked = bits.pack(undocumented != 0) | bits.union(undocumented)
    at_site = bits.has(faults.exposed_sites, component)
    kind = jnp.zeros_like(component)
    for chain in reversed(range(len(faults.site))):  # The lower chain gives the bits.
        is_here = faults.exposed[chain] & (faults.site[chain] == component)
        kind = jnp.where(is_here, faults.kind[chain], kind)

    truths = {
        Verb.INSPECT_METRICS: bits.has(faults.symptoms, component),
        Verb.INSPECT_COMPONENT: bits.has(faults.symptoms & ~explained, component),
        Verb.INSPECT_HISTORY: at_site & bits.has(bits.constant(HISTORY_BIT), kind),
        Verb.PROBE_STATE: at_site,
        Verb.INSPECT_DEPENDENCY: bits.has(linked, component),
    }
    truth = jnp.zeros((), bool)
    for sensor, holds in truths.items():
        truth |= (verb == sensor) & holds
    # Away from a site there is no kind to tell, so the answer is a coin.
    error = jnp.where((verb == Verb.INSPECT_HISTORY) & ~at_site, COIN, terms.sensor_error[verb])
    kind_error = jnp.where(at_site, terms.probe_kind_error, COIN)
    kind_truth = at_site & bits.has(bits.constant(PROBE_BIT), kind)
    return (
        truth ^ (_roll(state, verb, component) < error),
        kind_truth ^ (_roll(state, Reading.PROBE_KIND, component) < kind_error),
    )


def _finds_problem(state: State, faults: Faults) -> Array:
    target = state.changes.component[state.changes.count - 1]
    sees = _roll(state, Channel.VALIDATION, 0) >= state.terms.sensor_error[Verb.QUERY_VALIDATION]
    return bits.has(bits.union(faults.degraded), target) & sees
