"""The config of a file: its tier, then its changes, then the caller's, sized to fit its system."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from bdr_jax.core.config import LIMITS, Config, oracle_bounds
from bdr_jax.core.config.editing import rebuild
from bdr_jax.core.config.specs import STOPGAPS, BranchSpec
from bdr_jax.core.tables import MAX_TOTAL, Family
from bdr_jax.errors import InputError
from bdr_jax.files import within
from bdr_jax.limits import check_names
from bdr_jax.scenarios.files.models import ConfigFile, Entry
from bdr_jax.scenarios.files.system import System

_ROOM = 12  # For faults, unless a config has more. The shapes of stored runs depend on it.


class Allowance(NamedTuple):
    budget: int
    deadline: int


def changed_config(source: ConfigFile | Entry, knobs: Mapping[str, Any], **fixed: Any) -> Config:
    """Checked once, at the end, since the caller's knobs may mend what the file breaks."""
    with within("config."):
        return dataclasses.replace(Config.for_tier(source.tier), **_fields(source, knobs) | fixed)


def fitted_config(
    entry: Entry, system: System, knobs: Mapping[str, Any]
) -> tuple[Config, Allowance]:
    """A config of the system's sizes, and the budget and deadline that the entry asks for.

    A config must allow for its worst scenario, so its own two figures may be higher.
    """
    tier, size = Config.for_tier(entry.tier), len(system.components)
    with within("config."):
        fields = _fields(entry, knobs)
        asked = {name: fields.get(name, getattr(tier, name)) for name in Allowance._fields}
        allowance = Allowance(*(LIMITS[name].check(name, value) for name, value in asked.items()))
        for name, implied in {"num_components": size, "min_components": None}.items():
            if fields.get(name, implied) != implied:
                raise InputError(f"{name}: the scenario lists {size}; leave this field out")
    roomy = changed_config(entry, knobs, num_components=size, budget=MAX_TOTAL, deadline=MAX_TOTAL)
    changes: dict[str, Any] = {
        "max_undocumented_edges": max(roomy.max_undocumented_edges, system.num_undocumented_edges)
    }
    if roomy.edge_slots[0]:
        asked_slots = roomy.max_documented_edges or 1
        changes["max_documented_edges"] = max(asked_slots, system.num_documented_edges)
    if system.chains is None:
        changes |= _drawable_families(entry, system, roomy)
    else:
        least_chains = roomy.concurrent_faults if "concurrent_faults" in fields else 1
        changes |= _fault_sizes(system.chains, roomy, least_chains)
    with within("config."):
        roomy = roomy.replace(**changes)
        budget, deadline = map(max, allowance, oracle_bounds(roomy))
        return roomy.replace(budget=budget, deadline=deadline), allowance


def _fields(source: ConfigFile | Entry, knobs: Mapping[str, Any]) -> dict[str, Any]:
    tier = Config.for_tier(source.tier)
    fields: dict[str, Any] = {}
    for changes in (source.config, knobs):
        check_names(changes, LIMITS)
        had_stopgaps = fields.get("stopgaps", tier.stopgaps)
        for name, new in changes.items():
            fields[name] = rebuild(fields.get(name, getattr(tier, name)), new, name)
        if changes.get("stopgaps") is True:
            fields["branches"] = _switched(fields.get("branches", tier.branches), on=True)
        elif changes.get("stopgaps") is False and had_stopgaps and "branches" not in changes:
            fields["branches"] = _switched(fields.get("branches", tier.branches), on=False)
    return fields


def _switched(branches: Any, on: bool) -> Any:
    """As `Config.replace` leaves them, so that the caller can change or drop a file's stopgaps."""
    if not isinstance(branches, tuple) or not all(isinstance(b, BranchSpec) for b in branches):
        return branches  # The config will name what is wrong with them.
    if not on:
        return tuple(branch for branch in branches if branch.cures)
    return branches + STOPGAPS if all(branch.cures for branch in branches) else branches


def _fault_sizes(
    chains: list[list[tuple[int, int]]], config: Config, least_chains: int
) -> dict[str, int]:
    """Chains keep the config's length where they can, so that it does not give theirs away."""
    count, room = max(len(chains), least_chains), max(config.max_faults, _ROOM)
    length = max(min(config.chain_length, room // count), *map(len, chains))
    return {
        "concurrent_faults": count,
        "max_faults": count * length,
        "max_changes": max(config.max_changes, count * (length + config.neglect)),
    }


def _drawable_families(entry: Entry, system: System, config: Config) -> dict[str, Any]:
    """Drops each family that has no site on this graph."""
    obstacles = {}
    if not system.widening_sites():
        obstacles[Family.DEPENDENCY] = "no undocumented dependency can widen the reach of a fault"
    if not any(system.documented):
        obstacles[Family.CASCADE] = "no component has a documented dependant"
    for family, obstacle in obstacles.items():
        if entry.scenario_family == family.label:
            raise InputError(f"scenario_family: {family.label} cannot be drawn, since {obstacle}")
    weights = [0 if family in obstacles else config.family_weights[family] for family in Family]
    if not any(weights):
        reasons = " and ".join(obstacles.values())
        raise InputError(f"config.family_weights: none of these can be drawn, since {reasons}")
    mixed = 0 if obstacles else config.mixed_family_chance
    return {"family_weights": weights, "mixed_family_chance": mixed}
