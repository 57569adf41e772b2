"""The lines of a trajectory file, version 1. Only a reader imports this, as it needs pydantic."""

import functools
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from bdr_jax.core import fields
from bdr_jax.core.config import LIMITS
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import (
    MAX_COMPONENTS,
    MAX_TOTAL,
    NONE,
    OBSERVATION_MODES,
    REWARD_MODES,
    TASK_ID,
    Consequence,
    Status,
)
from bdr_jax.errors import InputError
from bdr_jax.files import within
from bdr_jax.limits import INT32_MAX
from bdr_jax.reference.record import Outcome
from bdr_jax.reference.verifier import CHECKS
from bdr_jax.reference.world import members
from bdr_jax.schemas import Model, one_of, validated
from bdr_jax.trajectories.environment import StoredEnv, stored_fields, stored_sizes
from bdr_jax.trajectories.trajectory import plain

_MAX_CHANGES = LIMITS["max_changes"].most
_MAX_CONSEQUENCES = _MAX_CHANGES * (LIMITS["concurrent_faults"].most + 1)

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


class Report(Model):
    task_id: str
    status: Annotated[str, one_of(Status.labels())]
    planning_depth: Count
    information_queries: Count
    branch_decisions: Count
    wrong_decisions: Count
    delayed_failures: Count
    recoveries: Count
    replans: Count
    redundant_actions: Count
    invalid_actions: Count
    total_cost: Count
    final_reward: float
    terminal: bool
    success: bool


_CHECKS: Any = dict.fromkeys(CHECKS, (bool, ...))
Checks: Any = create_model("Checks", __base__=Model, **_CHECKS)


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


def check_episode(data: Any) -> None:
    """Refuses malformed data, but believes its claims."""
    episode = validated(Episode, data)
    plain(episode.labels, "labels")
    plain(episode.environment.config, "environment.config")
    sizes = stored_sizes(StoredEnv.from_dict(data["environment"]), episode.scenario)
    scenario: Any = validated(_scenario_model(sizes), episode.scenario, "scenario")
    # `scenario_checks` would take longer than all the rest of reading, and refuses a delay of 0.
    with within("scenario."):
        _check_graph(scenario.public.dependants, scenario.hidden.undocumented)
        _check_chains(scenario.hidden.fault_site, scenario.hidden.fault_kind)
        terms = scenario.public.terms
        _check_delays(terms.branch_min_delay, terms.branch_max_delay)


@functools.lru_cache(maxsize=64)
def _scenario_model(sizes: fields.Sizes) -> Any:
    return _type_of(fields.declared(Scenario, sizes))


def _type_of(declared: Any) -> Any:
    if not isinstance(declared, fields.Field):
        parts: Any = {name: (_type_of(part), ...) for name, part in stored_fields(declared).items()}
        return create_model(type(declared).__name__, __base__=Model, **parts)
    low, high = declared.low, declared.high
    if declared.capped:  # The reference replays a file, and it needs no room in a batch.
        low, high = (-INT32_MAX if low < NONE else low), INT32_MAX
    kind: Any = bool if declared.dtype is bool else Annotated[int, Field(ge=low, le=high)]
    for length in reversed(declared.shape):
        kind = Annotated[list[kind], Field(min_length=length, max_length=length)]
    return kind


def _check_graph(documented: list[int], undocumented: list[int]) -> None:
    true_graph = {}
    for c, (known, unknown) in enumerate(zip(documented, undocumented, strict=True)):
        if min(members(known), default=c + 1) <= c:
            raise InputError(
                f"public.dependants[{c}]: a documented edge must run to a higher number, "
                "so that there is no cycle"
            )
        if known & unknown:
            raise InputError(f"hidden.undocumented[{c}]: it repeats a documented edge")
        true_graph[c] = members(known | unknown)
    try:
        TopologicalSorter(true_graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(map(str, reversed(error.args[1])))
        raise InputError(f"hidden.undocumented: it closes the cycle {cycle}") from None


def _check_chains(sites: list[list[int]], kinds: list[list[int]]) -> None:
    for k, chain in enumerate(sites):
        gaps = [site == NONE for site in chain]
        if gaps != sorted(gaps):
            raise InputError(f"hidden.fault_site[{k}]: a fault follows the -1 that ends the chain")
        if any(kind == NONE and not gap for kind, gap in zip(kinds[k], gaps, strict=True)):
            raise InputError(f"hidden.fault_kind[{k}]: a fault has no kind")


def _check_delays(shortest: list[int], longest: list[int]) -> None:
    for b, (low, high) in enumerate(zip(shortest, longest, strict=True)):
        if high < low:
            raise InputError(
                f"public.terms.branch_max_delay[{b}]: {high} is below the minimum, {low}"
            )
