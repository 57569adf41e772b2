"""Replays a history in the reference implementation, on a scenario that was sampled to fit it.

A sampled scenario's `chance` is for the future alone. So the replay searches for the past's luck:
a delay within its window for each consequence, and for each answer a roll from 0 to 99.
"""

from unittest import mock

import jax
import numpy as np

from bdr_agents import init_belief, update_belief
from bdr_jax.core.tables import Channel, Reading, Verb
from bdr_jax.reference import changes, sensors
from bdr_jax.reference.game import Game
from bdr_jax.reference.views import snapshot


class Undecided(Exception):
    pass


def believed(env, scenario, actions):
    """The belief and the observation after those actions. The last is given twice, to no effect."""
    state, timestep = env.reset(scenario)
    belief = init_belief(env.config, timestep.observation)
    for action in actions:
        state, timestep = env.step(state, action)
        belief = update_belief(belief, timestep.observation)
    return update_belief(belief, timestep.observation), timestep.observation


def seen_by(game):
    return [
        np.asarray(leaf).tolist() for leaf in jax.tree.leaves([game.observation(), game.mask()])
    ]


def history_of(env, scenario, actions):
    """For each tick: the action, all that the agent saw, and the answers in the ledger."""
    game, history = Game(env, scenario), []
    for action in actions:
        game.step(action)
        answers = dict(game.ledger.answers) | {"validation": game.ledger.validation}
        history.append((action, seen_by(game), answers, game.failure_count[:]))
    return history


def reproduces(env, state, history):
    """Whether some luck gives the history on that state's scenario, and ends in that state."""
    counts = [[0, 0, 0], *(failures for *_, failures in history)]
    landings = [tick for tick in range(1, len(counts)) if counts[tick] != counts[tick - 1]]
    ticks, untried = {*landings, *state.queue.due.tolist()}, [{}]
    while untried:
        dues = untried.pop()
        try:
            game = _replayed(env, state.scenario, history, dues)
        except Undecided as undecided:
            delay, window = undecided.args
            untried += [dues | {delay: due} for due in window if due in ticks or due == window[-1]]
            continue
        if game and _is_same(snapshot(game), state):
            return True
    return False


def _is_same(expected, record):
    if isinstance(expected, dict):
        return all(_is_same(value, getattr(record, name)) for name, value in expected.items())
    return np.array_equal(expected, getattr(record, "words", record))


def _replayed(env, scenario, history, dues):
    game, rolls = Game(env, scenario), {}

    def due(game, channel):
        branch, delay = game.world.branches[game.branch], (Channel(channel), game.tick)
        start = game.tick + 1 + game.world.strategies[game.strategy].delay
        if delay not in dues:
            raise Undecided(delay, range(start + branch.min_delay, start + branch.max_delay + 1))
        return dues[delay]

    def roll(game, sensor, index):
        return rolls.get((game.epoch, sensor.channel, index), 99)

    with mock.patch.object(changes, "_due", due), mock.patch.object(sensors, "_roll", roll):
        for action, seen, answers, _ in history:
            if 0 <= action < len(game.actions):
                _roll_for(game, *game.actions.meanings[action], answers, rolls)
            game.step(action)
            if seen_by(game) != seen:
                return None
    return game


def _roll_for(game, verb, component, answers, rolls):
    """A roll of 99 gives the true answer. Where another was seen, the roll becomes 0."""
    if not verb.is_query or not game.is_valid(verb, component):
        return
    if verb == Verb.QUERY_VALIDATION:
        if answers["validation"] < 0:
            rolls.setdefault((game.epoch, sensors.SENSORS[verb].channel, 0), 0)
        return
    for _ in range(2):  # A probe gives the kind only once it says yes.
        for (row, index), yes in sensors._answers(game, verb, component).items():
            sensor = sensors.PROBE_KIND if row == Reading.PROBE_KIND else sensors.SENSORS[row]
            if answers.get((row, index), 0) == (-1 if yes else 1):
                rolls[game.epoch, sensor.channel, index] = 0
