"""What a game shows: its observation and report, and for the parity check all of its state.

Structures are nested dicts with the field names of the JAX core. Grids are NumPy arrays, and the
rest is lists and numbers. Later steps never alter a view that has been handed out.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bdr_jax.core.tables import (
    NONE,
    TASK_ID,
    UNDOCUMENTED,
    Reading,
    Receipt,
    Status,
    Verb,
)
from bdr_jax.reference.state import Cell, GameState, Ledger
from bdr_jax.reference.world import to_bits


def observation(game: GameState) -> dict[str, Any]:
    mode = game.env.observation_mode
    seen = _latest_result(game) if mode == "stream" else game.ledger
    return {
        "graph": graph(game, seen, show_all=mode == "full"),
        "tolerance_hint": game.world.tolerance_hint,
        "ledger": ledger(game, seen),
        "plan": plan(game),
        "changes": changes(game),
        "failures": failures(game),
        "tick": game.tick,
        "budget_left": game.budget_left,
        "last_action": game.last_action,
        "receipt": int(game.receipt),
        "terms": game.world.terms,
        "truth": _truth(game) if mode == "full" else None,
    }


def report(game: GameState) -> dict[str, Any]:
    counters = game.counters
    return {
        "task_id": TASK_ID,
        "status": game.status.label,
        "planning_depth": counters.planning_depth,
        "information_queries": counters.queries,
        "branch_decisions": counters.branch_decisions,
        "wrong_decisions": counters.wrong_decisions,
        "delayed_failures": sum(game.failure_count),
        "recoveries": counters.recoveries,
        "replans": counters.replans,
        "redundant_actions": counters.redundant_actions,
        "invalid_actions": counters.invalid_actions,
        "total_cost": game.spent,
        "final_reward": game.sparse_return,
        "terminal": game.terminated,
        "success": game.status == Status.SUCCESS,
    }


def ledger(game: GameState, shown: Ledger) -> dict[str, Any]:
    def grid(cells: Mapping[Cell, int], dtype: type) -> np.ndarray:
        array: np.ndarray = np.zeros((game.world.sensors.rows, game.world.size), dtype)
        for cell, value in cells.items():
            array[cell] = value
        return array

    return {
        "answers": grid(shown.answers, np.int8),
        "tally": grid(shown.tally, np.int8),
        "fresh": grid(dict.fromkeys(shown.fresh, True), bool),
        "validation": shown.validation,
        "validation_fresh": shown.validation_fresh,
    }


def plan(game: GameState) -> dict[str, int]:
    return {"suspect": game.suspect, "branch": game.branch, "strategy": game.strategy}


def changes(game: GameState) -> dict[str, Any]:
    made = game.record.changes
    padding = [NONE] * (game.env.config.max_changes - len(made))
    return {
        "count": len(made),
        "component": [change.component for change in made] + padding,
        "branch": [change.branch for change in made] + padding,
        "strategy": [change.strategy for change in made] + padding,
        "tick": [change.step for change in made] + padding,
    }


def failures(game: GameState) -> dict[str, Any]:
    return {
        "active": list(game.failure_active),
        "count": list(game.failure_count),
        "last_tick": list(game.failure_last_tick),
        "replan_owed": game.replan_owed,
        **({"seeded": len(game.record.seedings)} if game.world.mechanisms.neglect else {}),
    }


def queue_column(game: GameState, name: str, empty: Any) -> list[Any]:
    """One field of the entry in each slot of the queue."""
    column = [empty] * (len(game.chains) + game.env.config.max_changes)
    for slot, entry in game.queue.items():
        column[slot] = getattr(entry, name)
    return column


def _latest_result(game: GameState) -> Ledger:
    """The ledger of the `stream` mode."""
    whole = game.ledger
    answers = {cell: whole.answers[cell] for cell in game.just_answered}
    latest = Ledger(answers=answers, tally=answers, fresh=whole.fresh & answers.keys())
    if game.record.steps:
        last = game.record.steps[-1]
        if last.verb == Verb.QUERY_VALIDATION and last.receipt != Receipt.INVALID:
            latest.validation = whole.validation
            latest.validation_fresh = whole.validation_fresh
    return latest


def graph(game: GameState, seen: Ledger, show_all: bool) -> np.ndarray:
    world = game.world
    inspected = {c for row, c in seen.answers if row == Reading.DEPENDENCY}
    graph = world.documented_cells.copy()
    for i in world.components:
        for j in world.undocumented[i]:
            if show_all or i in inspected or j in inspected:
                graph[i, j] = UNDOCUMENTED
    return graph


def _truth(game: GameState) -> dict[str, Any]:
    world = game.world
    degraded = game.degraded()
    masked = {c for chain in game.chains for c in chain.masked}
    seeds, rest = _seeds(game), [NONE] * (len(world.fault_site[0]) - 1)
    return {
        "fault_site": world.fault_site + [[site, *rest] for site in seeds.get("seed_site", [])],
        "fault_kind": world.fault_kind + [[kind, *rest] for kind in seeds.get("seed_kind", [])],
        "cured": [chain.cured for chain in game.chains],
        "live": [chain.live for chain in game.chains],
        "tolerance": world.tolerance,
        "degraded": [c in degraded for c in range(world.size)],
        "masked": [c in masked for c in range(world.size)],
        "damaged": [c in game.damage for c in range(world.size)],
        "queue_due": queue_column(game, "due", NONE),
        "queue_type": queue_column(game, "type", NONE),
        **({"lies": world.lies, "risky": world.risky} if world.mechanisms.traits else {}),
    }


def _seeds(game: GameState) -> dict[str, list[int]]:
    chains = game.chains[len(game.own_chains) :]
    faults = [chain.faults[0] if chain.faults else (NONE, NONE) for chain in chains]
    columns = zip(*faults, strict=True)
    return dict(zip(("seed_site", "seed_kind"), map(list, columns), strict=False))


def snapshot(game: GameState) -> dict[str, Any]:
    """Nested dicts with every field of `State` but the scenario."""
    world = game.world

    def sets(words: Any) -> Any:
        return {"words": words} if world.size > 32 else words

    return {
        "reach": sets(world.reach_bits),
        "tick": game.tick,
        "spent": game.spent,
        "status": int(game.status),
        "epoch": game.epoch,
        "last_action": game.last_action,
        "receipt": int(game.receipt),
        "damage": sets(world.stored(game.damage)),
        "debt": game.debt,
        "evidence": _evidence(ledger(game, game.ledger)),
        "plan": plan(game),
        "changes": changes(game),
        "failures": failures(game),
        "chains": {
            "cured": [chain.cured for chain in game.chains],
            "live": [chain.live for chain in game.chains],
            "masked": sets([world.stored(chain.masked) for chain in game.chains]),
            **_seeds(game),
        },
        "queue": {
            "due": queue_column(game, "due", NONE),
            "type": queue_column(game, "type", NONE),
            "site": queue_column(game, "site", NONE),
            "cause": queue_column(game, "cause", NONE),
            "damage": sets([world.stored(damage) for damage in queue_column(game, "damage", ())]),
            "debt": queue_column(game, "debt", 0),
        },
        "counters": vars(game.counters) | {"milestones": to_bits(game.counters.milestones)},
    }


def _evidence(ledger: dict[str, Any]) -> dict[str, Any]:
    answers = ledger.pop("answers")
    tables = {"asked": answers != 0, "yes": answers > 0, "fresh": ledger["fresh"] != 0}
    return ledger | {name: _sets(table) for name, table in tables.items()}


def _sets(table: np.ndarray) -> Any:
    """bool[R, N] -> int[R], or words int[R, W]."""
    rows, size = table.shape
    places = 1 << np.arange(min(size, 32), dtype=np.int64)
    if size <= 32:
        return table @ places
    return {"words": np.pad(table, ((0, 0), (0, -size % 32))).reshape(rows, -1, 32) @ places}
