"""The sparse reward, the two potentials that shape it, and the bonus for a proven cure."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from bdr_jax.core import tables
from bdr_jax.core.rules.faults import at_suspect, faults_cured, would_cure
from bdr_jax.core.state import State
from bdr_jax.core.tables import Consequence, Receipt, Status


class RewardWeights(struct.PyTreeNode):
    """float32[] each."""

    cost: Array
    tick: Array
    invalid: Array
    discount: Array


def reward(before: State, after: State, weights: RewardWeights, mode: str) -> Array:
    """float32[] for one tick of a running episode."""
    # Under `evidence` only a win pays for its ticks, so that giving up saves nothing.
    ticks = jnp.where(after.status == Status.SUCCESS, after.tick, 0) if mode == "evidence" else 1
    paid = _prize(after, weights) - _charges(
        after, weights, ticks, after.receipt == Receipt.INVALID
    )
    if mode == "sparse":
        return paid
    if mode == "evidence":
        paid += tables.PROVEN_CURE_BONUS * (_proven_cures(after) - _proven_cures(before))
    return paid + weights.discount * potential(after, mode) - potential(before, mode)


def _proven_cures(state: State) -> Array:
    """int32[]. A new fault proves one, unless it is a seed."""
    landed, seeded = state.failures.count[Consequence.NEW_FAULT], state.failures.seeded
    return landed if seeded is None else landed - seeded


def sparse_return(state: State, weights: RewardWeights) -> Array:
    """float32[]: the sum of the sparse rewards so far."""
    charges = _charges(state, weights, state.tick, state.counters.invalid_actions)
    return _prize(state, weights) - charges


def _prize(state: State, weights: RewardWeights) -> Array:
    prize = 1 - weights.cost * state.spent / state.terms.budget
    return jnp.where(state.status == Status.SUCCESS, prize, 0)


def _charges(state: State, weights: RewardWeights, ticks: Array | int, invalid: Array) -> Array:
    return (weights.tick * ticks + weights.invalid * invalid) / state.terms.deadline


def potential(state: State, mode: str) -> Array:
    counters = state.counters
    points = jnp.minimum(counters.new_queries, tables.MAX_PAID_QUERIES)
    milestones = jnp.minimum(counters.planning_depth, tables.MAX_PAID_MILESTONES)
    points += tables.POINTS_PER_MILESTONE * milestones
    if mode == "guided":
        points += tables.POINTS_PER_CURE * faults_cured(state)
        points += tables.POINTS_FOR_RIGHT_SITE * jnp.any(at_suspect(state))
        points += tables.POINTS_FOR_RIGHT_BRANCH * jnp.any(would_cure(state))
    return jnp.where(state.status == Status.RUNNING, points, 0).astype(jnp.float32) / 100
