"""The most that the Oracle can need, which is what makes every scenario of a config solvable."""

from typing import Any

from bdr_jax.core.config.specs import BranchSpec, StrategySpec
from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.tables import Kind, Reading
from bdr_jax.errors import InputError

Plan = tuple[BranchSpec, StrategySpec]

_PLANNING = 3  # Ticks: a hypothesis, a branch and a strategy.
_ANSWERING = 2  # Ticks: a recovery and a replan.


def oracle_bounds(config: Any) -> tuple[int, int]:
    """The most budget and the most ticks, for a `Config`."""
    plans = [
        (branch, strategy)
        for branch in config.branches
        for strategy in config.strategies
        if strategy.name in branch.strategies and (branch.cures or not config.stopgaps)
    ]
    seeds = config.max_seeds
    faults, wakes = config.max_faults + seeds, config.max_faults - config.concurrent_faults + seeds
    dearest_cure = max(_safe_cure_cost(config, plans, kind) for kind in Kind)
    recoveries = wakes * (config.recovery_base + config.damage_price) + seeds * config.seed_penalty
    slowest_cure = max(len(_evidence(config, *plan)) for plan in plans) + _PLANNING + 1
    longest_delay = max(branch.delay[1] + strategy.delay for branch, strategy in plans)
    if config.mechanisms.names:
        # It waits only while every chain sleeps, but a landing may cost it a plan.
        pauses = wakes * (_ANSWERING + _PLANNING) + (config.chain_length - 1) * longest_delay
    else:
        pauses = wakes * (_ANSWERING + longest_delay)
    budget = faults * dearest_cure + recoveries
    if config.mechanisms.names:  # It inspects only where an undocumented edge starts.
        budget -= max(faults - config.max_undocumented_edges, 0) * config.sensors.dependency_price
    return budget, faults * slowest_cure + pauses + 1


def _evidence(config: Any, branch: BranchSpec, strategy: StrategySpec) -> set[str]:
    against_surges = [Reading.PROBE.label] * config.order
    return {*branch.requires, *strategy.requires, Reading.DEPENDENCY.label, *against_surges}


def _safe_cure_cost(config: Any, plans: list[Plan], kind: Kind) -> int:
    curing = [plan for plan in plans if kind.label in plan[0].cures]
    if not curing:
        raise InputError(f"branches: no branch cures {kind.label}")
    lowest_tolerance = config.tolerance_hint[0] - config.tolerance_noise
    prices = {s.reading: price for s, price in zip(SENSORS, config.sensors.prices, strict=False)}

    def highest_risk(branch: BranchSpec, strategy: StrategySpec) -> int:
        by_trait = config.trait_risk * (strategy.name in config.riskable_strategies)
        return branch.risk[1] + strategy.risk[1] + by_trait

    costs = [
        plan[0].cost[1] + plan[1].cost[1] + sum(prices[e] for e in _evidence(config, *plan))
        for plan in curing
        if highest_risk(*plan) <= lowest_tolerance
    ]
    if not costs:
        raise InputError(
            f"tolerance_hint: a tolerance can be as low as {lowest_tolerance}, "
            f"and then every cure of {kind.label} may spill"
        )
    return min(costs)
