"""What the sensors answer, and how the ledger keeps the answers."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core.fields import COMPONENTS
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.ops.chance import below, rules_word
from bdr_jax.core.rules import truths
from bdr_jax.core.rules.faults import Faults, current_faults
from bdr_jax.core.rules.legality import Move
from bdr_jax.core.scenario import Terms
from bdr_jax.core.sensors import PROBE_KIND, SENSORS, Sensor
from bdr_jax.core.state import Evidence, State
from bdr_jax.core.tables import COIN, MAX_TALLY, Reading, Verb


class Answer(NamedTuple):
    """What one action learnt, by row of the ledger; nothing unless it is a query."""

    asked: bits.Set  # [R]
    yes: bits.Set  # [R]
    finds_problem: Array  # bool[]: what `query_validation` would say


def ask(state: State, move: Move) -> Answer:
    """A fresh cell repeats the ledger. Its noise would too, but a sampled state has new noise."""
    faults, evidence = current_faults(state), state.evidence
    says_yes, kind_bit = _about_component(state, faults, move)
    said = bits.where(move.verb == Verb.INSPECT_SYSTEM, _alarms(state, faults), _all_if(says_yes))
    said = bits.where(np.arange(len(evidence.yes)) == Reading.PROBE_KIND, _all_if(kind_bit), said)
    said = said & ~evidence.fresh | evidence.yes & evidence.fresh
    probe_fails = bits.has(said[Reading.PROBE], move.argument)
    asked = cells_asked(state.terms, state.size, move.verb, move.argument, probe_fails)
    finds_problem = jnp.where(
        evidence.validation_fresh, evidence.validation > 0, _finds_problem(state, faults)
    )
    return Answer(asked, asked & said, finds_problem)


def cells_asked(
    terms: Terms, size: int, verb: Array, component: Array, probe_fails: Array
) -> bits.Set:
    """[R] sets: the cells of the ledger that an action answers."""
    reading = np.arange(terms.sensors.rows)
    tells_kind = (verb == Verb.PROBE_STATE) & probe_fails
    rows = jnp.where(reading == Reading.PROBE_KIND, tells_kind, reading == verb)
    everyone, one = terms.present(size), bits.only(component, size)
    return bits.when(rows, bits.where(verb == Verb.INSPECT_SYSTEM, everyone, one))


def _all_if(condition: Array) -> Array:
    return bits.when(condition, ~bits.EMPTY)


def _roll(state: State, channel: ArrayLike, index: ArrayLike) -> Array:
    return below(rules_word(state.scenario.hidden.chance, state.epoch, channel, index), 100)


def _alarms(state: State, faults: Faults) -> bits.Set:
    """The set of components that the board shows alarmed."""
    terms, size = state.terms, state.size
    is_neighbour = graphs.serves_any(faults.exposed_sites, state.scenario.public.dependants)
    false = jnp.where(is_neighbour, terms.neighbour_alarm, terms.false_alarm)
    missed = terms.sensor_error[Verb.INSPECT_SYSTEM]
    error = jnp.where(bits.unpack(faults.symptoms, size), missed, false)
    rolls = _roll(state, SENSORS[Verb.INSPECT_SYSTEM].channel, np.arange(size))
    return faults.symptoms ^ bits.pack(rolls < error)


def _about_component(state: State, faults: Faults, move: Move) -> tuple[Array, Array]:
    """The answer about one component, and the kind bit that a probe would add to a yes."""
    terms, asked = state.terms, move.argument
    at_site = bits.has(faults.exposed_sites, asked)
    kind = jnp.zeros_like(asked)
    for chain in reversed(range(len(faults.site))):  # The lower chain gives the bits.
        is_here = faults.exposed[chain] & (faults.site[chain] == asked)
        kind = jnp.where(is_here, faults.kind[chain], kind)

    def true_answer(sensor: Sensor) -> Array:
        if sensor.by_kind:
            return at_site & bits.has(bits.constant(sensor.by_kind), kind)
        return getattr(truths, sensor.name)(state, faults, asked)

    truth, error, channel = jnp.zeros((), bool), terms.sensor_error[move.verb], move.verb
    for verb, sensor in terms.sensors.by_verb.items():
        if sensor.per_component:
            truth |= (move.verb == verb) & true_answer(sensor)
        if sensor.per_component and sensor.channel != verb:
            channel = jnp.where(move.verb == verb, sensor.channel, channel)
        if sensor.by_kind:  # Away from a site there is no kind to tell.
            error = jnp.where((move.verb == verb) & ~at_site, COIN, error)
    kind_error = jnp.where(at_site, terms.probe_kind_error, COIN)
    kind_bit, lies = true_answer(PROBE_KIND), state.scenario.hidden.lies
    if lies is not None:
        inverted = lies[state.class_of(asked)]
        truth ^= bits.has(inverted, move.verb)
        kind_bit ^= bits.has(inverted, Reading.PROBE_KIND)
    return (
        truth ^ (_roll(state, channel, asked) < error),
        kind_bit ^ (_roll(state, PROBE_KIND.channel, asked) < kind_error),
    )


def _finds_problem(state: State, faults: Faults) -> Array:
    target = state.changes.component[state.changes.count - 1]
    roll = _roll(state, SENSORS[Verb.QUERY_VALIDATION].channel, 0)
    sees = roll >= state.terms.sensor_error[Verb.QUERY_VALIDATION]
    return bits.has(bits.union(faults.degraded), target) & sees


class Votes(struct.PyTreeNode):
    """What a tick adds to the tally, by row. A cell that is in both goes back to 0."""

    yes: Annotated[bits.Set, COMPONENTS, "R"]
    no: Annotated[bits.Set, COMPONENTS, "R"]


def repeats_query(evidence: Evidence, move: Move) -> Array:
    fresh = bits.has(evidence.fresh[move.verb], move.argument)
    validates = move.verb == Verb.QUERY_VALIDATION
    return move.is_query & jnp.where(validates, evidence.validation_fresh, fresh)


def recorded(evidence: Evidence, move: Move, answer: Answer) -> Evidence:
    validates = move.verb == Verb.QUERY_VALIDATION
    validation = jnp.where(move.verb == Verb.EXECUTE, 0, evidence.validation)
    return evidence.replace(
        asked=evidence.asked | answer.asked,
        yes=evidence.yes & ~answer.asked | answer.yes,
        fresh=evidence.fresh | answer.asked,
        validation=jnp.where(validates, jnp.where(answer.finds_problem, 1, -1), validation),
        validation_fresh=evidence.validation_fresh | validates,
    )


def aged(evidence: Evidence, event: Array) -> Evidence:
    """An event redraws the noise. Edges have none, so they stay fresh."""
    return evidence.replace(
        fresh=bits.when(~(_is_noisy(evidence) & event), evidence.fresh),
        validation_fresh=evidence.validation_fresh & ~event,
    )


def votes_of(before: Evidence, answer: Answer, new_fault: Array) -> Votes:
    """The tally takes answers that are not repeats. A new fault voids it, but for the edges."""
    independent = answer.asked & ~before.fresh
    void = bits.when(_is_noisy(before) & new_fault, bits.everyone(before.tally.shape[-1]))
    return Votes(independent & answer.yes | void, independent & ~answer.yes | void)


def _is_noisy(evidence: Evidence) -> np.ndarray:
    """bool[R]."""
    return np.arange(len(evidence.fresh)) != Reading.DEPENDENCY


def tallied(tally: Array, yes: Array, no: Array) -> Array:
    """Cell by cell: an int8, and two bools that say whether it is in each set of `Votes`."""
    rises, falls = yes & (tally < MAX_TALLY), no & (tally > -MAX_TALLY)
    return jnp.where(yes & no, np.int8(0), tally + rises.astype(np.int8) - falls.astype(np.int8))
