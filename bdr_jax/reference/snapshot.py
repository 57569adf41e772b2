"""A game in the layout of the JAX core's `State`, so that the two can be compared."""

from typing import Any

import numpy as np

from bdr_jax.core.tables import NONE
from bdr_jax.reference import views
from bdr_jax.reference.game import Game
from bdr_jax.reference.world import to_bits


def snapshot(game: Game) -> dict[str, Any]:
    """Nested dicts with every field of `State` but the scenario."""
    world, ledger = game.world, views.ledger(game, game.ledger)
    return {
        "reach": world.reach_bits,
        "tick": game.tick,
        "spent": game.spent,
        "status": int(game.status),
        "epoch": game.epoch,
        "last_action": game.last_action,
        "receipt": int(game.receipt),
        "damage": to_bits(game.damage),
        "debt": game.debt,
        "evidence": _evidence(ledger),
        "plan": views.plan(game),
        "changes": views.changes(game),
        "failures": views.failures(game),
        "chains": {
            "cured": [chain.cured for chain in game.chains],
            "live": [chain.live for chain in game.chains],
            "masked": [to_bits(chain.masked) for chain in game.chains],
        },
        "queue": {
            "due": views.queue_column(game, "due", NONE),
            "type": views.queue_column(game, "type", NONE),
            "site": views.queue_column(game, "site", NONE),
            "cause": views.queue_column(game, "cause", NONE),
            "damage": [to_bits(d) if d else 0 for d in views.queue_column(game, "damage", None)],
            "debt": views.queue_column(game, "debt", 0),
        },
        "counters": vars(game.counters) | {"milestones": to_bits(game.counters.milestones)},
    }


def _evidence(ledger: dict[str, Any]) -> dict[str, Any]:
    answers = ledger.pop("answers")
    tables = {"asked": answers != 0, "yes": answers > 0, "fresh": ledger["fresh"] != 0}
    return ledger | {name: _sets(table) for name, table in tables.items()}


def _sets(table: np.ndarray) -> np.ndarray:
    """bool[..., K] -> int[...]."""
    return table @ (1 << np.arange(table.shape[-1], dtype=np.int64))
