import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import minari
import numpy as np
import pytest

import bdr_jax
from bdr_agents import Agent
from bdr_jax.core.tables import Consequence, Kind
from bdr_jax.datasets import for_minari, recording
from bdr_jax.outputs import atomic_folder
from bdr_jax.scenarios.splits import scenario_reader
from scenario_samples import shop, write

ENV = bdr_jax.make("easy")
PLAYED = {"episodes": 70, "seed": 3, "split": "train"}  # A batch and a part of the next.
TWO_SEEDS = Path(__file__).parents[1] / "data" / "release_0_1" / "run"
KILLED = """
import os, pathlib
from bdr_jax.outputs import atomic_folder

with atomic_folder(pathlib.Path("set"), lambda path: None) as folder:
    (folder / "half").write_text("new")
    os._exit(9)
"""


def load(folder):
    return {
        path.relative_to(folder).with_suffix("").as_posix(): np.load(path, mmap_mode="r")
        for path in folder.rglob("*.npy")
    }


def spans(arrays, episode):
    """The rows of its steps, and those of its observations."""
    first, steps = (arrays[f"episodes/{name}"][episode] for name in ("first_step", "steps"))
    return slice(first, first + steps), slice(first + episode, first + episode + steps + 1)


def consequences(arrays, episode):
    columns = {k.rpartition("/")[2]: v for k, v in arrays.items() if "consequences" in k}
    own = {name: column[columns["episode"] == episode].tolist() for name, column in columns.items()}
    types = [Consequence(code).label for code in own["type"]]
    return sorted(zip(own["tick"], own["cause"], types, own["site"], strict=True))


def true_consequences(trajectory):
    return sorted((c["tick"], c["cause"], c["type"], c["site"]) for c in trajectory.consequences)


