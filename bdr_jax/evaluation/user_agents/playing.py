"""Plays a user's agent, and reports whatever goes wrong in it as bad input."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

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
    enter: Callable[[], None]  # Readies what the agent may import as it plays.
    count: int | None = None  # The scenarios after so many only fill up the batch.

    def __call__(self, scenarios: Scenario, keys: np.ndarray) -> Episodes:
        self.enter()
        with blamed(f"{self.name} failed"):
            return play(self.env, self.agent, scenarios, keys, self.count)


def made(name: str, factory: Callable[[Config], Agent], config: Config) -> Agent:
    try:
        inspect.signature(factory).bind(config)
    except (TypeError, ValueError):
        agent = None
    else:
        with blamed(f"{name} failed"):
            agent = factory(config)
    if not isinstance(agent, Agent):
        raise InputError(
            f"agent: {name} must be a bdr_agents.Agent, or a function from a config to one"
        )
    return agent


@contextmanager
def blamed(what: str, place: str = "agent") -> Iterator[None]:
    """Even `sys.exit`, which would pass for a success. From Python, the traceback is chained."""
    try:
        yield
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:
        untraceable = isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError)
        advice = "; if it is plain Python, give its Agent jittable=False"
        advice = advice if untraceable and place == "agent" else ""
        raise InputError(f"{place}: {what}: {_describe(error)}{advice}") from error


def _describe(error: BaseException) -> str:
    """The error's first line, and the last place in the user's own code that it passed."""
    places = [f for f in traceback.extract_tb(error.__traceback__) if not _is_library(f.filename)]
    where = f" ({places[-1].filename}, line {places[-1].lineno})" if places else ""
    if isinstance(error, SystemExit):
        return f"it called sys.exit({'' if error.code is None else repr(error.code)}){where}"
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}{where}"


def _is_library(filename: str) -> bool:
    return filename.startswith(("<", sys.prefix, sys.base_prefix, str(Path(__file__).parents[2])))
