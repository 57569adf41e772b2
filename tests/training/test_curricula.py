import chex
import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents.ppo.learner import Experience
from bdr_jax.core.ops.trees import row
from bdr_jax.core.sources import source_of
from bdr_jax.training.checkpoints import Checkpoints
from bdr_jax.training.curricula import Levels, Ramp, Replay, ramped, rescored
from bdr_jax.training.folder import stored_plan
from bdr_jax.training.trainer import StageTrainer

ENV = bdr_jax.make("easy")


def test_a_ramp_moves_noise_budget_and_faults_and_ends_on_the_tier_itself():
    easier = Ramp(ramp_noise=0, ramp_budget=1.5, ramp_faults=0).start(ENV.config)
    start, end = source_of(bdr_jax.make(easier)), source_of(ENV)
    first, half, last = (ramped(start, end, share).knobs.tree() for share in (0, 0.5, 1.2))
    assert [each.terms.budget for each in (first, half)] == [150, 125]
    assert [each.second_fault_chance for each in (first, half)] == [0, 35]
    assert not np.any(
        [*first.terms.sensor_error, *first.vague_sensor_error, *first.profile_rates.ravel()]
    )
    np.testing.assert_allclose(half.profile_rates, last.profile_rates / 2, atol=0.5)
    chex.assert_trees_all_equal(last, end.knobs.tree())


@pytest.fixture(scope="module")
def levels():
    scenarios = jax.vmap(ENV.generate)(jax.random.split(jax.random.key(0), 4))
    return Levels(scenarios, np.float32([0.1, 0.3, 0.2, 0]), np.int32([5, 5, 2, -1]))


def test_levels_are_drawn_by_the_rank_of_their_score_and_by_their_wait(levels):
    by_rank, by_wait = np.array([3, 6, 4, 12]) / 25, np.array([1, 1, 4, 7]) / 13
    pool = Replay(levels=4, replay_staleness=0.25).pool(ENV, levels, 6)
    np.testing.assert_allclose(pool.weights, 0.75 * by_rank + 0.25 * by_wait, rtol=1e-5)


def test_a_level_is_scored_by_the_mean_size_of_its_advantages(levels):
    seen = Experience(np.array([[0, 3], [0, 3], [0, 0]]), np.float32([[1, -2], [-1, 4], [2, 0]]))
    after = rescored(levels, seen, 6, None)
    np.testing.assert_allclose(after.scores, [1, 0.3, 0.2, 3])
    assert after.played.tolist() == [6, 5, 2, 6]


@pytest.mark.full
def test_a_run_with_levels_plays_them_alone_and_stores_their_scores(tmp_path):
    small = {"num_envs": 16, "rollout_length": 8, "width": 8, "component_width": 8}
    bdr_jax.train(
        "easy", out=tmp_path, steps=4096, levels=8, privileged=False, validations=0, **small
    )
    plan, checkpoints = stored_plan(tmp_path), Checkpoints(tmp_path)
    trainer = StageTrainer(plan, plan.stages[0], tuple(jax.devices()))
    state = row(jax.device_get(checkpoints.restore(checkpoints.latest(), trainer)), 0)
    game, levels = state.players.game, state.levels
    drawn = row(levels.scenarios, game.scenario_ids)
    chex.assert_trees_all_equal(game.episodes.scenario.public, drawn.public)
    assert (game.episodes.scenario.hidden.chance != drawn.hidden.chance).all()
    assert (levels.scores > 0).all()
    assert (levels.played[game.scenario_ids[game.episodes.tick > 0]] == 31).all()
