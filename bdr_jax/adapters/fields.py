"""The observation as both adapters give it: one level of named arrays, or one vector.

Most trainers take no nested dict, no array of rank 0, and no `uint32`.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import env as core
from bdr_jax.core.flat import FLAT_RANGE, flatten
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import (
    EVIDENCE,
    MAX_AMOUNT,
    MAX_TOTAL,
    NONE,
    UNDOCUMENTED,
    Consequence,
    Kind,
    Receipt,
)

_PERCENT = (0, 100)
_CLOCK = (NONE, MAX_TOTAL + 2 * MAX_AMOUNT)  # What is queued can be due after the deadline.


class Bounds(NamedTuple):
    """Both ends are included. They depend on the sizes alone, so they hold whatever the knobs."""

    low: float
    high: float
    shape: tuple[int, ...]
    dtype: np.dtype


def presented(observation: Observation, mask: Array, flat: bool) -> Any:
    """One episode's observation with its mask, bool[A]: float32[F + A], or arrays by name."""
    if flat:
        return jnp.concatenate([flatten(observation), mask.astype(jnp.float32)])
    return {
        name: jnp.atleast_1d(leaf).astype(jnp.int8 if leaf.dtype.itemsize == 1 else jnp.int32)
        for name, leaf in _named(observation, mask).items()
    }


def bounds(env: core.Env, flat: bool) -> Bounds | dict[str, Bounds]:
    first = shapes(env)[1]
    shown = jax.eval_shape(
        functools.partial(presented, flat=flat), first.observation, first.action_mask
    )
    if flat:
        return Bounds(*FLAT_RANGE, shown.shape, shown.dtype)
    ranges, originals = _ranges(env), _named(first.observation, first.action_mask)
    ranges |= {name: (0, 1) for name, leaf in originals.items() if leaf.dtype == bool}
    return {
        name: Bounds(*ranges.get(name, (0, MAX_AMOUNT)), leaf.shape, leaf.dtype)
        for name, leaf in shown.items()
    }


def shapes(env: core.Env) -> tuple[Any, core.TimeStep]:
    """The shapes and dtypes of a state and a time step."""
    return jax.eval_shape(lambda key: env.reset(env.generate(key)), np.zeros(2, np.uint32))


def _named(observation: Observation, mask: Array) -> dict[str, Array]:
    paths = jax.tree.leaves_with_path(observation)
    named = {jax.tree_util.keystr(path, simple=True, separator="_"): leaf for path, leaf in paths}
    return named | {"action_mask": mask}


def _ranges(env: core.Env) -> dict[str, tuple[int, int]]:
    """Of the fields that are neither flags nor amounts."""
    config = env.config
    component = (NONE, config.num_components - 1)
    branch, strategy = (NONE, len(config.branches) - 1), (NONE, len(config.strategies) - 1)
    events = config.max_changes + config.max_faults
    evidence = (0, 2 ** len(EVIDENCE) - 1)
    return {
        "graph": (0, UNDOCUMENTED),
        "ledger_answers": (-1, 1),
        "ledger_tally": (-128, 127),
        "ledger_validation": (-1, 1),
        "plan_suspect": component,
        "plan_branch": branch,
        "plan_strategy": strategy,
        "changes_count": (0, config.max_changes),
        "changes_component": component,
        "changes_branch": branch,
        "changes_strategy": strategy,
        "changes_tick": _CLOCK,
        "failures_count": (0, events * config.concurrent_faults),
        "failures_last_tick": _CLOCK,
        "tick": (0, MAX_TOTAL),
        "budget_left": (0, MAX_TOTAL),
        "last_action": (NONE, env.num_actions - 1),
        "receipt": (0, len(Receipt) - 1),
        "terms_budget": (0, MAX_TOTAL),
        "terms_deadline": (0, MAX_TOTAL),
        "terms_sensor_error": _PERCENT,
        "terms_probe_kind_error": _PERCENT,
        "terms_false_alarm": _PERCENT,
        "terms_neighbour_alarm": _PERCENT,
        "terms_branch_cures": (0, 2 ** len(Kind) - 1),
        "terms_branch_requires": evidence,
        "terms_branch_strategies": (0, 2 ** len(config.strategies) - 1),
        "terms_strategy_requires": evidence,
        "truth_fault_site": component,
        "truth_fault_kind": (NONE, len(Kind) - 1),
        "truth_cured": (0, config.chain_length),
        "truth_queue_due": _CLOCK,
        "truth_queue_type": (NONE, len(Consequence) - 1),
    }
