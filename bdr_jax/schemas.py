"""Checks the data of a file with pydantic, and words the error as a place and a cause.

The core must load without pydantic, so import this only where a file is read or written.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from bdr_jax.errors import InputError
from bdr_jax.limits import advice

_MOST_SHOWN = 80  # A key or a value may be megabytes long.
_EXPECTED = {
    "model_type": "an object",
    "dict_type": "an object",
    "list_type": "a list",
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "string_type": "text in quotes",
    "bool_type": "true or false",
}


class Model(BaseModel):
    """An object with no other fields than these, and no value converted from another type."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], data: Any, place: str = "") -> M:
    """`place` is the field that holds `data`, unless that is a whole file or line."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = error.errors(include_url=False)
    # A misspelt field is also a missing one, and the spelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    for part in problem["loc"]:
        place += f"[{part}]" if isinstance(part, int) else f".{part[:_MOST_SHOWN]}"
    raise InputError(f"{place.removeprefix('.') or 'top level'}: {_cause(problem, model)}")


def one_of(names: Sequence[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"unknown name {_shown(name)}; choose from {', '.join(names)}")
        return name

    return AfterValidator(check)


def _cause(problem: Any, model: type[BaseModel]) -> str:
    kind, value, context = problem["type"], problem["input"], problem.get("ctx", {})
    if kind == "missing":
        return "this field is required"
    if kind == "extra_forbidden":
        *parents, name = (part for part in problem["loc"] if isinstance(part, str))
        for parent in parents:
            if parent in model.model_fields:  # Otherwise it is a key of a dict.
                model = next(_models_in(model.model_fields[parent].annotation))
        known = [field.alias or key for key, field in model.model_fields.items()]
        return f"unknown field; {advice(name, known)}"
    if kind == "value_error":
        return str(context["error"])
    if kind == "too_long":
        return f"expected at most {context['max_length']} of them, got {len(value)}"
    if kind == "too_short":
        return f"expected at least {context['min_length']} of them, got {len(value)}"
    if kind in _EXPECTED:
        return f"expected {_EXPECTED[kind]}, got {_shown(value)}"
    return f"{problem['msg'][0].lower()}{problem['msg'][1:]}, got {_shown(value)}"


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if hasattr(annotation, "model_fields"):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return json.dumps(value, default=repr)[:_MOST_SHOWN]
