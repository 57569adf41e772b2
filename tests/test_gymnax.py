import copy
import pickle

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from chex import assert_trees_all_close, assert_trees_all_equal
from gymnax.environments.environment import Environment
from gymnax.wrappers import FlattenObservationWrapper, LogWrapper

import bdr_jax
import bdr_jax.adapters.gymnax
from adapted import assert_shows, oracle_episode
from bdr_jax.core.sparse import replaced_if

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


@pytest.mark.parametrize("outer", [(0, 0, 0), (None, 0, 0), (0, None, None), (None, None, 0)])
@pytest.mark.parametrize("inner", [(0, 0, 0), (0, None, None), (None, 0, None)])
def test_replacing_rows_equals_a_select_under_any_nesting_of_vmap(outer, inner):
    def mapped(function):
        return jax.vmap(jax.vmap(function, inner), outer)

    draws = np.random.default_rng(0)
    chosen, old, given = (
        draws.integers(9, size=(3,) * (a == 0) + (40,) * (b == 0) + tail)
        for a, b, tail in zip(outer, inner, [(), (2,), (2,)], strict=True)
    )
    quick = mapped(lambda c, o, x: replaced_if(c, o, lambda x, y: -x - y, x, jnp.int32(1)))
    plain = mapped(lambda c, o, x: jnp.where(c, -x - 1, o))
    assert_trees_all_equal(quick(chosen > 3, old, given), plain(chosen > 3, old, given))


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
    env, _ = make()
    test_key = np.array([0x2000_0000, 7], np.uint32)
    drawn = env.reset(jax.random.wrap_key_data(test_key))[1].episode.scenario
    assert_trees_all_equal(drawn, env.game.generate(np.array([0xA000_0000, 7], np.uint32)))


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


def test_fixed_scenarios_are_refused():
    with pytest.raises(bdr_jax.InputError, match="not for training"):
        gymnax.make("BDR-v1", tier="online_store")
