"""The folder of a run: its lock, and the plan that it stores."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bdr_agents.ppo.policy import load_policy
from bdr_agents.ppo.settings import OwnNetwork, labels_of
from bdr_jax.core.config import Config
from bdr_jax.errors import InputError
from bdr_jax.evaluation.players import POLICY_FILE
from bdr_jax.evaluation.user_agents.imports import own_network
from bdr_jax.files import read_json, within
from bdr_jax.outputs import locked, partial_name, write_text
from bdr_jax.scenarios.lookup import TierLike, stored_systems
from bdr_jax.training.metrics import is_logged
from bdr_jax.training.plan import Plan, plan_for
from bdr_jax.versions import GENERATOR, RULES, RUN, __version__

_RUN_FILE = "run.json"
_LOCK_FILE = ".lock"


@contextmanager
def exclusive_use(folder: Path, plan: Plan, resume: bool) -> Iterator[None]:
    """Keeps other runs out of the folder. A new run writes its plan there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file; give a folder")
    if not resume and not holds_run(folder):
        _check_empty(folder)  # Before the lock, which would leave its file in someone's folder.
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / _LOCK_FILE, f"{folder}: another run is using this folder now"):
        if not resume:
            _check_empty(folder)
            _write_plan(folder, plan)
        yield


def resumed_plan(folder: Path, tier: TierLike | None, settings: Mapping[str, Any]) -> Plan:
    """The folder's plan. A tier and settings may be given again, but not changed."""
    if not holds_run(folder):
        raise InputError(
            f"{folder}: there is no run to resume here; leave out --resume to start one"
        )
    stored = stored_plan(folder, settings.get("network"))
    again = stored.settings | {
        n: os.fspath(v) if isinstance(v, Path) else v for n, v in settings.items()
    }
    again["network"] = stored.architecture.own or again["network"]
    if not isinstance(again["network"], str | OwnNetwork):
        again["network"] = OwnNetwork.of(again["network"])
    asked = plan_for(tier or stored.systems or stored.config, again)
    differences = [
        f"{name} is {json.dumps(before)} there and {json.dumps(asked.settings[name])} here"
        for name, before in stored.settings.items()
        if _in_order(before) != _in_order(asked.settings[name])
    ]
    if (asked.config, _entries(asked)) != (stored.config, _entries(stored)):
        differences.insert(0, f"the tier is {stored.tier} there and another ({asked.tier}) here")
    if differences:
        raise InputError(
            f"{folder}: cannot resume with other settings: {'; '.join(differences)}. "
            "Leave them out, or train into a new folder"
        )
    return stored


def check_nothing_is_lost(folder: Path, plan: Plan, saved: int) -> None:
    """A run may go back to its checkpoint of update `saved`, unless that undoes a result."""
    if saved == plan.updates:
        return
    policies = sorted(folder.glob(POLICY_FILE.format("*")))
    if not saved and (policies or is_logged(folder, plan.seed_numbers, plan.updates)):
        raise InputError(
            f"{folder}: this run has no checkpoint, so resuming would start from 0 and replace its "
            "policies and metrics. Put checkpoints/ back, or train into a new folder"
        )
    steps = plan.updates * plan.algorithm.steps_per_update
    if steps in (
        _steps_of(path, plan) for path in policies
    ):  # They are written after their checkpoint.
        raise InputError(
            f"{folder}: this run is finished but its last checkpoint is gone, so resuming would "
            f"go back to update {saved} and replace its policies. Score them as they are, or move "
            "them away first"
        )


def _steps_of(policy: Path, plan: Plan) -> int | None:
    with suppress(InputError):  # A damaged one is no loss.
        return load_policy(policy, plan.architecture.own).about.get("steps")
    return None


def _entries(plan: Plan) -> list[dict[str, Any]]:
    return [system.entry for system in plan.systems]


def _in_order(value: Any) -> Any:
    return list(value.items()) if isinstance(value, dict) else value


def _check_empty(folder: Path) -> None:
    if holds_run(folder):
        raise InputError(f"{folder}: this folder holds a run; pass --resume, or choose another")
    ours = (_LOCK_FILE, partial_name(_RUN_FILE))
    if folder.exists() and any(path.name not in ours for path in folder.iterdir()):
        raise InputError(f"{folder}: this folder is not empty; choose another")


def _write_plan(folder: Path, plan: Plan) -> None:
    about = {
        "version": RUN.current,
        "rules_version": RULES.current,
        "generator_version": GENERATOR.current,
        "written_by": __version__,
        "tier": plan.tier,
        **labels_of(plan.aids),
        "settings": plan.settings,
        "config": plan.config.to_dict(),
        "scenarios": _entries(plan),
    }
    write_text(folder / _RUN_FILE, json.dumps(about, indent=1))


def holds_run(folder: Path) -> bool:
    return (folder / _RUN_FILE).is_file()


def stored_plan(folder: Path, network: Any = None) -> Plan:
    """A run of the user's own network needs that again."""
    path = folder / _RUN_FILE
    stored = read_json(path)
    with within(f"{path}: "):
        if not isinstance(stored, dict):
            raise InputError("it is damaged: it must hold an object")
        RUN.check("version", stored.get("version"))  # Version 1 only lacks `scenarios`.
        RULES.check("rules_version", stored.get("rules_version"))
        GENERATOR.check("generator_version", stored.get("generator_version"))
        if not all(isinstance(stored.get(part), dict) for part in ("config", "settings")):
            raise InputError("it is damaged: it needs the objects config and settings")
        systems = stored_systems(stored["scenarios"]) if stored.get("scenarios") else ()
        settings = stored["settings"]
        if ":" in (name := str(settings.get("network"))):
            settings["network"] = OwnNetwork.standing_for(name, own_network(network))
        plan = plan_for(systems or Config().replace(**stored["config"]), settings)
        aids = stored.get("aids")
        may_be_privileged = not isinstance(aids, list) or "warm_start" in aids
        return dataclasses.replace(
            plan, starts_privileged=bool(plan.warm_start) and may_be_privileged
        )
