"""Which actions are valid. The mask and `step` read the same sets, so they cannot disagree."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.ops import bits
from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.state import State
from bdr_jax.core.tables import NONE, Consequence, Verb


class Move(NamedTuple):
    """A decoded action, as int32[] each. An invalid one has the verb -1, so no rule applies."""

    action: Array  # -1 if out of range
    verb: Array
    argument: Array

    @property
    def is_query(self) -> Array:
        return (self.verb >= 0) & (self.verb < len(SENSORS))


class Options(NamedTuple):
    """What is valid now, as two sets. Actions that are always valid together share a member."""

    verbs: Array
    choices: Array  # The branches, and then the strategies.
    components: Array | None  # How many can be named, if some are padding.


def change_price(state: State) -> Array:
    """What `execute` costs with the selected branch and strategy."""
    terms, plan, landed = state.terms, state.plan, state.failures.count
    setbacks = landed[Consequence.RELAPSE] + landed[Consequence.SPILL]
    listed = terms.branch_cost[plan.branch] + terms.strategy_cost[plan.strategy]
    return listed + terms.surcharge * setbacks


def open_options(state: State) -> Options:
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
    choices = bits.when(plan.suspect != NONE, branches)
    choices |= bits.when(plan.branch != NONE, strategies << len(terms.branch_cost))
    planning = bits.only(Verb.FORM_HYPOTHESIS) | bits.when(may_execute, bits.only(Verb.EXECUTE))
    verbs = (
        sensors
        | bits.when(~state.failures.replan_owed, planning)
        | jnp.where(state.damage != 0, bits.only(Verb.RECOVER), bits.only(Verb.REPLAN))
        | bits.only(Verb.WAIT)
        | bits.only(Verb.FINAL_VERIFY)
    )
    return Options(verbs, bits.when(~state.failures.replan_owed, choices), terms.num_components)


def shown_options(state: State, finished: Array) -> Options:
    """A finished episode allows `wait` alone, so that a masked softmax stays finite."""
    options = open_options(state)
    return options._replace(
        verbs=jnp.where(finished, bits.only(Verb.WAIT), options.verbs),
        choices=bits.when(~finished, options.choices),
    )


def mask_of(space: ActionSpace, options: Options) -> Array:
    """Options [...] -> bool[..., A]."""
    each = jax.tree.map(lambda leaf: leaf[..., None], options)
    actions = np.arange(space.size).reshape((1,) * options.verbs.ndim + (-1,))
    return _allows(space, each, actions, space.verbs[actions], space.arguments[actions])


def meaning(space: ActionSpace, action: Array) -> tuple[Array, Array]:
    """The verb and the argument of an action that is in range."""
    starts = np.array([space.start(verb) for verb in Verb], np.int32)
    has_begun = action >= starts
    return jnp.sum(has_begun, dtype=np.int32) - 1, action - jnp.max(has_begun * starts)


def decode(state: State, action: Array) -> Move:
    space = state.sizes.space
    in_range = (action >= 0) & (action < space.size)
    verb, argument = meaning(space, action)
    valid = in_range & _allows(space, open_options(state), action, verb, argument)
    return Move(jnp.where(in_range, action, NONE), jnp.where(valid, verb, NONE), argument)


def _allows(space: ActionSpace, options: Options, action: Any, verb: Any, argument: Any) -> Array:
    is_choice = (verb == Verb.SELECT_BRANCH) | (verb == Verb.SELECT_STRATEGY)
    chosen = bits.has(options.choices, action - space.start(Verb.SELECT_BRANCH))
    is_open = bits.has(options.verbs, verb)
    if options.components is not None:  # A verb that names no component has the argument 0.
        is_open &= argument < options.components
    return jnp.where(is_choice, chosen, is_open)
