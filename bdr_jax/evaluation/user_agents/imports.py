"""Imports agents and networks from users' folders, whose modules may have the same names."""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from bdr_agents.ppo.settings import OwnNetwork
from bdr_jax.errors import InputError
from bdr_jax.evaluation.user_agents.playing import blamed

# For each agent's folder, its modules whose names are lent to another's for now. The last
# folder is the one that is preferred.
_SET_ASIDE: dict[Path, dict[str, ModuleType]] = {}


class Imported(NamedTuple):
    value: Any
    file: str | None = None
    folder: Path | None = None

    def enter(self) -> None:
        """Call it before the agent's code runs, which may import its neighbours at any time."""
        if self.folder and self.folder != next(reversed(_SET_ASIDE)):
            _prefer(self.folder)


def is_import(agent: str) -> bool:
    """Whether it has the form `module:name` or `FILE.py:name`, and is no path with a colon."""
    source, colon, name = agent.rpartition(":")
    return bool(source and colon) and name.isidentifier() and not os.path.exists(agent)


def own_network(given: Any) -> OwnNetwork | None:
    """From `module:name` or from the object itself. None unless it is the user's own."""
    if not isinstance(given, str):
        return None if given is None else OwnNetwork.of(given)
    return OwnNetwork(given, imported(given, "network").value) if ":" in given else None


def imported(spec: str, place: str = "agent") -> Imported:
    source, _, name = spec.rpartition(":")
    file = _file_of(source, place)
    if os.getcwd() not in sys.path:  # As `python -m` would have it.
        sys.path.append(os.getcwd())
    folder = file.resolve().parent if file else Path.cwd()
    _prefer(folder)
    with blamed(f"cannot import {source!r}", place):
        if file:
            module = _from_file(file.resolve())
        else:
            module = importlib.import_module(source.removesuffix(".py"))
    if not hasattr(module, name):
        raise InputError(f"{place}: the module {source!r} has no name {name!r}")
    return Imported(getattr(module, name), getattr(module, "__file__", None), folder)


def source_of(spec: str, place: str = "agent") -> Path:
    """The file or the top package that `imported` would load. None of its code is run."""
    source = spec.rpartition(":")[0]
    if file := _file_of(source, place):
        return file
    top = source.partition(".")[0]
    local = PathFinder.find_spec(top, [os.getcwd()]) if top.isidentifier() else None
    with blamed(f"cannot import {source!r}", place):
        found = local or importlib.util.find_spec(top)
    places = [*(found.submodule_search_locations or ()), found.origin] if found else []
    if not places or not os.path.exists(str(places[0])):
        raise InputError(f"{place}: cannot import {source!r}: there is no module named {top!r}")
    return Path(str(places[0]))


def _file_of(source: str, place: str) -> Path | None:
    """None for the name of a module."""
    is_path = "/" in source or os.sep in source
    file = Path(source if source.endswith(".py") or not is_path else f"{source}.py")
    if file.suffix == ".py" and file.is_file():
        return file
    if is_path:
        raise InputError(f"{place}: there is no file {file}")
    return None


def _from_file(file: Path) -> ModuleType:
    """It takes no name from a library's module, such as `random`."""
    found = importlib.util.find_spec(file.stem) if file.stem.isidentifier() else None
    if found and found.origin and Path(found.origin).resolve() == file:
        return importlib.import_module(file.stem)
    spec: Any = importlib.util.spec_from_file_location(str(file), file)
    module = sys.modules[str(file)] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _prefer(folder: Path) -> None:
    """Puts a folder before the working one and those of other agents."""
    _set_aside_namesakes(folder)  # First, since a namespace package's place follows the path.
    sys.modules.update(_SET_ASIDE.pop(folder, {}))
    _SET_ASIDE[folder] = {}
    rivals = {"", os.getcwd(), *map(str, _SET_ASIDE)}
    first = next((i for i, entry in enumerate(sys.path) if entry in rivals), len(sys.path))
    if sys.path[first : first + 1] != [str(folder)]:
        sys.path[first:] = [str(folder), *(e for e in sys.path[first:] if e != str(folder))]


def _set_aside_namesakes(folder: Path) -> None:
    own = {path.stem for path in folder.glob("*") if path.suffix == ".py" or path.is_dir()}
    found = []
    for name, module in list(sys.modules.items()):
        if (top := name.partition(".")[0]) in own and not top.startswith("bdr_"):
            places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
            place = Path(next(filter(None, places), ""))
            found += [
                (other, name)
                for other in _SET_ASIDE.keys() - {folder}
                if place == other / f"{top}.py" or place.is_relative_to(other / top)
            ]
    for other, name in found:
        _SET_ASIDE[other][name] = sys.modules.pop(name)
