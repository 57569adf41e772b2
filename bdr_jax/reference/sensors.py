"""What each query answers: "Sensors" in `docs/rules.md`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bdr_jax.core.tables import HISTORY_BIT, PROBE_BIT, Channel, Reading, Verb
from bdr_jax.reference.chance import below, word
from bdr_jax.reference.parts import Cell
from bdr_jax.reference.world import Fault

if TYPE_CHECKING:
    from bdr_jax.reference.game import Game

COIN_FLIP = 50


def is_fresh(game: Game, verb: Verb, c: int) -> bool:
    """Whether the query's own cell is fresh, which makes it redundant."""
    if verb == Verb.QUERY_VALIDATION:
        return game.ledger.validation_fresh
    if verb == Verb.INSPECT_SYSTEM:
        return any(row == Reading.ALARM for row, _ in game.ledger.fresh)
    return (Reading(verb), c) in game.ledger.fresh


def ask(game: Game, verb: Verb, c: int) -> list[Cell]:
    """Write a query's answers into the ledger, and return the cells that it answered."""
    ledger = game.ledger
    if verb == Verb.QUERY_VALIDATION:
        ledger.validation = 1 if _last_change_found_wanting(game) else -1
        ledger.validation_fresh = True
        return []

    answers = _answers(game, verb, c)
    for cell, yes in answers.items():
        ledger.answers[cell] = 1 if yes else -1
        if cell not in ledger.fresh:
            ledger.tally[cell] = ledger.tally.get(cell, 0) + ledger.answers[cell]
        ledger.fresh.add(cell)
    return list(answers)


def symptoms(game: Game) -> set[int]:
    found: set[int] = set()
    for chain in game.chains:
        if chain.live:
            found |= game.world.reach(chain.current.site) - chain.masked
    return found


def exposed_faults(game: Game) -> list[Fault]:
    """In the order of their chains."""
    return [
        chain.current
        for chain in game.chains
        if chain.live and chain.current.site not in chain.masked
    ]


def _answers(game: Game, verb: Verb, c: int) -> dict[Cell, bool]:
    world = game.world
    error = world.sensor_error[verb]
    fault = next((fault for fault in exposed_faults(game) if fault.site == c), None)

    def noisy(row: Reading, truth: bool, wrong_at: int) -> bool:
        return not truth if _roll(game, row, c) < wrong_at else truth

    def kind_bit(row: Reading, bits: tuple[bool, ...], wrong_at: int) -> bool:
        if fault is None:
            return noisy(row, False, COIN_FLIP)
        return noisy(row, bits[fault.kind], wrong_at)

    if verb == Verb.INSPECT_SYSTEM:
        return _alarm_board(game)

    if verb == Verb.INSPECT_METRICS:
        return {(Reading.METRICS, c): noisy(Reading.METRICS, c in symptoms(game), error)}

    if verb == Verb.INSPECT_COMPONENT:
        showing = symptoms(game)
        local = c in showing and not any(c in world.documented[other] for other in showing)
        return {(Reading.COMPONENT, c): noisy(Reading.COMPONENT, local, error)}

    if verb == Verb.INSPECT_HISTORY:
        return {(Reading.HISTORY, c): kind_bit(Reading.HISTORY, HISTORY_BIT, error)}

    if verb == Verb.PROBE_STATE:
        if not noisy(Reading.PROBE, fault is not None, error):
            return {(Reading.PROBE, c): False}
        bit = kind_bit(Reading.PROBE_KIND, PROBE_BIT, world.probe_kind_error)
        return {(Reading.PROBE, c): True, (Reading.PROBE_KIND, c): bit}

    starts_here = bool(world.undocumented[c])
    ends_here = any(c in dependants for dependants in world.undocumented)
    return {(Reading.DEPENDENCY, c): starts_here or ends_here}


def _alarm_board(game: Game) -> dict[Cell, bool]:
    world = game.world
    showing = symptoms(game)
    sites = [fault.site for fault in exposed_faults(game)]
    board: dict[Cell, bool] = {}
    for c in world.components:
        roll = _roll(game, Reading.ALARM, c)
        if c in showing:
            rings = roll >= world.sensor_error[Verb.INSPECT_SYSTEM]
        elif any(site in world.documented[c] for site in sites):
            rings = roll < world.neighbour_alarm
        else:
            rings = roll < world.false_alarm
        board[Reading.ALARM, c] = rings
    return board


def _last_change_found_wanting(game: Game) -> bool:
    target = game.record.changes[-1].component
    noticed = _roll(game, Channel.VALIDATION, 0) >= game.world.sensor_error[Verb.QUERY_VALIDATION]
    return target in game.degraded() and noticed


def _roll(game: Game, channel: int, index: int) -> int:
    return below(word(game.world.chance, game.epoch, channel, index), 100)
