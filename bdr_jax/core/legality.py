"""Which actions are valid. The mask and `step` read the same set, so they cannot disagree."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.staging import staged
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, NUM_SENSORS, Consequence, Verb


class Move(struct.PyTreeNode):
    """A decoded action. An invalid one has the verb -1, so no rule applies to it."""

    action: Array  # int32[]; -1 if out of range
    verb: Array  # int32[]
    argument: Array  # int32[]


def space_of(state: State) -> ActionSpace:
    terms = state.terms
    return ActionSpace(state.reach.shape[0], terms.branch_cost.size, terms.strategy_cost.size)


def change_price(state: State) -> Array:
    """What `execute` costs with the selected branch and strategy."""
    terms, plan, landed = state.terms, state.plan, state.failures.count
    setbacks = landed[Consequence.RELAPSE] + landed[Consequence.SPILL]
    listed = terms.branch_cost[plan.branch] + terms.strategy_cost[plan.strategy]
    return listed + terms.surcharge * setbacks


def action_mask(state: State, finished: Array | bool) -> Array:
    """bool[A]. A finished episode allows `wait` alone, which keeps a masked softmax finite."""
    options = jnp.where(finished, bits.only(Verb.WAIT), staged(_open_options, state))
    return bits.has(options, _option_table(space_of(state)))


def decode(state: State, action: Array) -> Move:
    space = space_of(state)
    in_range = (action >= 0) & (action < space.size)
    index = jnp.where(in_range, action, 0).astype(jnp.int32)
    valid = in_range & bits.has(_open_options(state), jnp.asarray(_option_table(space))[index])
    return Move(
        action=jnp.where(in_range, index, NONE),
        verb=jnp.where(valid, jnp.asarray(space.verbs)[index], NONE),
        argument=jnp.asarray(space.arguments)[index],
    )


def _option_table(space: ActionSpace) -> np.ndarray:
    """int32[A]: actions that are always valid together share an option.

    An option is a verb's number, except that each branch and strategy has its own.
    """
    options = space.verbs.copy()
    options[space.verbs == Verb.SELECT_BRANCH] = _branch_options(space)
    options[space.verbs == Verb.SELECT_STRATEGY] = _strategy_options(space)
    return options


def _branch_options(space: ActionSpace) -> np.ndarray:
    return len(Verb) + np.arange(space.num_branches)


def _strategy_options(space: ActionSpace) -> np.ndarray:
    return len(Verb) + space.num_branches + np.arange(space.num_strategies)


def _open_options(state: State) -> Array:
    terms, plan, space = state.terms, state.plan, space_of(state)
    may_plan = ~state.failures.replan_owed
    failing = state.damage != 0

    sensors = bits.pack(terms.sensor_price <= state.budget_left)
    sensors &= ~bits.when(state.changes.count == 0, bits.only(Verb.QUERY_VALIDATION))

    missing = ~bits.pack(state.ledger.answers[:, plan.suspect] != 0)
    branches = bits.pack(terms.branch_requires & missing == 0)
    strategies = bits.pack(terms.strategy_requires & missing == 0)
    strategies &= terms.branch_strategies[plan.branch]
    may_execute = (
        (plan.strategy != NONE)
        & (change_price(state) <= state.budget_left)
        & (state.changes.count < state.changes.tick.size)
    )
    planning = (
        bits.only(Verb.FORM_HYPOTHESIS)
        | bits.when(plan.suspect != NONE, branches << int(_branch_options(space)[0]))
        | bits.when(plan.branch != NONE, strategies << int(_strategy_options(space)[0]))
        | bits.when(may_execute, bits.only(Verb.EXECUTE))
    )
    return (
        sensors
        | bits.when(may_plan, planning)
        | jnp.where(failing, bits.only(Verb.RECOVER), bits.only(Verb.REPLAN))
        | bits.only(Verb.WAIT)
        | bits.only(Verb.FINAL_VERIFY)
    )


def is_query(move: Move) -> Array:
    return (move.verb >= 0) & (move.verb < NUM_SENSORS)
