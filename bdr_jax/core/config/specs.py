"""The parts of a config: sensors, symptom profiles and the decision graph, with their defaults."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from bdr_jax.core.config.checks import check_field_names
from bdr_jax.errors import InputError

Range = tuple[int, int]  # Lowest and highest, both included.


@dataclass(frozen=True, kw_only=True)
class SensorSpec:
    """Prices and error rates. The `vague_` rates hold in the configuration family."""

    system_price: int = 1
    metrics_price: int = 1
    component_price: int = 2
    history_price: int = 1
    probe_price: int = 3
    dependency_price: int = 1
    validation_price: int = 1

    metrics_error: int = 20
    component_error: int = 25
    history_error: int = 10
    probe_error: int = 20
    probe_kind_error: int = 12
    validation_error: int = 15

    vague_component_error: int = 15
    vague_history_error: int = 25
    vague_probe_error: int = 12
    vague_probe_kind_error: int = 30

    @property
    def prices(self) -> tuple[int, ...]:
        """By `Verb`."""
        return (
            self.system_price,
            self.metrics_price,
            self.component_price,
            self.history_price,
            self.probe_price,
            self.dependency_price,
            self.validation_price,
        )


@dataclass(frozen=True, kw_only=True)
class SymptomProfile:
    """How the alarm board misleads."""

    name: str
    weight: int = 1
    missed_alarm: int
    false_alarm: int
    neighbour_alarm: int


@dataclass(frozen=True, kw_only=True)
class BranchSpec:
    """One way to fix a component. Each scenario draws its own cost and risk from the ranges."""

    name: str
    cures: tuple[str, ...]
    requires: tuple[str, ...]
    strategies: tuple[str, ...] = ("direct", "staged", "canary")
    cost: Range = (4, 7)
    risk: Range = (1, 2)
    delay: Range = (4, 8)
    wide_spill: bool = False
    recovery: int = 1


@dataclass(frozen=True, kw_only=True)
class StrategySpec:
    """One way to roll a branch out. Its cost, risk, delay and recovery add to the branch's."""

    name: str
    requires: tuple[str, ...] = ()
    cost: Range
    risk: Range
    delay: int
    recovery: int


SENSORS = SensorSpec()

SYMPTOM_PROFILES = (
    SymptomProfile(name="even", missed_alarm=20, false_alarm=20, neighbour_alarm=20),
    SymptomProfile(name="quiet", missed_alarm=40, false_alarm=8, neighbour_alarm=8),
    SymptomProfile(name="jumpy", missed_alarm=8, false_alarm=35, neighbour_alarm=35),
    SymptomProfile(name="noisy_neighbour", missed_alarm=15, false_alarm=12, neighbour_alarm=80),
)

BRANCHES = (
    BranchSpec(name="rollback", cures=("bad_release",), requires=("history",)),
    BranchSpec(
        name="reconfigure", cures=("configuration_drift",), requires=("history",), delay=(5, 9)
    ),
    BranchSpec(name="scale_up", cures=("resource_exhaustion",), requires=("metrics",), recovery=2),
    BranchSpec(
        name="reroute", cures=("broken_link",), requires=("probe",), delay=(4, 7), wide_spill=True
    ),
    BranchSpec(
        name="redeploy",
        cures=("bad_release", "configuration_drift"),
        requires=("component",),
        strategies=("staged", "canary"),
        cost=(8, 13),
        risk=(2, 3),
        delay=(5, 10),
        wide_spill=True,
        recovery=3,
    ),
    BranchSpec(
        name="failover",
        cures=("resource_exhaustion", "broken_link"),
        requires=("component",),
        strategies=("staged", "canary"),
        cost=(8, 13),
        risk=(2, 3),
        delay=(5, 10),
        wide_spill=True,
        recovery=3,
    ),
)

STRATEGIES = (
    StrategySpec(name="direct", cost=(0, 1), risk=(5, 6), delay=7, recovery=2),
    StrategySpec(name="staged", cost=(4, 5), risk=(3, 4), delay=4, recovery=1),
    StrategySpec(
        name="canary", requires=("metrics",), cost=(11, 13), risk=(0, 0), delay=1, recovery=0
    ),
)


def rebuild(old: Any, new: Any, place: str) -> Any:
    """The value of a config field after the change `new`, which may be plain data."""
    if isinstance(new, np.generic | np.ndarray):
        new = new.tolist()
    if dataclasses.is_dataclass(old) and isinstance(new, dict):
        return _updated(old, new, place)
    if isinstance(old, tuple) and old and dataclasses.is_dataclass(old[0]):
        return _rebuild_named(old, new, place)
    return tuple(new) if isinstance(new, list) else new


def _updated(spec: Any, changes: dict[str, Any], place: str) -> Any:
    check_field_names(type(spec), changes, f"{place}.")
    fields = {
        name: rebuild(getattr(spec, name), new, f"{place}.{name}") for name, new in changes.items()
    }
    return dataclasses.replace(spec, **fields)


def _rebuild_named(old: tuple[Any, ...], new: Any, place: str) -> Any:
    """A dict changes the specs that it names; a list takes the place of them all."""
    if isinstance(new, dict):
        names = [spec.name for spec in old]
        for name in new:
            if name not in names:
                raise InputError(f"{place}: unknown name {name!r}; choose from {', '.join(names)}")
        return tuple(rebuild(spec, new.get(spec.name, {}), f"{place}.{spec.name}") for spec in old)
    if not isinstance(new, list | tuple):
        return new
    return tuple(_created(type(old[0]), item, f"{place}[{i}]") for i, item in enumerate(new))


def _created(kind: Any, item: Any, place: str) -> Any:
    if not isinstance(item, dict):
        return item
    check_field_names(kind, item, f"{place}.")
    for field in dataclasses.fields(kind):
        if field.default is dataclasses.MISSING and field.name not in item:
            raise InputError(f"{place}.{field.name}: this field is required")
    return kind(**{name: rebuild(None, value, place) for name, value in item.items()})
