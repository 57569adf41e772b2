"""The adapters with order, traits, stopgaps and neglect."""

import re

import gymnasium
import gymnax
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import bdr_jax
import bdr_jax.adapters.gymnasium
import bdr_jax.adapters.gymnax
from adapted import assert_shows, oracle_episode
from bdr_jax.adapters import fields
from bdr_jax.core.config import FRONTIER_TIERS
from bdr_jax.core.tables import ComponentClass, Reading
from frontier_texts import TIER, begun, scenario, throttling

ID = f"BDR-{TIER}-v1"
ADDED = {
    "order": {"terms_surge_penalty"},
    "traits": {"terms_component_class", "terms_trait_risk", "truth_lies", "truth_risky"},
    "stopgaps": {"terms_stopgaps"},
    "neglect": {"terms_min_fuse", "terms_max_fuse", "terms_seed_penalty", "failures_seeded"},
}


def lifted_and_neglected():
    """A scenario, and actions after which a stopgap is in place and a seed has landed."""
    played = scenario(min_fuse=np.int32(2), max_fuse=np.int32(2))
    episode = begun(played)
    for reply in ["inspect_system", "wait", "wait", "recover", "replan"]:
        episode.play(episode.read(reply))
    for reply in throttling(episode):
        episode.play(episode.read(reply))
    assert episode.game.record.seedings
    assert episode.game.record.changes
    return played, episode


@pytest.mark.parametrize("tier", FRONTIER_TIERS)
def test_each_frontier_tier_has_an_id_in_both_adapters(tier):
    name = f"BDR-{tier}-v1"
    assert gymnasium.spec(name).kwargs == {"tier": tier}
    env, _ = gymnax.make(name, reward="sparse")
    assert (env.game.config, env.game.reward_mode) == (FRONTIER_TIERS[tier], "sparse")


@pytest.mark.parametrize("name", ADDED)
@pytest.mark.slow
def test_a_mechanism_adds_its_own_fields_to_the_space_and_no_other(name):
    plain, switched = (
        fields.bounds(
            bdr_jax.make("easy", observation="full", budget=400, deadline=200, **on), False
        )
        for on in ({}, {name: True})
    )
    assert switched.keys() - plain.keys() == ADDED[name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "flat"),
    [("full", False), pytest.param("ledger", True, marks=pytest.mark.full)],
)
def test_gymnasium_shows_what_the_core_does_within_its_space(mode, flat):
    env, core = (
        gymnasium.make(ID, observation=mode, flat=flat),
        bdr_jax.make(TIER, observation=mode),
    )
    check_env(env.unwrapped, skip_render_check=True)
    played, episode = lifted_and_neglected()
    env.reset(options={"scenario": played})
    state, _ = core.reset(played)
    for action in episode.actions:
        obs, reward, *_ = env.step(action)
        state, ts = core.step(state, action)
        assert_shows(core, obs, ts)
        assert obs in env.observation_space
        assert reward == pytest.approx(float(ts.reward), abs=1e-6)


@pytest.mark.full
def test_the_oracle_wins_in_gymnax():
    env, params = gymnax.make(ID, observation="stream")
    played, actions, steps, report = oracle_episode(env.game)
    obs, state = env.reset_to(played, params)
    space = env.observation_space(params)
    for action, ts in zip(actions, steps, strict=False):
        assert_shows(env.game, obs, ts)
        assert space.contains(obs)
        obs, state, *_, info = env.step(jax.random.key(0), state, action, params)
    assert info["report"].to_dict() == pytest.approx(report)


@pytest.mark.full
def test_a_vector_stays_in_its_spaces_through_seeds_and_restarts():
    envs = gymnasium.make_vec(ID, 4, fuse=(1, 3), max_steps=20, render_mode="ansi")
    _, info = envs.reset(seed=0)
    envs.action_space.seed(0)
    seeded, classes = 0, set()
    for _ in range(50):
        obs, *_, info = envs.step(envs.action_space.sample(tuple(info["action_mask"])))
        assert obs in envs.observation_space
        seeded += obs["failures_seeded"].sum()
        classes.add(obs["terms_component_class"][0].tobytes())
    assert seeded
    assert len(classes) > 1


@pytest.mark.slow
def test_the_board_and_the_picture_show_classes_stopgaps_and_seeds_but_no_trait():
    played, episode = lifted_and_neglected()

    def rendered(mode, played, actions):
        env = gymnasium.make(ID, observation="full", render_mode=mode)
        env.reset(options={"scenario": played})
        for action in actions:
            env.step(action)
        return env.render()

    board, world = rendered("ansi", played, episode.actions), episode.game.world
    for c, each in enumerate(world.component_class):
        assert re.search(rf"^{c} +{ComponentClass(each).label} ", board, re.MULTILINE)
    first, last = map(int, re.search(r"a stopgap, until tick (\d+) to (\d+)", board).groups())
    [due] = [entry.due for entry in episode.game.queue.values() if entry.type == 0]
    assert first <= due <= last
    assert f"seeded by neglect: {len(episode.game.record.seedings)} of" in board

    terms, hidden = played.public.terms, played.hidden
    reclassed = played.public.replace(
        terms=terms.replace(component_class=3 - terms.component_class)
    )
    other_traits = hidden.replace(lies=hidden.lies ^ 1 << Reading.HISTORY, risky=hidden.risky ^ 1)
    frame = rendered("rgb_array", played, [])
    np.testing.assert_array_equal(
        frame, rendered("rgb_array", played.replace(hidden=other_traits), [])
    )
    assert (frame != rendered("rgb_array", played.replace(public=reclassed), [])).any()
    assert rendered("rgb_array", played, episode.actions).shape == frame.shape
