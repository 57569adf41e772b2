"""Limits on what users pass, declared on fields: `budget: Annotated[int, Whole(1, 10_000)]`.

A limit's `check` returns the value in plain Python types, or raises `InputError` with its place.
The core must load without pydantic, so configs and arguments are checked here, and files there.
"""

import dataclasses
import difflib
import math
import numbers
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from bdr_jax.errors import InputError

INT32_MAX = 2**31 - 1
_MOST_CHOICES = 32  # That a message lists.


class Limit:
    def check(self, place: str, value: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Whole(Limit):
    least: int = 1
    most: int = INT32_MAX

    def check(self, place: str, value: Any) -> int:
        number = _unwrapped(value)
        if not (_is_number(number) and self.least <= number <= self.most and number % 1 == 0):
            refuse(place, f"a whole number from {self.least} to {self.most}", value)
        return int(number)


@dataclass(frozen=True)
class Real(Limit):
    """A finite number that is not negative."""

    most: float = math.inf
    positive: bool = False

    def check(self, place: str, value: Any) -> float:
        value = _unwrapped(value)
        fits = _is_number(value) and 0 <= value <= self.most and value < math.inf
        if not fits or (self.positive and not value):
            low = "above 0" if self.positive else "of 0 or more"
            high = f" and at most {self.most}" if self.most < math.inf else ""
            refuse(place, f"a number {low}{high}", value)
        return value if type(value) is int else float(value)


class Flag(Limit):
    def check(self, place: str, value: Any) -> bool:
        if not isinstance(_unwrapped(value), bool):
            refuse(place, "true or false", value)
        return bool(value)


@dataclass(frozen=True)
class OneOf(Limit):
    choices: tuple[str, ...]
    noun: str = "name"

    def check(self, place: str, value: Any) -> str:
        if not isinstance(value, str) or value not in self.choices:
            choices = ", ".join(self.choices)
            raise InputError(f"{place}: unknown {self.noun} {value!r}; choose from {choices}")
        return value


@dataclass(frozen=True)
class SomeOf(Limit):
    """A set of names. They come back in the order of the choices, however they were listed."""

    choices: tuple[str, ...]

    def check(self, place: str, value: Any) -> tuple[str, ...]:
        chosen = Each(OneOf(self.choices)).check(place, value)
        return tuple(choice for choice in self.choices if choice in chosen)


@dataclass(frozen=True)
class Matching(Limit):
    pattern: str
    described: str

    def check(self, place: str, value: Any) -> str:
        if not (isinstance(value, str) and re.fullmatch(self.pattern, value)):
            refuse(place, self.described, value)
        return value


@dataclass(frozen=True)
class Span(Limit):
    """A lowest and a highest value, both included."""

    ends: Whole

    def check(self, place: str, value: Any) -> tuple[int, ...]:
        span = Each(self.ends).check(place, value)
        if len(span) != 2 or span[0] > span[1]:
            refuse(place, "a lowest and a highest value", value)
        return span


@dataclass(frozen=True)
class Each(Limit):
    """A tuple. Items that have a `name` go by it, and no two may share one."""

    item: Limit
    count: Whole = dataclasses.field(default=Whole(0))

    def check(self, place: str, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, tuple):
            refuse(place, "a tuple (a list in a file)", value)
        least, most = self.count.least, self.count.most
        if not least <= len(value) <= most:
            refuse(place, f"{least if least == most else f'{least} to {most}'} of them", len(value))
        names = [item.name for item in value if hasattr(item, "name")]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"{place}: the name {name!r} is used twice")
        return tuple(
            self.item.check(f"{place}.{x.name}" if hasattr(x, "name") else f"{place}[{index}]", x)
            for index, x in enumerate(value)
        )


@dataclass(frozen=True)
class Part(Limit):
    """A dataclass whose fields have limits of their own."""

    kind: type

    def check(self, place: str, value: Any) -> Any:
        if type(value) is not self.kind:
            refuse(place, f"a {self.kind.__name__}", value)
        check_fields(value, f"{place}.")
        return value


def check_count(place: str, value: Any, least: int = 1, most: int = INT32_MAX) -> int:
    """Of an argument, which has no field to declare its limit on. Use what it returns."""
    return Whole(least, most).check(place, value)


def check_kind(place: str, value: Any, kind: Any, expected: str) -> None:
    """For what is too large to quote, such as a state."""
    if not isinstance(value, kind):
        raise InputError(f"{place}: expected {expected}, got {type(value).__name__}")


def check_fields(record: Any, prefix: str = "") -> None:
    """Of a dataclass. A field whose default is `None` may be `None`."""
    limits = limits_of(type(record))
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if field.name in limits and not (value is None and field.default is None):
            plain = limits[field.name].check(prefix + field.name, value)
            object.__setattr__(record, field.name, plain)


def limits_of(kind: Any) -> dict[str, Any]:
    """The limit of each field of a dataclass that declares one."""
    fields = dataclasses.fields(kind)
    assert not any(isinstance(field.type, str) for field in fields), "annotations are postponed"
    notes = ((field, x) for field in fields for x in getattr(field.type, "__metadata__", ()))
    return {field.name: note for field, note in notes if isinstance(note, Limit)}


def check_names(
    names: Iterable[Any], known: Collection[str], prefix: str = "", noun: str = "field"
) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{prefix}{name}: unknown {noun}; {advice(name, known)}")


def advice(name: Any, known: Collection[str]) -> str:
    """What to write instead of an unknown name."""
    by_folded = {choice.lower(): choice for choice in known}
    close = difflib.get_close_matches(str(name)[:100].lower(), by_folded, n=1)
    if close:
        return f"did you mean {by_folded[close[0]]}?"
    more = ", ..." if len(known) > _MOST_CHOICES else ""
    return f"choose from {', '.join(list(known)[:_MOST_CHOICES])}{more}"


def refuse(place: str, expected: str, value: Any) -> NoReturn:
    raise InputError(f"{place}: expected {expected}, got {value!r}")


def _unwrapped(value: Any) -> Any:
    """A scalar of NumPy or JAX as Python's own. One that is traced has no value yet."""
    with suppress(AttributeError, TypeError):
        if value.shape == ():
            return value.item()
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
