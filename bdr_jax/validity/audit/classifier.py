"""Tries to learn the first fault and the traits from the first observation, beyond the prior."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from bdr_agents.inference.prior import Prior, first_site
from bdr_jax.core.config import Config
from bdr_jax.core.env import Env
from bdr_jax.core.flat import component_features, global_features
from bdr_jax.core.observation import Observation
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.trees import row
from bdr_jax.core.scenario import Scenario
from bdr_jax.core.tables import LIARS, ComponentClass, Kind
from bdr_jax.evaluation.statistics import Mean
from bdr_jax.evaluation.stepper import Stepper
from bdr_jax.scenarios.splits import drawer
from bdr_jax.validity.audit.measurements import Finding

BATCH = 256
HELD_OUT_BATCHES = 32
MOST_GAIN = 0.02  # In nats. Knowing one bit of the kind would be worth 0.69.

_OPTIMISER = optax.adam(optax.cosine_decay_schedule(3e-3, 400, alpha=0.1))


class _Traits(NamedTuple):
    members: Array  # float32[B, N, 4]: each component's class, one-hot
    prior: Array  # float32[B, 4, T]: the logit of each trait of each class
    answer: Array  # bool[B, 4, T]


class _Cases(NamedTuple):
    components: Array  # float32[B, N, F]
    shared: Array  # float32[B, G]
    log_prior: Array  # float32[B, N * K]
    answer: Array  # int32[B]
    traits: _Traits | None


class _Guesser(nn.Module):
    """Adds to the prior's logits, from nothing at first, so any gain is something it has found."""

    @nn.compact
    def __call__(self, cases: _Cases) -> tuple[Array, Array | None]:
        """The logits of the first fault, and those of the traits."""
        count, size, _ = cases.components.shape
        everything = jnp.concatenate([cases.components.reshape(count, -1), cases.shared], axis=1)
        context = nn.relu(nn.Dense(64)(everything))
        each = nn.relu(nn.Dense(32)(cases.components) + nn.Dense(32)(context)[:, None])
        head = functools.partial(nn.Dense, kernel_init=nn.initializers.zeros)
        own = head(len(Kind))(each).reshape(count, -1)
        fault = cases.log_prior + own + head(size * len(Kind))(context)
        if cases.traits is None:
            return fault, None
        members, prior, _ = cases.traits
        by_class = jnp.einsum("bnc,bnf->bcf", members, each) * len(ComponentClass) / size
        shared = head(prior[0].size)(context).reshape(prior.shape)
        return fault, prior + head(prior.shape[-1])(by_class) + shared


def first_look(env: Env, steps: int) -> Iterator[Finding]:
    """It learns from `steps` fresh batches of `train`, and is scored on `test`."""
    stepper, prior = Stepper.of(env), Prior.of(env.config)
    trait_logits = _trait_logits(env.config) if env.config.traits else None

    def batches(split: str, count: int) -> Iterator[_Cases]:
        draw = drawer(env, split)
        for start in range(0, count * BATCH, BATCH):
            yield _cases(stepper, prior, trait_logits, draw(start + np.arange(BATCH)).scenarios)

    params = _Guesser().init(jax.random.key(0), row(next(batches("train", 1)), slice(1)))
    state = _OPTIMISER.init(params)
    for cases in batches("train", steps):
        params, state = _learn(params, state, cases)
    gains = defaultdict[str, Mean](Mean)
    for cases in batches("test", HELD_OUT_BATCHES):
        for about, each in _gains(params, cases).items():
            gains[about].add(np.asarray(each))
    for about, gain in gains.items():
        name = f"classifier's gain on the {about} (nats)"
        yield Finding(name, gain.value, at_most=MOST_GAIN, interval=gain.interval, is_rate=False)


def _trait_logits(config: Config) -> np.ndarray:
    """float32[T]: the prior of each of `LIARS`, and then of each strategy being risky."""
    is_possible = config.possible_traits >> np.arange(len(LIARS) + len(config.strategies)) & 1
    count = max(is_possible.sum(), 1)
    expected = config.trait_chance / 100 * (1 + (count > 1) * config.second_trait_chance / 100)
    chance = np.clip(is_possible * expected / count, 1e-6, 1 - 1e-6)
    return np.log(chance / (1 - chance)).astype(np.float32)


@jax.jit
def _cases(
    stepper: Stepper, prior: Prior, trait_logits: Array | None, scenarios: Scenario
) -> _Cases:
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
        traits=None if trait_logits is None else _traits(trait_logits, scenarios),
    )


def _traits(logits: Array, scenarios: Scenario) -> _Traits:
    hidden, classes = scenarios.hidden, scenarios.public.terms.component_class
    lies = jnp.stack([bits.has(hidden.lies, row) for row in LIARS], axis=-1)
    answer = jnp.concatenate([lies, bits.unpack(hidden.risky, len(logits) - len(LIARS))], axis=-1)
    members = jax.nn.one_hot(classes, len(ComponentClass))
    return _Traits(members, jnp.broadcast_to(logits, answer.shape), answer)


@jax.jit
def _gains(params: Any, cases: _Cases) -> dict[str, Array]:
    """float32[B] each, by what was gained on."""
    guesses: Any = _Guesser().apply(params, cases)
    loss = optax.softmax_cross_entropy_with_integer_labels
    gains = {"prior": loss(cases.log_prior, cases.answer) - loss(guesses[0], cases.answer)}
    if cases.traits is not None:
        _, prior, answer = cases.traits
        before, after = (optax.sigmoid_binary_cross_entropy(x, answer) for x in (prior, guesses[1]))
        gains["traits' prior"] = jnp.sum(before - after, axis=(1, 2))
    return gains


@jax.jit
def _learn(params: Any, state: Any, cases: _Cases) -> tuple[Any, Any]:
    gradients = jax.grad(lambda p: -sum(map(jnp.mean, _gains(p, cases).values())))(params)
    updates, state = _OPTIMISER.update(gradients, state)
    return optax.apply_updates(params, updates), state
