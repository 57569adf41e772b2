import copy
import re
import warnings
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import bdr_jax
from adapted import assert_shows, oracle_episode
from bdr_jax import InputError
from bdr_jax.adapters import fields
from bdr_jax.core.ops.trees import row
from bdr_jax.scenarios.splits import drawer

ID = "bdr_jax.adapters.gymnasium:BDR-v1"
EVERY = [  # Each tier and each mode comes at least once.
    ("easy", "ledger", False),
    ("easy", "full", True),
    pytest.param("medium", "stream", False, marks=pytest.mark.slow),
    pytest.param("hard", "ledger", False, marks=pytest.mark.slow),
    pytest.param("very_hard", "full", False, marks=pytest.mark.slow),
]


def make(**options):
    return gymnasium.make(ID, **{"tier": "easy"} | options)


@pytest.mark.parametrize(("tier", "mode", "flat"), EVERY)
def test_check_env_gives_no_warning(tier, mode, flat):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_env(make(tier=tier, observation=mode, flat=flat).unwrapped)
    assert [str(warning.message) for warning in caught] == []


@pytest.mark.parametrize(("tier", "mode", "flat"), EVERY)
def test_the_oracle_wins_with_the_rewards_and_report_of_the_core(tier, mode, flat):
    env, core = make(tier=tier, observation=mode, flat=flat), bdr_jax.make(tier, observation=mode)
    scenario, actions, steps, report = oracle_episode(core)
    obs, info = env.reset(options={"scenario": scenario})
    assert_shows(core, obs, steps[0])
    assert obs in env.observation_space
    for action, ts in zip(actions, steps[1:], strict=True):
        assert set(info) == {"action_mask"}
        obs, reward, terminated, truncated, info = env.step(action)
        assert_shows(core, obs, ts)
        assert obs in env.observation_space
        assert reward == pytest.approx(ts.reward, abs=1e-6)
        assert (terminated, truncated) == (ts.terminated, False)
        assert info["action_mask"].tolist() == ts.action_mask.tolist()
        assert env.unwrapped.action_masks().tolist() == ts.action_mask.tolist()
    assert info["report"] == pytest.approx(report)


def test_random_play_stays_in_the_space_and_what_it_was_given_is_its_own():
    env = make()
    env.action_space.seed(0)
    obs, info = env.reset(seed=0)
    for _ in range(1500):
        action = env.action_space.sample(info["action_mask"])
        for array in (*obs.values(), info["action_mask"]):
            array.fill(0)
        assert env.unwrapped.action_masks()[action]
        obs, _, terminated, _, info = env.step(action)
        assert obs in env.observation_space
        if terminated:
            assert info["report"]["invalid_actions"] == 0
            obs, info = env.reset()


def test_a_seed_fixes_every_later_episode():
    def systems(env, seed):
        firsts = [env.reset(seed=seed)[0], env.reset()[0], env.reset()[0]]
        return [obs["tolerance_hint"].tobytes() + obs["graph"].tobytes() for obs in firsts]

    env = make()
    assert systems(env, 1) == systems(env, 1) == systems(make(), 1)
    assert len({*systems(env, 1), *systems(env, 2)}) == 6
    env.unwrapped.np_random = gymnasium.utils.seeding.np_random(1)[0]
    assert systems(env, None) == systems(make(), 1)


@pytest.mark.parametrize("split", ["test", "shifted"])
def test_options_choose_the_scenario_that_a_sweep_plays(split):
    core = bdr_jax.make("easy")
    scenario = row(drawer(core, split)(np.array([5])).scenarios, 0)
    obs, _ = make().reset(options={"split": split, "index": 5})
    assert_shows(core, obs, core.reset(scenario)[1])


def test_a_copy_plays_on_alone():
    env = make().unwrapped
    env.reset(seed=3)
    twin = copy.deepcopy(env)
    first = env.step(0)[0]
    np.testing.assert_equal(twin.step(0)[0], first)


@pytest.mark.parametrize("action", [-1, 52, 2**40, 1.0, True, "wait", None, np.array([1, 2])])
def test_an_action_outside_the_space_is_refused_and_takes_no_tick(action):
    env = make().unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match="action: expected a whole number from 0 to 51"):
        env.step(action)
    assert env.step(np.int64(51))[0]["tick"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "unknown option 'seed'"),
        ({"split": "test"}, "both a split and an index"),
        ({"split": "exam", "index": 0}, "unknown split 'exam'"),
        ({"split": "test", "index": -1}, "index: expected a whole number"),
        ({"scenario": "online_store"}, "expected a Scenario, got str"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        make().reset(options=options)


def test_a_scenario_of_another_size_and_a_step_before_reset_are_refused():
    env = make().unwrapped
    with pytest.raises(InputError, match="sizes of this environment"):
        env.reset(options={"scenario": bdr_jax.make("hard").generate(jax.random.key(0))})
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


def test_the_board_names_a_scenario_s_components_and_shows_what_was_learnt():
    env = make(tier="blog_platform", render_mode="ansi")
    game = env.unwrapped.game
    env.reset(options={"scenario": game.scenario})
    assert "yes" not in env.render()
    names = [
        "inspect_system",
        "inspect_history(1)",
        "form_hypothesis(1)",
        "select_branch(rollback)",
    ]
    for name in [*names, "select_strategy(direct)", "execute"]:
        obs, *_ = env.step(game.action_names.index(name))
    board = env.render()
    assert "change at tick 5: rollback, direct, on 1" in board
    assert f"tick 6 of {obs['terms_deadline'][0]}, budget {obs['budget_left'][0]} of" in board
    for index, name in enumerate(game.component_names):
        alarm = "yes" if obs["ledger_answers"][0, index] > 0 else "no"
        assert re.search(rf"^{index} {name} +{alarm} ", board, re.MULTILINE)


def test_frames_keep_their_size_and_show_the_observation_alone():
    env = make(tier="blog_platform", render_mode="rgb_array")
    game = env.unwrapped.game
    scenario = jax.device_get(game.scenario)
    hidden = scenario.hidden
    sites = np.minimum(hidden.fault_site, 0)
    other = hidden.replace(fault_site=sites, undocumented=hidden.undocumented * 0)
    env.reset(options={"scenario": scenario.replace(hidden=other)})
    twin = env.render()
    env.reset(options={"scenario": scenario})
    first = env.render()
    np.testing.assert_array_equal(first, twin)
    env.step(game.action_names.index("inspect_system"))
    second = env.render()
    assert (second.shape, second.dtype, second.shape[2]) == (first.shape, np.uint8, 3)
    alarm_colour = [0xE6, 0x9F, 0x00]
    assert [(frame == alarm_colour).all(axis=2).any() for frame in (first, second)] == [False, True]


def test_the_manual_names_every_field():
    page = (Path(__file__).parents[2] / "docs" / "rules.md").read_text(encoding="utf-8")
    table = page.partition("\n## Observation\n")[2].partition("\n## ")[0]
    listed = {name.replace(".", "_") for name in re.findall(r"`([\w.]+)`", table)}
    names = fields.bounds(bdr_jax.make("easy", observation="full"), flat=False)
    assert set(names) - listed == {"action_mask"}
