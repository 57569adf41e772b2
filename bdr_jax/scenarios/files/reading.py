"""Reads a file and checks all that needs no arrays: versions, fields, names and cycles."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from bdr_jax.errors import InputError
from bdr_jax.files import read_json
from bdr_jax.limits import advice
from bdr_jax.scenarios.files import models
from bdr_jax.scenarios.files.models import ConfigFile, Entry, ScenarioFile
from bdr_jax.scenarios.files.places import within
from bdr_jax.scenarios.files.system import System, system_of
from bdr_jax.versions import GENERATOR_VERSION, RULES_VERSION

_VERSIONS = {
    "version": models.FORMAT_VERSION,
    "rules_version": RULES_VERSION,
    "generator_version": GENERATOR_VERSION,
}
_ITEMS: dict[str, type[models.Model]] = {
    "scenarios": Entry,
    "components": models.Component,
    "faults": models.Chain,
    "follow_ups": models.Fault,
}
_TYPES = {
    "model_type": "an object",
    "dict_type": "an object",
    "list_type": "a list",
    "int_type": "a whole number",
    "string_type": "text in quotes",
    "bool_type": "true or false",
}


class Listing(NamedTuple):
    """An entry whose names and graph are sound. It may still be unsolvable."""

    place: str  # The start of an error message about it.
    entry: Entry
    system: System | None  # None if the generator draws the graph.


def read(path: str | Path) -> ConfigFile | dict[str, Listing]:
    """A config file, or the entries of a scenario file by their ids."""
    data = read_json(path)
    with within(f"{path}: "):
        document = _parsed(data)
    return document if isinstance(document, ConfigFile) else listings(document, str(path))


def read_scenarios(path: str | Path) -> dict[str, Listing]:
    content = read(path)
    if isinstance(content, ConfigFile):
        raise InputError(f"{path}: scenarios: this field is required; this is a config file")
    return content


def listings_of(entries: Any) -> dict[str, Listing]:
    """From the `scenarios` of a file, as plain data."""
    document = _parsed({"version": _VERSIONS["version"], "scenarios": entries})
    assert isinstance(document, ScenarioFile)
    return listings(document, "")


def listings(document: ScenarioFile, origin: str) -> dict[str, Listing]:
    found: dict[str, Listing] = {}
    for index, entry in enumerate(document.scenarios):
        place = f"{origin}: scenarios[{index}].".removeprefix(": ")
        with within(place):
            if entry.scenario_id in found:
                raise InputError(f"scenario_id: the id {entry.scenario_id!r} is used twice")
            found[entry.scenario_id] = Listing(place, entry, system_of(entry))
    return found


def _parsed(data: Any) -> ScenarioFile | ConfigFile:
    if not isinstance(data, dict):
        raise InputError('expected an object such as {"version": 1, "scenarios": [...]}')
    _check_versions(data)
    is_config = "scenarios" not in data and ("tier" in data or "config" in data)
    model = ConfigFile if is_config else ScenarioFile
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = error.errors(include_url=False)
    # A misspelt field is also a missing one, and the spelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    raise InputError(f"{place[1:] or 'top level'}: {_cause(problem, model)}")


def _check_versions(data: dict[str, Any]) -> None:
    """First of all, since the fields of another version would only give confusing errors."""
    for field, ours in _VERSIONS.items():
        theirs = data.get(field)
        if theirs is None or (theirs == ours and not isinstance(theirs, bool)):
            continue
        if type(theirs) not in (int, float):
            raise InputError(f"{field}: expected the number {ours}, got {theirs!r}")
        if theirs > ours:
            remedy = "upgrade bdr-jax"
        elif field == "version":
            remedy = "no such version exists"
        else:
            remedy = "use the release that wrote it, or remove this field to accept the change"
        raise InputError(f"{field}: the file has {theirs}, but this release has {ours}; {remedy}")


def _cause(problem: Any, root: type[models.Model]) -> str:
    kind, value, context = problem["type"], problem["input"], problem.get("ctx", {})
    if kind == "missing":
        return "this field is required"
    if kind == "extra_forbidden":
        *parents, name = (part for part in problem["loc"] if isinstance(part, str))
        model = _ITEMS[parents[-1]] if parents else root
        known = [field.alias or key for key, field in model.model_fields.items()]
        return f"unknown field; {advice(name, known)}"
    if kind == "value_error":
        return str(context["error"])
    if kind == "too_long":
        return f"expected at most {context['max_length']} of them, got {len(value)}"
    if kind == "too_short":
        return f"expected at least {context['min_length']} of them, got {len(value)}"
    message = problem["msg"]
    expected = f"expected {_TYPES[kind]}" if kind in _TYPES else message[0].lower() + message[1:]
    shown = {dict: "an object", list: "a list", type(None): "null"}.get(type(value))
    return f"{expected}, got {shown or repr(value)[:80]}"
