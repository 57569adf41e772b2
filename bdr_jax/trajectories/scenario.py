"""A scenario as nested lists, and back."""

import dataclasses
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from bdr_jax.core.scenario import Hidden, Labels, Public, Scenario, Terms
from bdr_jax.core.tables import NONE, Family, Kind, Topology
from bdr_jax.errors import InputError
from bdr_jax.reference.world import members
from bdr_jax.trajectories.checks import (
    MAX_TICKS,
    Check,
    flag,
    list_of,
    object_of,
    whole,
)
from bdr_jax.trajectories.environment import StoredEnv

MAX_CHAINS = 4
_MAX_CHAIN_LENGTH = 12
_MAX_AMOUNT = 10_000
_DTYPES: dict[str, type] = {
    "dependants": np.uint32,
    "undocumented": np.uint32,
    "chance": np.uint32,
    "branch_cures": np.uint32,
    "branch_requires": np.uint32,
    "branch_strategies": np.uint32,
    "strategy_requires": np.uint32,
    "vague_kind": np.bool_,
    "branch_wide_spill": np.bool_,
}


def scenario_to_dict(part: Any) -> Any:
    if dataclasses.is_dataclass(part):
        return {name: scenario_to_dict(value) for name, value in vars(part).items()}
    return np.asarray(part).tolist()


def scenario_from_dict(data: Any, environment: StoredEnv) -> Scenario:
    """With NumPy arrays as leaves. The environment's names give the sizes."""
    _layout(environment)(data, "scenario")
    public, hidden = dict(data["public"]), data["hidden"]
    terms = public.pop("terms")
    _check_graph(public["dependants"], hidden["undocumented"])
    _check_chains(hidden["fault_site"], hidden["fault_kind"])
    _check_delays(terms["branch_min_delay"], terms["branch_max_delay"])
    return Scenario(
        public=Public(**_arrays(public), terms=Terms(**_arrays(terms))),
        hidden=Hidden(**_arrays(hidden)),
        labels=Labels(**_arrays(data["labels"])),
    )


def _arrays(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: np.array(value, _DTYPES.get(name, np.int32)) for name, value in fields.items()}


def _layout(environment: StoredEnv) -> Check:
    components = len(environment.component_names)
    graph = list_of(_set_of(components), components)
    tolerances = list_of(whole(-_MAX_AMOUNT, _MAX_AMOUNT), components)

    def chains(choices: int) -> Check:
        return list_of(list_of(whole(NONE, choices - 1), 1, _MAX_CHAIN_LENGTH), 1, MAX_CHAINS)

    terms = _terms_layout(len(environment.branch_names), len(environment.strategy_names))
    public = {"dependants": graph, "tolerance_hint": tolerances, "terms": terms}
    hidden = {
        "undocumented": graph,
        "fault_site": chains(components),
        "fault_kind": chains(len(Kind)),
        "tolerance": tolerances,
        "chance": list_of(_set_of(32), 2),
    }
    labels = {
        "family": whole(NONE, len(Family) - 1),
        "topology": whole(NONE, len(Topology) - 1),
        "symptom_profile": whole(NONE, _MAX_AMOUNT),
    }
    return object_of(
        {"public": object_of(public), "hidden": object_of(hidden), "labels": object_of(labels)}
    )


def _terms_layout(branches: int, strategies: int) -> Check:
    amount, percent, evidence = whole(0, _MAX_AMOUNT), whole(0, 100), _set_of(6)
    return object_of(
        {
            "budget": whole(1, _MAX_AMOUNT),
            "deadline": whole(1, MAX_TICKS),
            "sensor_price": list_of(amount, 7),
            "sensor_error": list_of(percent, 7),
            "probe_kind_error": percent,
            "false_alarm": percent,
            "neighbour_alarm": percent,
            "vague_kind": flag,
            "branch_cures": list_of(_set_of(len(Kind)), branches),
            "branch_requires": list_of(evidence, branches),
            "branch_strategies": list_of(_set_of(strategies), branches),
            "branch_cost": list_of(amount, branches),
            "branch_risk": list_of(amount, branches),
            "branch_min_delay": list_of(amount, branches),
            "branch_max_delay": list_of(amount, branches),
            "branch_wide_spill": list_of(flag, branches),
            "branch_recovery": list_of(amount, branches),
            "strategy_requires": list_of(evidence, strategies),
            "strategy_cost": list_of(amount, strategies),
            "strategy_risk": list_of(amount, strategies),
            "strategy_delay": list_of(amount, strategies),
            "strategy_recovery": list_of(amount, strategies),
            "surcharge": amount,
            "recovery_base": amount,
            "damage_price": amount,
            "spill_penalty": amount,
        }
    )


def _set_of(size: int) -> Check:
    return whole(0, 2**size - 1)


def _check_graph(documented: list[int], undocumented: list[int]) -> None:
    true_graph = {}
    for c, (known, unknown) in enumerate(zip(documented, undocumented, strict=True)):
        if min(members(known), default=c + 1) <= c:
            raise InputError(
                f"scenario.public.dependants[{c}]: a documented edge must run to a higher "
                "number, so that there is no cycle"
            )
        if known & unknown:
            raise InputError(f"scenario.hidden.undocumented[{c}]: it repeats a documented edge")
        true_graph[c] = members(known | unknown)
    try:
        TopologicalSorter(true_graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(map(str, reversed(error.args[1])))
        raise InputError(f"scenario.hidden.undocumented: it closes the cycle {cycle}") from None


def _check_chains(sites: list[list[int]], kinds: list[list[int]]) -> None:
    for k, chain in enumerate(sites):
        place = f"scenario.hidden.fault_site[{k}]"
        if len(chain) != len(sites[0]):
            raise InputError(f"{place}: expected a list of {len(sites[0])}, like the first chain")
        if NONE in chain and set(chain[chain.index(NONE) :]) != {NONE}:
            raise InputError(f"{place}: a fault follows the -1 that ends the chain")

    def gaps(chains: list[list[int]]) -> list[list[bool]]:
        return [[value == NONE for value in chain] for chain in chains]

    if gaps(kinds) != gaps(sites):
        raise InputError("scenario.hidden.fault_kind: expected the shape and the -1s of fault_site")


def _check_delays(shortest: list[int], longest: list[int]) -> None:
    for b, (low, high) in enumerate(zip(shortest, longest, strict=True)):
        if high < low:
            raise InputError(
                f"scenario.public.terms.branch_max_delay[{b}]: {high} is below the minimum, {low}"
            )
