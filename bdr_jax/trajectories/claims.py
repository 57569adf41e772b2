"""What a trajectory claims about its episode, worked out by a replay in the reference."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import MAX_COMPONENTS, Consequence, Status
from bdr_jax.reference.game import Game
from bdr_jax.reference.record import Change, Landing, Outcome
from bdr_jax.reference.state import Entry
from bdr_jax.reference.verifier import CHECKS, audit
from bdr_jax.trajectories import checks
from bdr_jax.trajectories.environment import MAX_CHANGES, StoredEnv
from bdr_jax.trajectories.scenario import MAX_CHAINS

_MAX_CONSEQUENCES = MAX_CHANGES * (MAX_CHAINS + 1)
_count = checks.whole(0, checks.INT32[1])
_reward = checks.number(*checks.INT32)
_component = checks.whole(0, MAX_COMPONENTS - 1)
_consequence = {"type": checks.one_of(Consequence.labels()), "site": _component, "cause": _count}
_change = {
    "step": _count,
    "component": _component,
    "branch": _count,
    "strategy": _count,
    "outcome": checks.one_of(Outcome.labels()),
    "spilled": checks.flag,
    "at_live_site": checks.flag,
}
_unlanded = {
    "due": _count,
    **_consequence,
    "fate": checks.one_of(("dropped", "replaced", "pending")),
    "removed_by": checks.or_null(_count),
}
_report = {
    "task_id": checks.text,
    "status": checks.one_of(Status.labels()),
    "planning_depth": _count,
    "information_queries": _count,
    "branch_decisions": _count,
    "wrong_decisions": _count,
    "delayed_failures": _count,
    "recoveries": _count,
    "replans": _count,
    "redundant_actions": _count,
    "invalid_actions": _count,
    "total_cost": _count,
    "final_reward": _reward,
    "terminal": checks.flag,
    "success": checks.flag,
}
_verdict = {"success": checks.flag, "checks": checks.object_of(dict.fromkeys(CHECKS, checks.flag))}

CLAIMS = {
    # An action outside the space is legal play: it takes its tick and counts as invalid.
    "actions": checks.list_of(checks.whole(*checks.INT32), 0, checks.MAX_TICKS),
    "rewards": checks.list_of(_reward, 0, checks.MAX_TICKS),
    "report": checks.object_of(_report),
    "verdict": checks.object_of(_verdict),
    "changes": checks.list_of(checks.object_of(_change), 0, MAX_CHANGES),
    "consequences": checks.list_of(
        checks.object_of({"tick": _count, **_consequence}), 0, _MAX_CONSEQUENCES
    ),
    "unlanded": checks.list_of(checks.object_of(_unlanded), 0, _MAX_CONSEQUENCES),
}


def replay(environment: StoredEnv, scenario: Scenario, actions: Iterable[int]) -> dict[str, Any]:
    """The fields of `CLAIMS`, as plain data. Actions after the end are left out."""
    game = Game(environment.for_reference(), scenario)
    rewards, unlanded = [], []
    for action in actions:
        if game.finished:
            break
        queue = dict(game.queue)
        rewards.append(game.step(action))
        unlanded += _removed(game, queue)
    unlanded += [_never_landed(entry, "pending", None) for _, entry in sorted(game.queue.items())]

    verdict = audit(game)
    return {
        "actions": [step.action for step in game.record.steps],
        "rewards": rewards,
        "report": verdict.report,
        "verdict": {"success": verdict.success, "checks": dict(verdict.checks)},
        "changes": [_made(change) for change in game.record.changes],
        "consequences": [hit._asdict() | {"type": hit.type.label} for hit in game.record.landings],
        "unlanded": unlanded,
    }


def _made(change: Change) -> dict[str, Any]:
    return change._asdict() | {"outcome": change.outcome.label}


def _removed(game: Game, queue_before: dict[int, Entry]) -> list[dict[str, Any]]:
    """The entries that the last step took out of the queue without their landing."""
    # Counted, because one change can queue the same relapse for two chains.
    landed = Counter(hit for hit in game.record.landings if hit.tick == game.tick)
    removed = []
    for slot, entry in sorted(queue_before.items()):
        if game.queue.get(slot) is entry:
            continue
        landing = Landing(entry.due, entry.type, entry.site, entry.cause)
        if landed[landing]:
            landed[landing] -= 1
        else:
            change = game.record.changes[-1]
            fate = "dropped" if change.outcome == Outcome.CURE else "replaced"
            removed.append(_never_landed(entry, fate, change.step))
    return removed


def _never_landed(entry: Entry, fate: str, removed_by: int | None) -> dict[str, Any]:
    return {
        "due": entry.due,
        "type": entry.type.label,
        "site": entry.site,
        "cause": entry.cause,
        "fate": fate,
        "removed_by": removed_by,
    }
