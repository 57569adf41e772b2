"""The adapters on systems that are wide, cyclic or padded."""

import jax
import numpy as np
import pytest

from adapted import assert_shows
from bdr_jax.adapters.board import board
from bdr_jax.adapters.gymnasium import GymnasiumEnv, GymnasiumVectorEnv
from bdr_jax.adapters.gymnax import GymnaxEnv
from bdr_jax.adapters.picture import picture
from bdr_jax.scenarios.lookup import batch_environments
from fleet_samples import LONG, path, scenario, systems, won

LARGEST = {"num_components": 256, "min_components": 6, "cycle_chance": 5}


def test_gymnasium_plays_a_padded_system_of_a_mixed_file():
    env = GymnasiumEnv(path(), render_mode="ansi")
    observation, _ = env.reset(options={"scenario": scenario("padded")})
    assert observation["terms_num_components"] == [5]
    allowed = np.array(env.game.action_names)[env.action_masks()]
    assert [name for name in allowed if "probe" in name] == [f"probe_state({c})" for c in range(5)]
    for action in won("padded").actions:
        observation, *_, info = env.step(action)
        assert env.observation_space.contains(observation)
    assert info["report"]["success"]
    rows = env.render().partition("\n\n")[2].splitlines()[1:]
    assert tuple(row.split()[1] for row in rows) == systems()["small"].component_names


def test_each_system_of_a_file_is_drawn_with_its_own_names_in_frames_of_one_size():
    games = batch_environments(path())
    small, wide = (jax.device_get(game.reset(game.scenario)[1].observation) for game in games)
    assert [LONG in board(games, seen) for seen in (small, wide)] == [False, True]
    first, second = (picture(games, seen) for seen in (small, wide))
    assert first.shape == second.shape
    assert max(first.shape) < 2000
    assert (first != second).any()


@pytest.mark.full
@pytest.mark.parametrize("flat", [False, True])
def test_gymnax_shows_what_the_core_does_at_the_largest_size(flat):
    env, key = GymnaxEnv(flat=flat, observation="full", **LARGEST), jax.random.key(0)
    drawn = env.game.generate(key)
    _, state = env.reset_to(drawn)
    observation, *_ = env.step(key, state, 0)
    _, ts = env.game.step(env.game.reset(drawn)[0], 0)
    assert_shows(env.game, observation, ts)
    assert env.observation_space().contains(observation)


@pytest.mark.full
def test_a_vector_of_mixed_sizes_stays_in_its_spaces_and_never_allows_padding():
    envs = GymnasiumVectorEnv(8, path(), render_mode="ansi")
    observation, info = envs.reset(seed=0)
    envs.action_space.seed(0)
    last, sizes = envs.game.action_names.index("form_hypothesis(67)"), set()
    for _ in range(40):
        observation, *_, info = envs.step(envs.action_space.sample(tuple(info["action_mask"])))
        assert envs.observation_space.contains(observation)
        counts = observation["terms_num_components"][:, 0]
        assert not info["action_mask"][counts == 5, last].any()
        sizes |= set(counts.tolist())
    assert sizes == {5, 68}
    assert [LONG in each for each in envs.render()] == (counts == 68).tolist()
