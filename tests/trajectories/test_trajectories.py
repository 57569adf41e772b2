"""Recording episodes, and the commands. `test_trajectory_files.py` has the spoiled files."""

import json
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax import InputError
from bdr_jax.cli.main import main
from bdr_jax.reference.oracle import plan
from bdr_jax.trajectories import (
    read_trajectories,
    record,
    trajectory_writer,
    write_trajectories,
)
from handmade import (
    BAD_RELEASE,
    DRIFT,
    EXHAUSTION,
    change,
    make_env,
    numbers,
    rollback,
    scenario,
    stack,
    wait,
)

# Never write this file again: it stands for the files that users have stored.
VERSION_1 = Path(__file__).parents[1] / "data" / "trajectories_v1.jsonl"
ENV = make_env()
ONE_FAULT = scenario([(1, BAD_RELEASE)])
WIN = [*rollback(1), "final_verify"]


def played(world, actions, env=ENV, **options):
    return record(env, world, numbers(env, actions), **options)


@pytest.fixture
def bdr(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bdr", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_win_is_paid_by_the_scenarios_own_budget_and_ends_at_its_end():
    won = played(scenario([(1, BAD_RELEASE)], budget=10), [*WIN, *wait(3)])
    assert list(won.actions) == numbers(ENV, WIN)
    assert won.rewards == pytest.approx([-0.002] * 5 + [1 - 0.3 * 7 / 10 - 0.002])
    assert won.environment.config["budget"] == 100
    assert (won.verdict["success"], won.report["total_cost"], won.edits()) == (True, 7, ())


def test_each_consequence_names_the_step_that_caused_it():
    lost = played(ONE_FAULT, [*rollback(2), *rollback(4), *wait(5)])
    assert [(c["step"], c["outcome"], c["spilled"]) for c in lost.changes] == [
        (4, "mask", False),
        (9, "nothing", True),
    ]
    assert lost.consequences == (
        {"tick": 10, "type": "relapse", "site": 2, "cause": 4},
        {"tick": 15, "type": "spill", "site": 4, "cause": 9},
    )
    assert lost.unlanded == ()


def test_a_sooner_relapse_replaces_a_later_one():
    slow = ["inspect_metrics(1)", *change(1, "scale_up", "direct")]
    quick = ["inspect_history(1)", *change(1, "rollback", "canary")]
    unlanded = played(scenario([(1, DRIFT)]), slow + quick).unlanded
    assert [(e["cause"], e["due"], e["fate"], e["removed_by"]) for e in unlanded] == [
        (4, 15, "replaced", 9),
        (9, 13, "pending", None),
    ]


def test_of_two_equal_relapses_a_cure_drops_one_as_the_other_lands():
    episode = played(scenario([(1, BAD_RELEASE)], [(0, EXHAUSTION)]), rollback(2) + rollback(1))
    relapse = {"type": "relapse", "site": 2, "cause": 4}
    assert episode.consequences == ({"tick": 10, **relapse},)
    assert episode.unlanded == ({"due": 10, **relapse, "fate": "dropped", "removed_by": 9},)


def test_invalid_actions_and_a_cap_survive_a_file(tmp_path):
    capped = played(ONE_FAULT, [-7, 2**70, "execute", "wait"], make_env(max_steps=3))
    write_trajectories(tmp_path / "a", [capped])
    (read,) = read_trajectories(tmp_path / "a")
    assert read.actions[:2] == (-7, -1)
    assert (len(read.actions), read.report["invalid_actions"], read.edits()) == (3, 3, ())
    assert read.report["status"] == "running"


def test_a_generated_episode_comes_back_whole_and_plays_the_same_in_jax(tmp_path):
    env = make_env(reward="guided")
    drawn = env.generate(jax.random.key(3))
    labels = {"episode": np.int64(3), "agent": "orákulum", "seeds": (1, 2)}
    written = record(env, drawn, np.array(plan(env, drawn)), labels=labels)
    write_trajectories(str(tmp_path / "a"), [written])
    (read,) = read_trajectories(tmp_path / "a")

    assert read == written
    assert read.labels == {"episode": 3, "agent": "orákulum", "seeds": [1, 2]}
    assert bdr_jax.make(**read.environment.config).config == env.config
    for stored, original in zip(*map(jax.tree.leaves, (read.scenario, drawn)), strict=True):
        np.testing.assert_array_equal(stored, original, strict=True)
    state, _ = env.reset(read.scenario)
    for action, reward in zip(read.actions, read.rewards, strict=True):
        state, ts = env.step(state, action)
        assert float(ts.reward) == pytest.approx(reward, abs=1e-5)


def test_a_file_keeps_which_sensors_were_active(tmp_path):
    env = bdr_jax.make(ENV.config, sensors={"active": ENV.config.sensors.active[1:]})
    terms = ONE_FAULT.public.terms.replace(sensors=env.config.sensors.in_use)
    written = played(ONE_FAULT.replace(public=ONE_FAULT.public.replace(terms=terms)), WIN, env)
    write_trajectories(tmp_path / "a", [written])
    (read,) = read_trajectories(tmp_path / "a")
    assert read.scenario.public.terms.sensors == terms.sensors != ENV.config.sensors.active
    assert (read.verdict["success"], read.edits()) == (True, ())


@pytest.mark.parametrize(
    ("world", "actions", "labels", "message"),
    [
        (stack([ONE_FAULT] * 2), [0], None, "expected one scenario"),
        (ONE_FAULT, [0, 1.5], None, r"actions\[1\]: expected an integer"),
        (ONE_FAULT, "wait", None, "actions: expected a list"),
        (ONE_FAULT, [0], ["a"], "labels: expected an object"),
        (ONE_FAULT, [0], {"at": Path()}, "labels.at: expected data that JSON can hold"),
        (ONE_FAULT, [0], {"loss": float("nan")}, "labels.loss: expected a finite number"),
    ],
)
def test_record_refuses_what_a_file_could_not_hold(world, actions, labels, message):
    with pytest.raises(InputError, match=message):
        record(ENV, world, actions, labels=labels)


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path):
    path, won = tmp_path / "a", played(ONE_FAULT, WIN)
    write_trajectories(path, [won])
    with pytest.raises(InputError, match="exists"):
        write_trajectories(path, [])
    with pytest.raises(InputError, match="expected a Trajectory"):
        write_trajectories(path, [won, won, None], overwrite=True)
    assert list(tmp_path.iterdir()) == [path]
    assert list(read_trajectories(path)) == [won]
    with trajectory_writer(path, overwrite=True):
        pass
    assert list(read_trajectories(path)) == []


