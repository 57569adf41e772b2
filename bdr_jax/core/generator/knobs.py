"""A config as arrays, so that a new value of a knob never recompiles the generator."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core.config import Config
from bdr_jax.core.ops import bits
from bdr_jax.core.scenario import Terms
from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.tables import MAX_DRAWN_EDGES, Kind


class Knobs(struct.PyTreeNode):
    """What the generator reads. A last axis of 2 holds a lowest and a highest value."""

    num_components: int = struct.field(pytree_node=False)
    num_chains: int = struct.field(pytree_node=False)
    chain_length: int = struct.field(pytree_node=False)
    max_undocumented_edges: int = struct.field(pytree_node=False)
    edge_slots: tuple[int, int] = struct.field(pytree_node=False)

    # Each is None where it is off, and then costs nothing.
    min_components: Array | None  # []
    cycle_chance: Array | None  # []
    own_edges: Array | None  # []: `max_undocumented_edges` before the system joined a fleet
    order_depth: Array | None  # [2]
    trait_chances: Array | None  # [2]: of a class's first trait, and of its second
    possible_traits: Array | None  # uint32[]: the config's

    terms: Terms  # With the generator's draws still to be filled in.
    vague_sensor_error: Array  # [R]
    vague_probe_kind_error: Array  # []
    branch_cost: Array  # [B, 2]
    branch_risk: Array  # [B, 2]
    strategy_cost: Array  # [S, 2]
    strategy_risk: Array  # [S, 2]
    profile_weights: Array  # [P]
    profile_rates: Array  # [P, 3]: missed, false and neighbour alarms

    # From here on, each is the config's field of that name.
    family_weights: Array  # [3]
    mixed_family_chance: Array  # []
    topology_weights: Array  # [5], or [6] with `services`
    topology_width: Array  # [2]
    extra_edge_chance: Array  # []
    undocumented_edge_chance: Array  # []
    second_fault_chance: Array  # []
    further_fault_chance: Array  # []
    tolerance_hint: Array  # [2]
    tolerance_noise: Array  # []


def _ints(values: Any) -> Array:
    return jnp.asarray(np.asarray(values, np.int32))


def _sets(groups: Iterable[Sequence[str]], names: Sequence[str]) -> Array:
    masks = [sum(1 << names.index(name) for name in set(group)) for group in groups]
    return jnp.asarray(np.asarray(masks, np.uint32))


def knobs_of(config: Config) -> Knobs:
    sensors, profiles = config.sensors, config.symptom_profiles
    names = list(Knobs.__dataclass_fields__)
    as_in_config = names[names.index("family_weights") :]
    trait_chances = config.trait_chance, config.second_trait_chance
    return Knobs(
        num_components=config.num_components,
        num_chains=config.concurrent_faults,
        chain_length=config.chain_length,
        max_undocumented_edges=min(config.max_undocumented_edges, MAX_DRAWN_EDGES),
        edge_slots=config.edge_slots,
        min_components=_ints(config.min_components) if config.min_components else None,
        cycle_chance=_ints(config.cycle_chance) if config.cycle_chance else None,
        own_edges=None,
        order_depth=_ints(config.order_depth) if config.order else None,
        trait_chances=_ints(trait_chances) if config.traits else None,
        possible_traits=jnp.asarray(np.uint32(config.possible_traits)) if config.traits else None,
        terms=_fixed_terms(config),
        vague_sensor_error=_ints(sensors.errors(vague=True)),
        vague_probe_kind_error=_ints(sensors.vague_probe_kind_error),
        branch_cost=_ints([branch.cost for branch in config.branches]),
        branch_risk=_ints([branch.risk for branch in config.branches]),
        strategy_cost=_ints([strategy.cost for strategy in config.strategies]),
        strategy_risk=_ints([strategy.risk for strategy in config.strategies]),
        profile_weights=_ints([profile.weight for profile in profiles]),
        profile_rates=_ints([(p.missed_alarm, p.false_alarm, p.neighbour_alarm) for p in profiles]),
        **{name: _ints(getattr(config, name)) for name in as_in_config},
    )


def _mechanism_terms(config: Config) -> dict[str, Any]:
    terms: dict[str, Any] = {}
    if config.order:
        terms |= {"surge_penalty": _ints(config.surge_penalty)}
    if config.traits:
        terms |= {"trait_risk": _ints(config.trait_risk)}
    if config.stopgaps:
        terms |= {"stopgaps": jnp.asarray(bits.constant([not b.cures for b in config.branches]))}
    if config.neglect:
        terms |= dict(zip(("min_fuse", "max_fuse"), map(_ints, config.fuse), strict=True))
        terms |= {"seed_penalty": _ints(config.seed_penalty)}
    return terms


def _fixed_terms(config: Config) -> Terms:
    sensors, branches, strategies = config.sensors, config.branches, config.strategies
    readings = [sensor.reading for sensor in SENSORS]
    return Terms(
        sensors=sensors.in_use,
        budget=_ints(config.budget),
        deadline=_ints(config.deadline),
        sensor_price=_ints(sensors.prices),
        sensor_error=_ints(sensors.errors(vague=False)),
        probe_kind_error=_ints(sensors.probe_kind_error),
        false_alarm=_ints(0),
        neighbour_alarm=_ints(0),
        vague_kind=jnp.asarray(np.False_),
        branch_cures=_sets((branch.cures for branch in branches), Kind.labels()),
        branch_requires=_sets((branch.requires for branch in branches), readings),
        branch_strategies=_sets(
            (branch.strategies for branch in branches), [strategy.name for strategy in strategies]
        ),
        branch_cost=_ints([0] * len(branches)),
        branch_risk=_ints([0] * len(branches)),
        branch_min_delay=_ints([branch.delay[0] for branch in branches]),
        branch_max_delay=_ints([branch.delay[1] for branch in branches]),
        branch_wide_spill=jnp.asarray(np.array([branch.wide_spill for branch in branches])),
        branch_recovery=_ints([branch.recovery for branch in branches]),
        strategy_requires=_sets((strategy.requires for strategy in strategies), readings),
        strategy_cost=_ints([0] * len(strategies)),
        strategy_risk=_ints([0] * len(strategies)),
        strategy_delay=_ints([strategy.delay for strategy in strategies]),
        strategy_recovery=_ints([strategy.recovery for strategy in strategies]),
        surcharge=_ints(config.surcharge),
        recovery_base=_ints(config.recovery_base),
        damage_price=_ints(config.damage_price),
        spill_penalty=_ints(config.spill_penalty),
        **_mechanism_terms(config),
    )
