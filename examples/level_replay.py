"""Replays the levels that an agent loses most, with one compile: `python examples/level_replay.py`.

The scripted agent stands in for a learner, whose update would go into `play_round` too.
"""

import jax
import jax.numpy as jnp

import bdr_jax
from bdr_agents import script_agent

LEVELS, NUM_ENVS, TICKS, ROUNDS = 256, 512, 256, 5

env, agent = bdr_jax.make("easy"), script_agent()
pool = bdr_jax.Pool(env, jax.vmap(env.generate)(jax.random.split(jax.random.key(0), LEVELS)))
batch = bdr_jax.make_batched(pool, NUM_ENVS)


def tick(carry, key):
    state, ts, memory, plays, losses = carry
    keys = jax.random.split(key, NUM_ENVS)
    memory, actions = jax.vmap(agent.act)(memory, ts.observation, ts.action_mask, keys)
    state, ts = batch.step(state, actions)
    ended = ts.terminated | ts.truncated
    plays = plays.at[ts.scenario_id].add(ended)
    losses = losses.at[ts.scenario_id].add(ended & ~ts.report.success)
    blank = jax.vmap(agent.init)(ts.observation)
    memory = jax.tree.map(jax.vmap(jnp.where), jax.tree.map(lambda _: ended, blank), blank, memory)
    return (state, ts, memory, plays, losses), (ended.sum(), ts.report.success.sum())


@jax.jit
def play_round(carry, pool, key):
    print("compiling")
    (state, *rest, plays, losses), (ended, won) = jax.lax.scan(
        tick, carry, jax.random.split(key, TICKS)
    )
    loss_rate = (losses + 1) / (plays + 2)
    state = batch.with_source(state, pool.replace(weights=loss_rate**2))
    return (state, *rest, plays, losses), won.sum() / ended.sum()


state, ts = batch.reset(jax.random.key(1))
carry = (state, ts, jax.vmap(agent.init)(ts.observation), jnp.zeros(LEVELS), jnp.zeros(LEVELS))
for number in range(ROUNDS):
    carry, success = play_round(carry, pool, jax.random.key(number))
    print(f"round {number}: the agent won {success:.0%} of the levels that it was given")
