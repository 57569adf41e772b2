"""What the planner may do, and its estimates of what it does not simulate."""

from flax import struct


class Triage(struct.PyTreeNode):
    """All of it is traced, so every variant shares one compile."""

    lookahead: int = 24  # Decisions, after which each fault left counts at its usual cost.
    rounds: int = 4  # Of sampled futures.
    heeds_order: bool = True
    heeds_traits: bool = True
    heeds_stopgaps: bool = True
    heeds_neglect: bool = True
    recovers: bool = True

    # Tuned on the `validation` split of `frontier`. Costs are in units of budget.
    tick_price: float = 0.8
    locating_ticks: float = 6.5
    locating_cost: float = 17.0
    curing_ticks: float = 10.0
    curing_cost: float = 24.0
    retry: float = 34.0  # Beyond the price of a change that fails.
    sure: float = 0.8  # Of a site, before a change.
    unlocated: float = 0.07  # Faults within grasp, below which it skips the board.
    hunch: float = 0.4  # Below this, it tries a stopgap there instead of a cure.
    surge_fear: float = 1.5  # The belief is too sure of where buried faults are not.
    least_stray: float = 0.12  # The chance of an edge that is worth a look before a cure.
    least_gain: float = 0.03  # Nats for a unit of budget, below which a query is not worth it.
    aside: float = 0.3  # The weight of what a query tells of other faults.
    spare_ticks: float = 30.0
    lateness: float = 2.0  # For each tick of those.
    changes_per_cure: float = 1.35
    changes_per_fault: float = 1.9  # With stopgaps.
    change_overrun: float = 40.0  # For each change too many.
