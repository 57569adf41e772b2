"""What an episode keeps of its environment and its scenario, as plain data and back."""

import dataclasses
import json
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from bdr_jax.core.config import LIMITS
from bdr_jax.core.env import Env
from bdr_jax.core.fields import Field, Sizes, declared
from bdr_jax.core.ops.bits import WORD
from bdr_jax.core.scenario import Scenario, Terms
from bdr_jax.core.tables import ALL_SENSORS, DEFAULT_SENSORS, MAX_EDGES, ActiveSensors, Mechanisms
from bdr_jax.limits import SomeOf
from bdr_jax.versions import stored_config

# A scenario has each of these terms only with its mechanism.
_SIGNS = {
    "order": "surge_penalty",
    "traits": "trait_risk",
    "stopgaps": "stopgaps",
    "neglect": "seed_penalty",
}


@dataclass(frozen=True)
class StoredEnv:
    """`config` is the prior, as plain data. A replay reads only which sensors it has active.

    `component_names` has all N, with padding called by its number.
    """

    observation_mode: str
    reward_mode: str
    discount: float
    max_steps: int | None
    max_changes: int
    cost_weight: float
    tick_weight: float
    invalid_weight: float
    component_names: tuple[str, ...]
    branch_names: tuple[str, ...]
    strategy_names: tuple[str, ...]
    config: dict[str, Any]

    @staticmethod
    def of(env: Env, names: tuple[str, ...]) -> "StoredEnv":
        """Components beyond `names` go by their numbers."""
        config = env.config
        numbers = map(str, range(len(names), config.num_components))
        return StoredEnv(
            observation_mode=env.observation_mode,
            reward_mode=env.reward_mode,
            discount=float(env.discount),
            max_steps=env.max_steps and int(env.max_steps),
            max_changes=config.max_changes,
            cost_weight=config.cost_weight,
            tick_weight=config.tick_weight,
            invalid_weight=config.invalid_weight,
            component_names=(*names, *numbers),
            branch_names=tuple(branch.name for branch in config.branches),
            strategy_names=tuple(strategy.name for strategy in config.strategies),
            config=stored_config(config),
        )

    @staticmethod
    def from_dict(data: Any) -> "StoredEnv":
        names = {field: tuple(data[field]) for field in data if field.endswith("_names")}
        return StoredEnv(**data | names)

    def to_dict(self) -> dict[str, Any]:
        return json.loads(json.dumps(vars(self)))

    def for_reference(self) -> Env:
        """All that the reference reads of an `Env`.

        A real one would need a `Config`, whose fields and checks may change between releases.
        """
        return cast(Env, SimpleNamespace(**vars(self) | {"config": self}))


def own_size(terms: Terms, size: int) -> int:
    """How many of `size` components are not padding."""
    return size if terms.num_components is None else int(terms.num_components)


def given_names(env: Env, count: int) -> tuple[str, ...]:
    """Those of a scenario file for a system of `count` components, or else none.

    A padded environment can also play systems of other sizes, which its names do not describe.
    """
    names = getattr(env, "component_names", ())
    is_listed = getattr(env, "entry", {}).get("components") is not None
    return names[:count] if len(names) == count or (len(names) > count and not is_listed) else ()


def stored_sizes(environment: StoredEnv, scenario: Any) -> Sizes:
    """The names give most sizes, and the scenario the rest. It may be malformed."""
    chains = length = 1
    is_padded, has_lists = False, len(environment.component_names) > WORD
    with suppress(LookupError, TypeError):
        sites = scenario["hidden"]["fault_site"]
        chains, length = len(sites), len(sites[0]) or 1
    with suppress(LookupError, TypeError):
        is_padded = "num_components" in scenario["public"]["terms"]
    return Sizes(
        components=len(environment.component_names),
        branches=len(environment.branch_names),
        strategies=len(environment.strategy_names),
        chains=min(chains, LIMITS["concurrent_faults"].most),
        chain_length=min(length, LIMITS["max_faults"].most),
        changes=environment.max_changes,
        sensors=_active_sensors(environment.config),
        documented_edges=_slots(scenario, "public", "dependants") if has_lists else 0,
        undocumented_edges=_slots(scenario, "hidden", "undocumented") if has_lists else 0,
        padded=is_padded,
        mechanisms=stored_mechanisms(scenario),
    )


def stored_mechanisms(scenario: Any) -> Mechanisms:
    """The scenario may be malformed."""
    with suppress(LookupError, TypeError):
        terms = scenario["public"]["terms"]
        return Mechanisms(**{name: term in terms for name, term in _SIGNS.items()})
    return Mechanisms()


def _slots(scenario: Any, half: str, graph: str) -> int:
    with suppress(LookupError, TypeError):
        return min(len(scenario[half][graph]["source"]) or 1, MAX_EDGES)
    return 1


def _active_sensors(config: dict[str, Any]) -> ActiveSensors:
    try:
        names = tuple(config["sensors"]["active"])
    except (KeyError, TypeError):  # The first release wrote no such list.
        return DEFAULT_SENSORS
    return ActiveSensors(SomeOf(ALL_SENSORS).check("environment.config.sensors.active", names))


def stored_fields(part: Any) -> dict[str, Any]:
    """Those of a part of a scenario that hold arrays. The others follow from the sizes."""
    fields = (f for f in dataclasses.fields(part) if f.metadata.get("pytree_node", True))
    values = {field.name: getattr(part, field.name) for field in fields}
    return {name: value for name, value in values.items() if value is not None}


def scenario_to_dict(part: Any) -> Any:
    if dataclasses.is_dataclass(part):
        return {name: scenario_to_dict(value) for name, value in stored_fields(part).items()}
    return np.asarray(part).tolist()


def scenario_from_dict(data: dict[str, Any], environment: StoredEnv) -> Scenario:
    """With NumPy arrays as leaves. It checks nothing."""
    return _filled(declared(Scenario, stored_sizes(environment, data)), data)


def _filled(template: Any, data: Any) -> Any:
    if isinstance(template, Field):
        return np.array(data, template.dtype)
    return template.replace(**{name: _filled(getattr(template, name), data[name]) for name in data})
