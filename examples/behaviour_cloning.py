"""Clones the agent behind a data set, and scores the clone beside `blind`.

bdr dataset --agent bayes --tier easy -n 8192 --out data/bayes
python examples/behaviour_cloning.py data/bayes [UPDATES]
"""

import json
import sys
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState
from jax import Array

import bdr_jax
from bdr_agents import Agent

FOLDER = Path(sys.argv[1])
UPDATES = int(sys.argv[2]) if len(sys.argv) > 2 else 6000
BATCH, WIDTH, LEARNING_RATE = 256, 256, 3e-3

about = json.loads((FOLDER / "dataset.json").read_text())
env = bdr_jax.make(**about["config"], observation=about["observation"])
observations, masks, rows, actions = (
    np.load(FOLDER / f"{name}.npy", mmap_mode="r")
    for name in ("observations", "action_masks", "observation_rows", "actions")
)


class Policy(nn.Module):
    @nn.compact
    def __call__(self, seen: Array, mask: Array) -> Array:
        """Logits, float32[..., A], from float32[..., F + A] and bool[..., A]."""
        hidden = nn.relu(nn.Dense(WIDTH)(nn.relu(nn.Dense(WIDTH)(seen))))
        return jnp.where(mask, nn.Dense(env.num_actions)(hidden), -1e9)


@jax.jit
def update(learner: TrainState, seen: Array, mask: Array, action: Array) -> TrainState:
    def loss(params: Any) -> Array:
        logits = learner.apply_fn(params, seen, mask)
        return optax.softmax_cross_entropy_with_integer_labels(logits, action).mean()

    return learner.apply_gradients(grads=jax.grad(loss)(learner.params))


learner = TrainState.create(
    apply_fn=Policy().apply,
    params=Policy().init(jax.random.key(0), observations[0], masks[0]),
    tx=optax.adamw(optax.cosine_decay_schedule(LEARNING_RATE, UPDATES), weight_decay=0.1),
)
for steps in np.random.default_rng(0).integers(len(actions), size=(UPDATES, BATCH)):
    learner = update(learner, observations[rows[steps]], masks[rows[steps]], actions[steps])


def act(memory: Any, observation: bdr_jax.Observation, mask: Array, key: Array) -> Any:
    seen = jnp.concatenate([env.flatten(observation), mask])
    return memory, learner.apply_fn(learner.params, seen, mask).argmax()


scores = bdr_jax.sweep(
    [Agent(act), "blind"], env.config, episodes=2048, observation=about["observation"], regret=0
)
for name, result in zip(("clone", "blind"), scores["results"], strict=True):
    low, high = result["success_interval"]
    print(f"{name}: {result['success_rate']:.1%} ({low:.1%} to {high:.1%})")
