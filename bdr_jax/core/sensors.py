"""What the sensors answer."""

import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core import bits, graphs, lanes
from bdr_jax.core.chance import below, rules_word
from bdr_jax.core.legality import Move
from bdr_jax.core.staging import staged
from bdr_jax.core.state import Faults, State
from bdr_jax.core.tables import HISTORY_BIT, PROBE_BIT, Channel, Reading, Verb

COIN = 50


class Answer(struct.PyTreeNode):
    """What one action learnt; nothing unless `verb` is a sensor."""

    verb: Array  # int8[]
    asked: Array  # set of components
    yes: Array  # set: those of them whose answer is yes
    kind_bit: Array  # bool[]: what a probe adds to a yes
    problem: Array  # bool[]: what `query_validation` says


def ask(state: State, faults: Faults, move: Move) -> Answer:
    """The answer to the move, if it is a query."""
    yes, other_bit = _about_component(state, faults, move)
    is_board = move.verb == Verb.INSPECT_SYSTEM
    alarms = staged(_alarms, state, faults.symptoms, staged(_neighbours, state, faults))
    return Answer(
        verb=move.verb,
        asked=state.as_set(jnp.where(is_board, bits.first(state.size), bits.only(move.argument))),
        yes=state.as_set(jnp.where(is_board, alarms, bits.when(yes, bits.only(move.argument)))),
        kind_bit=other_bit,
        problem=_finds_problem(state, faults),
    )


def _roll(state: State, channel: ArrayLike, index: ArrayLike) -> Array:
    return below(rules_word(state.scenario.hidden.chance, state.epoch, channel, index), 100)


def _neighbours(state: State, faults: Faults) -> Array:
    """The set that the exposed sites are documented to depend on."""
    documented = state.scenario.public.dependants
    return lanes.pack(documented & faults.exposed_sites != 0, documented.dtype)


def _alarms(state: State, symptoms: Array, neighbours: Array) -> Array:
    terms, size = state.terms, state.size
    missed = terms.sensor_error[Verb.INSPECT_SYSTEM]
    false = jnp.where(lanes.unpack(neighbours, size), terms.neighbour_alarm, terms.false_alarm)
    error = jnp.where(lanes.unpack(symptoms, size), missed, false)
    rolls = _roll(state, Reading.ALARM, lanes.places(size, state.tick))
    return symptoms ^ lanes.pack(rolls < error)


def _about_component(state: State, faults: Faults, move: Move) -> tuple[Array, Array]:
    """The answer about one component, and the kind bit that a probe would add to a yes."""
    terms, verb, component = state.terms, move.verb, move.argument
    explained = staged(graphs.dependants_of, faults.symptoms, state.scenario.public.dependants)
    at_site = bits.has(faults.exposed_sites, component)
    kind = jnp.zeros_like(component)
    for chain in reversed(range(len(faults.site))):
        is_here = faults.exposed[chain] & (faults.site[chain] == component)
        kind = jnp.where(is_here, faults.kind[chain], kind)

    truths = {
        Verb.INSPECT_METRICS: bits.has(faults.symptoms, component),
        Verb.INSPECT_COMPONENT: bits.has(faults.symptoms & ~explained, component),
        Verb.INSPECT_HISTORY: at_site & bits.has(bits.constant(HISTORY_BIT), kind),
        Verb.PROBE_STATE: at_site,
        Verb.INSPECT_DEPENDENCY: bits.has(state.linked, component),
    }
    truth = jnp.zeros((), bool)
    for sensor, holds in truths.items():
        truth |= (verb == sensor) & holds
    # Away from a site there is no kind to tell, so the answer is a coin.
    error = jnp.where(
        (verb == Verb.INSPECT_HISTORY) & ~at_site, COIN, lanes.pick(terms.sensor_error, verb)
    )
    kind_error = jnp.where(at_site, terms.probe_kind_error, COIN)
    kind_truth = at_site & bits.has(bits.constant(PROBE_BIT), kind)
    return (
        truth ^ (_roll(state, verb, component) < error),
        kind_truth ^ (_roll(state, Reading.PROBE_KIND, component) < kind_error),
    )


def _finds_problem(state: State, faults: Faults) -> Array:
    target = lanes.pick(state.changes.component, state.changes.count - 1)
    sees = _roll(state, Channel.VALIDATION, 0) >= state.terms.sensor_error[Verb.QUERY_VALIDATION]
    return bits.has(lanes.union(faults.degraded), target) & sees
