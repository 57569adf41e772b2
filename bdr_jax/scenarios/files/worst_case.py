"""The most that the Oracle can need for given faults, with a mechanism on.

Its course then depends on what each repeat draws, so no one play shows the worst. This counts as
`oracle_bounds` does for a config, but only what these faults can bring about.
"""

from bdr_jax.core.tables import Kind, Reading
from bdr_jax.reference.world import Fault, World
from bdr_jax.scenarios.files.configs import Allowance

_CHANGING = 4  # Ticks: a hypothesis, a branch, a strategy and the change itself.
_INTERRUPTION = 5  # Ticks: a recovery, a replan, and the three of the plan that was lost.


def possible_seeds(world: World, chain: list[Fault]) -> list[Fault]:
    if not world.mechanisms.neglect:
        return []
    taken = {fault.site for faults in world.chains for fault in faults}
    free = {site for fault in chain for site in world.reach(fault.site)} - taken
    return [Fault(site, kind) for site in sorted(free) for kind in Kind]


def needs_with_mechanisms(world: World) -> Allowance:
    """Tolerances and traits must be at their worst, with a safe cure for all that can arise."""
    chains = [chain for chain in world.chains if chain]
    cures = [_cure(world, [fault]) for chain in chains for fault in chain]
    seeds = [_cure(world, each) for chain in chains if (each := possible_seeds(world, chain))]
    wakes = len(cures) - len(chains) + len(seeds)
    recoveries = wakes * (world.recovery_base + world.damage_price)
    longest_delay = max(
        branch.max_delay + world.strategies[s].delay
        for branch in world.branches
        if branch.cures
        for s in branch.strategies
    )
    # It waits only while every chain sleeps, and so while the one that ends last does.
    pauses = wakes * _INTERRUPTION + (max(map(len, chains)) - 1) * longest_delay
    budget, ticks = map(sum, zip(*cures, *seeds, strict=True))
    return Allowance(budget + recoveries + len(seeds) * world.seed_penalty, ticks + pauses + 1)


def _cure(world: World, faults: list[Fault]) -> Allowance:
    """Enough for any one of the faults."""
    costs, ticks = [], []
    for site, kind in faults:
        precautions = {
            Reading.PROBE: world.mechanisms.order,
            Reading.DEPENDENCY: world.undocumented[site],
        }
        safe = []
        for b, branch in enumerate(world.branches):
            for s in branch.strategies if kind in branch.cures else ():
                strategy = world.strategies[s]
                evidence = branch.requires | strategy.requires
                evidence |= {row for row, is_needed in precautions.items() if is_needed}
                ticks.append(len(evidence) + _CHANGING)
                if world.risk(site, b, s) <= world.tolerance[site]:
                    price = sum(world.sensor_price[row] for row in evidence)
                    safe.append(branch.cost + strategy.cost + price)
        costs.append(min(safe))
    return Allowance(max(costs), max(ticks))
