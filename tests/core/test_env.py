"""The contract of `reset` and `step`, on generated scenarios."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core import env as core
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import Receipt
from bdr_jax.evaluation.players import entrant_of
from bdr_jax.evaluation.rollout import unroll
from bdr_jax.scenarios.splits import agent_keys, drawer

ENV = bdr_jax.make("easy")
COUNT = 256


@pytest.fixture(scope="module")
def played():
    """Scripted episodes, which reach failures and recoveries."""
    scenarios = drawer(ENV, "test")(np.arange(COUNT)).scenarios
    episodes = entrant_of("script").player_for(ENV)(scenarios, agent_keys(np.arange(COUNT)))
    return scenarios, episodes.actions


@pytest.fixture(scope="module")
def start():
    return ENV.reset(ENV.generate(jax.random.key(0)))


def test_actions_are_named_in_the_order_of_the_rules():
    names = bdr_jax.make("hard").action_names
    assert len(names) == bdr_jax.make("hard").num_actions == 112
    assert (names[0], names[52], names[-5]) == ("inspect_system", "probe_state(3)", "execute")
    assert names[98:100] == ("select_branch(rollback)", "select_branch(reconfigure)")


def test_the_mask_is_what_step_accepts_even_just_after_a_landing(played):
    ticks_after_landing = 0
    for state, timestep in unroll(ENV, *played):
        landed = np.any(state.failures.last_tick == state.tick[:, None], axis=1)
        for episode in np.flatnonzero(landed & ~timestep.terminated)[:1]:
            copies = row(jax.device_get(state), np.full(COUNT, episode))
            after, _ = jax.vmap(ENV.step)(copies, np.arange(COUNT))
            accepted = np.asarray(after.receipt) != Receipt.INVALID
            mask = np.asarray(timestep.action_mask)[episode]
            assert accepted.tolist() == [*mask, *[False] * (COUNT - ENV.num_actions)]
            assert mask[ENV.action_names.index("recover")]
            assert not mask[ENV.action_names.index("form_hypothesis(0)")]
            ticks_after_landing += 1
    assert ticks_after_landing > 20


@pytest.mark.parametrize(
    "action",
    [
        -1,
        -ENV.num_actions,
        ENV.num_actions,
        2**31 - 1,
        -(2**31),
        2**32,
        np.int64(2**32),
        np.uint32(2**31),
    ],
)
def test_an_action_out_of_range_only_takes_its_tick(start, action):
    state, _ = start
    after, timestep = ENV.step(state, action)
    counters = state.counters.replace(invalid_actions=1)
    expected = state.replace(tick=1, receipt=int(Receipt.INVALID), counters=counters)
    chex.assert_trees_all_equal(after, expected)
    assert timestep.reward == pytest.approx(-0.4 / ENV.config.deadline)


@pytest.mark.parametrize("action", [1.0, True, "wait", None])
def test_an_action_must_be_an_integer(start, action):
    with pytest.raises(bdr_jax.InputError, match="action"):
        ENV.step(start[0], action)


@pytest.mark.parametrize("observation", ["ledger", "stream", "full"])
@pytest.mark.parametrize("reward", ["sparse", "progress", "guided", "evidence"])
def test_reset_and_step_agree_in_structure_and_type(observation, reward):
    env = bdr_jax.make("easy", observation=observation, reward=reward)
    first = jax.eval_shape(lambda: env.reset(env.generate(jax.random.key(0))))
    assert jax.eval_shape(env.step, first[0], jnp.int32(0)) == first
    assert not any(leaf.weak_type for leaf in jax.tree.leaves(first))


def test_new_scenarios_and_knobs_compile_nothing(start):
    ENV.step(start[0], 0)
    compiled = [f._cache_size() for f in (core.generate, core._reset, core.step)]
    other = bdr_jax.make(
        "easy", budget=99, surcharge=1, discount=0.9, max_steps=9, sensors={"probe_error": 3}
    )
    state, _ = other.reset(other.generate(jax.random.key(1)))
    for action in (0, 5, 999):
        state, timestep = other.step(state, action)
    assert timestep.observation.budget_left == 97
    assert [f._cache_size() for f in (core.generate, core._reset, core.step)] == compiled


def test_no_row_of_a_batch_affects_another(played):
    scenarios, actions = played
    disturbed = actions.copy()
    disturbed[1::2] = np.random.default_rng(0).integers(-1, ENV.num_actions, actions[1::2].shape)
    for first, second in zip(
        unroll(ENV, scenarios, actions), unroll(ENV, scenarios, disturbed), strict=True
    ):
        chex.assert_trees_all_equal(*row(jax.device_get((first, second)), slice(0, None, 2)))
    assert not np.array_equal(first[0].spent, second[0].spent)


def test_shaping_adds_nothing_to_the_discounted_return(played):
    returns = []
    for reward in ("sparse", "progress", "guided"):
        rewards = [t.reward for _, t in unroll(bdr_jax.make("easy", reward=reward), *played)][1:]
        returns.append(0.99 ** np.arange(len(rewards)) @ np.stack(rewards))
    assert np.ptp(returns[0]) > 0.3
    np.testing.assert_allclose(returns[1:], [returns[0]] * 2, atol=1e-5)


def test_the_report_has_exactly_its_fields_and_is_frozen(start):
    report = ENV.report(start[0])
    assert " ".join(report.to_dict()) == (
        "task_id status planning_depth information_queries branch_decisions wrong_decisions "
        "delayed_failures recoveries replans redundant_actions invalid_actions total_cost "
        "final_reward terminal success"
    )
    with pytest.raises(AttributeError):
        report.success = True


def test_the_flat_form_starts_with_a_row_for_each_component(start):
    _, timestep = ENV.step(start[0], ENV.action_names.index("inspect_metrics(2)"))
    observation, width = timestep.observation, 27 + 6 + 6
    flat = ENV.flatten(observation)
    rows = np.asarray(flat[: 6 * width]).reshape(6, width)
    assert flat.dtype == np.float32
    assert rows[:, 1].tolist() == [0, 0, observation.ledger.answers[1, 2], 0, 0, 0]
    np.testing.assert_array_equal(rows[:, -6:], observation.graph)
    batch = jax.tree.map(lambda leaf: jnp.stack([leaf] * 2)[None], observation)
    np.testing.assert_array_equal(ENV.flatten(batch)[0, 1], flat)


@pytest.mark.parametrize(
    ("tier", "size"), [("easy", 441), ("medium", 747), ("hard", 991), ("very_hard", 2287)]
)
def test_the_flat_form_has_its_documented_size(tier, size):
    env = bdr_jax.make(tier)
    shape = jax.eval_shape(
        lambda: env.flatten(env.reset(env.generate(jax.random.key(0)))[1].observation)
    )
    assert shape.shape == (size,)


def test_evidence_pays_a_win_its_sparse_return_and_never_more_bonuses_than_cures(played):
    env = bdr_jax.make("easy", reward="evidence", discount=1.0, invalid_weight=0)
    steps = list(unroll(env, *played))
    last = steps[-1][0]
    report, ended = jax.vmap(env.report)(last), steps[-1][1].terminated
    proven, cured = last.failures.count[:, 2], last.chains.cured[:, 0]
    expected = 0.4 * proven + np.where(report.success, report.final_reward, 0)
    returns = sum(timestep.reward for _, timestep in steps)
    np.testing.assert_allclose(returns[ended], expected[ended], atol=1e-5)
    assert (proven <= cured).all()
    assert (proven[report.success] == cured[report.success] - 1).all()
    assert (proven[ended & ~report.success] > 0).any()
