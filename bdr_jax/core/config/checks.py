"""Refuses a config that is malformed, or that describes a scenario the Oracle cannot win."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bdr_jax.core.tables import EVIDENCE, MAX_COMPONENTS, Family, Kind, Reading, Topology
from bdr_jax.errors import InputError

if TYPE_CHECKING:
    from bdr_jax.core.config import Config
    from bdr_jax.core.config.specs import BranchSpec, StrategySpec

MAX_AMOUNT = 255  # The widest range that one draw covers.
MAX_TOTAL = 10_000  # Of the budget and of the deadline.
MAX_BRANCHES = 12  # With the strategies and the verbs, they must fit one uint32.
MAX_STRATEGIES = 5
_LIMITS = {
    "num_components": (4, MAX_COMPONENTS),
    "concurrent_faults": (1, 4),
    "max_faults": (1, 12),
    "max_undocumented_edges": (0, 8),
    "max_changes": (1, 12),
    "budget": (1, MAX_TOTAL),
    "deadline": (1, MAX_TOTAL),
    "topology_width": (2, 16),
    "tolerance_hint": (0, 100),
    "tolerance_noise": (0, 5),
    "cost_weight": (0, 0.3),
    "tick_weight": (0, 0.5),
    "invalid_weight": (0, 0.5),
}
_PERCENTAGES = ("_chance", "_error", "_alarm")
_EVIDENCE_NAMES = tuple(reading.label for reading in EVIDENCE)


def check_field_names(kind: Any, names: Iterable[str], prefix: str) -> None:
    known = [field.name for field in dataclasses.fields(kind)]
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            advice = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
            raise InputError(f"{prefix}{name}: unknown field; {advice}")


def check_config(config: Config) -> None:
    _check_fields(config, "")
    _check_weights("family_weights", config.family_weights, len(Family))
    _check_weights("topology_weights", config.topology_weights, len(Topology))
    profile_weights = [profile.weight for profile in config.symptom_profiles]
    _check_weights("symptom_profiles", profile_weights, len(profile_weights))
    _check_sizes(config)
    _check_decision_graph(config)
    if config.tick_weight + config.invalid_weight >= 0.5:
        raise InputError("invalid_weight: with tick_weight it must stay below 0.5")
    for field, needed in zip(("budget", "deadline"), oracle_bounds(config), strict=True):
        if getattr(config, field) < needed:
            raise InputError(
                f"{field}: {getattr(config, field)} cannot solve every scenario; "
                f"the Oracle may need {needed}"
            )


def oracle_bounds(config: Config) -> tuple[int, int]:
    """The most budget and the most ticks that the Oracle can need."""
    plans = [
        (branch, strategy)
        for branch in config.branches
        for strategy in config.strategies
        if strategy.name in branch.strategies
    ]
    wakes = config.max_faults - config.concurrent_faults
    dearest_cure = max(_safe_cure_cost(config, plans, kind) for kind in Kind)
    budget = config.max_faults * dearest_cure + wakes * (config.recovery_base + config.damage_price)
    # A cure is evidence, hypothesis, branch, strategy, execute; a wake is a wait, recover, replan.
    slowest_cure = max(len(_evidence(*plan)) for plan in plans) + 4
    slowest_wake = max(branch.delay[1] + strategy.delay for branch, strategy in plans) + 2
    return budget, config.max_faults * slowest_cure + wakes * slowest_wake + 1


def _evidence(branch: BranchSpec, strategy: StrategySpec) -> set[str]:
    return {*branch.requires, *strategy.requires, Reading.DEPENDENCY.label}


def _safe_cure_cost(
    config: Config, plans: list[tuple[BranchSpec, StrategySpec]], kind: Kind
) -> int:
    curing = [plan for plan in plans if kind.label in plan[0].cures]
    if not curing:
        raise InputError(f"branches: no branch cures {kind.label}")
    lowest_tolerance = config.tolerance_hint[0] - config.tolerance_noise
    prices = dict(zip(_EVIDENCE_NAMES, config.sensors.prices, strict=False))
    costs = [
        branch.cost[1] + strategy.cost[1] + sum(prices[e] for e in _evidence(branch, strategy))
        for branch, strategy in curing
        if branch.risk[1] + strategy.risk[1] <= lowest_tolerance
    ]
    if not costs:
        raise InputError(
            f"tolerance_hint: a tolerance can be as low as {lowest_tolerance}, "
            f"and then every cure of {kind.label} may spill"
        )
    return min(costs)


def _check_fields(spec: Any, prefix: str) -> None:
    """Checks each field by its annotation, and each number against its limits."""
    for field in dataclasses.fields(spec):
        place, value = prefix + field.name, getattr(spec, field.name)
        default = (0, 100) if field.name.endswith(_PERCENTAGES) else (0, MAX_AMOUNT)
        _check_value(place, value, str(field.type), _LIMITS.get(field.name, default))


def _check_value(place: str, value: Any, annotation: str, limits: tuple[float, float]) -> None:
    if annotation == "Range":
        _check_value(place, value, "tuple[int, ...]", limits)
        if len(value) != 2 or value[0] > value[1]:
            raise InputError(f"{place}: expected a lowest and a highest value, got {value!r}")
    elif annotation.startswith("tuple["):
        if not isinstance(value, tuple):
            raise InputError(f"{place}: expected a tuple (a list in a file), got {value!r}")
        for index, item in enumerate(value):
            inner = f"{place}.{item.name}" if hasattr(item, "name") else f"{place}[{index}]"
            _check_value(inner, item, annotation[len("tuple[") : -len(", ...]")], limits)
    elif annotation in ("int", "float"):
        whole = annotation == "int"
        numeric = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
        if not numeric or not limits[0] <= value <= limits[1]:
            noun = "a whole number" if whole else "a number"
            raise InputError(
                f"{place}: expected {noun} from {limits[0]} to {limits[1]}, got {value!r}"
            )
    elif type(value).__name__ != annotation:
        raise InputError(f"{place}: expected a {annotation}, got {value!r}")
    elif dataclasses.is_dataclass(value):
        _check_fields(value, f"{place}.")


def _check_weights(place: str, weights: Sequence[int], size: int) -> None:
    if len(weights) != size or not 1 <= sum(weights) <= MAX_AMOUNT:
        raise InputError(f"{place}: expected {size} weights with a sum from 1 to {MAX_AMOUNT}")


def _check_sizes(config: Config) -> None:
    if config.max_faults % config.concurrent_faults:
        raise InputError("max_faults: must be a multiple of concurrent_faults")
    if config.max_changes < config.max_faults:
        raise InputError("max_changes: must be at least max_faults, since a change cures one")
    mixed = config.mixed_family_chance > 0
    if (mixed or config.family_weights[Family.CASCADE]) and config.chain_length < 2:
        raise InputError(
            "max_faults: the cascade family needs twice concurrent_faults; "
            "raise it, or give that family no weight in family_weights"
        )
    if (mixed or config.family_weights[Family.DEPENDENCY]) and not config.max_undocumented_edges:
        raise InputError(
            "max_undocumented_edges: the dependency family needs 1; "
            "raise it, or give that family no weight in family_weights"
        )


def _check_decision_graph(config: Config) -> None:
    _check_names("branches", [branch.name for branch in config.branches], MAX_BRANCHES)
    _check_names("strategies", [strategy.name for strategy in config.strategies], MAX_STRATEGIES)
    _check_names("symptom_profiles", [profile.name for profile in config.symptom_profiles], 32)
    strategy_names = [strategy.name for strategy in config.strategies]
    for branch in config.branches:
        place = f"branches.{branch.name}"
        _check_members(f"{place}.cures", branch.cures, Kind.labels())
        _check_members(f"{place}.requires", branch.requires, _EVIDENCE_NAMES)
        _check_members(f"{place}.strategies", branch.strategies, strategy_names)
        if branch.delay[0] < 1:
            raise InputError(f"{place}.delay: a consequence takes at least 1 tick")
    for strategy in config.strategies:
        _check_members(f"strategies.{strategy.name}.requires", strategy.requires, _EVIDENCE_NAMES)


def _check_names(place: str, names: list[str], most: int) -> None:
    if not 1 <= len(names) <= most:
        raise InputError(f"{place}: expected 1 to {most} of them, got {len(names)}")
    for name in names:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", name):
            raise InputError(f"{place}: the name {name!r} must be a short lower_case identifier")
        if names.count(name) > 1:
            raise InputError(f"{place}: the name {name!r} is used twice")


def _check_members(place: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{place}: unknown name {name!r}; choose from {', '.join(known)}")
