"""Which rules of the mechanisms a game reaches. Most leave no trace in its record."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from bdr_jax.core.config import Config
from bdr_jax.core.tables import LIARS, NONE, Consequence, Reading, Receipt, Verb
from bdr_jax.reference.game import Game
from bdr_jax.reference.state import Change, Entry, Landing, Outcome
from bdr_jax.reference.world import Fault

_TICKS_OF_A_CHANGE = 5  # A query, three choices and `execute`.


def reachable_rules(config: Config) -> dict[str, list[str]]:
    """By mechanism, those that the config leaves room for."""
    stacks = config.order and (config.concurrent_faults > 1 or config.neglect)
    has_traits = config.traits and config.trait_chance > 0
    rows = config.sensors.in_use.readings
    lifts = config.stopgaps
    puts_out = config.neglect and config.fuse[1] > _TICKS_OF_A_CHANGE
    seeds = config.neglect and config.fuse[0] < config.deadline // 2
    rules = {
        "order": {
            "change_to_buried_fault": stacks,
            "query_of_buried_site": stacks,
            "surge": stacks,
            "surge_prevented": stacks,
            "wake_buries_fault": stacks and config.chain_length > 1,
            "stopgap_on_buried_fault": stacks and lifts,
            "lift_uncovers_fault": stacks and lifts,
        },
        "traits": {
            **{f"{row.label}_lies": has_traits and row in rows for row in LIARS},
            "spill_by_trait_alone": has_traits and _trait_can_tip_risk(config),
        },
        "stopgaps": {
            "lift": lifts,
            "stopgap_lifts_nothing": lifts,
            "lift_replaces_relapse": lifts,
            "return": lifts and _shortest_lift(config) < config.deadline // 2,
        },
        "neglect": {
            "seed_landed": seeds,
            "seed_cured": seeds,
            "seed_lifted": seeds and lifts,
            "fuse_put_out_by_cure": puts_out,
            "fuse_put_out_by_lift": puts_out and lifts,
        },
    }
    found = {group: [name for name in each if each[name]] for group, each in rules.items()}
    return {group: names for group, names in found.items() if names}


def _trait_can_tip_risk(config: Config) -> bool:
    low, high = config.tolerance_hint
    return config.trait_risk > 0 and any(
        branch.risk[0] + strategy.risk[0] <= high + config.tolerance_noise
        and branch.risk[1] + strategy.risk[1] + config.trait_risk > low - config.tolerance_noise
        for branch in config.branches
        for strategy in config.strategies
        if branch.cures and strategy.name in {*branch.strategies} & {*config.riskable_strategies}
    )


def _shortest_lift(config: Config) -> int:
    return min(branch.delay[0] for branch in config.branches if not branch.cures)


class _Before(NamedTuple):
    live: dict[int, Fault]  # By chain.
    buried: set[int]  # Sites.
    queue: dict[int, Entry]


class Witness:
    """Steps a game, and counts the rules that it reaches."""

    def __init__(self, game: Game) -> None:
        self._game, self.reached = game, Counter[str]()

    def step(self, action: int) -> float:
        game, record = self._game, self._game.record
        if game.finished or not game.world.mechanisms.names:
            return game.step(action)
        live = {k: chain.current for k, chain in enumerate(game.chains) if chain.live}
        before = _Before(live, _buried_sites(game), dict(game.queue))
        changed, landed = len(record.changes), len(record.landings)
        reward = game.step(action)
        found = list(_of_query(game, before))
        for change in record.changes[changed:]:
            found += _of_change(game, before, change)
        for landing in record.landings[landed:]:
            found += _of_landing(game, before, landing)
        self.reached.update(name for name, holds in found if holds)
        return reward


_Rules = Iterator[tuple[str, bool]]


def _buried_sites(game: Game) -> set[int]:
    return {fault.site for fault in game.live_faults() if game.is_buried(fault.site)}


def _of_query(game: Game, before: _Before) -> _Rules:
    step = game.record.steps[-1]
    if step.receipt == Receipt.INVALID or step.verb not in (Verb.INSPECT_HISTORY, Verb.PROBE_STATE):
        return
    yield "query_of_buried_site", step.argument in before.buried
    for row, component in game.just_answered:
        yield f"{Reading(row).label}_lies", row in game.world.lying_rows(component)


def _of_change(game: Game, before: _Before, change: Change) -> _Rules:
    world, site = game.world, change.component
    branch = world.branches[change.branch]
    here = {k: fault for k, fault in before.live.items() if fault.site == site}
    own = len(game.own_chains)
    is_seed = any(k >= own for k in here)
    had_fuse = any(own + k in before.queue and before.queue[own + k].cause == NONE for k in here)

    if change.branch in world.stopgaps:
        lifts = change.outcome == Outcome.LIFT
        yield "lift", lifts
        yield "stopgap_lifts_nothing", not lifts
        yield "stopgap_on_buried_fault", change.buried
        yield "lift_replaces_relapse", lifts and any(k in before.queue for k in here)
        yield "lift_uncovers_fault", lifts and bool(before.buried - _buried_sites(game))
        yield "seed_lifted", lifts and is_seed
        yield "fuse_put_out_by_lift", lifts and had_fuse
        return

    cures, fits = change.outcome == Outcome.CURE, any(f.kind in branch.cures for f in here.values())
    has_faults_below = any(world.buries(site, fault.site) for fault in before.live.values())
    yield "change_to_buried_fault", change.buried and fits
    yield "surge", change.swamped > 0
    yield "surge_prevented", cures and has_faults_below and not change.spilled
    yield "seed_cured", cures and is_seed
    yield "fuse_put_out_by_cure", cures and had_fuse

    is_borne = branch.risk + world.strategies[change.strategy].risk <= world.tolerance[site]
    overlooked = world.undocumented[site] and (Reading.DEPENDENCY, site) not in game.ledger.answers
    yield "spill_by_trait_alone", change.spilled and is_borne and not (overlooked or change.swamped)


def _of_landing(game: Game, before: _Before, landing: Landing) -> _Rules:
    if landing.cause == NONE:
        yield "seed_landed", True
    elif landing.type == Consequence.NEW_FAULT:
        buried = _buried_sites(game) - before.buried
        covered = (fault.site for fault in before.live.values() if fault.site in buried)
        yield "wake_buries_fault", any(game.world.buries(landing.site, c) for c in covered)
    elif landing.type == Consequence.RELAPSE:
        cause = next(change for change in game.record.changes if change.step == landing.cause)
        yield "return", cause.outcome == Outcome.LIFT
