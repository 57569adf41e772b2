"""How the `shifted` and `hidden` splits differ from `train`: one axis at a time, and then all."""

import dataclasses
from collections.abc import Callable
from typing import Any

from bdr_jax.core.config import Config, oracle_bounds
from bdr_jax.core.config.specs import Range
from bdr_jax.core.tables import MAX_AMOUNT, MAX_TOTAL, Topology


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


def _traits(config: Config) -> dict[str, Any]:
    """Every class has two traits, where training gives it one at most."""
    return {"trait_chance": 100, "second_trait_chance": 100}


def _order(config: Config) -> dict[str, Any]:
    """All the first faults lie in one stack."""
    return {"order_depth": (config.concurrent_faults, config.concurrent_faults)}


def _graphs(config: Config) -> dict[str, Any]:
    """Only the topologies that training never draws."""
    is_unseen = [weight == 0 for weight in _all_weights(config)]
    is_unseen[Topology.LAYERED] &= not config.edge_slots[0]  # Its edges would overflow the list.
    return {"topology_weights": tuple(map(int, is_unseen))} if any(is_unseen) else {}


def _all_weights(config: Config) -> tuple[int, ...]:
    return (*config.topology_weights, 0)[: len(Topology)]


_SHIFTS: dict[str, Callable[[Config], dict[str, Any]]] = {
    "family": _family,
    "topology": _topology,
    "dependencies": _dependencies,
    "symptoms": _symptoms,
    "costs": _costs,
    "delays": _delays,
}
SHIFT_AXES = (*_SHIFTS, "all")


_HELD_OUT: dict[str, Callable[[Config], dict[str, Any]]] = {
    "traits": _traits,
    "order": _order,
    "graphs": _graphs,
}


def shift_axes(config: Config) -> tuple[str, ...]:
    """With a mechanism on, the splits hold out structure instead of moving numbers."""
    if not config.mechanisms.names:
        return SHIFT_AXES
    return (*(axis for axis in _HELD_OUT if axis in (*config.mechanisms.names, "graphs")), "all")


def shifted_config(config: Config, axis: str) -> Config:
    """The budget and the deadline rise only if the Oracle could otherwise fall short."""
    shifted = config.replace(budget=MAX_TOTAL, deadline=MAX_TOTAL)
    if slots := config.edge_slots[0]:  # Its scenarios are played in the config's own arrays.
        shifted = shifted.replace(max_documented_edges=slots)
    if config.mechanisms.names:  # The axes share arrays, so all need as many weights.
        shifted = shifted.replace(topology_weights=_all_weights(config))
    for name in shift_axes(config)[:-1]:
        if axis in (name, "all"):
            shifted = shifted.replace(**(_SHIFTS | _HELD_OUT)[name](shifted))
    budget, deadline = oracle_bounds(shifted)
    return shifted.replace(
        budget=max(budget, config.budget), deadline=max(deadline, config.deadline)
    )
