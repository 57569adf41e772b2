"""A scenario: all that an episode needs besides its actions.

Shapes: N components, B branches, S strategies, C chains of up to D faults. Arrays are int32
unless they say otherwise, and a "set" is a uint32 with one bit per member.
"""

from flax import struct
from jax import Array


class Terms(struct.PyTreeNode):
    """The prices, error rates and decision graph of a scenario. The agent sees them all."""

    budget: Array  # []
    deadline: Array  # []

    sensor_price: Array  # [7], by `Verb`
    sensor_error: Array  # [7], percent; for the board and for validation, the chance of a miss
    probe_kind_error: Array  # []
    false_alarm: Array  # []
    neighbour_alarm: Array  # []
    vague_kind: Array  # bool[]: the sensors are sharp about the site and vague about the kind

    branch_cures: Array  # [B] sets of `Kind`
    branch_requires: Array  # [B] sets of `Reading`
    branch_strategies: Array  # [B] sets of strategies
    branch_cost: Array  # [B]
    branch_risk: Array  # [B]
    branch_min_delay: Array  # [B]
    branch_max_delay: Array  # [B]
    branch_wide_spill: Array  # bool[B]
    branch_recovery: Array  # [B]

    strategy_requires: Array  # [S] sets of `Reading`
    strategy_cost: Array  # [S]
    strategy_risk: Array  # [S]
    strategy_delay: Array  # [S]
    strategy_recovery: Array  # [S]

    surcharge: Array  # []
    recovery_base: Array  # []
    damage_price: Array  # []
    spill_penalty: Array  # []


class Public(struct.PyTreeNode):
    dependants: Array  # [N] sets: who is documented to depend on each component
    tolerance_hint: Array  # [N]
    terms: Terms


class Hidden(struct.PyTreeNode):
    undocumented: Array  # [N] sets: who else depends on each component
    fault_site: Array  # [C, D], -1 past the end of a chain
    fault_kind: Array  # [C, D], -1 likewise
    tolerance: Array  # [N]
    chance: Array  # uint32[2]: the stream behind sensor noise and delays


class Labels(struct.PyTreeNode):
    """How the scenario was drawn, for breaking results down. No rule reads these."""

    family: Array  # []
    topology: Array  # [], -1 if the graph came from a file
    symptom_profile: Array  # [], an index into the config's profiles


class Scenario(struct.PyTreeNode):
    """Fixed-shape integer arrays, so that scenarios stack and `vmap`."""

    public: Public
    hidden: Hidden
    labels: Labels
