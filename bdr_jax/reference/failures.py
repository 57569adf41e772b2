"""Landing, cascade and recovery: "Failures and recovery" in `docs/rules.md`."""

from bdr_jax.core.tables import Consequence, Status
from bdr_jax.reference.record import Landing
from bdr_jax.reference.state import GameState


def cascade(game: GameState) -> None:
    for damaged in list(game.damage):
        game.damage |= game.world.dependants(damaged)


def land(game: GameState) -> list[Consequence]:
    """Land the entries that are due, and return their types."""
    landed = []
    for slot, entry in sorted(game.queue.items()):
        if entry.due != game.tick:
            continue
        del game.queue[slot]
        game.damage |= entry.damage
        game.debt += entry.debt
        game.replan_owed = True
        game.failure_active[entry.type] = True
        game.failure_count[entry.type] += 1
        game.failure_last_tick[entry.type] = game.tick
        if entry.type == Consequence.RELAPSE:
            game.chains[slot].masked = set()
        if entry.type == Consequence.NEW_FAULT:
            game.chains[slot].live = True
        game.record.landings.append(Landing(game.tick, entry.type, entry.site, entry.cause))
        landed.append(entry.type)
    return landed


def recover(game: GameState) -> None:
    """Pay for a recovery, or end the episode."""
    world = game.world
    price = world.recovery_base + game.debt + world.damage_price * len(game.damage)
    if price > game.budget_left:
        game.status = Status.OUT_OF_BUDGET
        return
    game.spent += price
    game.damage = set()
    game.debt = 0
    game.failure_active = [False for _ in Consequence]
    game.record.recoveries.append(game.tick)
