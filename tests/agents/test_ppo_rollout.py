import chex
import jax
import numpy as np
import pytest

import bdr_agents
import bdr_jax
from bdr_agents.ppo.features import scaled
from bdr_agents.ppo.learner import joined_ticks
from bdr_agents.ppo.masking import log_prob_of
from bdr_agents.ppo.policy import Policy
from bdr_agents.ppo.rollout import episode_totals, roll_out
from bdr_jax.core.columns import to_columns
from bdr_jax.core.rules.observing import see, spread_out
from bdr_jax.training.metrics import summarised
from bdr_jax.training.plan import plan_for
from bdr_jax.training.stages import StageProgram

T, E, CAP = 24, 16, 20
QUICK = {"xla_backend_optimization_level": 0}


@pytest.fixture(scope="module", params=["graph", "mlp"])
def played(request):
    """Two rollouts in a row by a recurrent network, with both kinds of ending."""
    settings = {"network": request.param, "recurrent": True, "num_envs": E, "max_steps": CAP}
    plan = plan_for("easy", settings)
    program = StageProgram(plan, plan.stages[0])
    start = jax.jit(lambda key: program.enter(key, None), compiler_options=QUICK)(jax.random.key(0))
    learner, learning, players = program.learner(), start.learning, start.players
    # New heads are nearly silent, which would hide a wrong memory.
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda w: w + rng.normal(0, 0.05, w.shape).astype("f"), learning.params)
    roll = jax.jit(
        lambda before: roll_out(learner.game, learner.model, params, before, T),
        compiler_options=QUICK,
    )
    between, first = roll(players)
    _, second = roll(between)
    return plan, learner, params, players, between, *jax.device_get((first, second))


def test_replaying_a_recurrent_rollout_gives_the_stored_figures(played):
    _, learner, params, _, between, _, rollout = played
    inputs = jax.tree.map(joined_ticks, rollout.inputs)

    @jax.jit
    def replayed(memory):
        predicted = learner.model.predict(params, to_columns(memory), inputs)[1]
        return log_prob_of(predicted.log_probs, rollout.action.ravel()), predicted.value

    log_probs, values = replayed(between.memory)
    np.testing.assert_allclose(log_probs, rollout.log_prob.ravel(), atol=1e-4)
    np.testing.assert_allclose(values, rollout.value.ravel(), atol=1e-4)
    assert np.abs(replayed(0 * between.memory)[0] - log_probs).max() > 0.01


def test_logged_returns_are_the_sums_of_the_rewards(played):
    rollouts = played[-2:]
    both = jax.tree.map(lambda *parts: np.concatenate(parts), *rollouts)
    episodes = []
    for column in range(E):
        (ends,) = np.nonzero((both.terminated | both.truncated)[:, column])
        episodes += np.split(both.reward[:, column], ends + 1)[:-1]
    totals = [jax.tree.map(lambda total: total[None], episode_totals(each)) for each in rollouts]
    logged = summarised(totals, 0)
    assert logged["episodes"] == len(episodes)
    assert logged["mean_return"] == pytest.approx(np.mean([e.sum() for e in episodes]), abs=1e-6)
    assert logged["mean_length"] == pytest.approx(np.mean([len(e) for e in episodes]))
    assert max(map(len, episodes)) == CAP


def test_a_truncated_step_is_valued_by_its_last_observation(played):
    rollout = played[-1]
    cut, ended = rollout.truncated[:-1], (rollout.terminated | rollout.truncated)[:-1]
    assert cut.any()
    assert rollout.terminated.any()
    np.testing.assert_array_equal(rollout.inputs.first[1:], ended)
    np.testing.assert_array_equal(rollout.next_value[:-1][~ended], rollout.value[1:][~ended])
    assert (rollout.next_value[:-1][cut] != rollout.value[1:][cut]).all()
    assert (rollout.next_value[:-1][cut] != 0).all()


def test_only_valid_actions_are_played(played):
    rollout = played[-1]
    assert np.take_along_axis(rollout.inputs.action_mask, rollout.action[:, None], 1).all()


def test_privileged_targets_move_the_value_and_not_the_policy(played):
    _, learner, params, _, between, _, rollout = played
    inputs, memory = jax.tree.map(lambda leaf: leaf[0], rollout.inputs), to_columns(between.memory)
    other = inputs.replace(targets=jax.tree.map(lambda x: x + 1, inputs.targets))
    predict = jax.jit(lambda inputs: learner.model.predict(params, memory, inputs)[1])
    told, misled = predict(inputs), predict(other)
    np.testing.assert_array_equal(told.log_probs, misled.log_probs)
    assert (told.value != misled.value).all()


def test_the_agent_carries_the_memory_that_training_had(played):
    plan, _, params, players, between, rollout, _ = played
    env = bdr_jax.make("easy")
    column = int(np.argmax(between.episode_length < CAP))
    start = T - int(between.episode_length[column])
    state, seen = env.reset(env.generate(between.game.keys[column]))
    agent = Policy(plan.architecture, params["actor"], plan.config, "ledger", {}).agent
    memory, act = agent.init(seen.observation), jax.jit(agent.act)
    assert memory.shape == players.memory.shape[1:]
    assert start < T - 1
    for action in rollout.action[start:, column]:
        memory, _ = act(memory, seen.observation, seen.action_mask, jax.random.key(0))
        state, seen = env.step(state, action)
    np.testing.assert_allclose(memory, between.memory[column], atol=1e-4)


def test_the_public_features_and_targets_are_those_that_training_reads(played):
    plan, _, _, _, between, _, rollout = played
    env, states = bdr_jax.make("easy"), between.game.episodes
    stored = jax.tree.map(lambda leaf: np.moveaxis(leaf[0], -1, 0), rollout.inputs)
    chex.assert_trees_all_close(jax.jit(bdr_jax.privileged_targets)(states), stored.targets)
    seen = jax.jit(jax.vmap(lambda state: spread_out(see(state, "ledger"))))(states)
    if plan.architecture.network == "mlp":
        np.testing.assert_allclose(env.flatten(seen), stored.features, atol=1e-6)
    else:
        components = jax.vmap(lambda one: scaled(one).T)(stored.features.components)
        expected = stored.features.replace(components=components)
        chex.assert_trees_all_close(jax.jit(bdr_agents.graph_features)(seen), expected, atol=1e-6)
