import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import bdr_jax
from bdr_jax import InputError
from bdr_jax.adapters.gymnasium import GymnasiumVectorEnv
from bdr_jax.reference.oracle import plan

ID = "bdr_jax.adapters.gymnasium:BDR-v1"
ROWS = 6


class KeepsOptions(gymnasium.vector.VectorWrapper):
    """`SyncVectorEnv` pops the mask, and the statistics wrapper then restarts every row's sums."""

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options=options and dict(options))


def native(**options):
    return gymnasium.make_vec(ID, ROWS, **{"tier": "easy"} | options)


def assert_same(ours, theirs, place=""):
    """Keys, dtypes and values, apart from the wall clock of the statistics."""
    assert type(ours) is type(theirs), place
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys(), place
        for name in ours.keys() - {"t"}:
            assert_same(ours[name], theirs[name], f"{place}.{name}")
    elif isinstance(ours, tuple) or getattr(ours, "dtype", None) == np.dtype(object):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{place}[{index}]")
    elif isinstance(ours, np.ndarray):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, err_msg=place, strict=True)
    else:
        assert ours == theirs, place


@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_plays_the_same_episodes_as_a_sync_vector_env(mode):
    options = {"max_steps": 12, "render_mode": "ansi"}
    ours = native(autoreset_mode=mode, **options)
    theirs = native(vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **options)
    assert isinstance(ours, GymnasiumVectorEnv)
    for name in ("observation_space", "action_space", "single_observation_space", "metadata"):
        assert getattr(ours, name) == getattr(theirs, name)
    ours, theirs = RecordEpisodeStatistics(ours), RecordEpisodeStatistics(KeepsOptions(theirs))

    assert_same(ours.reset(seed=7), theirs.reset(seed=7))
    ours.action_space.seed(0)
    endings = np.zeros(2)
    for _ in range(60):
        actions = ours.action_space.sample()
        result = ours.step(actions)
        assert_same(result, theirs.step(actions))
        obs, _, terminated, truncated, info = result
        assert obs in ours.observation_space
        assert ours.unwrapped.action_masks().tolist() == info["action_mask"].tolist()
        endings += [terminated.sum(), truncated.sum()]
        if mode == AutoresetMode.DISABLED and (ended := terminated | truncated).any():
            assert_same(*(each.reset(options={"reset_mask": ended}) for each in (ours, theirs)))
    assert endings.all()
    assert list(ours.length_queue) == list(theirs.length_queue)
    assert ours.render() == theirs.render()
    assert_same(ours.reset(), theirs.reset())
    seeds = [3, None, 3, 4, None, 5]
    assert_same(ours.reset(seed=seeds), theirs.reset(seed=seeds))


def test_the_oracle_wins_in_every_row():
    envs, core = native(), bdr_jax.make("easy")
    envs.reset(seed=0)
    scenarios = [core.generate(key) for key in envs._keys]
    plans = [plan(core, scenario) for scenario in scenarios]
    reports = {}
    for tick in range(max(map(len, plans))):
        *_, info = envs.step([actions[min(tick, len(actions) - 1)] for actions in plans])
        for index in np.flatnonzero(info.get("_report", [])):
            fields = {name: v[index] for name, v in info["report"].items() if name[0] != "_"}
            reports.setdefault(index, fields)
    for index, (scenario, actions) in enumerate(zip(scenarios, plans, strict=True)):
        verdict = bdr_jax.verify(core, scenario, actions)
        assert verdict.success
        assert reports[index] == pytest.approx(verdict.report, abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda envs: envs.step([0, 0, 52, 0, 0, 0]), r"actions\[2\]: expected 0 to 51, got 52"),
        (lambda envs: envs.step(np.full(ROWS, 2**32)), r"actions\[0\]: expected 0 to 51"),
        (lambda envs: envs.step([0]), "expected 6 whole numbers"),
        (lambda envs: envs.step(np.zeros(ROWS)), "got float64"),
        (lambda envs: envs.reset(seed=[1]), "seed: expected one seed or 6"),
        (lambda envs: envs.reset(options={"split": "test"}), "unknown option 'split'"),
        (lambda envs: envs.reset(options={"reset_mask": [1]}), "reset_mask: expected"),
        (lambda envs: native(autoreset_mode="later"), "autoreset_mode: unknown mode"),
    ],
)
def test_bad_input_is_refused_and_the_episodes_go_on(call, message):
    envs = native()
    envs.reset(seed=0)
    with pytest.raises(InputError, match=message):
        call(envs)
    assert (envs.step([0] * ROWS)[0]["tick"] == 1).all()


def test_with_autoreset_disabled_an_ended_row_has_to_be_reset():
    envs = native(autoreset_mode=AutoresetMode.DISABLED)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0] * ROWS)
    envs.reset(seed=0)
    envs.step([51] * ROWS)
    with pytest.raises(InputError, match="reset_mask"):
        envs.step([0] * ROWS)
