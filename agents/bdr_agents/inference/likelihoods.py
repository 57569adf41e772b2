"""The chance of each sensor's answer under each hypothesis about one chain."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_agents.inference.worlds import Worlds
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.scenario import Terms
from bdr_jax.core.tables import HISTORY_BIT, PROBE_BIT, Reading, Verb


class Elsewhere(struct.PyTreeNode):
    """Chances, float32[N], that the other chains account for a reading. Zero with one chain."""

    symptom: Array
    site: Array
    degraded: Array


def says_yes(truth: ArrayLike, error: Array) -> Array:
    """The chance of a yes, for a truth that is a flag or a probability and an error in percent."""
    return error / 100 + truth * (1 - error / 50)


def history_yes(terms: Terms, at_site: Array) -> Array:
    """bool[...] -> float32[..., K]."""
    told = says_yes(np.array(HISTORY_BIT), terms.sensor_error[Verb.INSPECT_HISTORY])
    return jnp.where(at_site[..., None], told, 0.5)


def probe_kind_yes(terms: Terms, at_site: Array) -> Array:
    """bool[...] -> float32[..., K]."""
    return jnp.where(at_site[..., None], says_yes(np.array(PROBE_BIT), terms.probe_kind_error), 0.5)


def alarm_rates(terms: Terms, documented: Array, exposed: Array) -> tuple[Array, Array]:
    """The chance of an alarm: float32[] with symptoms, and float32[N + 1, N] without."""
    is_neighbour = bits.has(documented, np.arange(exposed.size)[:, None]) & exposed[:, None]
    without = jnp.where(is_neighbour, terms.neighbour_alarm, terms.false_alarm) / 100
    return 1 - terms.sensor_error[Verb.INSPECT_SYSTEM] / 100, without


def of_answer(
    worlds: Worlds,
    elsewhere: Elsewhere,
    observation: Observation,
    documented: Array,
    verb: Array,
    component: Array,
    floor: float,
) -> tuple[Array, Array]:
    """Two factors, float32[N + 1, E] and float32[N + 1, K]; ones unless `verb` senses faults."""
    terms, size = observation.terms, documented.size
    answers = observation.ledger.answers[:, component] > 0

    def of(reading: Reading, yes: Array) -> Array:
        return jnp.maximum(jnp.where(answers[reading], yes, 1 - yes), floor)

    def noisy(reading: Reading, truth: Array) -> Array:
        return of(reading, says_yes(truth, terms.sensor_error[reading]))

    parents = bits.has(documented, component)
    symptom = jnp.where(bits.has(worlds.symptoms, component), 1, elsewhere.symptom[component])
    clear_above = jnp.prod(1 - parents * elsewhere.symptom)
    local = symptom * clear_above * (worlds.symptoms & bits.pack(parents) == 0)
    by_edge = _pick(
        verb,
        {
            Verb.INSPECT_SYSTEM: _of_board(worlds, elsewhere, observation, documented, floor),
            Verb.INSPECT_METRICS: noisy(Reading.METRICS, symptom),
            Verb.INSPECT_COMPONENT: noisy(Reading.COMPONENT, local),
            Verb.QUERY_VALIDATION: _of_validation(worlds, elsewhere, observation) + floor,
        },
    )

    at_site = worlds.exposed & (np.arange(size + 1) == component)
    probed = noisy(Reading.PROBE, jnp.where(at_site, 1, elsewhere.site[component]))[:, None]
    kind_bit = of(Reading.PROBE_KIND, probe_kind_yes(terms, at_site))
    by_kind = _pick(
        verb,
        {
            Verb.INSPECT_HISTORY: of(Reading.HISTORY, history_yes(terms, at_site)),
            Verb.PROBE_STATE: probed * jnp.where(answers[Reading.PROBE], kind_bit, 1),
        },
    )
    return by_edge, by_kind


def _pick(verb: Array, likelihoods: dict[Verb, Array]) -> Array:
    chosen = jnp.ones(())
    for sensor, likelihood in likelihoods.items():
        chosen = jnp.where(verb == sensor, likelihood, chosen)
    return chosen


def _of_board(
    worlds: Worlds, elsewhere: Elsewhere, observation: Observation, documented: Array, floor: float
) -> Array:
    alarmed = observation.ledger.answers[Reading.ALARM] > 0
    hit, false_alarm = alarm_rates(observation.terms, documented, worlds.exposed)
    explained = elsewhere.symptom[None]
    stray = explained * hit + (1 - explained) * false_alarm

    with_symptom = jnp.maximum(jnp.where(alarmed, hit, 1 - hit), floor)
    without = jnp.maximum(jnp.where(alarmed, stray, 1 - stray), floor)
    # Each factor is doubled, which changes no odds and keeps 32 of them within float32.
    product = jnp.ones(())
    for c in range(documented.size):
        product *= 2 * jnp.where(bits.has(worlds.symptoms, c), with_symptom[c], without[:, c, None])
    return product


def _of_validation(worlds: Worlds, elsewhere: Elsewhere, observation: Observation) -> Array:
    target = observation.changes.component[observation.changes.count - 1]
    degraded = bits.has(worlds.reach, target)
    sees = 1 - observation.terms.sensor_error[Verb.QUERY_VALIDATION] / 100
    problem = sees * jnp.where(degraded, 1, elsewhere.degraded[target])
    return jnp.where(observation.ledger.validation > 0, problem, 1 - problem)
