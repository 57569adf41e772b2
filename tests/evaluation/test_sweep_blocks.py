"""On an accelerator a sweep plays in blocks on the device, and gives the same episodes."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bdr_jax
from bdr_agents import Agent
from bdr_jax.core.ops.devices import accelerator_path
from bdr_jax.evaluation import rollout
from bdr_jax.scenarios.splits import agent_keys, drawer

ENV = bdr_jax.make("easy")


def wanders(memory, observation, mask, key):
    return jnp.int32(0), jax.random.categorical(key, jnp.log(mask))


@pytest.mark.slow
@pytest.mark.parametrize("first_memory", [jnp.int32(0), None], ids=["steady", "changing"])
def test_blocks_give_the_episodes_of_single_ticks(monkeypatch, first_memory):
    monkeypatch.setattr(rollout, "_LONGEST_BLOCK", 10)
    agent, indices = Agent(wanders, lambda observation: first_memory), np.arange(64)
    given = (ENV, agent, drawer(ENV, "test")(indices).scenarios, agent_keys(indices))
    expected = rollout.play(*given)
    assert expected.outcome.steps.min() < 10 < expected.outcome.steps.max()
    with accelerator_path():
        chex.assert_trees_all_close(rollout.play(*given), expected, atol=1e-6)
