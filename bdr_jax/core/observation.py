"""What the agent sees. `docs/rules.md` describes every field, and `state` has the axes."""

from typing import Annotated

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_jax.core.fields import (
    CLOCK,
    COMPONENT,
    DOCUMENTED_GRAPH,
    FLAG,
    TOLERANCE,
    TOTAL,
    UNDOCUMENTED_GRAPH,
    count_to,
    one_of,
)
from bdr_jax.core.ops.graphs import Graph
from bdr_jax.core.scenario import LIES, RISKY, Terms
from bdr_jax.core.state import ACTION, RECEIPT, Changes, Evidence, Failures, Plan
from bdr_jax.core.tables import Consequence, Kind


class Ledger(struct.PyTreeNode):
    """The evidence bought, one row per `Reading`. An answer is 1 (yes), -1 (no) or 0 (unasked)."""

    answers: Array  # int8[R, N]: the latest answer
    tally: Array  # int8[R, N]: the sum of independent answers since the last new fault
    fresh: Array  # bool[R, N]: asking now would repeat the answer
    validation: Array  # int32[]: 1 if the last change was found wanting, -1 if it looked fine
    validation_fresh: Array  # bool[]


class Truth(struct.PyTreeNode):
    """The hidden half as it stands now. Only the `full` mode has it."""

    fault_site: Annotated[Array, COMPONENT, "L", "D"]
    fault_kind: Annotated[Array, one_of(len(Kind)), "L", "D"]
    cured: Annotated[Array, count_to("D"), "L"]
    live: Annotated[Array, FLAG, "L"]
    tolerance: Annotated[Array, TOLERANCE, "N"]
    degraded: Annotated[Array, FLAG, "N"]
    masked: Annotated[Array, FLAG, "N"]
    damaged: Annotated[Array, FLAG, "N"]
    queue_due: Annotated[Array, CLOCK, "Q"]
    queue_type: Annotated[Array, one_of(len(Consequence)), "Q"]
    lies: LIES | None = None
    risky: RISKY | None = None


class Shown(struct.PyTreeNode):
    """The fields that both forms of an observation have."""

    tolerance_hint: Annotated[Array, TOLERANCE, "N"]
    plan: Plan
    changes: Changes
    failures: Failures
    tick: Annotated[Array, TOTAL]
    budget_left: Annotated[Array, TOTAL]
    last_action: Annotated[Array, ACTION]  # -1 at the start and after an action out of range
    receipt: Annotated[Array, RECEIPT]
    terms: Terms
    truth: Truth | None


class Observation(Shown):
    """One episode's observation; a batch adds leading axes to every array."""

    graph: Array  # int8[N, N]: [i, j] is 1 if j is documented to depend on i, 2 if found to
    ledger: Ledger

    @property
    def present(self) -> Array:
        """bool[..., N]: the components that are not padding."""
        shape, count = self.tolerance_hint.shape, self.terms.num_components
        if count is None:
            return jnp.ones(shape, bool)
        return jax.lax.broadcasted_iota(jnp.int32, shape, len(shape) - 1) < count[..., None]


class Sight(Shown):
    """An observation whose tables are still sets and graphs."""

    documented: Annotated[Graph, DOCUMENTED_GRAPH]
    found: Annotated[Graph, UNDOCUMENTED_GRAPH]  # The undocumented edges that are known.
    evidence: Evidence
