"""A list of scenarios for a batch to draw from."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bdr_jax.core import scenario_checks
from bdr_jax.core.env import Env
from bdr_jax.core.fields import Sizes
from bdr_jax.core.scenario import Scenario
from bdr_jax.errors import InputError
from bdr_jax.limits import check_kind


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class Pool:
    """P scenarios of `env`, stacked as by `jax.vmap(env.generate)`, each drawn by its weight.

    `weights` is float[P] and need not sum to 1; without it all are alike. With `fresh_noise`, every
    episode gets sensor noise and delays of its own. A pool is a pytree, so `jit` can make one.
    """

    env: Env
    scenarios: Scenario
    weights: Any = None
    fresh_noise: bool | Array = True

    def __post_init__(self) -> None:
        check_kind("env", self.env, Env, "an Env from make")
        sizes = Sizes.of(self.env.config)
        scenarios = scenario_checks.checked(self.scenarios, sizes, "scenarios", stacked=True)
        weights = _checked_weights(self.weights, len(scenarios.public.terms.budget))
        if getattr(self.fresh_noise, "dtype", type(self.fresh_noise)) != np.dtype(bool):
            raise InputError(f"fresh_noise: expected True or False, got {self.fresh_noise!r}")
        vars(self).update(scenarios=scenarios, weights=weights)

    def replace(self, **changes: Any) -> "Pool":
        """A checked copy with some fields changed, as in `pool.replace(weights=scores)`."""
        return dataclasses.replace(self, **changes)

    def tree_flatten(self) -> tuple[tuple[Any, ...], "_Definition"]:
        return (self.scenarios, self.weights, self.fresh_noise), _Definition.of(self.env)

    @classmethod
    def tree_unflatten(cls, definition: "_Definition", leaves: tuple[Any, ...]) -> "Pool":
        pool = object.__new__(cls)  # Unchecked, since JAX may pass anything in place of arrays.
        names = ("env", "scenarios", "weights", "fresh_noise")
        vars(pool).update(zip(names, (definition.env, *leaves), strict=True))
        return pool


@dataclass(frozen=True)
class _Definition:
    """Compares plain environments by value, so that an equal one compiles nothing."""

    env: Env = dataclasses.field(compare=False)
    values: Any

    @staticmethod
    def of(env: Env) -> "_Definition":
        values = tuple(getattr(env, field.name) for field in dataclasses.fields(Env))
        return _Definition(env, values if type(env) is Env else env)


def _checked_weights(given: Any, count: int) -> Any:
    """float32[P]."""
    if given is None:
        return np.ones(count, np.float32)
    traced = scenario_checks.is_traced(given)
    weights = jnp.asarray(given) if traced else np.asarray(given)
    if weights.shape != (count,) or weights.dtype.kind in "cOSU":
        raise InputError(
            f"weights: expected {count} numbers, one for each scenario, got {weights.dtype} of "
            f"shape {weights.shape}"
        )
    weights = weights.astype(np.float32)
    if not traced and not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("weights: expected finite numbers that are not negative and not all 0")
    return weights
