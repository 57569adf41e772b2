"""Holds a batch in few bytes: narrow fields are quicker to move, and more fit in a vector."""

from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from bdr_jax.core.scenario import Terms
from bdr_jax.core.state import State

Tree = TypeVar("Tree")

# By the last name of a field's path. The limits on a config make every value fit.
_COMPONENT_SETS = "dependants undocumented reach linked asked yes fresh masked damage"
_TYPES = {
    np.uint8: "branch_cost branch_risk strategy_cost strategy_risk milestones",
    np.int8: """tolerance tolerance_hint fault_site fault_kind family topology symptom_profile
        sensor_error probe_kind_error false_alarm neighbour_alarm status receipt validation
        suspect branch strategy component count cured type site""",
    np.int16: """tick last_tick due cause debt epoch last_action planning_depth queries new_queries
        branch_decisions wrong_decisions recoveries replans redundant_actions invalid_actions""",
}
_DRAWN_TERMS = """sensor_error probe_kind_error false_alarm neighbour_alarm vague_kind
    branch_cost branch_risk strategy_cost strategy_risk"""
_FIXED_TERMS = Terms.__dataclass_fields__.keys() - _DRAWN_TERMS.split()


def narrowed(state: State) -> State:
    """Each field in the narrowest type that holds it."""
    types: dict[str, Any] = {name: type for type, names in _TYPES.items() for name in names.split()}
    types |= dict.fromkeys(_COMPONENT_SETS.split(), np.min_scalar_type(2**state.size - 1))

    def narrow(path: Any, leaf: Array) -> Array:
        is_byte = leaf.dtype.itemsize == 1  # The display's graphs share their names with sets.
        return leaf if is_byte else leaf.astype(types.get(path[-1].name, leaf.dtype))

    return jax.tree.map_with_path(narrow, state)


def stored_like(example: Tree, tree: Tree) -> Tree:
    """`tree` in the types of `example`."""
    return jax.tree.map(lambda model, leaf: leaf.astype(model.dtype), example, tree)


def widened(numbers: Tree) -> Tree:
    """With int32 in place of every narrower integer."""

    def wide(leaf: Array) -> Array:
        return leaf if leaf.dtype == bool or leaf.dtype.itemsize == 4 else leaf.astype(np.int32)

    return jax.tree.map(wide, numbers)


def drawn_terms(terms: Terms) -> Terms:
    """None stands for each term that all scenarios of a config share."""
    return terms.replace(**dict.fromkeys(_FIXED_TERMS))


def all_terms(drawn: Terms, fixed: Terms) -> Terms:
    return drawn.replace(**{name: getattr(fixed, name) for name in _FIXED_TERMS})


def without_fixed_terms(state: State) -> State:
    return _with_terms(state, drawn_terms(state.terms))


def with_fixed_terms(state: State, fixed: Terms) -> State:
    return _with_terms(state, all_terms(state.terms, fixed))


def _with_terms(state: State, terms: Terms) -> State:
    public = state.scenario.public.replace(terms=terms)
    return state.replace(scenario=state.scenario.replace(public=public))
