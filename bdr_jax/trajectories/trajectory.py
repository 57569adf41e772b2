"""One episode with all that a replay needs, and all that it showed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bdr_jax.core.env import checked_for
from bdr_jax.core.tables import NONE
from bdr_jax.trajectories import checks
from bdr_jax.trajectories.claims import CLAIMS, replay
from bdr_jax.trajectories.comparison import check_digest, differences, digest_of
from bdr_jax.trajectories.environment import StoredEnv
from bdr_jax.trajectories.scenario import scenario_from_dict, scenario_to_dict

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    import numpy as np
    from jax import Array

    from bdr_jax.core.env import Env
    from bdr_jax.core.scenario import Scenario

_an_object = checks.satisfying(lambda value: isinstance(value, dict), "an object")
_check_episode = checks.object_of(
    {
        "labels": checks.free_object,
        "environment": _an_object,
        "scenario": _an_object,
        **CLAIMS,
        "digest": check_digest,
    }
)
_integer = checks.satisfying(lambda value: type(value) is int, "an integer")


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
    consequences: tuple[dict[str, Any], ...]  # Those that landed; `cause` is a step.
    unlanded: tuple[dict[str, Any], ...]
    digest: str

    def edits(self) -> tuple[str, ...]:
        """What a fresh replay or the digest contradicts. Empty if the episode is genuine."""
        stored = self.to_dict()
        fresh = replay(self.environment, self.scenario, self.actions)
        found = [edit for name in CLAIMS for edit in differences(stored[name], fresh[name], name)]
        del stored["digest"]
        if digest_of(stored) != self.digest:
            found.append("digest: the episode has changed since it was recorded")
        return tuple(found)

    def to_dict(self) -> dict[str, Any]:
        """The episode's line in a file, as plain data."""
        return {
            "labels": checks.plain(self.labels, "labels"),
            "environment": self.environment.to_dict(),
            "scenario": scenario_to_dict(self.scenario),
            **{name: checks.plain(getattr(self, name), name) for name in CLAIMS},
            "digest": self.digest,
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
    return record_stored(StoredEnv.of(env), checked_for(env, scenario), actions, labels)


def record_stored(
    environment: StoredEnv,
    scenario: Scenario,
    actions: Sequence[int] | np.ndarray | Array,
    labels: Mapping[str, Any] | None,
) -> Trajectory:
    scenario_data = scenario_to_dict(scenario)
    scenario = scenario_from_dict(scenario_data, environment)
    labels = checks.plain({} if labels is None else labels, "labels")
    _an_object(labels, "labels")
    claims = replay(environment, scenario, _playable(actions))
    content = {"labels": labels, "environment": environment.to_dict(), "scenario": scenario_data}
    content |= claims
    return _assembled(content | {"digest": digest_of(content)}, environment, scenario)


def trajectory_from_dict(data: Any) -> Trajectory:
    """Refuses malformed data, but believes its claims."""
    _check_episode(data, "")
    environment = StoredEnv.from_dict(data["environment"])
    return _assembled(data, environment, scenario_from_dict(data["scenario"], environment))


def _assembled(data: dict[str, Any], environment: StoredEnv, scenario: Scenario) -> Trajectory:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in data.items()
    }
    fields.update(environment=environment, scenario=scenario)
    return Trajectory(**fields)


def _playable(actions: Any) -> list[int]:
    """A value that int32 cannot hold becomes -1, which is just as invalid."""
    numbers = checks.plain(actions, "actions")
    if not isinstance(numbers, list):
        raise checks.refusal("actions", "a list or array of integers", numbers)
    for index, action in enumerate(numbers):
        _integer(action, f"actions[{index}]")
    low, high = checks.INT32
    return [action if low <= action <= high else NONE for action in numbers]
