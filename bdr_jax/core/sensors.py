"""What the sensors answer."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core import bits
from bdr_jax.core.chance import below, rules_word
from bdr_jax.core.ledger import Answer
from bdr_jax.core.legality import Move
from bdr_jax.core.state import Faults, State
from bdr_jax.core.tables import HISTORY_BIT, PROBE_BIT, Channel, Reading, Verb

COIN = 50


def ask(state: State, faults: Faults, move: Move) -> Answer:
    """The answer to the move, if it is a query."""
    yes, other_bit = _about_component(state, faults, move)
    is_board = move.verb == Verb.INSPECT_SYSTEM
    return Answer(
        verb=move.verb,
        asked=jnp.where(is_board, bits.first(state.reach.size), bits.only(move.argument)),
        yes=jnp.where(is_board, _alarms(state, faults), bits.when(yes, bits.only(move.argument))),
        kind_bit=other_bit,
        problem=_finds_problem(state, faults),
    )


def _roll(state: State, channel: ArrayLike, index: ArrayLike) -> Array:
    return below(rules_word(state.scenario.hidden.chance, state.epoch, channel, index), 100)


def _alarms(state: State, faults: Faults) -> Array:
    terms, size = state.terms, state.reach.size
    is_neighbour = state.scenario.public.dependants & faults.exposed_sites != 0
    false_alarm = jnp.where(is_neighbour, terms.neighbour_alarm, terms.false_alarm)
    error = jnp.where(
        bits.unpack(faults.symptoms, size), terms.sensor_error[Verb.INSPECT_SYSTEM], false_alarm
    )
    return faults.symptoms ^ bits.pack(_roll(state, Reading.ALARM, np.arange(size)) < error)


def _about_component(state: State, faults: Faults, move: Move) -> tuple[Array, Array]:
    """The answer about one component, and the kind bit that a probe would add to a yes."""
    terms, undocumented = state.terms, state.scenario.hidden.undocumented
    verb, component = move.verb, move.argument
    explained = bits.dependants_of(faults.symptoms, state.scenario.public.dependants)
    at_site = bits.has(faults.exposed_sites, component)
    kind = jnp.zeros_like(component)
    for chain in reversed(range(faults.site.size)):
        is_here = faults.exposed[chain] & (faults.site[chain] == component)
        kind = jnp.where(is_here, faults.kind[chain], kind)

    truths = {
        Verb.INSPECT_METRICS: bits.has(faults.symptoms, component),
        Verb.INSPECT_COMPONENT: bits.has(faults.symptoms & ~explained, component),
        Verb.INSPECT_HISTORY: at_site & bits.has(bits.constant(HISTORY_BIT), kind),
        Verb.PROBE_STATE: at_site,
        Verb.INSPECT_DEPENDENCY: (undocumented[component] != 0)
        | bits.has(bits.union(undocumented), component),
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
