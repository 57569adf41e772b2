"""Players for the parity check. They read the hidden half, to steer games into rare corners.

A player is an endless stream of actions for one reference game. The caller plays each action
before it asks for the next.
"""

from collections.abc import Iterator
from random import Random

from bdr_jax.core.tables import Verb
from bdr_jax.limits import INT32_MAX
from bdr_jax.reference import oracle
from bdr_jax.reference.game import Game
from bdr_jax.validity import manoeuvres

Player = Iterator[int]


def choose_player(game: Game, rng: Random) -> Player:
    weights = {random_play: 1, oracle_play: 2, careless_play: 4}
    if game.world.mechanisms.names:
        weights |= {manoeuvring_play: 8, spendthrift_play: 1}
    player = rng.choices(list(weights), list(weights.values()))[0]
    return with_noise(player(game, rng), game, rng, rate=rng.choice([0, 0.05, 0.2]))


def with_noise(player: Player, game: Game, rng: Random, rate: float) -> Player:
    while True:
        yield any_action(game, rng) if rng.random() < rate else next(player)


def any_action(game: Game, rng: Random) -> int:
    """Valid, masked or outside the space."""
    size = len(game.actions)
    draw = rng.random()
    if draw < 0.1:
        return rng.choice([-1, -size, size, size + 1, INT32_MAX, -INT32_MAX - 1])
    if draw < 0.55:
        return rng.randrange(size)
    # Component verbs fill most of the space, so the other verbs need a draw of their own.
    verb = rng.choice(game.world.sensors.verbs)
    return game.actions.number(verb, rng.choice(game.actions.blocks[verb]))


def random_play(game: Game, rng: Random) -> Player:
    """Seldom verifies, so that it runs into the budget and the deadline."""
    verify = game.actions.number(Verb.FINAL_VERIFY)
    while True:
        action = any_action(game, rng)
        if action != verify or rng.random() < 0.2:
            yield action


def oracle_play(game: Game, rng: Random) -> Player:
    while True:
        yield from oracle.next_actions(game)


def careless_play(game: Game, rng: Random) -> Player:
    """Makes doubtful changes without waiting for them, and then plays as the Oracle."""
    number = game.actions.number
    for _ in range(rng.randint(1, game.env.config.max_changes + 1)):
        if game.damage:
            yield from _look_around(game, rng)  # Meanwhile the failure spreads.
            yield number(Verb.RECOVER)
        if game.replan_owed:
            yield number(Verb.REPLAN)
        yield from _doubtful_change(game, rng)
        if rng.random() < 0.5:
            yield from _look_around(game, rng)
    if rng.random() < 0.15:
        yield number(Verb.FINAL_VERIFY)
    yield from oracle_play(game, rng)


def manoeuvring_play(game: Game, rng: Random) -> Player:
    """Works the mechanisms, and then plays as the Oracle for as long as that gets anywhere."""
    yield from manoeuvres.mixed(game, rng)
    for action in oracle_play(game, rng):
        is_valid = game.is_valid(*game.actions.meanings[action])
        yield action if is_valid else game.actions.number(Verb.FINAL_VERIFY)


def spendthrift_play(game: Game, rng: Random) -> Player:
    """Lets failures pile up while it buys the dearest answers, so that any budget runs out."""
    yield from _doubtful_change(game, rng)
    prices = game.world.sensor_price
    verb = max(game.world.sensors.by_verb, key=prices.__getitem__, default=None)
    while verb is not None and 0 < prices[verb] <= game.budget_left:
        yield game.actions.asking(verb, _interesting_component(game, rng))
    yield from oracle_play(game, rng)


def _doubtful_change(game: Game, rng: Random) -> list[int]:
    """A valid change, at any site and with any branch, however risky."""
    component = _interesting_component(game, rng)
    branches = game.world.branches
    kinds = {fault.kind for fault in game.live_faults() if fault.site == component}
    usable = [b for b, branch in enumerate(branches) if branch.strategies]
    curing = [b for b in usable if branches[b].cures & kinds]
    branch = rng.choice(curing if curing and rng.random() < 0.4 else usable)
    strategy = rng.choice(sorted(branches[branch].strategies))
    actions = oracle.change_actions(game, component, branch, strategy)
    if rng.random() < 0.5:
        return [a for a in actions if game.actions.meanings[a][0] != Verb.INSPECT_DEPENDENCY]
    return actions


def _look_around(game: Game, rng: Random) -> Player:
    """Waits and queries, some of them asked twice."""
    for _ in range(rng.randint(0, 5)):
        sensors = list(game.world.sensors.by_verb)
        if rng.random() < 0.4 or not sensors:
            yield game.actions.number(Verb.WAIT)
            continue
        query = game.actions.asking(rng.choice(sensors), _interesting_component(game, rng))
        yield from [query] * rng.choice([1, 1, 1, 2])


def _interesting_component(game: Game, rng: Random) -> int:
    """Mostly a fault's site, live or not, or something that a fault degrades."""
    live_sites = [fault.site for fault in game.live_faults()]
    all_sites = [fault.site for chain in game.world.chains for fault in chain]
    anywhere = list(game.world.components)
    pool = rng.choice([live_sites, live_sites, all_sites, sorted(game.degraded()), anywhere])
    return rng.choice(pool or anywhere)
