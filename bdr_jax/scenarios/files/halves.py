"""A scenario as plain data with names, split into what an agent sees and what it does not."""

from typing import Any

import jax

from bdr_jax.core.sources.systems import ScenarioEnv
from bdr_jax.scenarios.files.export import full_entry


def halves(env: ScenarioEnv) -> tuple[dict[str, Any], dict[str, Any]]:
    """The public half and the hidden half of `env.scenario`."""
    entry, terms = full_entry(env), jax.device_get(env.scenario.public.terms)
    config, components = entry["config"], entry["components"]
    public = {
        **{field: entry[field] for field in ("scenario_id", "title", "description")},
        "budget": config["budget"],
        "deadline": config["deadline"],
        "components": [
            {field: component[field] for field in ("name", "depends_on", "tolerance_hint")}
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
    return public, hidden


def _as_drawn(spec: dict[str, Any]) -> dict[str, Any]:
    return spec | {"cost": spec["cost"][0], "risk": spec["risk"][0]}
