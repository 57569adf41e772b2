"""The ticks between two events: readings, consequences that do not land, and spreading damage."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.inference import likelihoods
from bdr_agents.inference.history import Stretch
from bdr_agents.inference.likelihoods import of_answer, says_yes
from bdr_agents.inference.replay.course import MISFIT, Course, Guess, Setting
from bdr_agents.inference.truths import Signs
from bdr_agents.lanes import either, packed, total
from bdr_agents.timing import Windows
from bdr_jax.core.ops import bits, graphs
from bdr_jax.core.sensors import PROBE_KIND
from bdr_jax.core.tables import NONE, Reading, Verb

COUNTED = Verb.INSPECT_METRICS  # Its true answers are a set, so they need no loop.


def read_and_waited(setting: Setting, stretch: Stretch, guess: Guess, course: Course) -> Course:
    """All of a stretch but what `with_reading` and `cascaded` do."""
    terms, (signs, exposed) = setting.terms, _signs(course, setting.known.size)

    def odds(row: int, where: bits.Set, if_there: Array, if_not: Array) -> Array:
        """The log-odds of a row's answers in the set `where`, given two chances of a yes."""
        yes, no = (jnp.log(of_answer(x, if_there) / of_answer(x, if_not)) for x in (True, False))
        agree = bits.count(where & stretch.yes[row])
        return yes * agree + no * (bits.count(where & stretch.asked[row]) - agree)

    error, false_alarm = terms.sensor_error / 100, terms.false_alarm / 100
    neighbours = either(bits.when(exposed, course.upstream)) & ~signs.symptoms
    fit = odds(Reading.ALARM, signs.symptoms, 1 - error[Verb.INSPECT_SYSTEM], false_alarm)
    fit += odds(Reading.ALARM, neighbours, terms.neighbour_alarm / 100, false_alarm)
    for row, where in ((COUNTED, signs.symptoms), (Verb.PROBE_STATE, signs.exposed_sites)):
        fit += odds(row, where, 1 - error[row], error[row])

    changed = setting.made.component[stretch.changes - 1]
    is_degraded = either(course.live & bits.has(course.reach, changed))
    sees, finds = 1 - error[Verb.QUERY_VALIDATION], stretch.validation > 0
    validated = jnp.log(of_answer(finds, sees) / of_answer(finds, 0 * sees))
    fit += jnp.where(is_degraded & (stretch.validation != 0), validated, 0)
    read = course.replace(
        fault_fit=course.fault_fit + fit, kind=_kinds(setting, stretch, course, exposed)
    )
    return _waited(setting.made.windows, stretch, read)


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
    if_true, if_false = (of_answer(is_yes, says_yes(x, error)) for x in (1, 0))
    holds = truth(_signs(course, setting.known.size)[0], setting.known, asked)
    return course.replace(fault_fit=course.fault_fit + holds * jnp.log(if_true / if_false))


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


def _kinds(setting: Setting, stretch: Stretch, course: Course, exposed: Array) -> Array:
    """float32[C, K]. A factor is relative to the coin that is tossed away from a site."""
    terms, site, order = setting.terms, course.site, np.arange(len(course.site))
    is_lower = (order[None] < order[:, None]) & (site[None] == site[:, None]) & exposed[None]
    tells, here = exposed & ~either(is_lower, axis=1), jnp.ones(1, bool)
    by_row: dict[int, Array] = {**likelihoods.kind_sensors(terms, here)}
    by_row[Reading.PROBE_KIND] = likelihoods.kind_yes(PROBE_KIND, terms.probe_kind_error, here)
    kind = course.kind
    for row, yes in by_row.items():
        factor = 2 * of_answer(bits.has(stretch.yes[row], site)[:, None], yes)
        kind *= jnp.where((tells & bits.has(stretch.asked[row], site))[:, None], factor, 1)
    return kind


def _waited(windows: Windows, stretch: Stretch, course: Course) -> Course:
    """Nothing queued landed in these ticks, nor with the last event unless it was drawn to."""
    left, later = 1 - windows.due_by(stretch.begin), 1 - windows.due_by(stretch.until)
    holds = jnp.where(left > 0, later / jnp.maximum(left, 1e-9), 1)
    held = 1 - stretch.follows_event * windows.hazard(stretch.begin)
    holds, held = (jnp.maximum(jnp.log(chance), MISFIT) for chance in (holds, held))

    def fit(queued: Array, undecided: Array) -> Array:
        now, before = (bits.unpack(each, len(holds)) for each in (queued, queued & undecided))
        return total(jnp.where(now, holds, 0) + jnp.where(before, held, 0))

    possible, queued = packed(later > 0), either(course.pending)
    return course.replace(
        fault_fit=course.fault_fit + fit(queued, course.undecided),
        damage_fit=course.damage_fit + fit(course.spilling, course.undecided_spills),
        pending=course.pending & possible,
        spilling=course.spilling & possible,
        undecided=queued & possible,
        undecided_spills=course.spilling & possible,
    )
