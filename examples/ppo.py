"""PPO in one file, with no privileged information: `python examples/ppo.py [SEED] [STEPS]`.

It uses the public API alone, so copy it and change it. Three things make it learn: the `evidence`
reward, a network that treats every component alike, and sensors that start out free of noise.
"""

import json
import sys
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState
from jax import Array

import bdr_jax
from bdr_agents import Agent, GraphFeatures, graph_features

SEED = int(sys.argv[1]) if len(sys.argv) > 1 else 0
STEPS = int(float(sys.argv[2])) if len(sys.argv) > 2 else 12_000_000
NUM_ENVS, TICKS, MINIBATCHES = 256, 32, 8
LEARNING_RATE, DISCOUNT, GAE_LAMBDA, CLIP = 6e-3, 0.99, 0.95, 0.2
VALUE_WEIGHT, ENTROPY_WEIGHT, BARRIER_WEIGHT = 2.0, 0.03, 0.01
NOISE = (0, 0, 0.25, 0.5, 0.75, 1, 1, 1)  # The share of the real error rates, in each phase.
UPDATES = max(STEPS // (len(NOISE) * NUM_ENVS * TICKS), 1)  # In each phase.

TIER = bdr_jax.Config.for_tier("easy")
batch = bdr_jax.make_batched(TIER, NUM_ENVS, reward="evidence", discount=DISCOUNT)
VERBS = [name.partition("(")[0] for name in batch.action_names]


def with_noise(share: float) -> bdr_jax.Env:
    def scaled(part: Any, ending: str) -> dict[str, int]:
        return {k: round(share * rate) for k, rate in vars(part).items() if k.endswith(ending)}

    profiles = {profile.name: scaled(profile, "_alarm") for profile in TIER.symptom_profiles}
    return bdr_jax.make(TIER, sensors=scaled(TIER.sensors, "_error"), symptom_profiles=profiles)


class ActorCritic(nn.Module):
    @nn.compact
    def __call__(self, seen: GraphFeatures, mask: Array) -> tuple[Array, Array]:
        """For a batch: log-probabilities, float32[B, A], and values, float32[B]."""

        def layer(width: int, *inputs: Array) -> Array:
            return nn.relu(nn.Dense(width)(jnp.concatenate(inputs, axis=-1)))

        def head(width: int, inputs: Array) -> Array:
            return nn.Dense(width, kernel_init=nn.initializers.normal(0.003))(inputs)

        system = layer(64, seen.system)
        local = nn.relu(nn.Dense(32)(seen.components) + nn.Dense(32)(system)[:, None])
        at_suspect = jnp.sum(local * seen.suspect[..., None], axis=1)
        summary = layer(64, system, at_suspect, local.max(axis=1))
        local = nn.relu(nn.Dense(32)(local) + nn.Dense(32)(summary)[:, None])
        decision = summary + layer(64, summary)

        verbs, size = list(dict.fromkeys(VERBS)), local.shape[1]
        by_verb, by_component = head(len(verbs), decision), head(len(verbs), local)
        by_component += head(len(verbs), decision)[:, None] * seen.suspect[..., None]
        blocks = []
        for index, verb in enumerate(verbs):
            if verb in ("select_branch", "select_strategy"):
                options = seen.branches if verb == "select_branch" else seen.strategies
                blocks.append(jnp.sum(options * head(options.shape[-1], decision)[:, None], -1))
            elif VERBS.count(verb) > 1:
                blocks.append(by_verb[:, index, None] + by_component[..., index] - jnp.log(size))
            else:  # A new policy must not end its episodes before it has tried a change.
                blocks.append(by_verb[:, index, None] - 2.0 * (verb == "final_verify"))
        log_probs = nn.log_softmax(jnp.where(mask, jnp.concatenate(blocks, axis=-1), -1e9))
        return log_probs, head(1, layer(64, summary))[:, 0]


class Step(NamedTuple):
    """[E, ...] for one tick, and [T, E, ...] for a rollout."""

    seen: GraphFeatures
    mask: Array
    action: Array
    log_prob: Array
    value: Array
    reward: Array
    ended: Array
    won: Array


network = ActorCritic()


def chosen(log_probs: Array, action: Array) -> Array:
    return jnp.sum(log_probs * jax.nn.one_hot(action, log_probs.shape[-1]), axis=-1)


def loss(params: Any, step: Step, advantage: Array, target: Array, exploration: Array) -> Array:
    log_probs, value = network.apply(params, step.seen, step.mask)
    ratio = jnp.exp(chosen(log_probs, step.action) - step.log_prob)
    gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantage)
    entropy = -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1)
    # Unlike entropy, this keeps `final_verify` alive through the updates in which it only loses.
    barrier = -jnp.sum(log_probs * step.mask, axis=-1) / jnp.sum(step.mask, axis=-1)
    exploring = exploration * (ENTROPY_WEIGHT * entropy - BARRIER_WEIGHT * barrier)
    return jnp.mean(VALUE_WEIGHT * (value - target) ** 2 - gain - exploring)


