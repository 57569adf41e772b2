"""What the agents' traced programs hold, and that an accelerator's path decides as a CPU's does."""

import contextlib
import functools

import jax
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import bdr_agents
import bdr_jax
from bdr_agents.arrays import pick
from bdr_agents.inference.exact.spills import Spills, after_landings
from bdr_agents.ppo.networks import actor_for, empty_memory, features_of
from bdr_agents.ppo.policy import Policy
from bdr_agents.ppo.settings import Architecture
from bdr_agents.simple import alarm_agent, random_agent
from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.ops.devices import accelerator_path
from bdr_jax.evaluation.rollout import play

HIGHEST = jax.lax.Precision.HIGHEST


def operations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from operations(inner)


@functools.cache
def first_timestep(tier):
    env = bdr_jax.make(tier)
    return jax.eval_shape(lambda key: env.reset(env.generate(key))[1], jax.random.key(0))


def untrained(config, observation, **shape):
    architecture = Architecture(recurrent=True, **shape)

    def weights(seen):
        given = empty_memory(architecture, ActionSpace.of(config)), features_of(architecture, seen)
        one = jax.tree.map(lambda leaf: leaf[..., None], given)
        actor = actor_for(architecture, ActionSpace.of(config))
        return actor.init(jax.random.key(0), *one, np.zeros((1, 1), bool))["params"]

    zeros = jax.tree.map(lambda w: np.zeros(w.shape, w.dtype), jax.eval_shape(weights, observation))
    return Policy(architecture, zeros, config, "ledger", {}).agent


def reporter(config, _):
    """The public posterior, in the shape of an agent."""

    def act(belief, seen, mask, key):
        return bdr_agents.posterior(bdr_agents.update_belief(belief, seen), seen)

    return bdr_agents.Agent(act, lambda seen: bdr_agents.init_belief(config, seen))


AGENTS = {
    "posterior": reporter,
    "bayes": lambda config, _: bdr_agents.bayes_agent(config),
    "search": lambda config, _: bdr_agents.search_agent(config),
    "script": lambda *_: bdr_agents.script_agent(),
    "ppo": lambda config, _: bdr_agents.ppo_agent(config),
    "recurrent graph": untrained,
    "recurrent mlp": lambda *given: untrained(*given, network="mlp"),
    "alarm": lambda *_: alarm_agent(),
    "random": lambda *_: random_agent(),
}
WITHOUT_PRODUCTS = ("alarm", "random")
WITH_LOOPS = (("search", "hard"), ("bayes", "very_hard"))  # Of unknown length.


@pytest.mark.parametrize("path", [contextlib.nullcontext, accelerator_path])
@pytest.mark.parametrize(
    ("name", "tier"), [*((name, "hard") for name in AGENTS), ("bayes", "very_hard")]
)
def test_an_agent_traces_with_exact_products_and_no_silent_broadcast(name, tier, path):
    timestep = first_timestep(tier)
    agent = AGENTS[name](bdr_jax.Config.for_tier(tier), timestep.observation)

    def first_move(seen, mask, key):
        return agent.act(agent.init(seen), seen, mask, key)

    with path(), jax.numpy_rank_promotion("raise"):
        traced = jax.make_jaxpr(first_move)(
            timestep.observation, timestep.action_mask, jax.random.key(0)
        )
    found = list(operations(traced.jaxpr))
    products = {each.params["precision"] for each in found if each.primitive.name == "dot_general"}
    assert products == (set() if name in WITHOUT_PRODUCTS else {(HIGHEST, HIGHEST)})
    if path is accelerator_path and (name, tier) not in WITH_LOOPS:
        assert not {"while", "cond"} & {each.primitive.name for each in found}


@pytest.mark.full
@pytest.mark.optimised  # Unoptimised code rounds an exact tie between twin components differently.
def test_the_planner_plays_the_same_episodes_by_the_accelerators_path():
    env = bdr_jax.make("medium")
    keys = np.asarray(jax.random.split(jax.random.PRNGKey(0), 32))
    scenarios, agent = jax.vmap(env.generate)(keys), bdr_agents.bayes_agent(env.config)
    usual = play(env, agent, scenarios, keys)
    with accelerator_path():
        other = play(env, agent, scenarios, keys)
    np.testing.assert_array_equal(other.actions, usual.actions)
    assert usual.won.mean() > 0.5


@pytest.mark.parametrize("landed", range(4))
def test_both_paths_tell_the_same_stories_of_spills(landed):
    blank = dict.fromkeys(Spills.__dataclass_fields__)
    spills = Spills(**blank | {"stories": np.float32([1, 0, 0, 0, 0, 0, 0, 0])})
    given = spills, np.float32([0.1, 0.3, 0.2]), np.int32(landed)
    usual = jax.jit(after_landings)(*given).stories
    with accelerator_path():
        np.testing.assert_allclose(jax.jit(after_landings)(*given).stories, usual, atol=1e-6)
    assert {int(story).bit_count() for story in np.flatnonzero(usual)} == {landed}


def test_a_pick_is_indexing():
    table, indices = np.arange(10, 22).reshape(4, 3), np.arange(-1, 4)
    with accelerator_path():
        np.testing.assert_array_equal(pick(table[:, 0], indices), table[indices, 0])
        np.testing.assert_array_equal([pick(table, index) for index in indices], table[indices])
