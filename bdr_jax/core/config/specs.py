"""The parts of a config: sensors, symptom profiles and the decision graph, with their defaults."""

from dataclasses import dataclass
from typing import Annotated

from bdr_jax.core.tables import EVIDENCE, MAX_AMOUNT, Kind
from bdr_jax.limits import Each, Flag, Matching, OneOf, Span, Whole

NAME = Matching(r"[a-z][a-z0-9_]{0,31}", "a short lower_case identifier")

Range = tuple[int, int]  # Lowest and highest, both included.
Name = Annotated[str, NAME]
Percent = Annotated[int, Whole(0, 100)]
Amount = Annotated[int, Whole(0, MAX_AMOUNT)]
Amounts = Annotated[Range, Span(Whole(0, MAX_AMOUNT))]
Readings = Annotated[tuple[str, ...], Each(OneOf(tuple(reading.label for reading in EVIDENCE)))]


@dataclass(frozen=True, kw_only=True)
class SensorSpec:
    """Prices and error rates. The `vague_` rates hold in the configuration family."""

    system_price: Amount = 1
    metrics_price: Amount = 1
    component_price: Amount = 2
    history_price: Amount = 1
    probe_price: Amount = 3
    dependency_price: Amount = 1
    validation_price: Amount = 1

    metrics_error: Percent = 20
    component_error: Percent = 25
    history_error: Percent = 10
    probe_error: Percent = 20
    probe_kind_error: Percent = 12
    validation_error: Percent = 15

    vague_component_error: Percent = 15
    vague_history_error: Percent = 25
    vague_probe_error: Percent = 12
    vague_probe_kind_error: Percent = 30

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
