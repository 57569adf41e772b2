"""The state in which an episode starts."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import cells, graphs, lanes
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.state import (
    NO_ENTRY,
    Chains,
    Changes,
    Counters,
    Display,
    Evidence,
    Failures,
    Plan,
    State,
)
from bdr_jax.core.tables import NONE, Consequence, Reading


def true_reach(scenario: Scenario) -> Array:
    return graphs.closure(scenario.public.dependants | scenario.hidden.undocumented)


def initial_state(scenario: Scenario, reach: Array, max_changes: int) -> State:
    documented, undocumented = scenario.public.dependants, scenario.hidden.undocumented
    size = len(reach)
    return State(
        scenario=scenario,
        reach=reach,
        linked=lanes.pack(undocumented != 0) | lanes.union(undocumented),
        display=Display(
            tally=jnp.zeros((*reach.shape[1:], len(Reading) * size), np.int8),
            documented=cells.digits(documented.T, size),
            undocumented=cells.digits(undocumented.T, size),
        ),
        **no_progress(scenario, max_changes),
    )


def no_progress(scenario: Scenario, max_changes: int) -> dict[str, Any]:
    """The fields of `State` that rules write, as they are at the start."""
    num_chains, _, *batch = scenario.hidden.fault_site.shape

    def full(value: int, *shape: int, dtype: type = np.int32) -> Array:
        return jnp.full((*shape, *batch), value, dtype)

    zero, no, empty = full(0), full(0, dtype=bool), full(0, dtype=np.uint32)
    log, unasked = full(NONE, max_changes), full(0, len(Reading), dtype=np.uint32)
    slots = num_chains + max_changes
    return {
        "tick": zero,
        "spent": zero,
        "status": zero,
        "epoch": zero,
        "last_action": full(NONE),
        "receipt": zero,
        "damage": empty,
        "debt": zero,
        "evidence": Evidence(
            asked=unasked,
            yes=unasked,
            fresh=unasked,
            validation=zero,
            validation_fresh=no,
        ),
        "plan": Plan(suspect=full(NONE), branch=full(NONE), strategy=full(NONE)),
        "changes": Changes(count=zero, component=log, branch=log, strategy=log, tick=log),
        "failures": Failures(
            active=full(0, len(Consequence), dtype=bool),
            count=full(0, len(Consequence)),
            last_tick=full(NONE, len(Consequence)),
            replan_owed=no,
        ),
        "chains": Chains(
            cured=full(0, num_chains),
            live=scenario.hidden.fault_site[:, 0] != NONE,
            masked=full(0, num_chains, dtype=np.uint32),
        ),
        "queue": jax.tree.map(lambda value: full(value, slots, dtype=value.dtype), NO_ENTRY),
        "counters": Counters(empty, zero, zero, zero, zero, zero, zero, zero, zero, zero),
    }
