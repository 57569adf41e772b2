"""Branching Decision & Recovery: diagnose a failed system, fix it, and live with what follows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bdr_jax.core.batched import BatchedEnv, make_batched
    from bdr_jax.core.config import Config
    from bdr_jax.core.env import Env, TimeStep, make
    from bdr_jax.core.observation import Observation
    from bdr_jax.core.report import AgentReport
    from bdr_jax.core.scenario import Scenario
    from bdr_jax.core.state import State
    from bdr_jax.core.tables import RULES_VERSION, Reading, Status
    from bdr_jax.errors import InputError
    from bdr_jax.reference.verifier import Verdict, verify

__version__ = "0.1.0"

__all__ = [
    "RULES_VERSION",
    "AgentReport",
    "BatchedEnv",
    "Config",
    "Env",
    "InputError",
    "Observation",
    "Reading",
    "Scenario",
    "State",
    "Status",
    "TimeStep",
    "Verdict",
    "make",
    "make_batched",
    "verify",
]

# Names load on first use, so that `bdr --help` does not wait for JAX.
_HOMES = {
    "core.batched": ("BatchedEnv", "make_batched"),
    "core.config": ("Config",),
    "core.env": ("Env", "TimeStep", "make"),
    "core.observation": ("Observation",),
    "core.report": ("AgentReport",),
    "core.scenario": ("Scenario",),
    "core.state": ("State",),
    "core.tables": ("RULES_VERSION", "Reading", "Status"),
    "errors": ("InputError",),
    "reference.verifier": ("Verdict", "verify"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
