"""The chance of each sensor's answer under each hypothesis about one chain."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_agents.arrays import matmul
from bdr_agents.inference import truths
from bdr_agents.inference.worlds import Elsewhere, Worlds
from bdr_agents.moves import first_of
from bdr_jax.core.columns import kept
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.scenario import Terms
from bdr_jax.core.sensors import PROBE_KIND, Sensor
from bdr_jax.core.tables import Reading, Verb

_TREATED_APART = ("system", "probe", "dependency", "validation")
_LEAST_LOG = -50.0


def site_sensors(terms: Terms) -> dict[Verb, Callable[..., Array]]:
    """The function in `truths` of each active sensor that says yes or no about the site."""
    return {
        verb: getattr(truths, sensor.name)
        for verb, sensor in terms.sensors.by_verb.items()
        if not sensor.by_kind and sensor.name not in _TREATED_APART
    }


def kind_sensors(terms: Terms, at_site: Array) -> dict[Verb, Array]:
    """For each active sensor that tells only the kind, the chance of a yes, as by `kind_yes`."""
    return {
        verb: kind_yes(sensor, terms.sensor_error[verb], at_site)
        for verb, sensor in terms.sensors.by_verb.items()
        if sensor.by_kind
    }


def says_yes(truth: ArrayLike, error: Array) -> Array:
    """The chance of a yes, for a truth that is a flag or a probability and an error in percent."""
    return error / 100 + truth * (1 - error / 50)


def kind_yes(sensor: Sensor, error: Array, at_site: Array) -> Array:
    """bool[...] -> float32[..., K]."""
    return jnp.where(at_site[..., None], says_yes(np.array(sensor.by_kind), error), 0.5)


def alarm_rates(terms: Terms, documented: bits.Set, exposed: Array) -> tuple[Array, Array]:
    """The chance of an alarm: float32[] with symptoms, and float32[N + 1, N] without."""
    is_neighbour = bits.has(documented, np.arange(exposed.size)[:, None]) & exposed[:, None]
    without = jnp.where(is_neighbour, terms.neighbour_alarm, terms.false_alarm) / 100
    return 1 - terms.sensor_error[Verb.INSPECT_SYSTEM] / 100, without


def of_answer(
    worlds: Worlds,
    elsewhere: Elsewhere,
    observation: Observation,
    documented: bits.Set,
    verb: Array,
    component: Array,
    floor: float,
) -> tuple[Array, Array]:
    """Two factors, float32[N + 1, E] and float32[N + 1, K]; ones unless `verb` senses faults."""
    terms, size = observation.terms, len(documented)
    answers = observation.ledger.answers[:, component] > 0

    def of(row: int, yes: Array) -> Array:
        return jnp.maximum(jnp.where(answers[row], yes, 1 - yes), floor)

    def noisy(row: int, truth: Array) -> Array:
        return of(row, says_yes(truth, terms.sensor_error[row]))

    by_edge = {
        asking: noisy(asking, truth(worlds, elsewhere, documented, component))
        for asking, truth in site_sensors(terms).items()
    }
    by_edge[Verb.INSPECT_SYSTEM] = _of_board(worlds, elsewhere, observation, documented, floor)
    by_edge[Verb.QUERY_VALIDATION] = _of_validation(worlds, elsewhere, observation) + floor

    at_site = worlds.exposed & (np.arange(size + 1) == component)
    by_kind = {asking: of(asking, yes) for asking, yes in kind_sensors(terms, at_site).items()}
    probed = noisy(Reading.PROBE, jnp.where(at_site, 1, elsewhere.site[component]))[:, None]
    kind_bit = of(Reading.PROBE_KIND, kind_yes(PROBE_KIND, terms.probe_kind_error, at_site))
    by_kind[Verb.PROBE_STATE] = probed * jnp.where(answers[Reading.PROBE], kind_bit, 1)
    return _pick(verb, by_edge), _pick(verb, by_kind)


def _pick(verb: Array, likelihoods: dict[Verb, Array]) -> Array:
    return first_of([(verb == each, value) for each, value in likelihoods.items()], jnp.ones(()))


def _of_board(
    worlds: Worlds,
    elsewhere: Elsewhere,
    observation: Observation,
    documented: bits.Set,
    floor: float,
) -> Array:
    alarmed = observation.ledger.answers[Reading.ALARM] > 0
    hit, false_alarm = alarm_rates(observation.terms, documented, worlds.exposed)
    explained = elsewhere.symptom[None]
    stray = explained * hit + (1 - explained) * false_alarm

    with_symptom = jnp.maximum(jnp.where(alarmed, hit, 1 - hit), floor)
    without = jnp.maximum(jnp.where(alarmed, stray, 1 - stray), floor)
    if len(documented) > bits.WORD:  # So many factors would leave the range of a float32.
        total = _summed_over_symptoms(worlds, jnp.log(with_symptom[None] / without))
        total += jnp.sum(jnp.log(without), axis=1, keepdims=True)
        return jnp.exp(jnp.maximum(total - jnp.max(total), _LEAST_LOG))
    # Each factor is doubled, which changes no odds and keeps 32 of them within float32.
    product = jnp.ones(())
    for c in range(len(documented)):
        product *= 2 * jnp.where(bits.has(worlds.symptoms, c), with_symptom[c], without[:, c, None])
    return product


def _summed_over_symptoms(worlds: Worlds, values: Array) -> Array:
    """float32[N + 1, N] -> [N + 1, 1 + N], for `ByTarget`, in two matrix products.

    An edge adds what a fault at its target would show, and a mask below either end hides both.
    """
    size = values.shape[1]
    on_the_map = kept([worlds.reach[:, 0], worlds.symptoms[:, 0]])
    reach, shown = kept([bits.unpack(sets, size) * 1.0 for sets in on_the_map])
    # The last row, in which nothing is degraded, serves as the column for no edge.
    masked_beyond, shown_beyond = (jnp.roll(x, 1, axis=0).T for x in (reach - shown, shown))
    own = matmul(values * shown, 1 - masked_beyond)
    return own + worlds.exposed[:, None] * matmul(values * (1 - reach), shown_beyond)


def _of_validation(worlds: Worlds, elsewhere: Elsewhere, observation: Observation) -> Array:
    target = observation.changes.component[observation.changes.count - 1]
    degraded = bits.has(worlds.reach, target)
    sees = 1 - observation.terms.sensor_error[Verb.QUERY_VALIDATION] / 100
    problem = sees * jnp.where(degraded, 1, elsewhere.degraded[target])
    return jnp.where(observation.ledger.validation > 0, problem, 1 - problem)