def test_the_version_1_file_still_opens_and_verifies(bdr):
    code, out, _ = bdr("verify", VERSION_1, "--json")
    counts = {"episodes": 2, "wins": 1, "losses": 1, "edited": 0}
    assert code == 0
    assert json.loads(out) == counts | {
        "genuine": True,
        "sequence_intact": True,
        "edited_episodes": [],
    }


def test_replay_sets_what_was_told_beside_the_truth(bdr):
    code, out, _ = bdr("replay", VERSION_1)
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert code == 0
    assert "Fault: bad_release at cache, then resource_exhaustion at queue" in lines
    assert "0 inspect_system alarms: cache, api, web 1 69 +0.025" in lines
    assert "11 wait failure: relapse relapse at api from step 6 lands 0 58 -0.016" in lines
    assert "26 inspect_dependency(queue) undocumented: queue -> web 1 35 -0.008" in lines
    assert {"Verdict: won", "globally_validated holds", "total_cost 54"} <= set(lines)


def test_replay_as_json(bdr):
    code, out, _ = bdr("replay", VERSION_1, "--episode", 1, "--json")
    story = json.loads(out)
    steps = story["steps"]
    assert (code, story["genuine"], story["verdict"]["success"]) == (0, True, False)
    assert steps[4]["truth"] == ["mask (right site, wrong kind)"]
    assert steps[9]["truth"] == ["cure", "relapse at 1 from step 4 dropped"]
    assert (steps[10]["action"], steps[10]["told"]) == (999, ["invalid"])
    assert (steps[16]["told"], steps[16]["budget_left"]) == (["failed_validation"], 78)


def test_text_from_a_file_stays_text(bdr, tmp_path):
    write_trajectories(tmp_path / "a", [played(ONE_FAULT, WIN, labels={"a": "[/b]\x1b[2J"})])
    assert r"a=[/b]\x1b[2J" in bdr("replay", tmp_path / "a")[1]


def test_an_edited_episode_is_neither_a_win_nor_shown_as_one(bdr, tmp_path):
    path = tmp_path / "a"
    path.write_text(VERSION_1.read_text().replace('"success":false', '"success":true'))
    code, out, _ = bdr("verify", path)
    assert code == 1
    assert "Episode 1 (line 3) was edited" in out
    assert "verdict.success: stored true, but the replay gives false" in out
    assert "wins: 1, losses: 0, edited: 1" in out
    code, out, _ = bdr("replay", path, "--episode", 1)
    assert code == 1
    assert "Verdict: lost" in out
    assert "EDITED" in out


@pytest.mark.parametrize("order", [(0, 2, 1, 3), (0, 1, 1, 3)])
def test_swapping_or_repeating_genuine_episodes_fails_verification(bdr, tmp_path, order):
    lines = VERSION_1.read_text().splitlines(keepends=True)
    (tmp_path / "a").write_text("".join(lines[i] for i in order))
    code, out, _ = bdr("verify", tmp_path / "a", "--json")
    result = json.loads(out)
    assert (code, result["edited"], result["sequence_intact"]) == (1, 0, False)


def test_bad_input_exits_with_2_and_prints_no_result(bdr, tmp_path):
    (tmp_path / "cut").write_text(VERSION_1.read_text()[:-200])
    for arguments, message in [
        (("verify", tmp_path / "cut"), "truncated"),
        (("replay", tmp_path / "cut"), "truncated"),
        (("verify", tmp_path / "absent"), "cannot read it"),
        (("verify", tmp_path), "expected a file"),
        (("replay", VERSION_1, "--episode", 2), "episodes 0 to 1"),
        (("replay", VERSION_1, "--episode", -1), "no episode -1"),
    ]:
        code, out, err = bdr(*arguments, "--json")
        assert (code, out) == (2, "")
        assert message in err
