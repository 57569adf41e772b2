"""Turns one knob of scenarios that are already drawn, so that every value meets the same faults."""

from collections.abc import Sequence

import numpy as np

from bdr_jax.core.config import Config
from bdr_jax.core.scenario import Scenario, Terms
from bdr_jax.core.tables import MAX_AMOUNT, MAX_TOTAL
from bdr_jax.limits import OneOf, Real, Whole, refuse

# The values swept by default, and their limit.
_KNOBS: dict[str, tuple[tuple[float, ...], Whole | Real]] = {
    "delay": ((-3, 0, 3, 6, 9), Whole(-100, 100)),
    "noise": ((0, 0.5, 1, 1.5, 2), Real(100)),
    "sensor_price": ((0, 1, 2, 3), Real(100)),
    "budget": ((50, 70, 90, 110, 130), Whole(1, MAX_TOTAL)),
}


def checked_variation(
    knob: str, values: Sequence[float] | None, config: Config
) -> tuple[str, tuple[float, ...]]:
    """The knob's proper name and its values."""
    name = knob.strip().lower().replace("-", "_").replace(" ", "_")
    defaults, limit = _KNOBS[OneOf(tuple(_KNOBS), "knob").check("vary", name)]
    if name == "budget" and config.mechanisms.names:  # Their budgets are many times those.
        defaults = tuple(min(-(-config.budget * n // 4), MAX_TOTAL) for n in (2, 3, 4, 5, 6))
    try:
        given = [float(value) for value in list(() if values is None else values) or defaults]
    except (TypeError, ValueError):
        refuse("values", "a list of numbers", values)
    return name, tuple(dict.fromkeys(limit.check(f"vary: {name}", value) for value in given))


def varied(scenarios: Scenario, knob: str, value: float) -> Scenario:
    terms = _turned(scenarios.public.terms, knob, value)
    return scenarios.replace(public=scenarios.public.replace(terms=terms))


def _turned(terms: Terms, knob: str, value: float) -> Terms:
    def scaled(name: str, most: int) -> np.ndarray:
        old = np.asarray(getattr(terms, name))
        return np.minimum(np.floor(old * value + 0.5), np.maximum(old, most)).astype(np.int32)

    if knob == "delay":
        ends = ("branch_min_delay", "branch_max_delay")
        return terms.replace(
            **{e: np.clip(np.asarray(getattr(terms, e)) + int(value), 1, MAX_AMOUNT) for e in ends}
        )
    if knob == "noise":
        rates = ("sensor_error", "probe_kind_error", "false_alarm", "neighbour_alarm")
        return terms.replace(**{rate: scaled(rate, 50) for rate in rates})
    if knob == "sensor_price":
        return terms.replace(sensor_price=scaled("sensor_price", MAX_TOTAL))
    return terms.replace(budget=np.full(terms.budget.shape, value, np.int32))
