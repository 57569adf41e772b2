"""The chance of the latest answer under each hypothesis."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.inference import likelihoods
from bdr_agents.inference.effects import Effects
from bdr_agents.inference.known import Known
from bdr_agents.inference.likelihoods import kind_yes, of_answer, says_yes
from bdr_agents.inference.prior import FLOOR
from bdr_agents.moves import first_of, last_move
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.sensors import PROBE_KIND
from bdr_jax.core.tables import Reading, Verb


def factors(effects: Effects, known: Known, observation: Observation) -> tuple[Array, Array]:
    """float32[N + 1, E] and float32[N + 1, K]; ones unless the last action sensed faults."""
    terms, (verb, component) = observation.terms, last_move(observation)
    answers = observation.ledger.answers[:, component] > 0

    def noisy(row: int, truth: Array) -> Array:
        return of_answer(answers[row], says_yes(truth, terms.sensor_error[row]))

    by_edge = {
        asking: noisy(asking, truth(effects.signs, known, component))
        for asking, truth in likelihoods.site_sensors(terms).items()
    }
    by_edge[Verb.INSPECT_SYSTEM] = _of_board(effects, known, observation)
    by_edge[Verb.QUERY_VALIDATION] = _of_validation(effects, observation) + FLOOR

    at_site = effects.exposed & (np.arange(known.size + 1) == component)
    by_kind = {
        asking: of_answer(answers[asking], yes)
        for asking, yes in likelihoods.kind_sensors(terms, at_site).items()
    }
    kind_bit = of_answer(
        answers[Reading.PROBE_KIND], kind_yes(PROBE_KIND, terms.probe_kind_error, at_site)
    )
    probed = noisy(Reading.PROBE, at_site)[:, None]
    by_kind[Verb.PROBE_STATE] = probed * jnp.where(answers[Reading.PROBE], kind_bit, 1)
    return _pick(verb, by_edge), _pick(verb, by_kind)


def _pick(verb: Array, by_verb: dict[Verb, Array]) -> Array:
    return first_of([(verb == each, value) for each, value in by_verb.items()], jnp.ones(()))


def _of_board(effects: Effects, known: Known, observation: Observation) -> Array:
    alarmed = observation.ledger.answers[Reading.ALARM] > 0
    hit, false_alarm = likelihoods.alarm_rates(observation.terms, known.documented, effects.exposed)
    with_symptom, without = of_answer(alarmed, hit), of_answer(alarmed[None], false_alarm)
    # Each factor is doubled, which changes no odds and keeps 32 of them within float32.
    product = jnp.ones(())
    for c in range(known.size):
        shows = bits.has(effects.symptoms, c)
        product *= 2 * jnp.where(shows, with_symptom[c], without[:, c, None])
    return product


def _of_validation(effects: Effects, observation: Observation) -> Array:
    target = observation.changes.component[observation.changes.count - 1]
    sees = 1 - observation.terms.sensor_error[Verb.QUERY_VALIDATION] / 100
    problem = sees * bits.has(effects.reach, target)
    return jnp.where(observation.ledger.validation > 0, problem, 1 - problem)
