"""Reads a file and checks all that needs no arrays: versions, fields, names and edges."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.files import is_yaml, read_json, read_yaml, within
from bdr_jax.scenarios.files.models import ConfigFile, Entry, Header, ScenarioFile
from bdr_jax.scenarios.files.system import System, system_of
from bdr_jax.schemas import validated
from bdr_jax.versions import GENERATOR, RULES, SCENARIO_FILE

_VERSIONS = {"version": SCENARIO_FILE, "rules_version": RULES, "generator_version": GENERATOR}
_HEADER = ("$schema", *_VERSIONS)
_OF_AN_ENTRY_ALONE = ("scenario_id", "components", "faults")


class Listing(NamedTuple):
    """An entry whose names and graph are sound. It may still be unsolvable."""

    place: str  # The start of an error message about it.
    entry: Entry
    system: System | None  # None if the generator draws the graph.


def read(path: str | Path, most: int | None = None) -> ConfigFile | dict[str, Listing]:
    """A config file, or by their ids the entries of a scenario file or of a folder of them."""
    if os.path.isdir(path):
        return _of_folder(path, most)
    data = read_yaml(path) if is_yaml(path) else read_json(path)
    with within(f"{path}: "):
        document = _parsed(data)
        if isinstance(document, Entry):
            return {document.scenario_id: Listing(f"{path}: ", document, system_of(document))}
    if isinstance(document, ConfigFile):
        return document
    check_number(len(document.scenarios), most, path)  # Before their graphs are worked through.
    return _listings(document, f"{path}: ")


def check_number(count: int, most: int | None, origin: str | Path) -> None:
    if most is not None and count > most:
        raise InputError(
            f"{origin}: scenarios: at most {most} can be loaded at once, got {count}; "
            f"split the file, or pick one with {origin}#ID"
        )


def _files_in(folder: str | Path) -> list[Path]:
    """Its JSON and YAML files, apart from hidden ones."""
    found = (path for path in Path(folder).iterdir() if not path.name.startswith("."))
    return sorted(p for p in found if p.is_file() and (is_yaml(p) or p.suffix.lower() == ".json"))


def _of_folder(folder: str | Path, most: int | None) -> dict[str, Listing]:
    if Path(folder, "run.json").exists():
        raise InputError(
            f"{folder}: this folder holds a training run, which is an agent and no tier"
        )
    found: dict[str, Listing] = {}
    for path in _files_in(folder):
        for name, listing in read_scenarios(path, most).items():
            if name in found:
                raise InputError(
                    f"{listing.place}scenario_id: another file in the folder has the id {name!r}"
                )
            found[name] = listing
        check_number(len(found), most, folder)
    if not found:
        raise InputError(f"{folder}: this folder holds no scenario file, in JSON or YAML")
    return found


def read_scenarios(path: str | Path, most: int | None = None) -> dict[str, Listing]:
    content = read(path, most)
    if isinstance(content, ConfigFile):
        raise InputError(f"{path}: scenarios: this field is required; this is a config file")
    return content


def listings_of(entries: Any) -> dict[str, Listing]:
    """From the `scenarios` of a file, as plain data."""
    data = {"version": SCENARIO_FILE.current, "scenarios": entries}
    return _listings(validated(ScenarioFile, data), "")


def _listings(document: ScenarioFile, prefix: str) -> dict[str, Listing]:
    found: dict[str, Listing] = {}
    for index, entry in enumerate(document.scenarios):
        place = f"{prefix}scenarios[{index}]."
        with within(place):
            if entry.scenario_id in found:
                raise InputError(f"scenario_id: the id {entry.scenario_id!r} is used twice")
            found[entry.scenario_id] = Listing(place, entry, system_of(entry))
    return found


def _parsed(data: Any) -> ScenarioFile | ConfigFile | Entry:
    """A scenario, or a list of them, needs no wrapper."""
    if isinstance(data, list) and data and isinstance(data[0], dict):
        data = {"version": 1, "scenarios": data}
    if not isinstance(data, dict):
        raise InputError('expected an object such as {"version": 1, "scenarios": [...]}')
    # First of all, since the fields of another version would only give confusing errors.
    for field, versioned in _VERSIONS.items():
        if data.get(field) is not None:
            versioned.check(field, data[field])
    if "scenarios" not in data and data.keys() & _OF_AN_ENTRY_ALONE:
        validated(Header, {"version": 1} | {key: data[key] for key in _HEADER if key in data})
        return validated(Entry, {key: value for key, value in data.items() if key not in _HEADER})
    if "scenarios" not in data and ("tier" in data or "config" in data):
        return validated(ConfigFile, data)
    return validated(ScenarioFile, data)