def update(carry: tuple[TrainState, Any, Any], key: Array) -> tuple[Any, Array]:
    learner, state, shown = carry

    def tick(carry: tuple[Any, Any], key: Array) -> tuple[Any, Step]:
        state, (seen, mask) = carry
        log_probs, value = network.apply(learner.params, seen, mask)
        action = jax.random.categorical(key, log_probs)
        state, ts = batch.step(state, action)
        outcome = ts.reward, ts.terminated, ts.report.success
        step = Step(seen, mask, action, chosen(log_probs, action), value, *outcome)
        return (state, (graph_features(ts.observation), ts.action_mask)), step

    def step_back(later: tuple[Array, Array], step: Step) -> tuple[Any, Array]:
        advantage, value = later
        future = DISCOUNT * ~step.ended * (value + GAE_LAMBDA * advantage)
        advantage = step.reward + future - step.value
        return (advantage, step.value), advantage

    play_key, shuffle_key = jax.random.split(key)
    (state, shown), steps = jax.lax.scan(tick, (state, shown), jax.random.split(play_key, TICKS))
    last = jnp.zeros(NUM_ENVS), network.apply(learner.params, *shown)[1]
    advantage = jax.lax.scan(step_back, last, steps, reverse=True)[1]
    normalised = (advantage - advantage.mean()) / jnp.maximum(advantage.std(), 0.02)
    samples = steps, normalised, advantage + steps.value

    def descend(learner: TrainState, ticks: Array) -> tuple[TrainState, None]:
        minibatch = jax.tree.map(lambda leaf: jax.lax.collapse(leaf[ticks], 0, 2), samples)
        gradients = jax.grad(loss)(learner.params, *minibatch, remaining(learner.step))
        return learner.apply_gradients(grads=gradients), None

    order = jax.random.permutation(shuffle_key, TICKS).reshape(MINIBATCHES, -1)
    learner, _ = jax.lax.scan(descend, learner, order)
    return (learner, state, shown), jnp.stack([steps.won.sum(), steps.ended.sum()])


def remaining(gradient_steps: Any) -> Any:
    return 1 - gradient_steps / (len(NOISE) * UPDATES * MINIBATCHES)


@jax.jit
def phase(carry: Any, key: Array) -> tuple[Any, Array]:
    carry, counts = jax.lax.scan(update, carry, jax.random.split(key, UPDATES))
    return carry, counts[:, 0].sum() / counts[:, 1].sum()


@jax.jit
def start(key: Array) -> tuple[TrainState, Any, Any]:
    game_key, network_key = jax.random.split(key)
    state, ts = batch.reset(game_key)
    shown = graph_features(ts.observation), ts.action_mask
    muon = optax.contrib.muon(lambda n: LEARNING_RATE * remaining(n), beta=0.9, consistent_rms=0.2)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), muon)
    params = network.init(network_key, *shown)
    learner = TrainState.create(apply_fn=network.apply, params=params, tx=optimizer)
    return learner.replace(step=jnp.int32(0)), state, shown


first_key, *phase_keys = jax.random.split(jax.random.key(SEED), 1 + len(NOISE))
learner, state, shown = start(first_key)
for noise, key in zip(NOISE, phase_keys, strict=True):
    state = batch.with_source(state, with_noise(noise))  # This compiles nothing new.
    (learner, state, shown), success = phase((learner, state, shown), key)
    print(f"With {noise:.0%} of the noise, it won {success:.1%} in training.", file=sys.stderr)


def act(
    memory: Any, observation: bdr_jax.Observation, mask: Array, key: Array
) -> tuple[Any, Array]:
    one = jax.tree.map(lambda leaf: leaf[None], (graph_features(observation), mask))
    return memory, jax.random.categorical(key, network.apply(learner.params, *one)[0][0])


result = bdr_jax.sweep(Agent(act), TIER, episodes=4096, regret=0)
print(json.dumps({field: result[field] for field in ("success_rate", "success_interval")}))
