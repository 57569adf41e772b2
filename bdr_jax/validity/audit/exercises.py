"""Play that works the mechanisms, which good play may never do: it neglects and it lifts."""

import itertools
from random import Random

import numpy as np

from bdr_jax.core.config import TIERS
from bdr_jax.core.env import Env
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import Reading, Verb
from bdr_jax.evaluation.rollout import padded_actions
from bdr_jax.reference.game import Game
from bdr_jax.validity import manoeuvres
from bdr_jax.validity.audit.measurements import Finding
from bdr_jax.validity.manoeuvres import Actions


def with_exercises(env: Env, scenarios: Scenario, actions: np.ndarray) -> np.ndarray:
    """`actions` is int[B, T]. With a mechanism on, an exercise replaces every other row."""
    config, rng = env.config, Random(0)
    if not config.mechanisms.names:
        return actions
    exercises = [manoeuvres.mixed]
    exercises += [_let_fuses_burn, _harvest_seeds] * config.neglect
    exercises += [_lift_again_and_again] * config.stopgaps
    exercises += [_lift_unseen] * (config.stopgaps and config.order)
    lists = actions.tolist()
    for index, exercise in zip(range(1, len(lists), 2), itertools.cycle(exercises)):
        game = Game(env, row(scenarios, index))
        # It gives up at once, since further ticks would eat into whatever it has earned.
        stream = itertools.chain(exercise(game, rng), [game.actions.number(Verb.FINAL_VERIFY)])
        while not game.finished:
            game.step(next(stream))
        lists[index] = [step.action for step in game.record.steps]
    return padded_actions(lists)


def exercised(env: Env, name: str, count: int) -> Finding:
    """A tier must give the check something to look at. Another config may leave no room for it."""
    return Finding(name, count, at_least=1 if env.config in TIERS.values() else None, is_rate=False)


def _let_fuses_burn(game: Game, rng: Random) -> Actions:
    for _ in game.own_chains:
        yield from manoeuvres.await_landing(game)


def _harvest_seeds(game: Game, rng: Random) -> Actions:
    """Where it can, it cures them and none of the scenario's own faults."""
    for _ in game.own_chains:
        yield from manoeuvres.await_landing(game)
        for seed in manoeuvres.live_seeds(game):
            yield from manoeuvres.dig_out_and_cure(game, rng, seed)


def _lift_unseen(game: Game, rng: Random) -> Actions:
    """It buys the evidence while a fault is buried, so no answer says that there is one to lift."""
    faults = sorted(game.live_faults(), key=lambda fault: -len(game.world.reach(fault.site)))
    for fault in faults:
        yield game.actions.asking(Reading.PROBE, fault.site)
    for fault in faults:
        yield from manoeuvres.lift(game, rng, fault)
    yield from manoeuvres.await_landing(game)


def _lift_again_and_again(game: Game, rng: Random) -> Actions:
    for _ in range(game.env.config.max_changes):
        for fault in [each for each in game.live_faults() if not game.is_buried(each.site)]:
            yield from manoeuvres.lift(game, rng, fault)
        yield from manoeuvres.await_landing(game)
