import dataclasses
import json
import shlex
import shutil
import signal
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bdr_jax
from bdr_jax import Diverged, InputError, versions
from bdr_jax.cli.train import print_summary
from bdr_jax.core.ops.trees import row
from bdr_jax.training.checkpoints import Checkpoints, Position
from bdr_jax.training.folder import check_nothing_is_lost, resumed_plan, stored_plan
from bdr_jax.training.plan import plan_for
from bdr_jax.training.trainer import StageTrainer
from runs import (
    contents,
    finished,
    flattened,
    records,
    start_training,
    untimed,
    wait_until,
    weights,
)

STORED = Path(__file__).parents[1] / "data" / "run_v1"
STEPS = 192 * 32 * 8
SMALL = ("--set=num_envs=32", "--set=rollout_length=8", "--set=width=16", "--set=component_width=8")
SHORT = ("--tier", "easy", "--steps", STEPS, "--devices", 1, "--validation-episodes", 64, *SMALL)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A run that nothing interrupted, and its summary."""
    folder = tmp_path_factory.mktemp("training") / "run"
    out, _ = finished(start_training(*SHORT, "--out", folder, "--checkpoint-seconds", 0, "--json"))
    return folder, json.loads(out)


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole[0], tmp_path / "run")


@pytest.mark.full
def test_a_short_run_learns_and_a_sweep_agrees_with_its_validation(tmp_path):
    options = {"steps": 192 * 8192, "devices": 1, "validation_episodes": 256}
    summary = bdr_jax.train("easy", out=tmp_path / "run", **options)
    assert records(tmp_path / "run")[0]["success_rate"] < 0.02
    scored = bdr_jax.sweep(str(tmp_path / "run"), split="validation", episodes=256, regret=0)
    assert scored["tier"] == "easy"
    assert scored["success_rate"] == summary["seeds"][0]["validation_success_rate"] > 0.2


def test_the_summary_and_a_sweep_agree_with_the_records(whole):
    folder, summary = whole
    assert (summary["finished"], summary["steps"]) == (True, STEPS)
    assert len(records(folder, "validation")) == 5
    assert summary["steps_per_second"] == STEPS / records(folder)[-1]["training_seconds"]
    scored = bdr_jax.sweep(str(folder), split="validation", episodes=64, regret=0)
    assert scored["mean_return"] == pytest.approx(records(folder, "validation")[-1]["mean_return"])


def boarded(folder, tag):
    events = EventAccumulator(str(folder / "tensorboard" / "seed0")).Reload().Scalars(tag)
    return [event.step for event in events], [event.value for event in events]


def test_tensorboard_reads_the_same_figures(whole):
    for kind in ("train", "validation"):
        steps, values = boarded(whole[0], f"{kind}/mean_return")
        assert steps == [record["steps"] for record in records(whole[0], kind)]
        assert values == pytest.approx([r["mean_return"] for r in records(whole[0], kind)])


@pytest.mark.full
def test_a_run_that_was_stopped_and_then_killed_ends_like_the_whole_one(whole, tmp_path):
    folder = tmp_path / "run"
    options = (*SHORT, "--out", folder, "--validations", 0, "--checkpoint-seconds", 1000)
    process = start_training(*options)
    wait_until(lambda: records(folder), process)
    with pytest.raises(InputError, match="another run is using this folder"):
        bdr_jax.train(out=folder, resume=True)
    process.send_signal(signal.SIGTERM)
    assert "--resume" in finished(process, 128 + signal.SIGTERM)[0]
    saved = Checkpoints(folder).latest().updates
    assert saved == records(folder)[-1]["update"] < 192

    process = start_training(*options, "--resume")
    wait_until(lambda: records(folder)[-1]["update"] > saved, process)
    process.kill()
    finished(process, -signal.SIGKILL)
    with (folder / "metrics.jsonl").open("a") as log:
        log.write('{"version": 1, "ki')

    finished(start_training("--out", folder, "--resume", "--devices", 1, "--validations", 0))
    np.testing.assert_array_equal(weights(folder), weights(whole[0]))
    assert untimed(folder) == untimed(whole[0])
    assert boarded(folder, "train/loss") == boarded(whole[0], "train/loss")


def test_a_non_finite_loss_stops_the_run_and_keeps_the_checkpoint(copy, monkeypatch, caplog):
    shutil.rmtree(max((copy / "checkpoints").iterdir()))
    (copy / "policy-seed0.npz").unlink()
    before, restore = contents(copy / "checkpoints"), Checkpoints.restore

    def poisoned(*arguments):
        state = restore(*arguments)
        critic = jax.tree.map(lambda leaf: leaf * np.nan, state.learning.params["critic"])
        params = state.learning.params | {"critic": critic}
        return state.replace(learning=state.learning.replace(params=params))

    monkeypatch.setattr(Checkpoints, "restore", poisoned)
    with pytest.raises(
        Diverged, match=r"updates 177 to 192\. The checkpoint of update 176 is kept"
    ):
        bdr_jax.train(out=copy, resume=True, checkpoint_seconds=0)
    assert contents(copy / "checkpoints") == before
    assert np.isfinite(weights(copy)).all()
    assert not caplog.text  # Orbax warns if it is asked for what its manager does not write.


@pytest.mark.parametrize(
    ("gone", "message"),
    [
        (["checkpoints"], "has no checkpoint"),
        (["checkpoints", "policy-seed0.npz"], "has no checkpoint"),
        (["checkpoints", "metrics.jsonl"], "has no checkpoint"),
        (["checkpoints/0000000192"], "finished but its last checkpoint is gone"),
        (["checkpoints/0000000192", "metrics.jsonl"], "finished but its last checkpoint is gone"),
    ],
)
def test_a_resume_never_undoes_a_result(copy, gone, message):
    for name in gone:
        (copy / name).rename(copy.parent / Path(name).name)
    before = contents(copy)
    with pytest.raises(InputError, match=message):
        bdr_jax.train(out=copy, resume=True)
    assert contents(copy) == before


def test_a_run_that_was_killed_before_its_first_checkpoint_may_start_again(copy):
    shutil.rmtree(copy / "checkpoints")
    (copy / "policy-seed0.npz").unlink()
    (copy / "metrics.jsonl").write_text(json.dumps(records(copy)[0]) + "\n")
    assert check_nothing_is_lost(copy, stored_plan(copy), 0) is None


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize("folder", ["my run", "it's $HOME; x"])
def test_a_printed_command_can_be_pasted(whole, folder, is_finished, capsys):
    print_summary(whole[1] | {"out": folder, "finished": is_finished})
    assert shlex.split(capsys.readouterr().out.splitlines()[-1].partition("with:")[2])[3] == folder


def largest(checkpoint):
    return max(contents(checkpoint).items(), key=lambda item: len(item[1]))[0]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda c: largest(c).write_bytes(largest(c).read_bytes()[::-1]), "is damaged"),
        (lambda c: largest(c).unlink(), "is missing"),
        (lambda c: (c / "checkpoint.json").write_text("{"), "not valid JSON"),
        (lambda c: (c / "checkpoint.json").write_text("[]"), "checkpoint.json is damaged"),
        (lambda c: (c / "checkpoint.json").write_text('{"version": 3}'), "upgrade bdr-jax"),
        (lambda c: (c / "checkpoint.json").unlink(), "cannot read it"),
    ],
)
def test_a_damaged_checkpoint_is_named_and_nothing_changes(copy, damage, message):
    damage(max((copy / "checkpoints").iterdir()))
    before = contents(copy)
    with pytest.raises(InputError, match=f"{message}.*resume from the checkpoint 0000000176"):
        bdr_jax.train(out=copy, resume=True)
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resume": True, "learning_rate": 0.5}, r"learning_rate is [\d.]+ there and 0.5 here"),
        ({"resume": True, "tier": "hard"}, r"the tier is easy there and another \(hard\) here"),
        ({"tier": "easy"}, "this folder holds a run; pass --resume"),
    ],
)
def test_a_run_is_neither_changed_nor_overwritten(copy, options, message):
    before = contents(copy)
    with pytest.raises(InputError, match=message):
        bdr_jax.train(out=copy, **options)
    assert contents(copy) == before


def test_a_checkpoint_of_another_network_is_refused(copy):
    described = json.loads((copy / "run.json").read_text())
    described["settings"]["width"] += 1
    (copy / "run.json").write_text(json.dumps(described))
    with pytest.raises(InputError, match="its arrays do not fit the settings"):
        bdr_jax.train(out=copy, resume=True)


def test_a_stored_run_of_version_1_opens_whole():
    plan = resumed_plan(STORED, None, {})
    checkpoints = Checkpoints(STORED)
    trainer = StageTrainer(plan, plan.stages[0], tuple(jax.devices()[:1]))
    state = checkpoints.restore(checkpoints.latest(), trainer)
    assert state.learning.updates.tolist() == [2]
    np.testing.assert_array_equal(flattened(state.learning.params["actor"]), weights(STORED))
    rows = row(state.players.game, 0)
    drawn = jax.vmap(trainer.program.env.generate)(rows.keys)
    chex.assert_trees_all_equal(rows.episodes.scenario, drawn, strict=True)
    assert rows.episodes.evidence.tally.any()


def test_a_run_resumes_under_later_rules_and_a_config_with_more_fields(tmp_path, monkeypatch):
    expected = resumed_plan(STORED, None, {})
    described = json.loads((STORED / "run.json").read_text())
    del described["config"]["tick_weight"], described["config"]["sensors"]["probe_price"]
    (tmp_path / "run.json").write_text(json.dumps(described))
    later = dataclasses.replace(versions.RULES, current=versions.RULES.current + 1)
    monkeypatch.setattr("bdr_jax.training.folder.RULES", later)
    assert described["rules_version"] == 1
    assert resumed_plan(tmp_path, "easy", {}) == expected


@pytest.mark.parametrize("field", ["version", "rules_version", "generator_version"])
def test_a_run_of_a_later_release_is_refused(tmp_path, field):
    described = json.loads((STORED / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(described | {field: 99}))
    with pytest.raises(InputError, match=f"run.json: {field}: this is version 99.*upgrade"):
        resumed_plan(tmp_path, None, {})


def test_two_checkpoints_are_kept_and_one_that_was_cut_short_is_never_seen(tmp_path, monkeypatch):
    checkpoints = Checkpoints(shutil.copytree(STORED, tmp_path / "run"))
    state = {"weights": np.arange(3)}

    def killed(folder):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr("bdr_jax.training.checkpoints._digests", killed)
        with pytest.raises(KeyboardInterrupt):
            checkpoints.save(state, Position(3))
    assert checkpoints.latest().updates == 2
    for updates in (4, 5):
        checkpoints.save(state, Position(updates, training_seconds=1.5))
    assert checkpoints.latest() == Position(5, training_seconds=1.5)
    assert sorted(int(path.name) for path in (tmp_path / "run/checkpoints").iterdir()) == [4, 5]


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for options, message in [({}, "not empty"), ({"resume": True}, "no run to resume")]:
        with pytest.raises(InputError, match=message):
            bdr_jax.train(out=tmp_path, **options)
    with pytest.raises(InputError, match="this is a file"):
        bdr_jax.train(out=tmp_path / "notes.txt")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "did you mean learning_rate"),
        ({"learning_rate": float("nan")}, "learning_rate: expected a number above 0"),
        ({"discount": 1.5}, "discount: expected a number above 0 and at most 1"),
        ({"steps": 0}, "steps: expected a whole number"),
        ({"seeds": True}, "seeds: expected a whole number"),
        ({"network": "cnn"}, "network: unknown network 'cnn'; choose from graph, mlp"),
        ({"curriculum": {"easy": 0.5, "medium": 0.5}}, "leave no steps for hard"),
        ({"curriculum": {"tiny": 0.5}}, "curriculum: unknown tier 'tiny'"),
        ({"curriculum": {"easy": 0.5}, "network": "mlp"}, "an mlp fits one tier only"),
        ({"observation": "full"}, "only the mlp"),
        ({"privileged": False, "reward": "guided"}, "reward: guided would bring in the hidden"),
        ({"privileged": False, "cure_bonus": 0.1}, "cure_bonus: 0.1 would bring in"),
        ({"privileged": False, "critic_sees_truth": True}, "critic_sees_truth: True would bring"),
        ({"privileged": False, "belief_weight": 1}, "belief_weight: 1 would bring in"),
        ({"privileged": False, "network": "mlp", "observation": "full"}, "observation: full would"),
        ({"privileged": False, "warm_start": "ppo"}, "warm_start: ppo would bring in"),
        ({"privileged": "no"}, "privileged: expected true or false"),
        ({"warm_start": "nowhere.npz"}, "warm_start: nowhere.npz: cannot read it"),
        ({"warm_start": 3}, "warm_start: expected a policy file"),
        ({"warm_start": "ppo", "width": 8}, r"is not this run's.*\(64, 32\) there and \(8, 32\)"),
        ({"tier": "easy", "levels": 64, "ramp_noise": 0}, "ramp: it eases generated scenarios"),
        ({"ramp_budget": 0.1}, "ramp: budget: 10 cannot solve every scenario"),
        ({"callback": "log"}, "callback: expected a function"),
        ({"devices": 99}, "devices: expected a whole number from 1 to"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        bdr_jax.train(out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_the_command_refuses_a_batch_that_its_devices_do_not_divide(run_bdr):
    result = run_bdr("train", "--out", "run", "--devices", "3", "--set", "num-envs=1e2")
    assert result.returncode == 2
    assert result.stderr.startswith("error: num_envs: 100 environments cannot be shared evenly")


def test_a_curriculum_takes_its_shares_of_the_updates():
    settings = {"steps": 1000, "num_envs": 10, "rollout_length": 10}
    plan = plan_for("hard", settings | {"curriculum": {"easy": 0.3, "medium": 0.01}})
    assert [(s.tier, s.start, s.stop) for s in plan.stages] == [("easy", 0, 3), ("hard", 3, 10)]
