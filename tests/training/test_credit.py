from pathlib import Path

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_agents.ppo.loss import advantages as estimated
from bdr_agents.ppo.rollout import roll_out
from bdr_jax import InputError
from bdr_jax.core.ops.trees import row
from bdr_jax.training.checkpoints import Checkpoints
from bdr_jax.training.folder import stored_plan
from bdr_jax.training.trainer import StageTrainer
from eventful import eventful_env, eventful_episode
from fleet_samples import path, won
from scenario_samples import write

STORED = Path(__file__).parents[1] / "data" / "run_v1"


@pytest.mark.full
@pytest.mark.parametrize("recurrent", [False, pytest.param(True, marks=pytest.mark.full)])
def test_advantages_are_those_that_the_trainer_computes(tmp_path, recurrent):
    small = {"num_envs": 128, "rollout_length": 8, "width": 8, "component_width": 8}
    run = tmp_path / "run"
    bdr_jax.train(
        "easy", out=run, steps=40_000, seeds=2, validations=0, recurrent=recurrent, **small
    )
    plan, checkpoints = stored_plan(run), Checkpoints(run)
    trainer = StageTrainer(plan, plan.stages[-1], tuple(jax.devices()))
    params = row(checkpoints.restore(checkpoints.latest(), trainer).learning.params, 1)
    learner, env = trainer.program.learner(), bdr_jax.make("easy")
    players = jax.jit(learner.start_players)(jax.random.key(7))
    _, rollout = jax.jit(lambda: roll_out(learner.game, learner.model, params, players, 64))()
    scenarios, rollout = jax.device_get((jax.vmap(env.generate)(players.game.keys), rollout))
    # Past its first ending a column holds later episodes, which `record` leaves out.
    episodes = [bdr_jax.record(env, row(scenarios, i), rollout.action[:, i]) for i in range(128)]
    assert any(change["outcome"] == "cure" for each in episodes for change in each.changes)
    episodes += episodes[:2]  # More than one batch.

    steps = (rollout.reward, rollout.value, rollout.next_value, rollout.terminated)
    for gae_lambda, used in ((None, 0.85), (0, 0)):
        expected = estimated(*steps, rollout.truncated, 0.99, used)
        found = bdr_jax.advantages(run, iter(episodes), seed=1, gae_lambda=gae_lambda)
        assert [len(each) for each in found] == [len(each.actions) for each in episodes]
        for i, each in enumerate(found):
            np.testing.assert_allclose(each, expected[: len(each), i % 128], atol=1e-4)


@pytest.mark.slow
def test_episodes_that_do_not_fit_are_refused():
    env = bdr_jax.make("hard")
    larger = bdr_jax.record(env, env.generate(jax.random.key(0)), [0])
    with pytest.raises(InputError, match=r"episodes\[0\]: it does not have the sizes"):
        bdr_jax.advantages(STORED, [larger])


def test_bad_arguments_are_named(tmp_path):
    for message, arguments in {
        "not the folder of a training run": {"run": tmp_path},
        "the run has the seeds 0 to 0": {"seed": 3},
        "gae_lambda": {"gae_lambda": 2},
        "episodes: expected several": {"episodes": "episodes.jsonl"},
    }.items():
        with pytest.raises(InputError, match=message):
            bdr_jax.advantages(**{"run": STORED, "episodes": []} | arguments)


@pytest.mark.full
def test_a_padded_run_takes_smaller_systems_as_if_they_were_padded(tmp_path):
    small = {"num_envs": 16, "rollout_length": 4, "width": 8, "component_width": 8}
    bdr_jax.train(path(), out=tmp_path / "run", steps=256, validations=0, **small)
    own, padded, wide = bdr_jax.advantages(tmp_path / "run", map(won, ("small", "padded", "wide")))
    np.testing.assert_allclose(own, padded, atol=1e-6)
    assert own.any()
    assert np.isfinite(wide).sum() == len(won("wide").actions)


@pytest.mark.full
def test_a_run_with_mechanisms_takes_their_episodes_and_no_others(tmp_path):
    small = {"num_envs": 16, "rollout_length": 4, "width": 8, "component_width": 8}
    tier, episode = write(tmp_path, eventful_env().entry), eventful_episode()
    bdr_jax.train(tier, out=tmp_path / "run", steps=256, validations=0, **small)
    (found,) = bdr_jax.advantages(tmp_path / "run", [episode])
    assert np.isfinite(found).sum() == len(episode.actions)
    assert found.any()
    plain = bdr_jax.make(tier, traits=False)
    with pytest.raises(InputError, match="it does not have the sizes of the run's tier"):
        bdr_jax.advantages(tmp_path / "run", [bdr_jax.record(plain, plain.scenario, [0])])
