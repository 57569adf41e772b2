"""Tries to learn the first fault from the first observation, beyond what the stated prior gives."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bdr_agents.inference.prior import Prior, first_site
from bdr_jax.core.env import Env
from bdr_jax.core.flat import component_features, global_features
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import Kind
from bdr_jax.evaluation.statistics import Mean
from bdr_jax.evaluation.stepper import Stepper
from bdr_jax.scenarios.splits import drawer
from bdr_jax.validity.audit.measurements import Finding

BATCH = 256
HELD_OUT_BATCHES = 32
MOST_GAIN = 0.02  # In nats. Knowing one bit of the kind would be worth 0.69.

_OPTIMISER = optax.adam(optax.cosine_decay_schedule(3e-3, 400, alpha=0.1))


class _Cases(NamedTuple):
    components: Array  # float32[B, N, F]
    shared: Array  # float32[B, G]
    log_prior: Array  # float32[B, N * K]
    answer: Array  # int32[B]


class _Guesser(nn.Module):
    """Adds to the prior's logits, from nothing at first, so any gain is something it has found."""

    @nn.compact
    def __call__(self, cases: _Cases) -> Array:
        count, size, _ = cases.components.shape
        everything = jnp.concatenate([cases.components.reshape(count, -1), cases.shared], axis=1)
        context = nn.relu(nn.Dense(64)(everything))
        each = nn.relu(nn.Dense(32)(cases.components) + nn.Dense(32)(context)[:, None])
        head = functools.partial(nn.Dense, kernel_init=nn.initializers.zeros)
        own = head(len(Kind))(each).reshape(count, -1)
        return cases.log_prior + own + head(size * len(Kind))(context)


def first_look(env: Env, steps: int) -> Iterator[Finding]:
    """It learns from `steps` fresh batches of `train`, and is scored on `test`."""
    stepper, prior = Stepper.of(env), Prior.of(env.config)

    def batches(split: str, count: int) -> Iterator[_Cases]:
        draw = drawer(env, split)
        for start in range(0, count * BATCH, BATCH):
            yield _cases(stepper, prior, draw(start + np.arange(BATCH)).scenarios)

    params = _Guesser().init(jax.random.key(0), row(next(batches("train", 1)), slice(1)))
    state = _OPTIMISER.init(params)
    for cases in batches("train", steps):
        params, state = _learn(params, state, cases)
    gain = Mean()
    for cases in batches("test", HELD_OUT_BATCHES):
        gain.add(np.asarray(_gains(params, cases)))
    name = "classifier's gain on the prior (nats)"
    yield Finding(name, gain.value, at_most=MOST_GAIN, interval=gain.interval, is_rate=False)


@jax.jit
def _cases(stepper: Stepper, prior: Prior, scenarios: Scenario) -> _Cases:
    first = stepper.start(scenarios).timestep

    def log_prior(observation: Observation) -> Array:
        sites = first_site(prior, observation)
        return jnp.repeat(jnp.log(jnp.maximum(sites, 1e-30)), len(Kind))

    hidden, seen = scenarios.hidden, first.observation
    return _Cases(
        components=jax.vmap(component_features)(seen),
        shared=jnp.concatenate([jax.vmap(global_features)(seen), first.action_mask], axis=1),
        log_prior=jax.vmap(log_prior)(seen),
        answer=hidden.fault_site[:, 0, 0] * len(Kind) + hidden.fault_kind[:, 0, 0],
    )


@jax.jit
def _gains(params: Any, cases: _Cases) -> Array:
    loss = optax.softmax_cross_entropy_with_integer_labels
    return loss(cases.log_prior, cases.answer) - loss(_Guesser().apply(params, cases), cases.answer)


@jax.jit
def _learn(params: Any, state: Any, cases: _Cases) -> tuple[Any, Any]:
    gradients = jax.grad(lambda p: -jnp.mean(_gains(p, cases)))(params)
    updates, state = _OPTIMISER.update(gradients, state)
    return optax.apply_updates(params, updates), state
