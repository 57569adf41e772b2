"""Applies changes given as plain data, such as a file holds, to the fields of a config."""

import dataclasses
from typing import Any

import numpy as np

from bdr_jax.errors import InputError
from bdr_jax.limits import OneOf, check_names, limits_of


def rebuild(old: Any, new: Any, place: str) -> Any:
    """The value of a config field after the change `new`, which may be plain data."""
    if isinstance(new, np.generic | np.ndarray):
        new = new.tolist()
    if dataclasses.is_dataclass(old) and isinstance(new, dict):
        return _updated(old, new, place)
    if isinstance(old, tuple) and old and dataclasses.is_dataclass(old[0]):
        return _rebuild_named(old, new, place)
    return tuple(new) if isinstance(new, list) else new


def _updated(spec: Any, changes: dict[str, Any], place: str) -> Any:
    check_names(changes, limits_of(type(spec)), f"{place}.")
    fields = {
        name: rebuild(getattr(spec, name), new, f"{place}.{name}") for name, new in changes.items()
    }
    return dataclasses.replace(spec, **fields)


def _rebuild_named(old: tuple[Any, ...], new: Any, place: str) -> Any:
    """A dict changes the specs that it names; a list takes the place of them all."""
    if isinstance(new, dict):
        for name in new:
            OneOf(tuple(spec.name for spec in old)).check(place, name)
        return tuple(rebuild(spec, new.get(spec.name, {}), f"{place}.{spec.name}") for spec in old)
    if not isinstance(new, list | tuple):
        return new
    return tuple(_created(type(old[0]), item, f"{place}[{i}]") for i, item in enumerate(new))


def _created(kind: Any, item: Any, place: str) -> Any:
    if not isinstance(item, dict):
        return item
    check_names(item, limits_of(kind), f"{place}.")
    for field in dataclasses.fields(kind):
        if field.default is dataclasses.MISSING and field.name not in item:
            raise InputError(f"{place}.{field.name}: this field is required")
    return kind(**{name: rebuild(None, value, place) for name, value in item.items()})
