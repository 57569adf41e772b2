"""The classes and the traits that an entry gives, as arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bdr_jax.core.config import Config
from bdr_jax.core.tables import ComponentClass, Reading
from bdr_jax.errors import InputError
from bdr_jax.limits import OneOf
from bdr_jax.scenarios.files.models import Entry, Traits
from bdr_jax.scenarios.files.system import System


def check_switched_on(entry: Entry, config: Config, knobs: Mapping[str, Any]) -> None:
    """A caller may switch traits off, but a file that forgot to switch them on is a mistake."""
    if config.traits or "traits" in knobs:
        return
    fields = {
        f"components[{i}].class": c.component_class for i, c in enumerate(entry.components or ())
    }
    for place, value in ({"traits": entry.traits} | fields).items():
        if value is not None:
            raise InputError(
                f'{place}: this field needs traits; put "traits": true in the config, or choose a '
                "frontier tier"
            )


def given_classes(system: System, drawn: np.ndarray) -> np.ndarray:
    """int32[N]. `drawn` has a class for each component, and may be longer."""
    labels = ComponentClass.labels()
    classes = [
        drawn[index] if each.component_class is None else labels.index(each.component_class)
        for index, each in enumerate(system.components)
    ]
    return np.array(classes, np.int32)


def given_traits(entry: Entry, config: Config) -> tuple[dict[str, Any], Any]:
    """uint32[4] sets by their names in `Hidden`, and bool[4]: the classes that the entry names."""
    if not config.traits:
        return {}, None
    given = entry.traits or {}
    for name, traits in given.items():
        _check_risky(f"traits.{name}.risky", traits.risky, config, entry.faults is not None)
    by_class = [given.get(name, Traits()) for name in ComponentClass.labels()]
    strategies = tuple(strategy.name for strategy in config.strategies)
    sets = {
        "lies": _sets([traits.lies for traits in by_class], Reading.labels()),
        "risky": _sets([traits.risky for traits in by_class], strategies),
    }
    return sets, np.array([name in given for name in ComponentClass.labels()])


def _check_risky(place: str, risky: list[str], config: Config, has_faults: bool) -> None:
    """Faults that are given are checked one by one, so then any strategy may be risky."""
    for index, name in enumerate(risky):
        OneOf(tuple(each.name for each in config.strategies)).check(f"{place}[{index}]", name)
        if not has_faults and name not in config.riskable_strategies:
            raise InputError(
                f"{place}[{index}]: {name} is the safest strategy, which must stay safe for the "
                "faults that can be drawn; leave it out, or give the faults"
            )


def _sets(groups: list[list[str]], names: tuple[str, ...]) -> np.ndarray:
    masks = [sum(1 << names.index(name) for name in set(group)) for group in groups]
    return np.array(masks, np.uint32)
