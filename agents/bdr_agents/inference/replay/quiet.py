"""The ticks between two events: readings, consequences that do not land, and spreading damage."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike

from bdr_agents.inference import likelihoods
from bdr_agents.inference.history import Stretch
from bdr_agents.inference.likelihoods import of_answer, says_yes
from bdr_agents.inference.replay.course import MISFIT, Course, Guess, Setting
from bdr_agents.inference.truths import Signs
from bdr_agents.lanes import either
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.scenario import Terms
from bdr_jax.core.sensors import PROBE_KIND
from bdr_jax.core.tables import NONE, Reading, Verb

COUNTED = Verb.INSPECT_METRICS  # Its true answers are a set, so they need no loop.


class Factors(struct.PyTreeNode):
    """What a stretch's evidence is worth. It is the same for all guesses and all sweeps."""

    # Log-odds of a yes and of a no: for an alarm with symptoms and at a neighbour, for metrics and
    # for a probe.
    readings: Array  # float32[4, 2]
    validated: Array  # float32[]: the log-odds that the last change's component is degraded
    last_changed: Array  # int32[]
    kinds: Array  # float32[rows that tell the kind, 2, K]: the odds against a coin
    has_answers: Array  # bool[]
    holds: Array  # float32[M]: the log of the chance that a consequence lands in no quiet tick,
    held: Array  # float32[M]: nor with the event before them
    possible: Array  # The set of changes whose consequences can land later.

    @staticmethod
    def of(setting: Setting, stretch: Stretch) -> "Factors":
        terms, windows, answers = setting.terms, setting.made.windows, np.array([[True, False]])
        error, false_alarm = terms.sensor_error / 100, terms.false_alarm / 100
        metrics, probe = error[COUNTED], error[Verb.PROBE_STATE]
        if_there = [
            1 - error[Verb.INSPECT_SYSTEM],
            terms.neighbour_alarm / 100,
            1 - metrics,
            1 - probe,
        ]
        if_not = [false_alarm, false_alarm, metrics, probe]
        sees, finds = 1 - error[Verb.QUERY_VALIDATION], stretch.validation > 0
        left, later = 1 - windows.due_by(stretch.begin), 1 - windows.due_by(stretch.until)
        holds = jnp.where(left > 0, later / jnp.maximum(left, 1e-9), 1)
        held = 1 - stretch.follows_event * windows.hazard(stretch.begin)
        return Factors(
            readings=_log_odds(answers, jnp.stack(if_there)[:, None], jnp.stack(if_not)[:, None]),
            validated=(stretch.validation != 0) * _log_odds(finds, sees, 0 * sees),
            last_changed=setting.made.component[stretch.changes - 1],
            kinds=jnp.stack([2 * of_answer(answers.T, yes) for yes in _kind_rows(terms).values()]),
            has_answers=jnp.any(stretch.asked != 0) | (stretch.validation != 0),
            holds=jnp.maximum(jnp.log(holds), MISFIT),
            held=jnp.maximum(jnp.log(held), MISFIT),
            possible=bits.pack(later > 0),
        )


def _log_odds(is_yes: ArrayLike, if_true: Array, if_false: Array) -> Array:
    return jnp.log(of_answer(is_yes, if_true) / of_answer(is_yes, if_false))


def _kind_rows(terms: Terms) -> dict[Any, Array]:
    """By row of the ledger, the chance of a yes at a fault's site, float32[1, K]."""
    here = jnp.ones(1, bool)
    probed = likelihoods.kind_yes(PROBE_KIND, terms.probe_kind_error, here)
    return {**likelihoods.kind_sensors(terms, here), Reading.PROBE_KIND: probed}


def read(setting: Setting, stretch: Stretch, factors: Factors, course: Course) -> Course:
    """With all the answers of a stretch but those that `with_reading` takes."""
    signs, exposed = _signs(course, setting.known.size)
    neighbours = either(bits.when(exposed, course.upstream)) & ~signs.symptoms
    places = (signs.symptoms, neighbours, signs.symptoms, signs.exposed_sites)
    rows = (Reading.ALARM, Reading.ALARM, COUNTED, Reading.PROBE)
    is_degraded = either(course.live & bits.has(course.reach, factors.last_changed))
    fit = jnp.where(is_degraded, factors.validated, 0)
    for (if_yes, if_no), where, row in zip(factors.readings, places, rows, strict=True):
        fit += (if_yes - if_no) * bits.count(where & stretch.yes[row])
        fit += if_no * bits.count(where & stretch.asked[row])

    site, order = course.site, np.arange(len(course.site))
    is_lower = (order[None] < order[:, None]) & (site[None] == site[:, None]) & exposed[None]
    tells, kind = exposed & ~either(is_lower, axis=1), course.kind
    for (if_yes, if_no), row in zip(factors.kinds, _kind_rows(setting.terms), strict=True):
        odds = jnp.where(bits.has(stretch.yes[row], site)[:, None], if_yes[None], if_no[None])
        kind *= jnp.where((tells & bits.has(stretch.asked[row], site))[:, None], odds, 1)
    return course.replace(fault_fit=course.fault_fit + fit, kind=kind)


def with_reading(
    truth: Callable[..., Array],
    row: int,
    setting: Setting,
    stretch: Stretch,
    number: Array,
    guess: Guess,
    course: Course,
) -> Course:
    """With one of the answers in a row, by the sensor's function in `truths`."""
    asked = bits.nth(stretch.asked[row], number)
    is_yes, error = bits.has(stretch.yes[row], asked), setting.terms.sensor_error[row]
    odds = _log_odds(is_yes, says_yes(1, error), says_yes(0, error))
    holds = truth(_signs(course, setting.known.size)[0], setting.known, asked)
    return course.replace(fault_fit=course.fault_fit + holds * odds)


def cascaded(setting: Setting, stretch: Stretch, _: Array, guess: Guess, course: Course) -> Course:
    known, damage = setting.known, course.damage
    across = bits.only(jnp.where(bits.has(damage, guess.source), guess.target, NONE), known.size)
    spread = graphs.dependants_of(damage, known.documented | known.found) | either(across)
    return course.replace(damage=damage | spread)


def _signs(course: Course, size: int) -> tuple[Signs, Array]:
    """And which chains' faults are exposed, bool[C]."""
    exposed = course.live & ~bits.has(course.masked, course.site)
    symptoms = either(bits.when(course.live, course.reach & ~course.masked))
    return Signs(symptoms, either(bits.when(exposed, bits.only(course.site, size)))), exposed


def waited(factors: Factors, course: Course) -> Course:
    """Nothing queued landed in the quiet ticks, nor with the event unless it was drawn to."""

    def fit(queued: Array, undecided: Array) -> Array:
        parts = ((queued, factors.holds), (queued & undecided, factors.held))
        terms = [
            jnp.where(bits.has(changes, number), logs[number], 0)
            for changes, logs in parts
            for number in range(len(logs))
        ]
        return sum(terms[1:], terms[0])

    possible, queued = factors.possible, either(course.pending)
    return course.replace(
        fault_fit=course.fault_fit + fit(queued, course.undecided),
        damage_fit=course.damage_fit + fit(course.spilling, course.undecided_spills),
        misfits=course.misfits + ((queued | course.spilling) & ~possible != 0),
        pending=course.pending & possible,
        spilling=course.spilling & possible,
        undecided=queued & possible,
        undecided_spills=course.spilling & possible,
    )
