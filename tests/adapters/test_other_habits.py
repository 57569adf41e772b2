"""What works with Gymnasium's and gymnax's own environments must work with ours."""

import subprocess
import sys

import gymnasium
import gymnax
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnax.wrappers import LegacyStepAPIWrapper, LogWrapper

import bdr_jax.adapters.gymnax  # noqa: F401

ID = "bdr_jax.adapters.gymnasium:BDR-v1"
KEY = jax.random.key(0)
FORKED = f"""
import gymnasium
try:
    envs = gymnasium.make_vec(
        {ID!r}, 2, "async", vector_kwargs={{"context": "fork"}}, tier="nginx_crash"
    )
    envs.reset_async(seed=0)
    envs.reset_wait(timeout=200)
except ValueError as error:
    print(error)
"""
MADE_AFTER_THE_FORK = f"""
import multiprocessing, bdr_jax, gymnasium, jax
bdr_jax.make("easy"), jax.random.key(0)
def work():
    gymnasium.make({ID!r}, tier="easy").reset(seed=0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        pool.apply_async(work).get(timeout=200)
    except ValueError as error:
        print(error)
"""
WITHOUT_MATPLOTLIB = f"""
import sys, gymnasium
sys.modules["matplotlib"] = None
env = gymnasium.make({ID!r}, tier="easy", render_mode="rgb_array")
env.reset(seed=0), env.step(0)
try:
    env.render()
except ModuleNotFoundError as error:
    print(error)
"""


def printed(script):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return done.stdout


@pytest.mark.parametrize(
    ("limits", "ticks"),
    [
        ({"max_episode_steps": 3}, 3),
        ({"max_episode_steps": 3, "max_steps": 2}, 2),
        ({"max_episode_steps": -1, "max_steps": 2}, 2),
    ],
)
def test_make_vec_truncates_at_max_episode_steps(limits, ticks):
    envs = gymnasium.make_vec(ID, num_envs=6, tier="easy", **limits)
    envs.reset(seed=0)
    truncated = [envs.step(np.zeros(6, int))[3].tolist() for _ in range(ticks)]
    assert truncated == [[False] * 6] * (ticks - 1) + [[True] * 6]


@pytest.mark.parametrize("mode", ["SAME_STEP", "same_step", "SameStep", AutoresetMode.SAME_STEP])
def test_an_autoreset_mode_may_be_named(mode):
    envs = gymnasium.make_vec(ID, num_envs=6, tier="easy", autoreset_mode=mode)
    assert envs.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP


@pytest.mark.parametrize("script", [FORKED, MADE_AFTER_THE_FORK], ids=["async", "pool"])
def test_a_forked_worker_names_the_cure_and_does_not_hang(script):
    assert '"context": "spawn"' in printed(script)


def test_only_drawing_needs_matplotlib():
    assert 'pip install ".[plots]"' in printed(WITHOUT_MATPLOTLIB)


def test_gymnax_params_are_compared_by_value_and_can_be_static():
    (env, params), (_, again) = (gymnax.make("BDR-five-v1", tier="easy") for _ in range(2))
    dearer = gymnax.make("BDR-five-v1", tier="easy", budget=77)[1]
    assert (params, hash(params)) == (again, hash(again))
    assert all(params != other for other in (dearer, params.replace(max_steps_in_episode=5), None))

    traced = []

    def first_observation(params):
        traced.append(params)
        return env.reset(KEY, params)[0]

    static = jax.jit(first_observation, static_argnums=0)
    for each in (params, again, dearer):
        np.testing.assert_array_equal(static(each), env.reset(KEY, each)[0])
    assert traced == [params, dearer]


def test_gymnax_wrappers_go_inside_the_five_value_form():
    env, params = gymnax.make("BDR-v1", tier="easy", flat=True)
    wrapped = LegacyStepAPIWrapper(LogWrapper(env))
    _, state = wrapped.reset(KEY, params)
    _, _, reward, done, info = wrapped.step(KEY, state, env.num_actions - 1, params)
    assert done
    assert info["returned_episode_returns"] == reward < 0
