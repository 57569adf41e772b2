"""What the planner may do, and its estimates of what lies beyond its one-step horizon."""

from enum import IntEnum

from flax import struct

from bdr_jax.core.tables import NONE


class Waiting(IntEnum):
    JUDGED = 0
    NEVER = 1  # Verifies whenever it would have waited.
    ALWAYS = 2  # After a change, does nothing until a failure or the longest delay has passed.


class Abilities(struct.PyTreeNode):
    """The audit takes these away one at a time. They are traced, so all variants compile once."""

    recovers: bool = True
    inspects_dependencies: bool = True
    reads_kind: bool = True
    fixed_strategy: int = NONE  # Where a branch forbids it, the nearest one that the branch allows.
    waiting: int = int(Waiting.JUDGED)


class Estimates(struct.PyTreeNode):
    """In units of budget. Tuned on the `validation` split of `hard`."""

    site_information: float = 18.0  # Worth of a nat about the site, beyond the next decision.
    board_information: float = 40.0
    tick_price: float = 0.4  # Times the budget left per tick left.
    new_kind: float = 14.0  # Evidence for another try at the same site.
    new_site: float = 45.0  # Evidence for another try elsewhere.
    later_changes: float = 1.6  # How many more changes will bear a surcharge.
    ruin: float = 25.0  # The extra loss from a setback that the budget cannot bear.
    ruin_margin: float = 3.0  # How gradually that sets in.
    patience: float = 1.6  # Scales the loss from waiting for a relapse.
    negligible: float = 0.05  # A chance of a live fault that is not worth acting on.
