"""Short stretches of play that work the mechanisms, for the parity check and the audit.

Each reads the hidden half of a reference game, and yields actions until it is done or cannot go
on. The caller plays each action before it asks for the next, so a landing may come in between.
"""

from collections.abc import Iterator
from random import Random

from bdr_jax.core.tables import NONE, Reading, Verb
from bdr_jax.reference import oracle
from bdr_jax.reference.changes import unprobed_below
from bdr_jax.reference.game import Game
from bdr_jax.reference.world import Fault

Actions = Iterator[int]


def mixed(game: Game, rng: Random) -> Actions:
    """Cures, lifts, queries and waits in any order, at faults that are buried or not."""
    choices = [cure_rashly, cure_with_care, cure_with_care, ask_about, mask_and_lift, lift]
    for _ in range(rng.randint(1, game.env.config.max_changes + 4)):
        live = game.live_faults()
        exposed = [fault for fault in live if not game.is_buried(fault.site)]
        draw = rng.random()
        if draw < 0.2 or not live:
            yield from await_landing(game)
        elif draw < 0.25:
            yield from lift(game, rng, Fault(rng.choice(game.world.components), NONE))
        elif draw < 0.35 and (seeds := live_seeds(game)):
            yield from dig_out_and_cure(game, rng, rng.choice(seeds))
        else:
            yield from rng.choice(choices)(game, rng, rng.choice(rng.choice([live, exposed])))


def live_seeds(game: Game) -> list[Fault]:
    return [chain.current for chain in game.chains[len(game.own_chains) :] if chain.live]


def cure_rashly(game: Game, rng: Random, fault: Fault) -> Actions:
    """With any strategy, and with no thought for what lies above or below."""
    branches = enumerate(game.world.branches)
    return _change(game, rng, fault.site, [b for b, each in branches if fault.kind in each.cures])


def cure_with_care(game: Game, rng: Random, fault: Fault) -> Actions:
    for site in unprobed_below(game, fault.site):
        yield game.actions.asking(Reading.PROBE, site)
    yield from cure_rashly(game, rng, fault)


def dig_out_and_cure(game: Game, rng: Random, fault: Fault) -> Actions:
    """Lifts the faults above it, or cures them if there is no stopgap."""
    world = game.world
    above = [each for each in game.live_faults() if world.buries(each.site, fault.site)]
    for each in sorted(above, key=lambda each: -len(world.reach(each.site))):
        yield from (lift if world.stopgaps else cure_with_care)(game, rng, each)
    yield from cure_with_care(game, rng, fault)


def lift(game: Game, rng: Random, fault: Fault) -> Actions:
    return _change(game, rng, fault.site, sorted(game.world.stopgaps))


def mask_and_lift(game: Game, rng: Random, fault: Fault) -> Actions:
    branches = enumerate(game.world.branches)
    wrong = [b for b, each in branches if each.cures and fault.kind not in each.cures]
    yield from _change(game, rng, fault.site, wrong)
    yield from lift(game, rng, fault)


def ask_about(game: Game, rng: Random, fault: Fault) -> Actions:
    for verb in game.world.sensors.by_verb:
        if verb.takes_component and rng.random() < 0.7:
            yield game.actions.number(verb, fault.site)


def await_landing(game: Game) -> Actions:
    landed = len(game.record.landings)
    while len(game.record.landings) == landed and (game.queue or not game.tick):
        yield game.actions.number(Verb.WAIT)
    yield from _mend(game)


def _mend(game: Game) -> Actions:
    while game.replan_owed:
        yield game.actions.number(Verb.RECOVER if game.damage else Verb.REPLAN)


def _change(game: Game, rng: Random, site: int, branches: list[int]) -> Actions:
    """With one of the branches and any of its strategies, if there is one and it can be paid."""
    plans = [(b, s) for b in branches for s in sorted(game.world.branches[b].strategies)]
    if not plans:
        return
    plan, made = rng.choice(plans), len(game.record.changes)
    while len(game.record.changes) == made:
        yield from _mend(game)
        steps = (game.actions.meanings[a] for a in oracle.change_actions(game, site, *plan))
        step = next(each for each in steps if each[0].is_query or not game.is_redundant(*each))
        if not game.is_valid(*step):
            return
        yield game.actions.number(*step)
