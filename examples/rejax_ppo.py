"""Trains rejax's PPO, unmodified and with no masks: `python examples/rejax_ppo.py [SEED]`."""

import json
import sys

import gymnax
import jax
import jax.numpy as jnp
import rejax

import bdr_jax
import bdr_jax.adapters.gymnax
from bdr_agents import Agent

# One fault of one family, so that blind exploration finds a win. With charges for ticks, a new
# policy would learn to give up at once.
GENTLE = bdr_jax.Config.for_tier("easy").replace(
    family_weights=(0, 1, 0), second_fault_chance=0, tick_weight=0, invalid_weight=0
)
STEPS = 2**22

env, params = gymnax.make("BDR-five-v1", tier=GENTLE, reward="guided", discount=0.99)
ppo = rejax.PPO.create(
    env=env,
    env_params=params,
    total_timesteps=STEPS,
    eval_freq=STEPS,
    skip_initial_evaluation=True,
    num_envs=256,
    num_steps=32,
    num_epochs=2,
    num_minibatches=8,
    learning_rate=0.002,
    gamma=0.99,
    gae_lambda=0.8,
    ent_coef=0.05,
)
seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
trained, _ = jax.jit(ppo.train)(jax.random.key(seed))
policy = ppo.make_act(trained)


def act(memory, observation, action_mask, key):
    return memory, policy(jnp.concatenate([env.game.flatten(observation), action_mask]), key)


for name, tier in {"gentle": GENTLE, "easy": "easy"}.items():
    for label, agent in {"rejax": Agent(act), "random": "random"}.items():
        result = bdr_jax.sweep(agent, tier, episodes=4096, regret=0)
        figures = {field: result[field] for field in ("success_rate", "success_interval")}
        print(json.dumps({"agent": label, "tier": name, **figures}))
