"""Every knob of the game. Chances and error rates are whole percentages."""

import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any

from bdr_jax.core.config import specs
from bdr_jax.core.config.bounds import oracle_bounds as oracle_bounds
from bdr_jax.core.config.editing import rebuild
from bdr_jax.core.config.frontier import FRONTIER_FIELDS
from bdr_jax.core.config.specs import (
    Amount,
    BranchSpec,
    Percent,
    Range,
    SensorSpec,
    StrategySpec,
    SymptomProfile,
)
from bdr_jax.core.tables import (
    LIARS,
    MAX_AMOUNT,
    MAX_CHANGES,
    MAX_COMPONENTS,
    MAX_EDGES,
    MAX_TOTAL,
    WORD,
    Family,
    Mechanisms,
    Topology,
)
from bdr_jax.errors import InputError
from bdr_jax.limits import (
    Each,
    Flag,
    OneOf,
    Part,
    Real,
    Span,
    Whole,
    check_fields,
    check_names,
    limits_of,
)

_SLOT_BLOCK = 64  # A list of any other length is several times slower to write out.


def _weights(count: int, optional: int = 0) -> Each:
    return Each(Whole(0, MAX_AMOUNT), Whole(count - optional, count))


def _up_to(most: int, kind: type) -> Each:
    return Each(Part(kind), Whole(1, most))


