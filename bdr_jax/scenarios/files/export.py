"""Scenarios as plain data, in the full form that leaves nothing to a tier's defaults or a draw."""

import json
from collections.abc import Iterable
from typing import Any

import jax

from bdr_jax.core.config import Config
from bdr_jax.core.env import Env
from bdr_jax.core.scenario import Scenario, Terms
from bdr_jax.core.sources.systems import ScenarioEnv, seed_key
from bdr_jax.core.tables import NONE, ComponentClass, Family, Kind, Reading, Topology
from bdr_jax.reference.world import World, members
from bdr_jax.scenarios.files.building import generated_names
from bdr_jax.versions import RULES, SCENARIO_FILE, stored_config

_WIDTH = 100
_PUBLIC = ("name", "depends_on", "class", "tolerance_hint")  # Of a component.
_TERMS = {
    "order": ("surge_penalty",),
    "traits": ("trait_risk",),
    "neglect": ("fuse", "seed_penalty"),
}


def document(entries: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """It has no `generator_version`, since the generator has no part in a full entry."""
    versions = {"version": SCENARIO_FILE.current, "rules_version": RULES.current}
    return {**versions, "scenarios": list(entries)}


def full_entry(env: ScenarioEnv) -> dict[str, Any]:
    heading = {"scenario_id": env.scenario_id, "title": env.title, "description": env.description}
    return heading | _body(env.config, env.scenario, env.component_names)


def generated_entry(env: Env, seed: int, scenario_id: str) -> dict[str, Any]:
    """The entry for `env.generate(jax.random.key(seed))`."""
    heading = {"scenario_id": scenario_id, "title": "", "description": ""}
    return heading | _body(env.config, env.generate(seed_key(seed)), generated_names(env.config))


def to_text(value: Any) -> str:
    """JSON for people to edit: whatever fits on a line stays on one."""
    return _laid_out(value, indent=0, taken=0) + "\n"


def _body(config: Config, scenario: Scenario, names: tuple[str, ...]) -> dict[str, Any]:
    plain = jax.tree.map(lambda leaf: leaf.tolist(), jax.device_get(scenario))
    public, hidden, labels = plain.public, plain.hidden, plain.labels

    world = World(jax.device_get(scenario))

    def needs(dependants: list[set[int]], component: int) -> list[str]:
        return [names[other] for other in world.components if component in dependants[other]]

    components = []
    for index, name in enumerate(names[: len(world.components)]):
        component: dict[str, Any] = {"name": name, "depends_on": needs(world.documented, index)}
        if undocumented := needs(world.undocumented, index):
            component["undocumented_depends_on"] = undocumented
        component["tolerance"] = hidden.tolerance[index]
        component["tolerance_hint"] = public.tolerance_hint[index]
        if config.traits:
            component["class"] = ComponentClass(world.component_class[index]).label
        components.append(component)

    chains = []
    for sites, kinds in zip(hidden.fault_site, hidden.fault_kind, strict=True):
        faults = [
            {"site": names[site], "kind": Kind(kind).label}
            for site, kind in zip(sites, kinds, strict=True)
            if site != NONE
        ]
        if faults:
            chains.append({**faults[0], "follow_ups": faults[1:]})

    return {
        "scenario_family": Family(labels.family).label,
        "topology": None if labels.topology == NONE else Topology(labels.topology).label,
        "symptom_profile": config.symptom_profiles[labels.symptom_profile].name,
        "vague_kind": public.terms.vague_kind,
        "components": components,
        "faults": chains,
        **({"traits": _traits(config, world)} if config.traits else {}),
        "chance": hidden.chance,
        "config": _pinned_config(config, public.terms),
    }


def _traits(config: Config, world: World) -> dict[str, Any]:
    return {
        name: {
            "lies": [Reading(row).label for row in sorted(members(lies))],
            "risky": [config.strategies[s].name for s in sorted(members(risky))],
        }
        for name, lies, risky in zip(ComponentClass.labels(), world.lies, world.risky, strict=True)
    }


def _pinned_config(config: Config, terms: Terms) -> dict[str, Any]:
    """Each range of costs and risks shrinks to the value that the scenario drew from it."""
    fields = stored_config(config)
    for size in ("num_components", "min_components", "max_documented_edges"):
        del fields[size]  # The list of components says it, and may be edited.
    if config.mechanisms.names and config.max_documented_edges:
        fields["max_documented_edges"] = config.max_documented_edges  # It keeps the tier's shapes.
    for specs, costs, risks in (
        (fields["branches"], terms.branch_cost, terms.branch_risk),
        (fields["strategies"], terms.strategy_cost, terms.strategy_risk),
    ):
        for spec, cost, risk in zip(specs, costs, risks, strict=True):
            spec.update(cost=[cost, cost], risk=[risk, risk])
    return fields | {"budget": terms.budget, "deadline": terms.deadline}


def _laid_out(value: Any, indent: int, taken: int) -> str:
    """`taken` is the width of the key before the value on its line."""
    line = json.dumps(value)
    if not isinstance(value, dict | list) or not value or indent + taken + len(line) < _WIDTH:
        return line
    if isinstance(value, dict):
        parts, brackets = [(f"{json.dumps(key)}: ", item) for key, item in value.items()], "{}"
    else:
        parts, brackets = [("", item) for item in value], "[]"
    inner = indent + 2
    lines = (" " * inner + key + _laid_out(item, inner, len(key)) for key, item in parts)
    return brackets[0] + "\n" + ",\n".join(lines) + "\n" + " " * indent + brackets[1]


def public_and_hidden(env: ScenarioEnv) -> tuple[dict[str, Any], dict[str, Any]]:
    """`env.scenario` with names, split into what an agent sees and what it does not."""
    entry, terms = full_entry(env), jax.device_get(env.scenario.public.terms)
    config, components = entry["config"], entry["components"]
    public = {
        **{field: entry[field] for field in ("scenario_id", "title", "description")},
        "budget": config["budget"],
        "deadline": config["deadline"],
        "components": [
            {field: component[field] for field in _PUBLIC if field in component}
            for component in components
        ],
        "sensors": [
            {
                "name": verb.label,
                "price": int(terms.sensor_price[verb]),
                "error_percent": int(terms.sensor_error[verb]),
            }
            for verb in terms.sensors.by_verb
        ],
        "branches": [_as_drawn(branch) for branch in config["branches"]],
        "strategies": [_as_drawn(strategy) for strategy in config["strategies"]],
    }
    hidden = {
        "scenario_family": entry["scenario_family"],
        "faults": entry["faults"],
        "undocumented_depends_on": {
            component["name"]: component["undocumented_depends_on"]
            for component in components
            if "undocumented_depends_on" in component
        },
        "tolerance": {component["name"]: component["tolerance"] for component in components},
    }
    if names := env.config.mechanisms.names:
        public["mechanisms"] = {
            name: {field: config[field] for field in _TERMS.get(name, ())} for name in names
        }
    if "traits" in entry:
        hidden["traits"] = entry["traits"]
    return public, hidden


def _as_drawn(spec: dict[str, Any]) -> dict[str, Any]:
    return spec | {"cost": spec["cost"][0], "risk": spec["risk"][0]}
