"""Every knob of the game. Chances and error rates are whole percentages."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from bdr_jax.core.config.checks import check_config, check_field_names
from bdr_jax.core.config.specs import (
    BRANCHES,
    SENSORS,
    STRATEGIES,
    SYMPTOM_PROFILES,
    BranchSpec,
    Range,
    SensorSpec,
    StrategySpec,
    SymptomProfile,
    rebuild,
)
from bdr_jax.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Config:
    """A distribution of scenarios and the weights of the reward. The defaults are `hard`.

    A config checks itself when it is made, and raises `InputError` with the field's name unless
    the Oracle can win every scenario that it describes. `docs/config.md` explains each field.
    """

    # Sizes: these and the numbers of branches, strategies and profiles set array shapes.
    num_components: int = 16
    concurrent_faults: int = 1
    max_faults: int = 3
    max_undocumented_edges: int = 1
    max_changes: int = 6

    budget: int = 90
    deadline: int = 58

    family_weights: tuple[int, ...] = (1, 1, 1)
    mixed_family_chance: int = 0
    topology_weights: tuple[int, ...] = (1, 1, 1, 1, 1)
    topology_width: Range = (2, 4)
    extra_edge_chance: int = 10
    undocumented_edge_chance: int = 50
    second_fault_chance: int = 70
    further_fault_chance: int = 20
    tolerance_hint: Range = (3, 11)
    tolerance_noise: int = 1

    sensors: SensorSpec = SENSORS
    symptom_profiles: tuple[SymptomProfile, ...] = SYMPTOM_PROFILES
    branches: tuple[BranchSpec, ...] = BRANCHES
    strategies: tuple[StrategySpec, ...] = STRATEGIES

    surcharge: int = 5
    recovery_base: int = 3
    damage_price: int = 1
    spill_penalty: int = 14

    cost_weight: float = 0.3
    tick_weight: float = 0.1
    invalid_weight: float = 0.3

    def __post_init__(self) -> None:
        check_config(self)

    @property
    def chain_length(self) -> int:
        """The most faults that follow one another from one first fault."""
        return self.max_faults // self.concurrent_faults

    @staticmethod
    def for_tier(tier: str) -> Config:
        if not isinstance(tier, str) or tier.lower() not in TIERS:
            raise InputError(f"tier: unknown tier {tier!r}; choose from {', '.join(TIERS)}")
        return TIERS[tier.lower()]

    def replace(self, **changes: Any) -> Config:
        """A checked copy with some fields changed.

        Lists serve as tuples, and a dict changes part of a nested field:
        `replace(sensors={"probe_price": 5}, branches={"rollback": {"cost": [2, 3]}})`.
        """
        check_field_names(Config, changes, "")
        fields = {name: rebuild(getattr(self, name), new, name) for name, new in changes.items()}
        return dataclasses.replace(self, **fields)

    def to_dict(self) -> dict[str, Any]:
        """Plain data that `replace` reads back."""
        return dataclasses.asdict(self)


TIERS = {
    "easy": Config(num_components=6, max_faults=2, budget=100, deadline=64),
    "medium": Config(num_components=12, max_faults=2, budget=92, deadline=64),
    "hard": Config(),
    "very_hard": Config(
        num_components=32,
        concurrent_faults=2,
        max_faults=4,
        max_undocumented_edges=3,
        max_changes=8,
        budget=180,
        deadline=110,
    ),
}


def tier_name(config: Config) -> str:
    return next((name for name, tier in TIERS.items() if tier == config), "custom")


def nearest_tier(config: Config) -> str:
    """By the number of components."""
    return min(TIERS, key=lambda name: abs(TIERS[name].num_components - config.num_components))
