"""Which actions are valid. The mask and `step` read the same set, so they cannot disagree."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from bdr_jax.core import bits, lanes
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.staging import staged
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, NUM_SENSORS, Consequence, Verb


class Move(struct.PyTreeNode):
    """A decoded action. An invalid one has the verb -1, so no rule applies to it."""

    action: Array  # int16[]; -1 if out of range
    verb: Array  # int8[]
    argument: Array  # int8[]


def space_of(state: State) -> ActionSpace:
    terms = state.terms
    return ActionSpace(state.size, len(terms.branch_cost), len(terms.strategy_cost))


def change_price(state: State) -> Array:
    """What `execute` costs with the selected branch and strategy."""
    terms, plan, landed = state.terms, state.plan, state.failures.count
    setbacks = landed[Consequence.RELAPSE] + landed[Consequence.SPILL]
    listed = plan.total(terms.branch_cost, terms.strategy_cost)
    return listed + terms.surcharge * setbacks


def action_mask(state: State, finished: Array | bool) -> Array:
    """bool[A], of one episode. A finished one allows `wait` alone, so a softmax stays finite."""
    options = jnp.where(finished, bits.only(Verb.WAIT), staged(open_options, state))
    return mask_of(space_of(state), options)


def mask_of(space: ActionSpace, options: Array) -> Array:
    """Sets of options [...] -> bool[..., A]."""
    option = _option_table(space)
    return bits.in_bytes(bits.bytes_of(options[..., None], option.max() + 1), option)


def meaning(space: ActionSpace, action: Array) -> tuple[Array, Array]:
    """The verb and the argument of an action that is in range."""
    starts = np.array([space.start(verb) for verb in Verb], np.int32)
    starts = starts[lanes.places(len(Verb), action)]
    has_begun = action >= starts
    return lanes.total(has_begun) - 1, action - jnp.max(has_begun * starts, axis=0)


def decode(state: State, action: Array) -> Move:
    space = space_of(state)
    in_range = (action >= 0) & (action < space.size)
    index = jnp.where(in_range, action, 0).astype(jnp.int32)
    verb, argument = meaning(space, index)
    has_own_option = (verb == Verb.SELECT_BRANCH) | (verb == Verb.SELECT_STRATEGY)
    option = jnp.where(has_own_option, len(Verb) + index - space.start(Verb.SELECT_BRANCH), verb)
    valid = in_range & bits.has(open_options(state), option)
    return Move(
        action=jnp.where(in_range, index, NONE).astype(np.int16),
        verb=jnp.where(valid, verb, NONE).astype(np.int8),
        argument=argument.astype(np.int8),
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


def open_options(state: State) -> Array:
    terms, plan, space = state.terms, state.plan, space_of(state)
    may_plan = ~state.failures.replan_owed
    failing = state.damage != 0

    sensors = lanes.pack(terms.sensor_price <= state.budget_left)
    sensors &= ~bits.when(state.changes.count == 0, bits.only(Verb.QUERY_VALIDATION))

    missing = ~lanes.pack(bits.has(state.evidence.asked, plan.suspect))
    branches = lanes.pack(terms.branch_requires & missing == 0)
    strategies = lanes.pack(terms.strategy_requires & missing == 0)
    strategies &= lanes.pick(terms.branch_strategies, plan.branch)
    may_execute = (
        (plan.strategy != NONE)
        & (change_price(state) <= state.budget_left)
        & (state.changes.count < len(state.changes.tick))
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
