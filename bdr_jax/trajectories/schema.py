"""The lines of a trajectory file, version 1. Only a reader imports this, as it needs pydantic."""

import functools
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from bdr_jax.core import fields
from bdr_jax.core.config import LIMITS
from bdr_jax.core.report import AgentReport
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.scenario_checks import check_structure
from bdr_jax.core.tables import (
    LIARS,
    MAX_COMPONENTS,
    MAX_TOTAL,
    NONE,
    OBSERVATION_MODES,
    REWARD_MODES,
    TASK_ID,
    Consequence,
    Kind,
    Status,
)
from bdr_jax.limits import INT32_MAX
from bdr_jax.reference.state import Outcome
from bdr_jax.reference.verifier import CHECKS
from bdr_jax.schemas import Model, one_of, validated
from bdr_jax.trajectories.causes import ORIGINS, SPILL_REASONS
from bdr_jax.trajectories.environment import (
    StoredEnv,
    stored_fields,
    stored_mechanisms,
    stored_sizes,
)
from bdr_jax.trajectories.trajectory import Trajectory, plain, trajectory_from_dict

_MAX_CHANGES = LIMITS["max_changes"].most
_MAX_CHAINS = LIMITS["concurrent_faults"].most
# A change can queue a spill, and something for each chain and its seed. Each of those can also lead
# to a new fuse, and the first fuses need no change.
_MAX_CONSEQUENCES = _MAX_CHANGES * (3 * _MAX_CHAINS + 1) + _MAX_CHAINS

Count = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Component = Annotated[int, Field(ge=0, lt=MAX_COMPONENTS)]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
# An action outside the space is legal play: it takes its tick and counts as invalid.
Action = Annotated[int, Field(ge=-INT32_MAX - 1, le=INT32_MAX)]


class Header(Model):
    format: str
    format_version: int
    task_id: Annotated[str, one_of([TASK_ID])]
    rules_version: int


class Closing(Model):
    end: Literal["bdr-trajectories"]
    episodes: Count
    digest: Digest


class Environment(Model):
    observation_mode: Annotated[str, one_of(OBSERVATION_MODES)]
    reward_mode: Annotated[str, one_of(REWARD_MODES)]
    discount: Share
    max_steps: int | None = Field(ge=1, le=INT32_MAX)
    max_changes: int = Field(ge=1, le=_MAX_CHANGES)
    cost_weight: Share
    tick_weight: Share
    invalid_weight: Share
    component_names: list[str] = Field(min_length=1, max_length=MAX_COMPONENTS)
    branch_names: list[str] = Field(min_length=1, max_length=LIMITS["branches"].count.most)
    strategy_names: list[str] = Field(min_length=1, max_length=LIMITS["strategies"].count.most)
    config: dict[str, Any]


def _model(name: str, types: dict[str, Any], base: type[Model] = Model) -> Any:
    required: Any = {field: (kind, ...) for field, kind in types.items()}
    return create_model(name, __base__=base, **required)


_NOT_COUNTS = {"task_id": str, "final_reward": float, "terminal": bool, "success": bool}
_STATUS = {"status": Annotated[str, one_of(Status.labels())]}
Report: Any = _model(
    "Report", dict.fromkeys(AgentReport.__dataclass_fields__, Count) | _NOT_COUNTS | _STATUS
)
Checks: Any = _model("Checks", dict.fromkeys(CHECKS, bool))


class Verdict(Model):
    success: bool
    checks: Checks


class Change(Model):
    step: Count
    component: Component
    branch: Count
    strategy: Count
    outcome: Annotated[str, one_of(Outcome.labels())]
    spilled: bool
    at_live_site: bool


class Queued(Model):
    type: Annotated[str, one_of(Consequence.labels())]
    site: Component
    cause: Count


class Landed(Queued):
    tick: Count


class Unlanded(Queued):
    due: Count
    fate: Literal["dropped", "replaced", "pending"]
    removed_by: Count | None


class Episode(Model):
    labels: dict[str, Any]
    environment: Environment
    scenario: dict[str, Any]  # Its model depends on the environment's sizes.
    actions: list[Action] = Field(max_length=MAX_TOTAL)
    rewards: list[float] = Field(max_length=MAX_TOTAL)
    report: Report
    verdict: Verdict
    changes: list[Change] = Field(max_length=_MAX_CHANGES)
    consequences: list[Landed] = Field(max_length=_MAX_CONSEQUENCES)
    unlanded: list[Unlanded] = Field(max_length=_MAX_CONSEQUENCES)
    digest: Digest


class Seed(Model):
    kind: Annotated[str, one_of(Kind.labels())]
    lit: Count
    neglected_chain: Count
    neglected_site: Component
    neglected_kind: Annotated[str, one_of(Kind.labels())]


class Lie(Model):
    step: Count
    component: Component
    reading: Annotated[str, one_of([row.label for row in LIARS])]


def _list_of(base: type[Model], most: int, **further: Any) -> Any:
    """Of `base` with further fields."""
    kind: Any = _model(base.__name__, further, base)
    return Annotated[list[kind], Field(max_length=most)]


_SITES = Annotated[list[Component], Field(max_length=2 * _MAX_CHAINS)]
_REASONS = list[Annotated[str, one_of(SPILL_REASONS)]]
_ORIGIN = {"cause": Count | None, "origin": Annotated[str, one_of(ORIGINS)], "seed": Seed | None}
EpisodeWithMechanisms: Any = _model(
    "Episode",
    {
        "changes": _list_of(
            Change, _MAX_CHANGES, buried_under=_SITES, surged_onto=_SITES, spill_reasons=_REASONS
        ),
        "consequences": _list_of(Landed, _MAX_CONSEQUENCES, **_ORIGIN),
        "unlanded": _list_of(Unlanded, _MAX_CONSEQUENCES, **_ORIGIN),
        "lies": _list_of(Lie, MAX_TOTAL),
    },
    Episode,
)


def checked_episode(data: Any) -> Trajectory:
    """Refuses malformed data, but believes its claims."""
    mechanisms = stored_mechanisms(data.get("scenario") if isinstance(data, dict) else None)
    episode = validated(EpisodeWithMechanisms if mechanisms.names else Episode, data)
    plain(episode.labels, "labels")
    plain(episode.environment.config, "environment.config")
    sizes = stored_sizes(StoredEnv.from_dict(data["environment"]), episode.scenario)
    validated(_scenario_model(sizes), episode.scenario, "scenario")
    trajectory = trajectory_from_dict(data)
    check_structure(trajectory.scenario)
    return trajectory


@functools.lru_cache(maxsize=64)
def _scenario_model(sizes: fields.Sizes) -> Any:
    return _type_of(fields.declared(Scenario, sizes))


def _type_of(declared: Any) -> Any:
    if not isinstance(declared, fields.Field):
        parts = {name: _type_of(part) for name, part in stored_fields(declared).items()}
        return _model(type(declared).__name__, parts)
    low, high = declared.low, declared.high
    if declared.capped:  # The reference replays a file, and it needs no room in a batch.
        low, high = (-INT32_MAX if low < NONE else low), INT32_MAX
    kind: Any = bool if declared.dtype is bool else Annotated[int, Field(ge=low, le=high)]
    for length in reversed(declared.shape):
        kind = Annotated[list[kind], Field(min_length=length, max_length=length)]
    return kind
