"""The parts of a config: sensors, symptom profiles and the decision graph, with their defaults."""

from collections.abc import Iterator
from dataclasses import dataclass, make_dataclass
from typing import Annotated, Any

from bdr_jax.core.sensors import PROBE_KIND, SENSORS
from bdr_jax.core.tables import ALL_SENSORS, DEFAULT_SENSORS, MAX_AMOUNT, ActiveSensors, Kind
from bdr_jax.limits import Each, Flag, Matching, OneOf, SomeOf, Span, Whole

NAME = Matching(r"[a-z][a-z0-9_]{0,31}", "a short lower_case identifier")
READINGS = tuple(
    sensor.reading for sensor in ALL_SENSORS.evidence.values()
)  # That can be required.

Range = tuple[int, int]  # Lowest and highest, both included.
Name = Annotated[str, NAME]
Percent = Annotated[int, Whole(0, 100)]
Amount = Annotated[int, Whole(0, MAX_AMOUNT)]
Amounts = Annotated[Range, Span(Whole(0, MAX_AMOUNT))]
Readings = Annotated[tuple[str, ...], Each(OneOf(READINGS))]


def _sensor_fields() -> Iterator[tuple[str, Any, Any]]:
    yield "active", Annotated[tuple[str, ...], SomeOf(ALL_SENSORS)], tuple(DEFAULT_SENSORS)
    yield from ((f"{sensor.name}_price", Amount, sensor.price) for sensor in SENSORS)
    for sensor in (*SENSORS, PROBE_KIND):
        rates = {"": sensor.error, "vague_": sensor.vague_error}
        for prefix, rate in rates.items():
            if rate is not None:
                yield f"{prefix}{sensor.name}_error", Percent, rate


_SensorFields: Any = make_dataclass("_SensorFields", _sensor_fields(), frozen=True, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class SensorSpec(_SensorFields):
    """Which sensors are `active`, and the `NAME_price` and `NAME_error` of each in the table.

    Where there is a `vague_NAME_error`, it holds in the configuration family.
    """

    @property
    def in_use(self) -> ActiveSensors:
        return ActiveSensors(self.active)

    @property
    def prices(self) -> tuple[int, ...]:
        """By `Verb`."""
        return tuple(getattr(self, f"{name}_price") for name in ALL_SENSORS[: self.in_use.rows])

    def errors(self, vague: bool) -> tuple[int, ...]:
        """By `Verb`. The board's comes from the symptom profile, and edges are never misread."""
        names = ALL_SENSORS[: self.in_use.rows]
        usual = {name: getattr(self, f"{name}_error", 0) for name in names}
        if not vague:
            return tuple(usual.values())
        return tuple(getattr(self, f"vague_{name}_error", usual[name]) for name in names)


@dataclass(frozen=True, kw_only=True)
class SymptomProfile:
    """How the alarm board misleads."""

    name: Name
    weight: Amount = 1
    missed_alarm: Percent
    false_alarm: Percent
    neighbour_alarm: Percent


@dataclass(frozen=True, kw_only=True)
class BranchSpec:
    """One way to fix a component. Each scenario draws its own cost and risk from the ranges."""

    name: Name
    cures: Annotated[tuple[str, ...], Each(OneOf(Kind.labels()))]
    requires: Readings
    strategies: Annotated[tuple[str, ...], Each(NAME)] = ("direct", "staged", "canary")
    cost: Amounts = (4, 7)
    risk: Amounts = (1, 2)
    delay: Annotated[Range, Span(Whole(1, MAX_AMOUNT))] = (4, 8)
    wide_spill: Annotated[bool, Flag()] = False
    recovery: Amount = 1


@dataclass(frozen=True, kw_only=True)
class StrategySpec:
    """One way to roll a branch out. Its cost, risk, delay and recovery add to the branch's."""

    name: Name
    requires: Readings = ()
    cost: Amounts
    risk: Amounts
    delay: Amount
    recovery: Amount


SENSOR_DEFAULTS = SensorSpec()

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

# Switching stopgaps on adds these. They last their delay and that of `direct`.
STOPGAPS = tuple(
    BranchSpec(
        name=name,
        cures=(),
        requires=("metrics",),
        strategies=("direct",),
        cost=(0, 1),
        risk=(0, 0),
        delay=delay,
        recovery=0,
    )
    for name, delay in (("throttle", (35, 45)), ("isolate", (60, 85)))
)
