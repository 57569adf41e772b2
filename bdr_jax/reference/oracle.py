"""The planner that sees the hidden half: "The Oracle" in `docs/rules.md`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bdr_jax.core.tables import Reading, Verb
from bdr_jax.reference.changes import unprobed_below
from bdr_jax.reference.game import Game
from bdr_jax.reference.world import Fault

if TYPE_CHECKING:
    from bdr_jax.core.env import Env
    from bdr_jax.core.scenario import Scenario


def plan(env: Env, scenario: Scenario) -> list[int]:
    """The Oracle's actions, up to the end of the episode.

    They win every scenario that the generator makes. Where no safe cure exists or the budget
    falls short, the Oracle gives up with a `final_verify` that fails.
    """
    game = Game(env, scenario)
    while not game.finished:
        for action in next_actions(game):
            if not game.is_valid(*game.actions.meanings[action]):
                game.step(game.actions.number(Verb.FINAL_VERIFY))
                break
            game.step(action)
    return [step.action for step in game.record.steps]


def next_actions(game: Game) -> list[int]:
    """What the Oracle does next, from any state: one action, or all those of one change."""
    number = game.actions.number
    if game.damage:
        return [number(Verb.RECOVER)]
    if game.replan_owed:
        return [number(Verb.REPLAN)]
    if game.world.mechanisms.names and game.live_faults():
        return [_step_towards_cure(game)]
    if game.queue:
        return [number(Verb.WAIT)]
    faults = game.live_faults()
    cure = _cheapest_safe_cure(game, faults[0]) if faults else None
    if cure is None:
        return [number(Verb.FINAL_VERIFY)]
    return change_actions(game, faults[0].site, *cure)


def _step_towards_cure(game: Game) -> int:
    """With fuses burning it cannot wait, so a landing may interrupt it on any tick."""
    number = game.actions.number
    fault = next(each for each in game.live_faults() if not game.is_buried(each.site))
    if (cure := _cheapest_safe_cure(game, fault)) is None:
        return number(Verb.FINAL_VERIFY)
    queries = [game.actions.asking(Reading.PROBE, c) for c in unprobed_below(game, fault.site)]
    actions = [*queries, *change_actions(game, fault.site, *cure)]
    return next(a for a in actions if not _is_chosen(game, *game.actions.meanings[a]))


def _is_chosen(game: Game, verb: Verb, argument: int) -> bool:
    return not verb.is_query and game.is_redundant(verb, argument)


def change_actions(game: Game, component: int, branch: int, strategy: int) -> list[int]:
    """Buy the evidence that a change lacks, plan it and execute it."""
    number = game.actions.number
    missing = _evidence_to_buy(game, component, branch, strategy)
    actions = [game.actions.asking(reading, component) for reading in missing]
    if game.suspect != component:
        actions.append(number(Verb.FORM_HYPOTHESIS, component))
    return [
        *actions,
        number(Verb.SELECT_BRANCH, branch),
        number(Verb.SELECT_STRATEGY, strategy),
        number(Verb.EXECUTE),
    ]


def _cheapest_safe_cure(game: Game, fault: Fault) -> tuple[int, int] | None:
    """A branch and a strategy. Ties go to the fewest queries, and then to the lowest numbers."""
    world = game.world
    options = []
    for b, branch in enumerate(world.branches):
        if fault.kind not in branch.cures:
            continue
        for s in branch.strategies:
            strategy = world.strategies[s]
            if world.risk(fault.site, b, s) > world.tolerance[fault.site]:
                continue
            missing = _evidence_to_buy(game, fault.site, b, s)
            evidence_price = sum(world.sensor_price[reading] for reading in missing)
            options.append((branch.cost + strategy.cost + evidence_price, len(missing), b, s))
    return min(options)[2:] if options else None


def _evidence_to_buy(game: Game, component: int, branch: int, strategy: int) -> list[int]:
    world = game.world
    readings = world.branches[branch].requires | world.strategies[strategy].requires
    if world.undocumented[component] and "dependency" in world.sensors:
        readings.add(Reading.DEPENDENCY)
    return game.missing_evidence(component, readings)
