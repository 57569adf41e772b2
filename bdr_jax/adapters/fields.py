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
from bdr_jax.core.fields import Sizes, declared
from bdr_jax.core.flat import FLAT_RANGE, flatten
from bdr_jax.core.observation import Observation, Sight
from bdr_jax.core.tables import (
    MAX_AMOUNT,
    MAX_TOTAL,
    UNDOCUMENTED,
)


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
        for name, leaf in (_named(observation) | {"action_mask": mask}).items()
    }


def bounds(env: core.Env, flat: bool) -> Bounds | dict[str, Bounds]:
    first = shapes(env)[1]
    shown = jax.eval_shape(
        functools.partial(presented, flat=flat), first.observation, first.action_mask
    )
    if flat:
        return Bounds(*FLAT_RANGE, shown.shape, shown.dtype)
    ranges = _ranges(env)
    return {name: Bounds(*ranges[name], leaf.shape, leaf.dtype) for name, leaf in shown.items()}


def shapes(env: core.Env) -> tuple[Any, core.TimeStep]:
    """The shapes and dtypes of a state and a time step."""
    return jax.eval_shape(lambda key: env.reset(env.generate(key)), np.zeros(2, np.uint32))


def _named(record: Any) -> dict[str, Any]:
    paths = jax.tree.leaves_with_path(record)
    return {jax.tree_util.keystr(path, simple=True, separator="_"): leaf for path, leaf in paths}


def _ranges(env: core.Env) -> dict[str, tuple[int, int]]:
    config = env.config
    sizes = Sizes.of(config)
    fields = _named(declared(Sight, sizes))
    ranges = {name.replace("evidence_", "ledger_"): (f.low, f.high) for name, f in fields.items()}
    ranges |= {"graph": (0, UNDOCUMENTED), "ledger_answers": (-1, 1)}
    ranges |= dict.fromkeys(("ledger_fresh", "action_mask"), (0, 1))
    # Trainers store the spaces and compare them, so these stay as they were released.
    events = (config.max_changes + config.max_faults) * sizes.all_chains
    ranges |= dict.fromkeys(("tolerance_hint", "truth_tolerance"), (0, MAX_AMOUNT))
    ranges |= dict.fromkeys(("terms_budget", "terms_deadline"), (0, MAX_TOTAL))
    return ranges | {"failures_count": (0, events)}