@dataclass(frozen=True, kw_only=True)
class Config:
    """A distribution of scenarios and the weights of the reward. The defaults are `hard`.

    A config checks itself when it is made, and raises `InputError` with the field's name unless
    the Oracle can win every scenario that it describes. `docs/config.md` explains each field.
    """

    # These, the active sensors and the numbers of branches, strategies and profiles set shapes.
    num_components: Annotated[int, Whole(4, MAX_COMPONENTS)] = 16
    min_components: Annotated[int | None, Whole(4, MAX_COMPONENTS)] = None
    max_documented_edges: Annotated[int | None, Whole(1, MAX_EDGES)] = None
    concurrent_faults: Annotated[int, Whole(1, 4)] = 1
    max_faults: Annotated[int, Whole(1, 16)] = 3
    max_undocumented_edges: Annotated[int, Whole(0, 128)] = 1
    max_changes: Annotated[int, Whole(1, MAX_CHANGES)] = 6

    budget: Annotated[int, Whole(1, MAX_TOTAL)] = 90
    deadline: Annotated[int, Whole(1, MAX_TOTAL)] = 58

    family_weights: Annotated[tuple[int, ...], _weights(len(Family))] = (1, 1, 1)
    mixed_family_chance: Percent = 0
    topology_weights: Annotated[tuple[int, ...], _weights(len(Topology), 1)] = (1, 1, 1, 1, 1)
    topology_width: Annotated[Range, Span(Whole(2, 16))] = (2, 4)
    extra_edge_chance: Percent = 10
    cycle_chance: Percent = 0
    undocumented_edge_chance: Percent = 50
    second_fault_chance: Percent = 70
    further_fault_chance: Percent = 20
    tolerance_hint: Annotated[Range, Span(Whole(0, 100))] = (3, 11)
    tolerance_noise: Annotated[int, Whole(0, 5)] = 1

    sensors: Annotated[SensorSpec, Part(SensorSpec)] = specs.SENSOR_DEFAULTS
    symptom_profiles: Annotated[tuple[SymptomProfile, ...], _up_to(32, SymptomProfile)] = (
        specs.SYMPTOM_PROFILES
    )
    branches: Annotated[tuple[BranchSpec, ...], _up_to(12, BranchSpec)] = specs.BRANCHES
    strategies: Annotated[tuple[StrategySpec, ...], _up_to(5, StrategySpec)] = specs.STRATEGIES

    surcharge: Amount = 5
    recovery_base: Amount = 3
    damage_price: Amount = 1
    spill_penalty: Amount = 14

    # Each switch sets shapes too. The fields below it count only while it is on.
    order: Annotated[bool, Flag()] = False
    order_depth: Annotated[Range, Span(Whole(1, 4))] = (2, 3)
    surge_penalty: Amount = 25
    traits: Annotated[bool, Flag()] = False
    trait_chance: Percent = 100
    second_trait_chance: Percent = 0
    trait_risk: Amount = 5
    stopgaps: Annotated[bool, Flag()] = False
    neglect: Annotated[bool, Flag()] = False
    fuse: Annotated[Range, Span(Whole(1, MAX_AMOUNT))] = (30, 50)
    seed_penalty: Amount = 10

    cost_weight: Annotated[float, Real(0.3)] = 0.3
    tick_weight: Annotated[float, Real(0.5)] = 0.1
    invalid_weight: Annotated[float, Real(0.5)] = 0.3

    like_tier: Annotated[str | None, OneOf(("easy", "medium", "hard", "very_hard"), "tier")] = None

    def __post_init__(self) -> None:
        check_fields(self)
        if self.stopgaps and all(branch.cures for branch in self.branches):
            branches = LIMITS["branches"].check("branches", self.branches + specs.STOPGAPS)
            object.__setattr__(self, "branches", branches)
        _check_consistent(self)
        for field, needed in zip(("budget", "deadline"), oracle_bounds(self), strict=True):
            if getattr(self, field) < needed:
                raise InputError(
                    f"{field}: {getattr(self, field)} cannot solve every scenario; "
                    f"the Oracle may need {needed}"
                )

    @property
    def chain_length(self) -> int:
        """The most faults that follow one another from one first fault."""
        return self.max_faults // self.concurrent_faults

    @property
    def mechanisms(self) -> Mechanisms:
        return Mechanisms(self.order, self.traits, self.stopgaps, self.neglect)

    @property
    def max_seeds(self) -> int:
        """The most faults that neglect can add: one for each chain."""
        return self.concurrent_faults * self.neglect

    @property
    def riskable_strategies(self) -> tuple[str, ...]:
        """Those that a trait can make riskier. It spares the safest, so a safe cure remains."""
        safest = min(self.strategies, key=lambda strategy: strategy.risk[1])
        return tuple(each.name for each in self.strategies if self.traits and each is not safest)

    @property
    def possible_traits(self) -> int:
        """A set, with a bit for each of `LIARS` and then one for each strategy."""
        lies = [row in self.sensors.in_use.readings for row in LIARS]
        risks = [strategy.name in self.riskable_strategies for strategy in self.strategies]
        return sum(is_possible << bit for bit, is_possible in enumerate(lies + risks))

    @property
    def edge_slots(self) -> tuple[int, int]:
        """Of a scenario's lists of documented and undocumented edges; 0 where it has tables."""
        if self.num_components <= WORD:
            return 0, 0
        # Enough for the `shifted` split too, whose layers are 3 wider and have more extra edges.
        layered = self.topology_weights[Topology.LAYERED] > 0
        each = 2 + (self.topology_width[1] + 3) / 2 if layered else 2.5
        documented = self.max_documented_edges or min(int(each * self.num_components), MAX_EDGES)
        return -(-documented // _SLOT_BLOCK) * _SLOT_BLOCK, max(self.max_undocumented_edges, 1)

    @staticmethod
    def for_tier(tier: str) -> "Config":
        if not isinstance(tier, str) or tier.lower() not in TIERS:
            raise InputError(f"tier: unknown tier {tier!r}; choose from {', '.join(TIERS)}")
        return TIERS[tier.lower()]

    def replace(self, **changes: Any) -> "Config":
        """A checked copy with some fields changed.

        Lists serve as tuples, and a dict changes part of a nested field:
        `replace(sensors={"probe_price": 5}, branches={"rollback": {"cost": [2, 3]}})`.
        """
        check_names(changes, LIMITS)
        fields = {name: rebuild(getattr(self, name), new, name) for name, new in changes.items()}
        keeps_list = isinstance(changes.get("branches", {}), dict)
        if self.stopgaps and not fields.get("stopgaps", True) and keeps_list:
            fields["branches"] = tuple(b for b in fields.get("branches", self.branches) if b.cures)
        return dataclasses.replace(self, **fields)

    def to_dict(self) -> dict[str, Any]:
        """Plain data that `replace` reads back."""
        return dataclasses.asdict(self)


LIMITS = limits_of(Config)  # By field. Scenario files and trajectories keep the same ones.


def _check_consistent(config: Config) -> None:
    """What no single field's limit can tell."""
    weights = {
        "family_weights": config.family_weights,
        "topology_weights": config.topology_weights,
        "symptom_profiles": [profile.weight for profile in config.symptom_profiles],
    }
    for place, values in weights.items():
        if not 1 <= sum(values) <= MAX_AMOUNT:
            raise InputError(f"{place}: expected weights with a sum from 1 to {MAX_AMOUNT}")
    if (config.min_components or 0) > config.num_components:
        raise InputError("min_components: must be at most num_components")
    if config.max_faults % config.concurrent_faults:
        raise InputError("max_faults: must be a multiple of concurrent_faults")
    if config.max_changes < config.max_faults:
        raise InputError("max_changes: must be at least max_faults, since a change cures one")
    if config.max_changes < config.max_faults + config.max_seeds:
        raise InputError(
            f"max_changes: must be at least {config.max_faults + config.max_seeds}, since neglect "
            "can add a fault for each of concurrent_faults"
        )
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
    strategies = Each(OneOf(tuple(strategy.name for strategy in config.strategies)))
    for branch in config.branches:
        strategies.check(f"branches.{branch.name}.strategies", branch.strategies)
    _check_sensors(config)
    if config.tick_weight + config.invalid_weight >= 0.5:
        raise InputError("invalid_weight: with tick_weight it must stay below 0.5")


def _check_sensors(config: Config) -> None:
    active = config.sensors.in_use
    readings = {sensor.reading for sensor in active.evidence.values()}
    choices: tuple[BranchSpec | StrategySpec, ...] = (*config.branches, *config.strategies)
    for choice in choices:
        for lacking in sorted(set(choice.requires) - readings):
            raise InputError(
                f"sensors.active: {choice.name} requires {lacking}, whose sensor is left out; "
                "add the sensor, or change that `requires`"
            )
    if config.order and "probe" not in active:
        raise InputError(
            "sensors.active: without probe, no surge could be prevented; add the sensor, or switch "
            "order off"
        )
    if config.max_undocumented_edges and "dependency" not in active:
        raise InputError(
            "sensors.active: without dependency, a change can spill over an edge that nobody could "
            "find; add the sensor, or set max_undocumented_edges to 0"
        )


CLASSIC_TIERS = {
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
FRONTIER_TIERS = {name: Config().replace(**fields) for name, fields in FRONTIER_FIELDS.items()}
TIERS = CLASSIC_TIERS | FRONTIER_TIERS


def tier_name(config: Config) -> str:
    return next((name for name, tier in TIERS.items() if tier == config), "custom")


def nearest_tier(config: Config, classic: bool = False) -> str:
    """That whose policies and training preset suit the config: by default, the nearest in size.

    With any mechanism on, it is a frontier tier, unless it has to be `classic`.
    """
    if any(config.mechanisms) and not classic:
        return _nearest_in_size(config, FRONTIER_TIERS)
    if config.like_tier is not None:
        return config.like_tier
    if config.num_components > WORD:
        return "hard" if config.concurrent_faults == 1 else "very_hard"
    return _nearest_in_size(config, CLASSIC_TIERS)


def _nearest_in_size(config: Config, tiers: dict[str, Config]) -> str:
    return min(tiers, key=lambda name: abs(tiers[name].num_components - config.num_components))
