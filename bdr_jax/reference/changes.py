"""A change and what follows: "Execute" and "Failures and recovery" in `docs/rules.md`."""

from bdr_jax.core.tables import NONE, Channel, Consequence, Reading, Status
from bdr_jax.reference.chance import below, word
from bdr_jax.reference.state import Change, Entry, GameState, Landing, Outcome


def price(game: GameState) -> int:
    """Of executing the selected branch and strategy."""
    world = game.world
    setbacks = game.failure_count[Consequence.RELAPSE] + game.failure_count[Consequence.SPILL]
    return (
        world.branches[game.branch].cost
        + world.strategies[game.strategy].cost
        + world.surcharge * setbacks
    )


def execute(game: GameState) -> None:
    at_live_site = any(fault.site == game.suspect for fault in game.live_faults())
    if _cure(game):
        outcome = Outcome.CURE
    elif _mask(game):
        outcome = Outcome.MASK
    else:
        outcome = Outcome.NOTHING
    spilled = _spill(game)

    game.spent += price(game)
    game.record.changes.append(
        Change(game.tick, game.suspect, game.branch, game.strategy, outcome, spilled, at_live_site)
    )
    if outcome != Outcome.CURE:
        game.counters.wrong_decisions += 1
    game.ledger.validation = 0
    game.branch = game.strategy = NONE


def _cure(game: GameState) -> bool:
    """Cure every fault that the plan fits, and say whether there was one."""
    kinds = game.world.branches[game.branch].cures
    cured_any = False
    for k, chain in enumerate(game.chains):
        if not (chain.live and chain.current.site == game.suspect and chain.current.kind in kinds):
            continue
        cured_any = True
        chain.cured += 1
        chain.live = False
        chain.masked = set()
        game.queue.pop(k, None)
        if not chain.all_cured:
            site = chain.current.site
            game.queue[k] = Entry(
                due=_due(game, Channel.FAULT_DELAY),
                type=Consequence.NEW_FAULT,
                site=site,
                cause=game.tick,
                damage=frozenset({site}),
                debt=0,
            )
    return cured_any


def _mask(game: GameState) -> bool:
    """Mask every fault that degrades the suspect, and say whether there was one."""
    world, c = game.world, game.suspect
    masked_any = False
    for k, chain in enumerate(game.chains):
        if not (chain.live and c in world.reach(chain.current.site)):
            continue
        masked_any = True
        chain.masked |= world.reach(c)
        relapse = Entry(
            due=_due(game, Channel.FAULT_DELAY),
            type=Consequence.RELAPSE,
            site=c,
            cause=game.tick,
            damage=frozenset({c}),
            debt=_debt(game),
        )
        if k not in game.queue or relapse.due < game.queue[k].due:
            game.queue[k] = relapse
    return masked_any


def _spill(game: GameState) -> bool:
    """Queue a spill if the change causes one, and say whether it did."""
    world, c = game.world, game.suspect
    branch, strategy = world.branches[game.branch], world.strategies[game.strategy]
    too_risky = branch.risk + strategy.risk > world.tolerance[c]
    overlooked = bool(world.undocumented[c]) and (Reading.DEPENDENCY, c) not in game.ledger.answers
    if not (too_risky or overlooked):
        return False
    game.queue[len(game.chains) + len(game.record.changes)] = Entry(
        due=_due(game, Channel.SPILL_DELAY),
        type=Consequence.SPILL,
        site=c,
        cause=game.tick,
        damage=world.reach(c) if branch.wide_spill else frozenset({c} | world.dependants(c)),
        debt=_debt(game) + world.spill_penalty,
    )
    return True


def _debt(game: GameState) -> int:
    world = game.world
    return world.branches[game.branch].recovery + world.strategies[game.strategy].recovery


def _due(game: GameState, channel: Channel) -> int:
    world = game.world
    branch, strategy = world.branches[game.branch], world.strategies[game.strategy]
    draw = word(world.chance, 0, channel, len(game.record.changes))
    jitter = below(draw, branch.max_delay - branch.min_delay + 1)
    return game.tick + 1 + strategy.delay + branch.min_delay + jitter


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
