"""A scenario: all that an episode needs besides its actions.

`fields.Sizes` has the letters of the axes. A number is an int32. `ops.bits` and `ops.graphs`
say how sets and graphs are held.
"""

from typing import Annotated

import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core.fields import (
    ALLOWANCE,
    AMOUNT,
    COMPONENT,
    DOCUMENTED_GRAPH,
    FLAG,
    PERCENT,
    TOLERANCE,
    UNDOCUMENTED_GRAPH,
    count_to,
    if_padded,
    number,
    one_of,
    only_with,
    set_of,
    whole,
)
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.bits import Set
from bdr_jax.core.ops.graphs import Graph
from bdr_jax.core.tables import (
    DEFAULT_SENSORS,
    NONE,
    ActiveSensors,
    ComponentClass,
    Kind,
    Mechanisms,
)

_READINGS = set_of("V")
_CLASS = only_with("traits", count_to(len(ComponentClass) - 1))
LIES = Annotated[Array, only_with("traits", set_of("R")), len(ComponentClass)]
RISKY = Annotated[Array, only_with("traits", set_of("S")), len(ComponentClass)]
_LABEL = number(NONE, 62, capped=True)


class Terms(struct.PyTreeNode):
    """The prices, error rates and decision graph of a scenario. The agent sees them all."""

    budget: Annotated[Array, ALLOWANCE]
    deadline: Annotated[Array, ALLOWANCE]

    # By `Verb`. For the board and for validation, the error is the chance of a miss.
    sensor_price: Annotated[Array, AMOUNT, "R"]
    sensor_error: Annotated[Array, PERCENT, "R"]
    probe_kind_error: Annotated[Array, PERCENT]
    false_alarm: Annotated[Array, PERCENT]
    neighbour_alarm: Annotated[Array, PERCENT]
    vague_kind: Annotated[Array, FLAG]  # The sensors are sharp about the site, but not the kind.

    branch_cures: Annotated[Array, set_of(len(Kind)), "B"]
    branch_requires: Annotated[Array, _READINGS, "B"]
    branch_strategies: Annotated[Array, set_of("S"), "B"]
    branch_cost: Annotated[Array, AMOUNT, "B"]
    branch_risk: Annotated[Array, AMOUNT, "B"]
    branch_min_delay: Annotated[Array, AMOUNT, "B"]
    branch_max_delay: Annotated[Array, AMOUNT, "B"]
    branch_wide_spill: Annotated[Array, FLAG, "B"]
    branch_recovery: Annotated[Array, AMOUNT, "B"]

    strategy_requires: Annotated[Array, _READINGS, "S"]
    strategy_cost: Annotated[Array, AMOUNT, "S"]
    strategy_risk: Annotated[Array, AMOUNT, "S"]
    strategy_delay: Annotated[Array, AMOUNT, "S"]
    strategy_recovery: Annotated[Array, AMOUNT, "S"]

    surcharge: Annotated[Array, AMOUNT]
    recovery_base: Annotated[Array, AMOUNT]
    damage_price: Annotated[Array, AMOUNT]
    spill_penalty: Annotated[Array, AMOUNT]

    sensors: ActiveSensors = struct.field(pytree_node=False, default=DEFAULT_SENSORS)
    # The system's own. The rest of the N are padding. None where no system is padded.
    num_components: Annotated[Array, if_padded(count_to("N"))] | None = None

    # Each of these is None unless its mechanism is on.
    surge_penalty: Annotated[Array, only_with("order", AMOUNT)] | None = None
    component_class: Annotated[Array, _CLASS, "N"] | None = None
    trait_risk: Annotated[Array, only_with("traits", AMOUNT)] | None = None
    stopgaps: Annotated[Array, only_with("stopgaps", set_of("B"))] | None = None
    min_fuse: Annotated[Array, only_with("neglect", AMOUNT)] | None = None
    max_fuse: Annotated[Array, only_with("neglect", AMOUNT)] | None = None
    seed_penalty: Annotated[Array, only_with("neglect", AMOUNT)] | None = None

    @property
    def mechanisms(self) -> Mechanisms:
        fields = (self.surge_penalty, self.trait_risk, self.stopgaps, self.seed_penalty)
        return Mechanisms(*(field is not None for field in fields))

    def present(self, size: int) -> Set:
        """Of `size` components, those that are not padding."""
        return bits.first(size if self.num_components is None else self.num_components, size)


class Public(struct.PyTreeNode):
    dependants: Annotated[Graph, DOCUMENTED_GRAPH]  # Who is documented to depend on each.
    tolerance_hint: Annotated[Array, TOLERANCE, "N"]
    terms: Terms


class Hidden(struct.PyTreeNode):
    undocumented: Annotated[Graph, UNDOCUMENTED_GRAPH]  # Who else depends on each.
    fault_site: Annotated[Array, COMPONENT, "C", "D"]  # -1 past the end of a chain
    fault_kind: Annotated[Array, one_of(len(Kind)), "C", "D"]  # likewise
    tolerance: Annotated[Array, TOLERANCE, "N"]
    chance: Annotated[Array, whole(np.uint32), 2]  # The stream behind sensor noise and delays.
    lies: LIES | None = None  # By class: the rows of the ledger whose answers are inverted.
    risky: RISKY | None = None  # By class: the strategies that bear `trait_risk` more.


class Labels(struct.PyTreeNode):
    """How the scenario was drawn, for breaking results down. No rule reads these."""

    family: Annotated[Array, _LABEL]
    topology: Annotated[Array, _LABEL]  # -1 if the graph came from a file
    symptom_profile: Annotated[Array, _LABEL]  # An index into the config's profiles.


class Scenario(struct.PyTreeNode):
    """Fixed-shape integer arrays, so that scenarios stack and `vmap`."""

    public: Public
    hidden: Hidden
    labels: Labels
