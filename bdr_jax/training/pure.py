"""A whole run as one pure function, in the manner of PureJaxRL."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bdr_agents.ppo.learner import Metrics
from bdr_jax.core.ops.chance import checked_key
from bdr_jax.errors import InputError
from bdr_jax.limits import advice
from bdr_jax.scenarios.lookup import TierLike
from bdr_jax.training.plan import Plan
from bdr_jax.training.stages import Numbers, StageProgram, TrainingState
from bdr_jax.training.starts import new_plan


def make_train(
    tier: TierLike = "hard",
    *,
    callback: Callable[[dict[str, Any]], None] | None = None,
    **settings: Any,
) -> Callable[..., tuple[Any, Metrics]]:
    """A whole run as a pure function `train(key, **hyperparameters)`, to `jit` and `vmap`.

    It returns the weights, with the keys `actor` and `critic`, and each metric by update.
    `callback` is given each update's metrics, on the host.
    """
    if "seed" in settings or "seeds" in settings:
        raise InputError("seed: the key is the seed here; `vmap` over keys for several")
    for name, value in settings.items():
        if isinstance(value, jax.core.Tracer):
            raise InputError(f"{name}: pass a traced value later, as in train(key, {name}=value)")
    given, actor = new_plan(tier, settings)
    StageProgram(given, given.stages[0]).learner().check_division(devices=1)

    def train(key: Array, **hyperparameters: Any) -> tuple[Any, Metrics]:
        checked_key(key)
        plan = _allowing(given, hyperparameters)
        numbers = plan.numbers | {n: jnp.float32(value) for n, value in hyperparameters.items()}
        learning: Any = None
        history = []
        for stage in plan.stages:
            program = StageProgram(plan, stage)
            step = functools.partial(_update, program, numbers, callback)
            start = program.enter(key, learning, actor)
            state, metrics = jax.lax.scan(step, start, length=stage.stop - stage.start)
            learning = state.learning
            history.append(metrics)
        return learning.params, jax.tree.map(lambda *parts: jnp.concatenate(parts), *history)

    return train


def _allowing(plan: Plan, hyperparameters: dict[str, Any]) -> Plan:
    """Checks the values that are known. One that is traced may be anything, so it counts as 1."""
    for name, value in hyperparameters.items():
        if name not in plan.tuning:
            fixed = "it sets shapes or rules, so give it to make_train"
            raise InputError(
                f"{name}: {fixed if name in plan.settings else advice(name, plan.tuning)}"
            )
        if jnp.ndim(value):
            raise InputError(f"{name}: expected one number; `vmap` over several")
    known = {n: 1.0 if isinstance(v, jax.core.Tracer) else v for n, v in hyperparameters.items()}
    return plan.changed(**known)


def _update(
    program: StageProgram, numbers: Numbers, callback: Any, state: TrainingState, _: None
) -> tuple[TrainingState, Metrics]:
    state, metrics = program.update(state, numbers)
    if callback:
        labels = {"update": state.learning.updates}
        jax.debug.callback(
            lambda line: callback({name: value.item() for name, value in line.items()}),
            labels | metrics,
        )
    return state, metrics
