"""How the `shifted` and `hidden` splits differ from `train`: one axis at a time, and then all."""

import dataclasses
from collections.abc import Callable
from typing import Any

from bdr_jax.core.config import Config, oracle_bounds
from bdr_jax.core.config.specs import Range
from bdr_jax.core.tables import MAX_AMOUNT, MAX_TOTAL


def _moved(bounds: Range, low: int, high: int, least: int = 0) -> Range:
    lowest, highest = (
        min(max(bound, least), MAX_AMOUNT) for bound in (bounds[0] + low, bounds[1] + high)
    )
    return lowest, highest


def _family(config: Config) -> dict[str, Any]:
    """Scenarios with the traits of two or three families."""
    has_room = config.chain_length > 1 and config.max_undocumented_edges > 0
    return {"mixed_family_chance": max(config.mixed_family_chance, 40) if has_room else 0}


def _topology(config: Config) -> dict[str, Any]:
    widest = config.topology_width[1]
    return {"topology_width": (min(widest + 1, 16), min(widest + 3, 16))}


def _dependencies(config: Config) -> dict[str, Any]:
    denser = min(config.extra_edge_chance + 40, 100)
    return {"extra_edge_chance": denser, "undocumented_edge_chance": 100}


def _symptoms(config: Config) -> dict[str, Any]:
    """Every profile gains a noisy neighbour and misses more."""
    profiles = tuple(
        dataclasses.replace(p, missed_alarm=min(p.missed_alarm + 10, 100), neighbour_alarm=90)
        for p in config.symptom_profiles
    )
    return {"symptom_profiles": profiles}


def _costs(config: Config) -> dict[str, Any]:
    """Narrow branches get dearer and broad ones cheaper; strategies differ less in cost."""
    branches = tuple(
        dataclasses.replace(b, cost=_moved(b.cost, 2, 2))
        if len(b.cures) == 1
        else dataclasses.replace(b, cost=_moved(b.cost, -3, -3), risk=_moved(b.risk, -1, 0))
        for b in config.branches
    )
    strategies = tuple(
        dataclasses.replace(
            s, cost=(s.cost[0] // 2 + 2, s.cost[1] // 2 + 2), risk=_moved(s.risk, 0, s.risk[1] // 3)
        )
        for s in config.strategies
    )
    return {"branches": branches, "strategies": strategies}


def _delays(config: Config) -> dict[str, Any]:
    """Any branch may take less time than ever, or as long as the slowest change of all."""
    added = [
        max((s.delay for s in config.strategies if s.name in b.strategies), default=0)
        for b in config.branches
    ]
    slowest = max(b.delay[1] + extra for b, extra in zip(config.branches, added, strict=True))
    wider = (
        dataclasses.replace(b, delay=_moved((b.delay[0], slowest), -3, -extra, least=1))
        for b, extra in zip(config.branches, added, strict=True)
    )
    return {"branches": tuple(wider)}


_SHIFTS: dict[str, Callable[[Config], dict[str, Any]]] = {
    "family": _family,
    "topology": _topology,
    "dependencies": _dependencies,
    "symptoms": _symptoms,
    "costs": _costs,
    "delays": _delays,
}
SHIFT_AXES = (*_SHIFTS, "all")


def shifted_config(config: Config, axis: str) -> Config:
    """The budget and the deadline rise only if the Oracle could otherwise fall short."""
    shifted = config.replace(budget=MAX_TOTAL, deadline=MAX_TOTAL)
    if slots := config.edge_slots[0]:  # Its scenarios are played in the config's own arrays.
        shifted = shifted.replace(max_documented_edges=slots)
    for name, shift in _SHIFTS.items():
        if axis in (name, "all"):
            shifted = shifted.replace(**shift(shifted))
    budget, deadline = oracle_bounds(shifted)
    return shifted.replace(
        budget=max(budget, config.budget), deadline=max(deadline, config.deadline)
    )
