"""Imports a user's agent, and reports whatever goes wrong in it as bad input."""

import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import numpy as np

from bdr_agents import Agent
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env
from bdr_jax.core.scenario import Scenario
from bdr_jax.errors import InputError
from bdr_jax.evaluation.rollout import Episodes, play


@dataclass(frozen=True)
class UserPlayer:
    name: str
    env: Env
    agent: Agent
    count: int | None = None  # The scenarios after so many only fill up the batch.

    def __call__(self, scenarios: Scenario, keys: np.ndarray) -> Episodes:
        with _blamed(f"{self.name} failed"):
            return play(self.env, self.agent, scenarios, keys, self.count)


def is_import(agent: str) -> bool:
    """Whether it has the form `module:name` or `FILE.py:name`, and is no path with a colon."""
    source, colon, name = agent.rpartition(":")
    return bool(source and colon) and name.isidentifier() and not os.path.exists(agent)


def imported(spec: str) -> tuple[Any, str | None]:
    """What `spec` names, and the file that it is in."""
    source, _, name = spec.rpartition(":")
    _search_too(os.getcwd())  # As `python -m` would.
    is_path = "/" in source or os.sep in source
    file = Path(source if source.endswith(".py") or not is_path else f"{source}.py")
    with _blamed(f"cannot import {source!r}"):
        if file.suffix == ".py" and file.is_file():
            module = _from_file(file.resolve())
        elif is_path:
            raise InputError(f"agent: there is no file {file}")
        else:
            module = importlib.import_module(source.removesuffix(".py"))
    if not hasattr(module, name):
        raise InputError(f"agent: the module {source!r} has no name {name!r}")
    return getattr(module, name), getattr(module, "__file__", None)


def _from_file(file: Path) -> ModuleType:
    """It runs once, and takes no name from another module, such as `random`."""
    _search_too(str(file.parent))  # As `python FILE` would.
    found = importlib.util.find_spec(file.stem) if file.stem.isidentifier() else None
    if found and found.origin and Path(found.origin).resolve() == file:
        return importlib.import_module(file.stem)
    name = str(file)
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, file)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_too(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)


def made(name: str, factory: Callable[[Config], Agent], config: Config) -> Agent:
    try:
        inspect.signature(factory).bind(config)
    except (TypeError, ValueError):
        agent = None
    else:
        with _blamed(f"{name} failed"):
            agent = factory(config)
    if not isinstance(agent, Agent):
        raise InputError(
            f"agent: {name} must be a bdr_agents.Agent, or a function from a config to one"
        )
    return agent


@contextmanager
def _blamed(what: str) -> Iterator[None]:
    """Even `sys.exit`, which would pass for a success. From Python, the traceback is chained."""
    try:
        yield
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:
        untraceable = isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError)
        advice = "; if it is plain Python, give its Agent jittable=False" if untraceable else ""
        raise InputError(f"agent: {what}: {_describe(error)}{advice}") from error


def _describe(error: BaseException) -> str:
    """The error's first line, and the last place in the user's own code that it passed."""
    places = [f for f in traceback.extract_tb(error.__traceback__) if not _is_library(f.filename)]
    where = f" ({places[-1].filename}, line {places[-1].lineno})" if places else ""
    if isinstance(error, SystemExit):
        return f"it called sys.exit({'' if error.code is None else repr(error.code)}){where}"
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}{where}"


def _is_library(filename: str) -> bool:
    return filename.startswith(("<", sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])))
