"""What a trajectory claims about its episode, worked out by a replay in the reference."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from bdr_jax.core.scenario import Scenario
from bdr_jax.reference.game import Game
from bdr_jax.reference.record import Landing, Outcome
from bdr_jax.reference.state import Entry
from bdr_jax.reference.verifier import audit
from bdr_jax.trajectories.environment import StoredEnv


def replay(environment: StoredEnv, scenario: Scenario, actions: Iterable[int]) -> dict[str, Any]:
    """The fields from `actions` to `unlanded`. Actions after the end are left out."""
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
        "changes": [c._asdict() | {"outcome": c.outcome.label} for c in game.record.changes],
        "consequences": [hit._asdict() | {"type": hit.type.label} for hit in game.record.landings],
        "unlanded": unlanded,
    }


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
