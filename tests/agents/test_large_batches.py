"""An agent plays a row of a large batch as it plays it in a small one.

XLA's CPU backend hands large float kernels to a library, and in JAX 0.10.2 some come back wrong.
"""

import jax
import numpy as np
import pytest
from jax.tree_util import Partial

import bdr_agents
import bdr_jax
from bdr_agents.simple import alarm_agent

EPISODES, SMALL, TICKS = 4096, 64, 24
AGENTS = {
    "alarm": lambda config: alarm_agent(),
    "script": lambda config: bdr_agents.script_agent(),
    "ppo": bdr_agents.ppo_agent,
    "bayes": bdr_agents.bayes_agent,
}


@pytest.mark.full
@pytest.mark.parametrize("name", AGENTS)
def test_the_last_rows_play_as_they_would_alone(name):
    env = bdr_jax.make("easy" if name == "bayes" else "hard")
    agent = AGENTS[name](env.config)

    def play(act, key):
        def tick(carry, key):
            state, ts, memory = carry
            memory, action = act(memory, ts.observation, ts.action_mask, key)
            return (*env.step(state, action), memory), action

        state, ts = env.reset(env.generate(key))
        start = state, ts, agent.init(ts.observation)
        return jax.lax.scan(tick, start, jax.random.split(key, TICKS))[1]

    keys = jax.random.split(jax.random.key(0), EPISODES)
    with_constants = jax.jit(jax.vmap(lambda key: play(agent.act, key)))
    with_arguments = jax.jit(jax.vmap(play, (None, 0)))
    act = agent.act if isinstance(agent.act, Partial) else Partial(agent.act)
    alone = with_constants(keys[-SMALL:])
    for large in (with_constants(keys), with_arguments(act, keys)):
        # Rounding may break a near tie the other way.
        assert np.sum(np.any(large[-SMALL:] != alone, axis=1)) <= 2
