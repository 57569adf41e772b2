"""A scenario as plain data: lists, sets and integers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bdr_jax.core.tables import DOCUMENTED, NONE

if TYPE_CHECKING:
    from bdr_jax.core.scenario import Scenario


class Fault(NamedTuple):
    site: int
    kind: int


@dataclass
class Branch:
    cures: set[int]
    requires: set[int]
    strategies: set[int]
    cost: int
    risk: int
    min_delay: int
    max_delay: int
    wide_spill: bool
    recovery: int


@dataclass
class Strategy:
    requires: set[int]
    cost: int
    risk: int
    delay: int
    recovery: int


def members(bits: int) -> set[int]:
    """The set that a `uint32` stands for."""
    found = set()
    while bits > 0:
        highest = bits.bit_length() - 1
        found.add(highest)
        bits -= 1 << highest
    return found


def to_bits(items: Iterable[int]) -> int:
    """The integer with a bit for each member."""
    return sum(1 << member for member in items)


class World:
    """All that stays fixed in an episode, from both halves of one scenario."""

    def __init__(self, scenario: Scenario) -> None:
        public, hidden = scenario.public, scenario.hidden

        # Arrays have room for `size` components. Those that the system lacks are padding.
        self.size = len(public.tolerance_hint)
        self.components = range(_plain(public.terms.num_components) or self.size)
        self.documented = _dependants(public.dependants, self.size)
        self.undocumented = _dependants(hidden.undocumented, self.size)
        self.tolerance_hint: list[int] = _plain(public.tolerance_hint)
        self.tolerance: list[int] = _plain(hidden.tolerance)
        self.chance: list[int] = _plain(hidden.chance)

        self.fault_site: list[list[int]] = _plain(hidden.fault_site)
        self.fault_kind: list[list[int]] = _plain(hidden.fault_kind)
        self.chains = [
            [Fault(site, kind) for site, kind in zip(sites, kinds, strict=True) if site != NONE]
            for sites, kinds in zip(self.fault_site, self.fault_kind, strict=True)
        ]

        self.sensors = public.terms.sensors
        given = {name: x for name, x in vars(public.terms).items() if x is not None}
        terms = {name: _plain(x) for name, x in given.items() if name != "sensors"}
        self.terms = terms
        self.budget: int = terms["budget"]
        self.deadline: int = terms["deadline"]
        self.sensor_price: list[int] = terms["sensor_price"]
        self.sensor_error: list[int] = terms["sensor_error"]
        self.probe_kind_error: int = terms["probe_kind_error"]
        self.false_alarm: int = terms["false_alarm"]
        self.neighbour_alarm: int = terms["neighbour_alarm"]
        self.surcharge: int = terms["surcharge"]
        self.recovery_base: int = terms["recovery_base"]
        self.damage_price: int = terms["damage_price"]
        self.spill_penalty: int = terms["spill_penalty"]
        self.branches: list[Branch] = [
            _choice(Branch, "branch_", terms, b) for b in range(len(terms["branch_cost"]))
        ]
        self.strategies: list[Strategy] = [
            _choice(Strategy, "strategy_", terms, s) for s in range(len(terms["strategy_cost"]))
        ]

        self.mechanisms = public.terms.mechanisms
        self.surge_penalty: int = terms.get("surge_penalty", 0)
        self.component_class: list[int] = terms.get("component_class", [])
        self.trait_risk: int = terms.get("trait_risk", 0)
        self.lies: list[int] = _plain(hidden.lies) or []  # For each class, as bits.
        self.risky: list[int] = _plain(hidden.risky) or []
        self.stopgaps = members(terms.get("stopgaps", 0))
        self.fuse: tuple[int, int] = terms.get("min_fuse", 0), terms.get("max_fuse", 0)
        self.seed_penalty: int = terms.get("seed_penalty", 0)

        self._reach: dict[int, frozenset[int]] = {}

    def dependants(self, component: int) -> set[int]:
        """All that depend directly on a component in the true graph."""
        return self.documented[component] | self.undocumented[component]

    def reach(self, component: int) -> frozenset[int]:
        """A component with all that depend on it in the true graph, directly or not."""
        if component not in self._reach:
            found = {component}
            unvisited = [component]
            while unvisited:
                further = self.dependants(unvisited.pop()) - found
                found |= further
                unvisited += further
            self._reach[component] = frozenset(found)
        return self._reach[component]

    def buries(self, upper: int, lower: int) -> bool:
        """Whether a live fault at `upper` keeps one at `lower` from being sensed or cured."""
        is_upstream = lower in self.reach(upper) and upper not in self.reach(lower)
        return self.mechanisms.order and is_upstream

    def lying_rows(self, component: int) -> set[int]:
        """The rows of the ledger whose answers about a component are inverted."""
        return members(self.lies[self.component_class[component]]) if self.lies else set()

    def risk(self, component: int, branch: int, strategy: int) -> int:
        risky = members(self.risky[self.component_class[component]]) if self.risky else set()
        by_trait = self.trait_risk if strategy in risky else 0
        return self.branches[branch].risk + self.strategies[strategy].risk + by_trait

    def stored(self, components: Iterable[int]) -> int | list[int]:
        """A set of components as the JAX core stores it: one word, or a list of them."""
        whole = to_bits(components)
        words = [whole >> start & 2**32 - 1 for start in range(0, self.size, 32)]
        return words if self.size > 32 else whole

    @cached_property
    def reach_bits(self) -> np.ndarray:
        return np.array([self.stored(self.reach(component)) for component in range(self.size)])

    @cached_property
    def documented_cells(self) -> np.ndarray:
        """int8[N, N]: the observed graph before anything is inspected."""
        cells = np.zeros((self.size, self.size), np.int8)
        for component, dependants in enumerate(self.documented):
            cells[component, list(dependants)] = DOCUMENTED
        return cells


def _dependants(graph: Any, size: int) -> list[set[int]]:
    """From a set for each component, or from a list of edges whose spare slots are loops."""
    if size <= 32:
        return [members(bits) for bits in _plain(graph)]
    found: list[set[int]] = [set() for _ in range(size)]
    for source, target in zip(_plain(graph.source), _plain(graph.target), strict=True):
        found[source] |= {target} - {source}
    return found


def _choice(kind: type, prefix: str, terms: dict[str, Any], index: int) -> Any:
    """A branch or a strategy, from its entry in each of the terms that start with `prefix`."""
    values = {field.name: terms[prefix + field.name][index] for field in fields(kind)}
    sets = {"cures", "requires", "strategies"} & values.keys()
    return kind(**values | {name: members(values[name]) for name in sets})


def _plain(leaf: Any) -> Any:
    return np.asarray(leaf).tolist()
