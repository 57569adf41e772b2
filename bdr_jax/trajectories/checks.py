"""Checks of JSON data. Each takes a value and its place, and raises `InputError` naming both."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bdr_jax.errors import InputError

Check = Callable[[Any, str], None]

INT32 = (-(2**31), 2**31 - 1)
MAX_TICKS = 10_000
_MAX_DEPTH = 16
_MAX_SHOWN = 80


def shown(value: Any) -> str:
    """A value as a file spells it, short enough for a message."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    spelt = json.dumps(value)
    return spelt if len(spelt) <= _MAX_SHOWN else spelt[:_MAX_SHOWN] + "..."


def refusal(place: str, expected: str, value: Any) -> InputError:
    return InputError(f"{place or 'this line'}: expected {expected}, got {shown(value)}")


def satisfying(holds: Callable[[Any], bool], expected: str) -> Check:
    def check(value: Any, place: str) -> None:
        if not holds(value):
            raise refusal(place, expected, value)

    return check


def whole(low: int, high: int) -> Check:
    expected = f"a whole number from {low} to {high}"
    return satisfying(lambda value: type(value) is int and low <= value <= high, expected)


def number(low: int, high: int) -> Check:
    expected = f"a number from {low} to {high}"
    return satisfying(lambda value: type(value) in (int, float) and low <= value <= high, expected)


def one_of(names: Sequence[str]) -> Check:
    return satisfying(lambda value: value in names, f"one of {', '.join(names)}")


flag = satisfying(lambda value: isinstance(value, bool), "true or false")
text = satisfying(lambda value: isinstance(value, str), "text")


def or_null(inner: Check) -> Check:
    return lambda value, place: None if value is None else inner(value, place)


def list_of(item: Check, fewest: int, most: int | None = None) -> Check:
    """Without `most`, the list has exactly `fewest` items."""
    most = fewest if most is None else most
    expected = f"a list of {fewest}" + (f" to {most}" if most > fewest else "")

    def check(value: Any, place: str) -> None:
        if not isinstance(value, list) or not fewest <= len(value) <= most:
            raise refusal(place, expected, value)
        for index, member in enumerate(value):
            item(member, f"{place}[{index}]")

    return check


def object_of(fields: Mapping[str, Check]) -> Check:
    """An object with exactly these fields, checked in this order."""

    def check(value: Any, place: str) -> None:
        if not isinstance(value, dict):
            raise refusal(place, "an object", value)
        prefix = f"{place}." if place else ""
        for name, field in fields.items():
            if name not in value:
                raise InputError(f"{prefix}{name}: this field is missing")
            field(value[name], prefix + name)
        for name in value:
            if name not in fields:
                raise InputError(f"{prefix}{name[:_MAX_SHOWN]}: unknown field")

    return check


def free_object(value: Any, place: str) -> None:
    """An object of any plain data."""
    if not isinstance(value, dict):
        raise refusal(place, "an object", value)
    plain(value, place)


def plain(value: Any, place: str, depth: int = 0) -> Any:
    """A copy that JSON can hold, with arrays and tuples as lists."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise refusal(place, "a finite number", value)
    if value is None or isinstance(value, bool | str | float):
        return value
    if isinstance(value, int):
        return int(value)
    if depth >= _MAX_DEPTH:
        raise InputError(f"{place}: nested more than {_MAX_DEPTH} deep")
    if isinstance(value, list | tuple | range):
        return [plain(item, f"{place}[{index}]", depth + 1) for index, item in enumerate(value)]
    if not isinstance(value, Mapping):
        raise InputError(f"{place}: expected data that JSON can hold, got {type(value).__name__}")
    if not all(isinstance(key, str) for key in value):
        raise InputError(f"{place}: every key must be text")
    return {key: plain(item, f"{place}.{key}", depth + 1) for key, item in value.items()}
