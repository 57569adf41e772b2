"""Branching Decision & Recovery: diagnose a failed system, fix it, and live with what follows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bdr_jax.versions import RULES_VERSION
from bdr_jax.versions import __version__ as __version__

if TYPE_CHECKING:
    from bdr_jax.api import make, make_batched
    from bdr_jax.core.batched import BatchedEnv
    from bdr_jax.core.config import Config
    from bdr_jax.core.env import Env, TimeStep
    from bdr_jax.core.observation import Observation
    from bdr_jax.core.report import AgentReport
    from bdr_jax.core.scenario import Scenario
    from bdr_jax.core.sources.pool import Pool
    from bdr_jax.core.state import State
    from bdr_jax.core.tables import Reading, Status
    from bdr_jax.datasets.export import write_dataset
    from bdr_jax.errors import Disagreement, Diverged, InputError
    from bdr_jax.evaluation.seeds import over_seeds
    from bdr_jax.evaluation.sweep import sweep
    from bdr_jax.llm.model import LanguageModel
    from bdr_jax.reference.verifier import Verdict
    from bdr_jax.scenarios.importers.imported import import_system
    from bdr_jax.scenarios.lookup import ScenarioEnv, load_scenarios
    from bdr_jax.text.game import TextGame
    from bdr_jax.training.credit import advantages
    from bdr_jax.training.privileged import privileged_targets
    from bdr_jax.training.pure import make_train
    from bdr_jax.training.run import train
    from bdr_jax.trajectories import (
        Trajectory,
        read_trajectories,
        record,
        write_trajectories,
    )
    from bdr_jax.validity.audit.run import audit
    from bdr_jax.validity.parity.run import parity
    from bdr_jax.validity.verify import verify
    from bdr_jax.viewer.page import view

__all__ = [
    "RULES_VERSION",
    "AgentReport",
    "BatchedEnv",
    "Config",
    "Disagreement",
    "Diverged",
    "Env",
    "InputError",
    "LanguageModel",
    "Observation",
    "Pool",
    "Reading",
    "Scenario",
    "ScenarioEnv",
    "State",
    "Status",
    "TextGame",
    "TimeStep",
    "Trajectory",
    "Verdict",
    "advantages",
    "audit",
    "import_system",
    "load_scenarios",
    "make",
    "make_batched",
    "make_train",
    "over_seeds",
    "parity",
    "privileged_targets",
    "read_trajectories",
    "record",
    "sweep",
    "train",
    "verify",
    "view",
    "write_dataset",
    "write_trajectories",
]

# Names load on first use, so that `bdr --help` does not wait for JAX.
_HOMES = {
    "text.game": ("TextGame",),
    "api": ("make", "make_batched"),
    "core.batched": ("BatchedEnv",),
    "core.config": ("Config",),
    "core.env": ("Env", "TimeStep"),
    "core.observation": ("Observation",),
    "core.sources.pool": ("Pool",),
    "core.report": ("AgentReport",),
    "core.scenario": ("Scenario",),
    "core.state": ("State",),
    "core.tables": ("Reading", "Status"),
    "datasets.export": ("write_dataset",),
    "errors": ("Disagreement", "Diverged", "InputError"),
    "validity.audit.run": ("audit",),
    "validity.parity.run": ("parity",),
    "evaluation.seeds": ("over_seeds",),
    "evaluation.sweep": ("sweep",),
    "trajectories": ("Trajectory", "read_trajectories", "record", "write_trajectories"),
    "scenarios.importers.imported": ("import_system",),
    "scenarios.lookup": ("ScenarioEnv", "load_scenarios"),
    "validity.verify": ("verify",),
    "llm.model": ("LanguageModel",),
    "reference.verifier": ("Verdict",),
    "training.credit": ("advantages",),
    "training.run": ("train",),
    "training.privileged": ("privileged_targets",),
    "training.pure": ("make_train",),
    "viewer.page": ("view",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
