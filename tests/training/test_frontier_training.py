"""Training with the mechanisms, and the `tracker` network within the trainer."""

import signal

import chex
import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents.ppo.masking import log_prob_of
from bdr_agents.ppo.policy import Policy
from bdr_agents.ppo.rollout import roll_out
from bdr_jax.core.ops import bits
from bdr_jax.core.ops.trees import row
from bdr_jax.core.rules.faults import current_faults
from bdr_jax.training.plan import plan_for
from bdr_jax.training.stages import StageProgram
from runs import records, weights

TICKS, ENVS = 96, 32  # A CPU takes each minibatch in two parts.


@pytest.fixture(scope="module")
def played():
    settings = {"num_envs": ENVS, "rollout_length": TICKS, "max_steps": 70}
    plan = plan_for("frontier_small", settings)
    program = StageProgram(plan, plan.stages[0])
    learner, rng = program.learner(), np.random.default_rng(0)
    shapes = jax.eval_shape(lambda key: program.enter(key, None), jax.random.key(0))
    params = jax.tree.map(
        lambda w: rng.normal(0, 0.08, w.shape).astype("f"), shapes.learning.params
    )

    def play(key):
        players = learner.start_players(key)
        return players, *roll_out(learner.game, learner.model, params, players, TICKS)

    return plan, learner, params, *jax.jit(play)(jax.random.key(0))


@pytest.mark.full
def test_every_part_of_a_minibatch_gives_the_stored_figures(played):
    _, learner, params, _, _, rollout = played
    samples = learner._samples(rollout)

    @jax.jit
    def replayed(memory, part):
        memory, batch = learner._minibatch(memory, samples, part)
        predicted = learner.model.predict(params, memory, batch.inputs)[1]
        return log_prob_of(predicted.log_probs, batch.action), batch.log_prob

    parts = np.concatenate([learner._parts(np.array([n]), samples) for n in range(4)])
    again, stored = np.concatenate([replayed(rollout.memory, part) for part in parts], axis=1)
    assert len(parts) == 8
    np.testing.assert_allclose(again, stored, atol=1e-4)
    np.testing.assert_array_equal(np.sort(stored), np.sort(rollout.log_prob.ravel()))
    forgetful = replayed(jax.tree.map(np.zeros_like, rollout.memory), parts[-1])
    assert np.abs(forgetful[0] - forgetful[1]).max() > 1e-3


@pytest.mark.full
def test_the_agent_keeps_the_notes_that_training_kept(played):
    plan, learner, params, _, last, rollout = played
    env, real = bdr_jax.make(plan.config), jax.jit(jax.vmap(learner.model.real_action))
    column = int(np.argmax(last.game.episodes.changes.count * (last.episode_length < TICKS)))
    start = TICKS - int(last.episode_length[column])
    state, seen = env.reset(env.generate(last.game.keys[column]))
    agent = Policy(plan.architecture, params["actor"], plan.config, "ledger", {}).agent
    memory, act = agent.init(seen.observation), jax.jit(agent.act)
    for action in real(rollout.inputs, rollout.action)[start:, column]:
        memory, own = act(memory, seen.observation, seen.action_mask, jax.random.key(0))
        assert seen.action_mask[action]
        assert seen.action_mask[own]
        state, seen = env.step(state, action)
    assert start > 0
    assert memory.notes.evidence.any()
    chex.assert_trees_all_equal(memory.notes, row(last.memory.notes, column))
    np.testing.assert_allclose(memory.state, last.memory.state[column], atol=1e-4)


@pytest.mark.full
def test_a_buried_fault_is_no_target(played):
    states = played[3].game.episodes
    faults = jax.jit(jax.vmap(current_faults))(states)
    sites = jax.jit(bdr_jax.privileged_targets)(states).sites
    assert faults.buried.any()
    np.testing.assert_array_equal(sites > 0, bits.unpack(faults.exposed_sites, sites.shape[1]))


@pytest.mark.full
@pytest.mark.parametrize("privileged", [True, False])
@pytest.mark.parametrize("network", ["tracker", "graph", "mlp"])
def test_every_network_traces_on_frontier(network, privileged):
    train = bdr_jax.make_train("frontier", network=network, privileged=privileged, steps=81_920)
    metrics = jax.eval_shape(train, jax.random.key(0))[1]
    assert ("belief_loss" in metrics, "hindsight_loss" in metrics) == (privileged, not privileged)


@pytest.mark.full
def test_an_unaided_run_with_one_mechanism_resumes_to_the_same_weights(tmp_path):
    config = bdr_jax.Config.for_tier("easy").replace(traits=True, deadline=80)
    settings = {"privileged": False, "num_envs": 8, "rollout_length": 8, "steps": 2048}
    common = {"devices": 1, "validations": 1, "validation_episodes": 8}
    whole, halves = tmp_path / "whole", tmp_path / "halves"
    bdr_jax.train(config, out=whole, **settings, **common)

    def stop(line):
        signal.raise_signal(signal.SIGTERM)

    assert not bdr_jax.train(config, out=halves, callback=stop, **settings, **common)["finished"]
    assert bdr_jax.train(out=halves, resume=True, **common)["finished"]
    np.testing.assert_array_equal(weights(halves), weights(whole))
    assert 0 <= records(halves, "validation")[-1]["score"] <= 1
