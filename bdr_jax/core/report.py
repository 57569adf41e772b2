"""The summary of an episode."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core.ops.trees import select
from bdr_jax.core.rules.reward import RewardWeights, sparse_return
from bdr_jax.core.state import State
from bdr_jax.core.tables import TASK_ID, Status


class AgentReport(struct.PyTreeNode):
    """What an agent did. Each field is a scalar, or has the batch's shape under `vmap`.

    It draws on the hidden half, so show it to an agent only when the episode has ended.
    """

    task_id: str = struct.field(pytree_node=False)
    status: Array  # int32, a `Status`
    planning_depth: Array  # int32: steps that advanced the loop
    information_queries: Array  # int32
    branch_decisions: Array  # int32
    wrong_decisions: Array  # int32: changes that did not cure
    delayed_failures: Array  # int32
    recoveries: Array  # int32
    replans: Array  # int32
    redundant_actions: Array  # int32
    invalid_actions: Array  # int32
    total_cost: Array  # int32
    final_reward: Array  # float32: the sparse return
    terminal: Array  # bool
    success: Array  # bool

    def to_dict(self) -> dict[str, Any]:
        """Plain Python values, with the status by name; lists for a batch."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        values["status"] = np.array(Status.labels())[np.asarray(self.status)]
        return {name: np.asarray(value).tolist() for name, value in values.items()}


def report(state: State, weights: RewardWeights) -> AgentReport:
    counters = state.counters
    return AgentReport(
        task_id=TASK_ID,
        status=state.status,
        planning_depth=counters.planning_depth,
        information_queries=counters.queries,
        branch_decisions=counters.branch_decisions,
        wrong_decisions=counters.wrong_decisions,
        delayed_failures=jnp.sum(state.failures.count, axis=-1, dtype=jnp.int32),
        recoveries=counters.recoveries,
        replans=counters.replans,
        redundant_actions=counters.redundant_actions,
        invalid_actions=counters.invalid_actions,
        total_cost=state.spent,
        final_reward=sparse_return(state, weights),
        terminal=state.status != Status.RUNNING,
        success=state.status == Status.SUCCESS,
    )


def report_if(ended: Array, state: State, weights: RewardWeights) -> AgentReport:
    """Zero unless the episode has ended, so that it gives nothing away."""
    whole = report(state, weights)
    return select(ended, whole, jax.tree.map(jnp.zeros_like, whole))
