import copy
import pickle
import re

import gymnax
import jax
import numpy as np
import pytest
from chex import assert_trees_all_close, assert_trees_all_equal
from gymnax.environments.environment import Environment
from gymnax.wrappers import FlattenObservationWrapper, LogWrapper

import bdr_jax
import bdr_jax.adapters.gymnax
from adapted import assert_shows, oracle_episode
from bdr_jax.core.ops.batching import rowwise

KEY = jax.random.key(0)


def make(name="BDR-v1", **options):
    return gymnax.make(name, tier="easy", **options)


@pytest.mark.parametrize(("name", "flags"), [("BDR-v1", [True, False]), ("BDR-five-v1", [True])])
def test_the_oracle_wins_with_the_rewards_and_report_of_the_core(name, flags):
    env, params = make(name)
    core = bdr_jax.make("easy")
    scenario, actions, steps, report = oracle_episode(core)
    space = env.observation_space(params)
    assert isinstance(env, Environment)
    assert env.action_space(params).n == env.num_actions == core.num_actions

    obs, state = env.reset_to(scenario, params)
    for action, before, after in zip(actions, steps, steps[1:], strict=False):
        assert_shows(core, obs, before)
        assert space.contains(obs)
        obs, state, reward, *ended, info = env.step(KEY, state, action, params)
        assert reward == pytest.approx(after.reward, abs=1e-6)
        assert any(ended) == after.terminated
        assert any(map(np.any, jax.tree.leaves(info["report"]))) == after.terminated
    assert ended == flags
    assert info["report"].to_dict() == pytest.approx(report)
    assert_shows(core, info["final_observation"], steps[-1])
    assert space.contains(info["final_observation"])
    assert (state.time, info["discount"]) == (0, 0)


@pytest.mark.parametrize("flat", [False, True])
def test_the_space_has_the_shapes_and_dtypes_of_the_observation(flat):
    env, params = make(flat=flat, observation="full")
    sample = jax.eval_shape(env.observation_space(params).sample, KEY)
    assert jax.eval_shape(env.reset, KEY, params)[0] == sample


@pytest.mark.slow
def test_the_quick_step_equals_the_base_class_under_vmap_with_params_by_row():
    env, params = make()
    each = [params, make(budget=150, max_steps=3)[1]] * 40
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
    keys = jax.random.split(KEY, (9, len(each)))
    actions = jax.random.randint(KEY, keys.shape, 0, env.num_actions)
    quick = jax.jit(jax.vmap(env.step))
    plain = jax.jit(jax.vmap(lambda *arguments: Environment.step(env, *arguments)))

    _, state = jax.vmap(env.reset)(keys[0], stacked)
    endings = np.zeros(2)
    for step_keys, step_actions in zip(keys[1:], actions[1:], strict=True):
        result = quick(step_keys, state, step_actions, stacked)
        assert_trees_all_close(result, plain(step_keys, state, step_actions, stacked), atol=1e-6)
        obs, state, _, terminated, truncated, _ = result
        endings += [terminated.sum(), truncated.sum()]
    assert endings.all()
    assert obs["terms_budget"][:2, 0].tolist() == [100, 150]


@pytest.mark.parametrize("outer", [(0, 0), (None, 0), (0, None)])
@pytest.mark.parametrize("inner", [(0, 0), (None, 0), (0, None)])
def test_rows_join_a_batch_under_any_nesting_of_vmap(outer, inner):
    def mapped(function):
        return jax.vmap(jax.vmap(function, inner), outer)

    draws = np.random.default_rng(0)
    shared, own = (
        draws.integers(9, size=(3,) * (a == 0) + (40,) * (b == 0) + (2,))
        for a, b in zip(outer, inner, strict=True)
    )
    joined = mapped(lambda *both: rowwise(lambda s, rows: s[None] - rows[:, ::-1], *both))
    assert_trees_all_equal(joined(shared, own), mapped(lambda s, x: s - x[::-1])(shared, own))


def test_under_nested_vmaps_new_episodes_go_into_one_batch():
    env, params = make()
    keys = jax.random.split(KEY, (2, 2048))
    step = jax.vmap(jax.vmap(lambda key: env.step(key, env.reset(key, params)[1], 0, params)))
    scatters = re.findall(r"u32\[([\d,]+)\] = scatter", str(jax.make_jaxpr(step)(keys)))
    assert {shape.partition(",")[2] for shape in scatters} == {"4096", "4112"}


def test_the_deadline_terminates_and_only_a_shorter_cap_truncates():
    env, params = make()
    wait = env.game.action_names.index("wait")

    def last(params):
        _, state = env.reset(KEY, params)
        for tick in range(1, 100):
            _, state, _, terminated, truncated, info = env.step(KEY, state, wait, params)
            if terminated or truncated:
                return tick, terminated, truncated, info["report"].to_dict()["status"]
        return None

    assert last(params) == (params.max_steps_in_episode, True, False, "timeout")
    assert last(params.replace(max_steps_in_episode=5)) == (5, False, True, "running")


def test_resets_draw_from_the_train_split():
    env, _ = make(observation="full")
    test_key = np.array([0x2000_0000, 7], np.uint32)
    expected = env.reset_to(env.game.generate(np.array([0xA000_0000, 7], np.uint32)))[0]
    assert_trees_all_equal(env.reset(jax.random.wrap_key_data(test_key))[0], expected)


def test_gymnax_s_own_wrappers_log_the_return():
    env, params = make(flat=True, reward="sparse")
    logged = LogWrapper(FlattenObservationWrapper(env))
    _, state = logged.reset(KEY, params)
    *_, info = logged.step(KEY, state, env.num_actions - 1, params)
    assert info["returned_episode"]
    assert info["returned_episode_returns"] == info["report"].final_reward < 0


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_the_five_value_form_can_be_copied(duplicate):
    env, params = make("BDR-five-v1")
    obs, state = env.reset_to(env.game.generate(KEY))
    again = duplicate(env)
    assert_trees_all_equal(again.step(KEY, state, 0), env.step(KEY, state, 0, params))
    assert obs.shape == again.observation_space(params).shape
