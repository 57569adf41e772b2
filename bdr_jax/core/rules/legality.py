"""Which actions are valid. The mask and `step` read the same set, so they cannot disagree."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.ops import bits
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, NUM_SENSORS, Consequence, Verb


class Move(NamedTuple):
    """A decoded action, as int32[] each. An invalid one has the verb -1, so no rule applies."""

    action: Array  # -1 if out of range
    verb: Array
    argument: Array

    @property
    def is_query(self) -> Array:
        return (self.verb >= 0) & (self.verb < NUM_SENSORS)


def space_of(state: State) -> ActionSpace:
    return ActionSpace(*state.sizes[:3])


def change_price(state: State) -> Array:
    """What `execute` costs with the selected branch and strategy."""
    terms, plan, landed = state.terms, state.plan, state.failures.count
    setbacks = landed[Consequence.RELAPSE] + landed[Consequence.SPILL]
    listed = terms.branch_cost[plan.branch] + terms.strategy_cost[plan.strategy]
    return listed + terms.surcharge * setbacks


def open_options(state: State) -> Array:
    """The set of options that are valid now.

    Actions that are always valid together share an option. It is their verb's number, except that
    each branch and then each strategy has its own, after the verbs.
    """
    terms, plan = state.terms, state.plan
    sensors = bits.pack(terms.sensor_price <= state.budget_left)
    sensors &= ~bits.when(state.changes.count == 0, bits.only(Verb.QUERY_VALIDATION))

    missing = ~bits.pack(bits.has(state.evidence.asked, plan.suspect))
    branches = bits.pack(terms.branch_requires & missing == 0)
    strategies = bits.pack(terms.strategy_requires & missing == 0)
    strategies &= terms.branch_strategies[plan.branch]
    may_execute = (
        (plan.strategy != NONE)
        & (change_price(state) <= state.budget_left)
        & (state.changes.count < len(state.changes.tick))
    )
    planning = (
        bits.only(Verb.FORM_HYPOTHESIS)
        | bits.when(plan.suspect != NONE, branches << len(Verb))
        | bits.when(plan.branch != NONE, strategies << len(Verb) + len(terms.branch_cost))
        | bits.when(may_execute, bits.only(Verb.EXECUTE))
    )
    return (
        sensors
        | bits.when(~state.failures.replan_owed, planning)
        | jnp.where(state.damage != 0, bits.only(Verb.RECOVER), bits.only(Verb.REPLAN))
        | bits.only(Verb.WAIT)
        | bits.only(Verb.FINAL_VERIFY)
    )


def shown_options(state: State, finished: Array) -> Array:
    """A finished episode allows `wait` alone, so that a masked softmax stays finite."""
    return jnp.where(finished, bits.only(Verb.WAIT), open_options(state))


def mask_of(space: ActionSpace, options: Array) -> Array:
    """Sets of options [...] -> bool[..., A]."""
    return bits.has(options[..., None], _option(space, np.arange(space.size), space.verbs))


def meaning(space: ActionSpace, action: Array) -> tuple[Array, Array]:
    """The verb and the argument of an action that is in range."""
    starts = np.array([space.start(verb) for verb in Verb], np.int32)
    has_begun = action >= starts
    return jnp.sum(has_begun, dtype=np.int32) - 1, action - jnp.max(has_begun * starts)


def decode(state: State, action: Array) -> Move:
    space = space_of(state)
    in_range = (action >= 0) & (action < space.size)
    verb, argument = meaning(space, action)
    valid = in_range & bits.has(open_options(state), _option(space, action, verb))
    return Move(jnp.where(in_range, action, NONE), jnp.where(valid, verb, NONE), argument)


def _option(space: ActionSpace, action: Array | np.ndarray, verb: Array | np.ndarray) -> Array:
    has_own = (verb == Verb.SELECT_BRANCH) | (verb == Verb.SELECT_STRATEGY)
    return jnp.where(has_own, len(Verb) + action - space.start(Verb.SELECT_BRANCH), verb)
