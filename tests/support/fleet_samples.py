"""One file with a wide system and a small one. Both have a cycle, and one has very long names."""

import functools
import tempfile
from pathlib import Path

import jax

import bdr_jax
from bdr_jax.reference import oracle
from bdr_jax.scenarios.lookup import batch_environments
from scenario_samples import write

LONG = "prod-eu-west-1-OrderFulfilmentStateMachine-lambdaStepPriceAdjustment_Lambda"
LONGEST = ".".join(["very-long-label"] * 16)[:253]
ODD = "search_AWS::ECS::Fargate (eu/west)"

_WORKERS = [f"notification-preferences-worker-{number:02}" for number in range(60)]
WIDE = {
    "db": [],
    "auth": ["db", "profiles"],
    "profiles": ["auth"],
    **{name: ["db", *["auth"] * (number % 2)] for number, name in enumerate(_WORKERS)},
    "gateway": _WORKERS[::7],
    LONG: ["gateway"],
    LONGEST: ["profiles"],
    ODD: ["db"],
    "cron": [],
}
SMALL = {"db": [], "api": ["db", "jobs"], "jobs": ["api"], "web": ["api"], "cron": []}

_FOLDER = tempfile.TemporaryDirectory()  # The tests share the systems, since loading compiles.


def _entry(scenario_id, needs, site):
    components = {name: {"name": name, "depends_on": others} for name, others in needs.items()}
    components["cron"]["undocumented_depends_on"] = [site]
    return {
        "scenario_id": scenario_id,
        "components": list(components.values()),
        "faults": [{"site": site, "kind": "bad_release"}],
    }


@functools.cache
def path():
    return write(Path(_FOLDER.name), _entry("small", SMALL, "api"), _entry("wide", WIDE, "auth"))


@functools.cache
def systems():
    """`small` and `wide` by themselves, and `padded`, which is `small` in the sizes of `wide`."""
    return bdr_jax.load_scenarios(path()) | {"padded": batch_environments(path())[0]}


@functools.cache
def scenario(name):
    return jax.device_get(systems()[name].scenario)


def won(name):
    """It reads the alarms, probes the last service, and then follows the Oracle."""
    env = systems()[name]
    first = ["inspect_system", f"probe_state({len(env.component_names) - 1})"]
    actions = [*map(env.action_names.index, first), *oracle.plan(env, scenario(name))]
    return bdr_jax.record(env, scenario(name), actions)
