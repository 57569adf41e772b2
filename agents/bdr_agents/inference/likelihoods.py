"""The chances of the sensors' answers."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bdr_agents.inference import truths
from bdr_agents.inference.prior import FLOOR
from bdr_jax.core.ops import bits
from bdr_jax.core.scenario import Terms
from bdr_jax.core.sensors import Sensor
from bdr_jax.core.tables import Verb

_TREATED_APART = ("system", "probe", "dependency", "validation")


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


def of_answer(is_yes: ArrayLike, yes: Array) -> Array:
    """The chance of the answer that was given, from that of a yes."""
    return jnp.maximum(jnp.where(is_yes, yes, 1 - yes), FLOOR)


def kind_yes(sensor: Sensor, error: Array, at_site: Array) -> Array:
    """bool[...] -> float32[..., K]."""
    by_kind = np.array(sensor.by_kind, ndmin=at_site.ndim + 1)
    return jnp.where(at_site[..., None], says_yes(by_kind, error), 0.5)


def alarm_rates(terms: Terms, documented: bits.Set, exposed: Array) -> tuple[Array, Array]:
    """The chance of an alarm: float32[] with symptoms, and float32[N + 1, N] without."""
    is_neighbour = bits.has(documented, np.arange(exposed.size)[:, None]) & exposed[:, None]
    without = jnp.where(is_neighbour, terms.neighbour_alarm, terms.false_alarm) / 100
    return 1 - terms.sensor_error[Verb.INSPECT_SYSTEM] / 100, without
