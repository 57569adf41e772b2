"""What the sensors answer, and how the ledger keeps it."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_jax.core import bits
from bdr_jax.core.chance import below, rules_word
from bdr_jax.core.legality import Move, is_query
from bdr_jax.core.state import Ledger, State
from bdr_jax.core.tables import HISTORY_BIT, NONE, PROBE_BIT, Channel, Reading, Verb

COIN = 50


def buy_evidence(state: State, move: Move) -> State:
    """Pays for the move and enters its answer, if it is a query."""
    ledger, size = state.ledger, state.reach.shape[0]
    yes, other_bit = _answer(state, move)
    found = jnp.where(move.verb == Verb.INSPECT_SYSTEM, _alarms(state), _all_or_none(yes))
    is_kind_row = np.arange(len(Reading)) == Reading.PROBE_KIND
    says_yes = bits.unpack(jnp.where(is_kind_row, _all_or_none(other_bit), found), size)
    asked = cells_asked(move.verb, move.argument, yes, size)
    answer = jnp.where(says_yes, np.int8(1), np.int8(-1))
    validates = move.verb == Verb.QUERY_VALIDATION
    return state.replace(
        spent=state.spent + jnp.where(is_query(move), state.terms.sensor_price[move.verb], 0),
        ledger=Ledger(
            answers=jnp.where(asked, answer, ledger.answers),
            tally=jnp.where(asked & ~ledger.fresh, ledger.tally + answer, ledger.tally),
            fresh=ledger.fresh | asked,
            validation=jnp.where(validates, _validation(state), ledger.validation),
            validation_fresh=ledger.validation_fresh | validates,
        ),
    )


def cells_asked(verb: Array, component: Array, said_yes: Array, size: int) -> Array:
    """bool[7, N]: the cells of the ledger that an action answers."""
    rows = np.arange(len(Reading))
    is_row = jnp.where(
        rows == Reading.PROBE_KIND, (verb == Verb.PROBE_STATE) & said_yes, rows == verb
    )
    columns = jnp.where(verb == Verb.INSPECT_SYSTEM, bits.first(size), bits.only(component))
    return bits.unpack(bits.when(is_row, columns), size)


def repeats_query(state: State, move: Move) -> Array:
    ledger = state.ledger
    validates = move.verb == Verb.QUERY_VALIDATION
    fresh = jnp.where(validates, ledger.validation_fresh, ledger.fresh[move.verb, move.argument])
    return is_query(move) & fresh


def age_ledger(ledger: Ledger, event: Array, new_fault: Array) -> Ledger:
    """An event redraws the noise. Edges have none, so their answers never go stale."""
    lasting = np.arange(len(Reading))[:, None] == Reading.DEPENDENCY
    return ledger.replace(
        tally=jnp.where(new_fault & ~lasting, np.int8(0), ledger.tally),
        fresh=ledger.fresh & (~event | lasting),
        validation_fresh=ledger.validation_fresh & ~event,
    )


def _all_or_none(flag: Array) -> Array:
    return bits.when(flag, ~bits.EMPTY)


def _roll(state: State, channel: ArrayLike, index: ArrayLike) -> Array:
    return below(rules_word(state.scenario.hidden.chance, state.epoch, channel, index), 100)


def _symptoms(state: State) -> Array:
    return bits.union(state.degraded() & ~state.chains.masked)


def _exposed_sites(state: State) -> Array:
    """int32[C]: the site of each live fault, or -1 where a mask covers it."""
    site, _ = state.current_faults()
    return jnp.where(state.chains.live & ~bits.has(state.chains.masked, site), site, NONE)


def _alarms(state: State) -> Array:
    terms, size = state.terms, state.reach.shape[0]
    roll = _roll(state, Reading.ALARM, np.arange(size))
    sites = bits.union(bits.only(_exposed_sites(state)))
    is_neighbour = state.scenario.public.dependants & sites != 0
    false_alarm = roll < jnp.where(is_neighbour, terms.neighbour_alarm, terms.false_alarm)
    true_alarm = roll >= terms.sensor_error[Verb.INSPECT_SYSTEM]
    return bits.pack(jnp.where(bits.unpack(_symptoms(state), size), true_alarm, false_alarm))


def _answer(state: State, move: Move) -> tuple[Array, Array]:
    """The answer about one component, and the kind bit that a probe would add to a yes."""
    terms, undocumented = state.terms, state.scenario.hidden.undocumented
    verb, component = move.verb, move.argument
    symptoms = _symptoms(state)
    explained = bits.dependants_of(symptoms, state.scenario.public.dependants)
    here = _exposed_sites(state) == component
    at_site = jnp.any(here)
    kind = state.current_faults()[1][jnp.argmax(here)]

    truths = {
        Verb.INSPECT_METRICS: bits.has(symptoms, component),
        Verb.INSPECT_COMPONENT: bits.has(symptoms & ~explained, component),
        Verb.INSPECT_HISTORY: at_site & jnp.asarray(HISTORY_BIT)[kind],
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
    kind_truth = at_site & jnp.asarray(PROBE_BIT)[kind]
    return (
        truth ^ (_roll(state, verb, component) < error),
        kind_truth ^ (_roll(state, Reading.PROBE_KIND, component) < kind_error),
    )


def _validation(state: State) -> Array:
    target = state.changes.component[state.changes.count - 1]
    sees = _roll(state, Channel.VALIDATION, 0) >= state.terms.sensor_error[Verb.QUERY_VALIDATION]
    return jnp.where(bits.has(bits.union(state.degraded()), target) & sees, 1, np.int32(-1))
