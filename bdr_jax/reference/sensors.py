"""What each query answers: "Sensors" in `docs/rules.md`."""

from bdr_jax.core.sensors import PROBE_KIND, SENSORS, Sensor
from bdr_jax.core.tables import COIN, MAX_TALLY, Reading, Verb
from bdr_jax.reference import truths
from bdr_jax.reference.chance import below, word
from bdr_jax.reference.state import Cell, GameState


def is_fresh(game: GameState, verb: Verb, c: int) -> bool:
    """Whether the query's own cell is fresh, which makes it redundant."""
    if verb == Verb.QUERY_VALIDATION:
        return game.ledger.validation_fresh
    if verb == Verb.INSPECT_SYSTEM:
        return any(row == Reading.ALARM for row, _ in game.ledger.fresh)
    return (verb, c) in game.ledger.fresh


def ask(game: GameState, verb: Verb, c: int) -> list[Cell]:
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
            total = ledger.tally.get(cell, 0) + ledger.answers[cell]
            ledger.tally[cell] = max(-MAX_TALLY, min(total, MAX_TALLY))
        ledger.fresh.add(cell)
    return list(answers)


def _answers(game: GameState, verb: Verb, c: int) -> dict[Cell, bool]:
    if verb == Verb.INSPECT_SYSTEM:
        return _alarm_board(game)
    lying = game.world.lying_rows(c)
    yes = _noisy_answer(game, SENSORS[verb], c, game.world.sensor_error[verb]) != (verb in lying)
    if verb == Verb.PROBE_STATE and yes:
        bit = _noisy_answer(game, PROBE_KIND, c, game.world.probe_kind_error)
        return {(verb, c): yes, (Reading.PROBE_KIND, c): bit != (Reading.PROBE_KIND in lying)}
    return {(verb, c): yes}


def _noisy_answer(game: GameState, sensor: Sensor, c: int, error: int) -> bool:
    kinds = [fault.kind for fault in game.exposed_faults() if fault.site == c]
    if not sensor.by_kind:
        truth = getattr(truths, sensor.name)(game, c)
    elif kinds:
        truth = sensor.by_kind[kinds[0]]
    else:
        truth, error = False, COIN
    return not truth if _roll(game, sensor, c) < error else truth


def _alarm_board(game: GameState) -> dict[Cell, bool]:
    world = game.world
    showing = game.symptoms()
    sites = [fault.site for fault in game.exposed_faults()]
    board: dict[Cell, bool] = {}
    for c in world.components:
        roll = _roll(game, SENSORS[Verb.INSPECT_SYSTEM], c)
        if c in showing:
            rings = roll >= world.sensor_error[Verb.INSPECT_SYSTEM]
        elif any(site in world.documented[c] for site in sites):
            rings = roll < world.neighbour_alarm
        else:
            rings = roll < world.false_alarm
        board[Reading.ALARM, c] = rings
    return board


def _last_change_found_wanting(game: GameState) -> bool:
    target = game.record.changes[-1].component
    roll = _roll(game, SENSORS[Verb.QUERY_VALIDATION], 0)
    noticed = roll >= game.world.sensor_error[Verb.QUERY_VALIDATION]
    return target in game.degraded() and noticed


def _roll(game: GameState, sensor: Sensor, index: int) -> int:
    return below(word(game.world.chance, game.epoch, sensor.channel, index), 100)
