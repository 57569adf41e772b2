"""A change and what follows: "Execute" and "Failures and recovery" in `docs/rules.md`."""

from bdr_jax.core.tables import NONE, Channel, Consequence, Reading, Status
from bdr_jax.reference.chance import below, word
from bdr_jax.reference.state import Change, Entry, GameState, Landing, Outcome, Seeding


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
    buried = at_live_site and game.is_buried(game.suspect)
    is_stopgap = game.branch in game.world.stopgaps
    if is_stopgap:
        outcome = Outcome.LIFT if not buried and _lift(game) else Outcome.NOTHING
    elif not buried and _cure(game):
        outcome = Outcome.CURE
    else:
        outcome = Outcome.MASK if _mask(game) else Outcome.NOTHING
    swamped = len(unprobed_below(game, game.suspect)) if outcome == Outcome.CURE else 0
    spilled = not is_stopgap and _spill(game, swamped)

    game.spent += price(game)
    plan = game.suspect, game.branch, game.strategy
    game.record.changes.append(
        Change(game.tick, *plan, outcome, spilled, at_live_site, buried, swamped)
    )
    if outcome not in (Outcome.CURE, Outcome.LIFT):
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
        relapse = _relapse(game)
        if k not in game.queue or relapse.due < game.queue[k].due:
            game.queue[k] = relapse
    return masked_any


def _lift(game: GameState) -> bool:
    """Put every fault at the suspect to sleep until it relapses, and say whether there was one."""
    lifted_any = False
    for k, chain in enumerate(game.chains):
        if chain.live and chain.current.site == game.suspect:
            lifted_any = True
            chain.live = False
            chain.masked = set()
            game.queue[k] = _relapse(game)
    return lifted_any


def _relapse(game: GameState) -> Entry:
    return Entry(
        due=_due(game, Channel.FAULT_DELAY),
        type=Consequence.RELAPSE,
        site=game.suspect,
        cause=game.tick,
        damage=frozenset({game.suspect}),
        debt=_debt(game),
    )


def unprobed_below(game: GameState, c: int) -> list[int]:
    """The site of each live fault that a cure at `c` would surge onto."""
    if not game.world.mechanisms.order:
        return []
    below = [fault.site for fault in game.live_faults() if fault.site in game.world.reach(c) - {c}]
    return [site for site in below if (Reading.PROBE, site) not in game.ledger.answers]


def _spill(game: GameState, swamped: int) -> bool:
    """Queue a spill if the change causes one, and say whether it did."""
    world, c = game.world, game.suspect
    branch = world.branches[game.branch]
    too_risky = world.risk(c, game.branch, game.strategy) > world.tolerance[c]
    overlooked = bool(world.undocumented[c]) and (Reading.DEPENDENCY, c) not in game.ledger.answers
    if not (too_risky or overlooked or swamped):
        return False
    game.queue[len(game.chains) + len(game.record.changes)] = Entry(
        due=_due(game, Channel.SPILL_DELAY),
        type=Consequence.SPILL,
        site=c,
        cause=game.tick,
        damage=world.reach(c) if branch.wide_spill else frozenset({c} | world.dependants(c)),
        debt=_debt(game) + world.spill_penalty + world.surge_penalty * swamped,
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
        if entry.type != Consequence.SPILL:
            game.chains[slot].masked = set()
            game.chains[slot].live = True
        if entry.cause == NONE:
            k, seed = slot - len(game.own_chains), game.chains[slot]
            parent = game.chains[k].current.site
            game.record.seedings.append(Seeding(game.tick, k, parent, seed.lit, seed.current))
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
