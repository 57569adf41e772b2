"""Runs P guesses through the history. Every loop runs only as often as its step is needed."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_agents.inference.history import History, Stretch
from bdr_agents.inference.likelihoods import site_sensors
from bdr_agents.inference.replay import events, quiet
from bdr_agents.inference.replay.course import Course, Guess, Setting, first_course
from bdr_agents.lanes import for_each
from bdr_jax.core.columns import kept
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import NONE, Consequence

Record = tuple[Stretch, quiet.Factors]


def record_of(setting: Setting, history: History) -> tuple[Record, Array]:
    """Each epoch along a leading axis, and how many are in use."""
    factors = jax.vmap(quiet.Factors.of, (None, 0))(setting, history.epochs)
    return (history.epochs, kept(factors)), history.witnessed.epoch + 1


@jax.jit(static_argnames="keeps_past")
def replayed(
    setting: Setting, record: tuple[Record, Array], guess: Guess, keeps_past: bool = False
) -> Course:
    def epoch(number: Array, course: Course) -> Course:
        stretch, factors = kept(row(record[0], number))
        return _with_event(
            setting, stretch, guess, passed(setting, stretch, factors, guess, course)
        )

    start = for_each(partial(first_course, keeps_past=keeps_past), (setting,), guess)
    return jax.lax.fori_loop(0, record[1], epoch, start)


@jax.jit
def passed(
    setting: Setting, stretch: Stretch, factors: quiet.Factors, guess: Guess, course: Course
) -> Course:
    """After the quiet ticks of a stretch."""

    def read(_: Array, course: Course) -> Course:
        return for_each(quiet.read, (setting, stretch, factors), course)

    course = jax.lax.fori_loop(0, factors.has_answers.astype(np.int32), read, course)
    course = for_each(quiet.waited, (factors,), course)
    for verb, truth in site_sensors(setting.terms).items():
        if verb != quiet.COUNTED:
            step, count = partial(quiet.with_reading, truth, verb), bits.count(stretch.asked[verb])
            course = _repeated(step, count, setting, stretch, guess, course)
    return _repeated(quiet.cascaded, stretch.cascades, setting, stretch, guess, course)


def _with_event(setting: Setting, stretch: Stretch, guess: Guess, course: Course) -> Course:
    counts = {
        events.recovered: stretch.bill != NONE,
        events.executed: stretch.executes,
        events.spill_landed: stretch.landed[Consequence.SPILL],
    }
    for step, count in counts.items():
        course = _repeated(step, count.astype(np.int32), setting, stretch, guess, course)

    def land(number: Array, carry: tuple[Course, Array]) -> tuple[Course, Array]:
        return for_each(events.fault_landed, (setting, stretch, number), guess, *carry)

    owed = events.owed_by(stretch)
    in_each_lane = jnp.broadcast_to(owed[:, None], (len(owed), len(course.debt)))
    return jax.lax.fori_loop(0, jnp.sum(owed), land, (course, in_each_lane))[0]


def _repeated(
    step: Callable[..., Course],
    count: Array,
    setting: Setting,
    stretch: Stretch,
    guess: Guess,
    course: Course,
) -> Course:
    def once(number: Array, course: Course) -> Course:
        return for_each(step, (setting, stretch, number), guess, course)

    return jax.lax.fori_loop(0, count, once, course)
