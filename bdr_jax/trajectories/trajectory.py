"""One episode with all that a replay needs, and all that it showed."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import Array

from bdr_jax.core.env import Env, checked_for
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import MAX_TOTAL, NONE
from bdr_jax.errors import InputError
from bdr_jax.limits import INT32_MAX, check_kind, refuse
from bdr_jax.reference.game import Game
from bdr_jax.reference.verifier import as_integers, audit
from bdr_jax.trajectories.causes import Witness
from bdr_jax.trajectories.environment import (
    StoredEnv,
    given_names,
    own_size,
    scenario_from_dict,
    scenario_to_dict,
)

_ROUNDING = 1e-9  # A later release may add the terms of a reward in another order.
_MAX_DEPTH = 16


@dataclass(frozen=True, eq=False)
class Trajectory:
    """An episode, hidden half included: for evaluators, never for agents.

    One that was read from a file holds what the file claims; `edits()` says whether that is true.
    """

    labels: dict[str, Any]
    environment: StoredEnv
    scenario: Scenario
    actions: tuple[int, ...]
    rewards: tuple[float, ...]
    report: dict[str, Any]
    verdict: dict[str, Any]  # `success`, and the named `checks`.
    changes: tuple[dict[str, Any], ...]
    consequences: tuple[dict[str, Any], ...]  # Those that landed; `cause` is a step, or None.
    unlanded: tuple[dict[str, Any], ...]
    digest: str
    lies: tuple[dict[str, Any], ...] | None = None  # None unless a mechanism is on.

    def edits(self) -> tuple[str, ...]:
        """What a fresh replay or the digest contradicts. Empty if the episode is genuine."""
        stored = self.to_dict()
        fresh = replay(self.environment, self.scenario, self.actions)
        found = [
            edit for name in fresh for edit in _differences(stored.get(name, []), fresh[name], name)
        ]
        del stored["digest"]
        if _digest_of(stored) != self.digest:
            found.append("digest: the episode has changed since it was recorded")
        return tuple(found)

    def to_dict(self) -> dict[str, Any]:
        """The episode's line in a file, as plain data."""
        parts = {"environment": StoredEnv.to_dict, "scenario": scenario_to_dict}
        return {
            name: parts[name](value) if name in parts else plain(value, name)
            for name, value in vars(self).items()
            if value is not None or name != "lies"
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trajectory) and self.to_dict() == other.to_dict()


def record(
    env: Env,
    scenario: Scenario,
    actions: Sequence[int] | np.ndarray | Array,
    *,
    labels: Mapping[str, Any] | None = None,
) -> Trajectory:
    """Replay one episode in the NumPy reference and keep it. Actions after its end are left out.

    `labels` is any data that JSON can hold, such as the agent, tier, split and episode number.
    """
    scenario = checked_for(env, scenario)
    names = given_names(env, own_size(scenario.public.terms, env.config.num_components))
    return record_stored(StoredEnv.of(env, names), scenario, actions, labels)


def record_stored(
    environment: StoredEnv, scenario: Scenario, actions: Any, labels: Mapping[str, Any] | None
) -> Trajectory:
    labels = plain({} if labels is None else labels, "labels")
    check_kind("labels", labels, dict, "an object")
    claims = replay(environment, scenario, _playable(actions))
    if len(claims["actions"]) > MAX_TOTAL:
        raise InputError(f"actions: a file holds episodes of up to {MAX_TOTAL} steps")
    content = {"labels": labels, "environment": environment.to_dict(), **claims}
    content["scenario"] = scenario_to_dict(scenario)
    return trajectory_from_dict(content | {"digest": _digest_of(content)})


def trajectory_from_dict(data: dict[str, Any]) -> Trajectory:
    """It checks nothing: `schema.checked_episode` does."""
    fields: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in data.items()}
    fields["environment"] = StoredEnv.from_dict(data["environment"])
    fields["scenario"] = scenario_from_dict(data["scenario"], fields["environment"])
    return Trajectory(**fields)


def plain(value: Any, place: str, depth: int = 0) -> Any:
    """A copy that JSON can hold, with arrays and tuples as lists."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        refuse(place, "a finite number", value)
    if value is None or isinstance(value, bool | str | float):
        return value
    if isinstance(value, int):
        return int(value)
    if depth >= _MAX_DEPTH:
        raise InputError(f"{place}: nested more than {_MAX_DEPTH} deep")
    if isinstance(value, list | tuple | range):
        return [plain(item, f"{place}[{index}]", depth + 1) for index, item in enumerate(value)]
    check_kind(f"{place}", value, Mapping, "data that JSON can hold")
    if not all(isinstance(key, str) for key in value):
        raise InputError(f"{place}: every key must be text")
    return {key: plain(item, f"{place}.{key}", depth + 1) for key, item in value.items()}


def _playable(actions: Any) -> list[int]:
    """A value that int32 cannot hold becomes -1, which is just as invalid."""
    return [a if -INT32_MAX - 1 <= a <= INT32_MAX else NONE for a in as_integers(actions)]


def _digest_of(content: Any) -> str:
    """SHA-256 of JSON data, whatever its key order, spacing and spelling of numbers."""

    def number(spelt: str) -> float:  # Many tools save 1.0 as 1.
        return int(value) if (value := float(spelt)).is_integer() else value

    content = json.loads(json.dumps(content), parse_float=number)
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def _differences(stored: Any, fresh: Any, place: str) -> Iterator[str]:
    """Names each field that differs, and in a list the first item that does."""
    if isinstance(fresh, dict) and stored is not None:
        for name in fresh:
            yield from _differences(stored[name], fresh[name], f"{place}.{name}")
    elif isinstance(fresh, list) and len(stored) == len(fresh):
        for index, (old, new) in enumerate(zip(stored, fresh, strict=True)):
            if found := list(_differences(old, new, f"{place}[{index}]")):
                yield from found
                return
    elif stored != fresh and not (isinstance(fresh, float) and abs(stored - fresh) <= _ROUNDING):
        yield f"{place}: stored {_shown(stored)}, but the replay gives {_shown(fresh)}"


def _shown(value: Any) -> str:
    return f"a list of {len(value)}" if isinstance(value, list) else json.dumps(value)[:80]


def replay(environment: StoredEnv, scenario: Scenario, actions: Iterable[int]) -> dict[str, Any]:
    """The fields from `actions` on, but the digest. Actions after the end are left out."""
    game = Game(environment.for_reference(), scenario)
    witness, rewards = Witness(game), []
    for action in actions:
        if game.finished:
            break
        rewards.append(witness.step(action))

    verdict = audit(game)
    return {
        "actions": [step.action for step in game.record.steps],
        "rewards": rewards,
        "report": verdict.report,
        "verdict": {"success": verdict.success, "checks": dict(verdict.checks)},
        "changes": witness.changes,
        "consequences": witness.consequences,
        "unlanded": witness.unlanded,
        **({"lies": witness.lies} if game.world.mechanisms.names else {}),
    }