def assert_plays_again(dataset, number):
    env, episode = dataset.recover_environment(), dataset[number]
    assert env.observation_space == dataset.observation_space
    assert env.action_space == dataset.action_space
    (about,) = dataset.storage.get_episode_metadata([number])
    seen, info = env.reset(options=about["options"])
    results = [env.step(action) for action in episode.actions]
    observations, rewards, terminations, truncations, infos = zip(*results, strict=True)
    stacked = jax.tree.map(lambda *each: np.stack(each), seen, *observations)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-6), stacked, episode.observations)
    np.testing.assert_allclose(rewards, episode.rewards, atol=1e-6)
    assert (terminations, truncations) == (tuple(episode.terminations), tuple(episode.truncations))
    masks = [each["action_mask"] for each in (info, *infos)]
    np.testing.assert_array_equal(masks, episode.infos["action_mask"])
    assert about["success"] == infos[-1]["report"]["success"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("data") / "script"
    bdr_jax.write_dataset(made, "script", "easy", causes=True, **PLAYED)
    return made


def test_the_stored_actions_give_the_stored_observations_masks_rewards_and_faults(folder):
    arrays, scenario_at = load(folder), scenario_reader(ENV, "train", PLAYED["seed"])
    for episode in (0, 1, 63, 64, 69):
        acted, seen = spans(arrays, episode)
        played = [ENV.reset(scenario_at(episode))]
        for action in arrays["actions"][acted]:
            played.append(ENV.step(played[-1][0], action))
        states, steps = jax.tree.map(lambda *each: np.stack(each), *played)
        flat = np.stack([ENV.flatten(step.observation) for _, step in played])
        np.testing.assert_allclose(
            arrays["observations"][seen], np.hstack([flat, steps.action_mask]), 1e-6
        )
        np.testing.assert_array_equal(arrays["action_masks"][seen], steps.action_mask)
        np.testing.assert_allclose(arrays["rewards"][acted], steps.reward[1:], atol=1e-6)
        assert arrays["terminations"][acted].tolist() == [False] * (len(played) - 2) + [True]
        assert arrays["observation_rows"][acted].tolist() == list(range(seen.start, seen.stop - 1))
        for name in ("fault_site", "fault_kind"):
            chain = np.append(getattr(scenario_at(episode).hidden, name)[0], -1)
            live = np.where(states.chains.live, chain[states.chains.cured], -1)
            np.testing.assert_array_equal(arrays[f"privileged/{name}"][seen], live)


def test_the_episodes_and_their_causes_are_those_of_a_sweep(folder, tmp_path):
    file, arrays = tmp_path / "episodes.jsonl", load(folder)
    swept = bdr_jax.sweep("script", "easy", regret=0, verify=0, trajectories=file, **PLAYED)
    about = json.loads((folder / "dataset.json").read_text())
    assert 0 < about["wins"] == swept["wins"] == arrays["episodes/success"].sum() < 70
    assert (about["episodes"], about["steps"]) == (70, round(70 * swept["mean_steps"]))
    assert about["arrays"] == {
        name: {"dtype": array.dtype.name, "shape": list(array.shape)}
        for name, array in arrays.items()
    }
    assert set(arrays["privileged/consequences/type"].tolist()) >= {0, 2}
    for episode, trajectory in enumerate(bdr_jax.read_trajectories(file)):
        assert arrays["actions"][spans(arrays, episode)[0]].tolist() == list(trajectory.actions)
        assert consequences(arrays, episode) == true_consequences(trajectory)


@pytest.mark.parametrize("ending", ["wait", "final_verify", "execute"])
def test_a_relapse_that_is_stopped_on_its_last_tick_has_not_landed(ending, tmp_path):
    scenario = scenario_reader(ENV, "train")(0)
    site, kind = scenario.hidden.fault_site[0, 0], Kind(scenario.hidden.fault_kind[0, 0])
    wide = [branch for branch in ENV.config.branches if len(branch.cures) == 2]
    wrong, right = sorted(wide, key=lambda branch: kind.label in branch.cures)

    def numbers(*names):
        return [ENV.action_names.index(name.replace("()", f"({site})")) for name in names]

    plan = numbers(*(f"inspect_{s}()" for s in ("history", "component", "metrics", "dependency")))
    plan += numbers("probe_state()", "form_hypothesis()", f"select_branch({wrong.name})")
    plan += numbers("select_strategy(canary)", "execute")
    cause = len(plan) - 1
    plan += numbers(f"select_branch({right.name})", "select_strategy(canary)")
    (relapse,) = bdr_jax.record(ENV, scenario, plan).unlanded
    plan += numbers("wait") * (relapse["due"] - 1 - len(plan)) + numbers(ending, "final_verify")
    agent = Agent(lambda step, *_: (step + 1, plan[step]), lambda _: 0, jittable=False)
    bdr_jax.write_dataset(tmp_path / "set", agent, "easy", episodes=1, causes=True)
    landed = [(relapse["due"], cause, "relapse", site)] if ending == "wait" else []
    assert consequences(load(tmp_path / "set"), 0) == landed


def test_minari_reads_an_export_and_its_environment_plays_it_again(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    path, arrays = tmp_path / "bdr" / "script-v0", load(folder)
    bdr_jax.write_dataset(path, "script", "easy", format="minari", causes=True, **PLAYED)
    dataset = minari.load_dataset("bdr/script-v0")
    assert list(minari.list_local_datasets()) == [dataset.id] == ["bdr/script-v0"]
    assert minari.MinariDataset(path / "data").total_steps == len(arrays["actions"])
    assert len(dataset) == len({episode.id for episode in dataset.sample_episodes(70)}) == 70
    for episode in dataset.iterate_episodes():
        acted, seen = spans(arrays, episode.id)
        np.testing.assert_array_equal(episode.observations, arrays["observations"][seen])
        np.testing.assert_array_equal(episode.actions, arrays["actions"][acted])
        assert set(episode.infos) == {"action_mask"}
    beside = {name: array for name, array in arrays.items() if "/" in name}
    np.testing.assert_equal(load(path), beside)
    assert_plays_again(dataset, 65)


def test_an_action_out_of_range_is_stored_as_a_masked_one(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("MINARI_DATASETS_PATH", raising=False)
    plan = [0, 1000, -5, ENV.action_names.index("final_verify")]
    agent = Agent(lambda step, *_: (step + 1, plan[step]), lambda _: 0, jittable=False)
    path = tmp_path / "wild-v0"
    about = bdr_jax.write_dataset(path, agent, "easy", episodes=2, format="minari")
    dataset = minari.MinariDataset(path / "data")
    episode = dataset[1]
    assert episode.infos["action_mask"][np.arange(4), episode.actions].tolist() == [1, 0, 0, 1]
    assert about["invalid_actions"] == 4
    assert "50.0% of its actions were masked or out of range" in caplog.text
    assert_plays_again(dataset, 1)
    assert not (tmp_path / ".minari").exists()
    assert not (path / "privileged").exists()


def test_the_oracle_is_labelled_privileged_and_a_script_is_not(folder, tmp_path):
    path = tmp_path / "oracle-v0"
    about = bdr_jax.write_dataset(path, "oracle", "easy", episodes=3, format="minari")
    metadata = minari.MinariDataset(path / "data").storage.metadata
    assert about["wins"] == 3
    assert about["privileged"] == metadata["bdr"]["privileged"] == ["oracle"]
    assert "privileged" in metadata["description"]
    assert json.loads((folder / "dataset.json").read_text())["privileged"] == []


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"split": "hidden"}, "split: .* would give away the secret's scenarios"),
        ({"split": "exam"}, "split: unknown split 'exam'"),
        ({"agent": "llm"}, "agent: a language model reads text"),
        ({"agent": ["script", "blind"]}, "agent: a data set has one agent"),
        ({"agent": Agent(lambda *_: 1 / 0, jittable=False)}, "agent: custom failed: ZeroDivision"),
        ({"agent": TWO_SEEDS}, "has several seeds; name one, such as .*policy-seed0"),
        ({"episodes": 0}, "episodes: expected a whole number"),
        ({"reward": "dense"}, "reward: unknown mode 'dense'"),
        ({"format": "csv"}, "format: unknown format 'csv'"),
        ({"format": "minari"}, "end in a version"),
        ({"path": "s3://bucket/set"}, "this is a URL"),
        ({"path": ".", "overwrite": True}, "is no data set of ours"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(given, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(bdr_jax.InputError, match=message):
        bdr_jax.write_dataset(**{"path": "set", "agent": "script", "tier": "easy"} | given)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(for_minari, "find_spec", lambda package: None)
    with pytest.raises(bdr_jax.InputError, match=r'pip install "\.\[minari\]"'):
        bdr_jax.write_dataset(tmp_path / "set-v0", "script", format="minari")


def test_overwrite_replaces_a_data_set_and_nothing_else(folder, tmp_path):
    path = shutil.copytree(folder, tmp_path / "set")
    with pytest.raises(bdr_jax.InputError, match="pass --overwrite"):
        bdr_jax.write_dataset(path, "script", "easy")
    (path / "clone.npy").write_text("mine")
    with pytest.raises(bdr_jax.InputError, match=r"clone\.npy: this is no part of the data set"):
        bdr_jax.write_dataset(path, "script", "easy", overwrite=True)
    (path / "clone.npy").unlink()
    bdr_jax.write_dataset(path, "script", "easy", episodes=2, overwrite=True)
    assert load(path)["episodes/index"].tolist() == [0, 1]
    assert not (path / "privileged").exists()
    assert list(tmp_path.iterdir()) == [path]


def test_a_kill_spares_the_old_folder_and_the_next_run_clears_what_it_left(tmp_path):
    path = tmp_path / "set"
    (path / "old").mkdir(parents=True)
    assert subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path).returncode == 9
    assert list(path.iterdir()) == [path / "old"]
    with atomic_folder(path, lambda path: None) as made:
        (made / "whole").touch()
        with pytest.raises(bdr_jax.InputError, match="another process is writing"):
            atomic_folder(path, lambda path: None).__enter__()
    assert sorted(tmp_path.rglob("*")) == [path, path / "whole"]


@pytest.mark.slow
def test_replaying_a_batch_in_parts_changes_nothing(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_episodes_that_fit", lambda env, flat: 16)
    bdr_jax.write_dataset(tmp_path / "set", "script", "easy", causes=True, **PLAYED)
    np.testing.assert_equal(load(tmp_path / "set"), load(folder))


@pytest.mark.slow
def test_systems_of_two_sizes_are_recovered_without_their_file(tmp_path):
    larger = shop(scenario_id="larger")
    larger["components"].append({"name": "cache", "depends_on": ["db"]})
    file, path = write(tmp_path, shop(), larger), tmp_path / "fleet-v1"
    modes = {"observation": "full", "reward": "guided", "flat": False}
    about = bdr_jax.write_dataset(
        path, "oracle", file, episodes=5, split="test", format="minari", **modes
    )
    file.unlink()
    assert (about["wins"], about["scenario_ids"]) == (5, ["shop", "larger"])
    assert about["privileged"] == ["oracle", "guided_reward", "full_observation"]
    assert load(path)["episodes/system"].tolist() == [0, 0, 0, 1, 1]
    dataset = minari.MinariDataset(path / "data")
    assert [e.observations["terms_num_components"][0, 0] for e in dataset] == [4, 4, 4, 5, 5]
    assert_plays_again(dataset, 4)


@pytest.mark.full
def test_the_command_writes_a_privileged_policy_on_a_config_of_ones_own(run_bdr, tmp_path):
    config = {"version": 1, "tier": "easy", "config": {"budget": 120}}
    (tmp_path / "rich.json").write_text(json.dumps(config))
    given = ("dataset", "--agent", "ppo", "--tier", "rich.json", "-n", "4", "--out", "ppo-v0")
    done = run_bdr(*given, "--format", "minari", "--split", "shifted")
    assert "The data is privileged: training." in done.stdout
    dataset = minari.MinariDataset(tmp_path / "ppo-v0" / "data")
    assert dataset.recover_environment().unwrapped.game.config == ENV.config.replace(budget=120)
    assert_plays_again(dataset, 3)
    again = run_bdr(*given)
    assert (again.returncode, again.stdout, again.stderr.count("\n")) == (2, "", 1)


@pytest.mark.full
@pytest.mark.optimised
def test_the_clone_beats_blind(tmp_path, monkeypatch):
    bdr_jax.write_dataset(tmp_path / "bayes", "bayes", "easy", episodes=8192)
    example = Path(__file__).parents[2] / "examples" / "behaviour_cloning.py"
    monkeypatch.setattr(sys, "argv", [str(example), str(tmp_path / "bayes")])
    clone, blind = runpy.run_path(str(example))["scores"]["results"]
    assert clone["success_interval"][0] > 2 * blind["success_interval"][1]
