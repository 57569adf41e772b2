import dataclasses
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import bdr_agents.ppo
from bdr_agents import load_policy
from bdr_agents.ppo.policy import shipped_policy, write_policy
from bdr_agents.ppo.settings import Architecture
from bdr_jax import Config, InputError, sweep
from bdr_jax.evaluation.players import entrant_of

SHIPPED = Path(bdr_agents.ppo.__file__).parent / "policies"
EASY = SHIPPED / "easy.npz"


def saved(path, **changes):
    with open(path, "wb") as file:
        write_policy(file, dataclasses.replace(load_policy(EASY), **changes))
    return path


@pytest.mark.parametrize("tier", ["easy", "medium", "hard", "very_hard"])
@pytest.mark.parametrize("kind", ["", "-unaided"])
def test_each_tier_ships_a_small_policy_with_its_command(tier, kind):
    path = SHIPPED / f"{tier}{kind}.npz"
    policy = load_policy(path)
    assert len(policy.aids) == (0 if kind else 4)
    assert path.stat().st_size < 1_000_000
    assert (policy.config, policy.observation) == (Config.for_tier(tier), "ledger")
    assert policy.about["command"].startswith(f"bdr train --tier {tier} ")


@pytest.mark.parametrize(
    ("name", "config", "trained_on"),
    [
        ("ppo", Config.for_tier("frontier"), "frontier"),
        ("ppo", Config.for_tier("frontier_small"), "frontier"),
        ("ppo", Config.for_tier("frontier_small").replace(order=False), "hard"),
        ("ppo-unaided", Config.for_tier("frontier"), "very_hard"),
        ("ppo-unaided", Config.for_tier("frontier_small"), "hard"),
    ],
)
def test_with_mechanisms_a_shipped_policy_has_the_aids_that_sweeps_report(name, config, trained_on):
    policy = shipped_policy(name, config)
    assert policy.config == Config.for_tier(trained_on)
    assert policy.aids == entrant_of(name).aids


@pytest.mark.full
def test_the_frontier_policy_beats_a_classic_one_and_that_beats_random():
    results = sweep(["random", "ppo-unaided", "ppo"], "frontier_small", episodes=128, regret=0)
    random, classic, own = (each["score_interval"] for each in results["results"])
    assert random[1] < classic[0]
    assert classic[1] < own[0]


def test_a_file_is_scored_on_its_own_tier_and_carries_to_another():
    own = sweep(EASY, episodes=256, regret=0)
    assert (own["tier"], own["agent"]) == ("easy", str(EASY))
    assert own["success_rate"] > 0.8
    assert own["success_rate"] == sweep("ppo", "easy", episodes=256, regret=0)["success_rate"]
    assert sweep(EASY, "hard", episodes=256, regret=0)["success_rate"] > 0.3


def test_a_folder_gives_an_agent_for_each_seed(tmp_path):
    for seed in (10, 9):
        saved(tmp_path / f"policy-seed{seed}.npz")
    results = sweep(str(tmp_path), episodes=8, regret=0)["results"]
    assert [Path(r["agent"]).name for r in results] == ["policy-seed9.npz", "policy-seed10.npz"]


NO_AIDS = "--set reward=progress --set cure_bonus=0 --set belief_weight=0 --set observation=ledger"


@pytest.mark.parametrize(
    ("about", "aids"),
    [
        ({"command": f"bdr train {NO_AIDS} --set critic_sees_truth=false"}, ()),
        ({"command": f"bdr train {NO_AIDS} --set critic_sees_truth=true"}, ("asymmetric_critic",)),
        ({"command": "bdr train"}, None),
        ({"aids": ["cure_bonus"]}, ("cure_bonus",)),
        ({"aids": [["anything"]]}, None),
    ],
)
def test_a_policy_tells_its_aids_even_if_it_is_of_the_first_release(tmp_path, about, aids):
    assert load_policy(saved(tmp_path / "p.npz", about=about)).aids == aids


def test_a_policy_reads_back_whole(tmp_path):
    config = Config.for_tier("medium").replace(budget=120, branches={"rollback": {"cost": [2, 3]}})
    again = load_policy(saved(tmp_path / "p.npz", config=config, observation="stream"))
    assert (again.config, again.observation) == (config, "stream")
    np.testing.assert_equal(again.weights, load_policy(EASY).weights)


def with_arrays(change):
    with np.load(EASY) as stored:
        arrays = dict(stored)
    change(arrays)
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def with_header(**fields):
    def change(arrays):
        header = json.loads(arrays["header"].tobytes()) | fields
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    return with_arrays(change)


def flipped(data):
    return data[:50_000] + bytes([data[50_000] ^ 1]) + data[50_001:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "no policy file"),
        (lambda: pickle.dumps({}), "no policy file"),
        (lambda: EASY.read_bytes()[:-100], "damaged"),
        (lambda: flipped(EASY.read_bytes()), "does not match its checksum"),
        (lambda: with_arrays(lambda a: a.update(trust=np.array([{}]))), "allow_pickle"),
        (lambda: with_arrays(lambda a: a.pop("header")), "no policy file"),
        (lambda: with_arrays(lambda a: a["trust"].fill(np.nan)), "'trust' are not all finite"),
        (lambda: with_arrays(lambda a: a.pop("trust")), "weights are not those of its network"),
        (lambda: with_header(version=2), "version 2 of the policy format.*upgrade"),
        (lambda: with_header(architecture={"width": 0}), "width: expected a whole number"),
        (lambda: with_header(architecture={"width": 8}), "weights are not those of its network"),
        (lambda: with_header(config=[]), "damaged"),
        (lambda: with_header(observation="full"), "never scored"),
    ],
)
def test_a_bad_policy_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "p.npz").write_bytes(content())
    with pytest.raises(InputError, match=message):
        sweep(tmp_path / "p.npz", episodes=8, regret=0)


def test_policies_that_do_not_fit_are_refused(tmp_path):
    flat = saved(tmp_path / "flat.npz", architecture=Architecture(network="mlp"))
    with pytest.raises(InputError, match=r"an mlp fits only the sizes .* \(easy\)"):
        sweep(flat, "hard", episodes=8)
    with pytest.raises(InputError, match="tier: the policies were trained on different ones"):
        sweep([EASY, SHIPPED / "hard.npz"])
    with pytest.raises(InputError, match="holds no policy"):
        sweep(tmp_path)
    with pytest.raises(InputError, match="cannot read it: No such file"):
        sweep("runs/missing")


def test_a_graph_network_does_without_a_sensor_and_an_mlp_does_not():
    policy, easy = load_policy(EASY), Config.for_tier("easy")
    fewer = easy.replace(sensors={"active": easy.sensors.active[1:]})
    policy.check_sensors("mine", fewer)
    flat = dataclasses.replace(policy, architecture=Architecture(network="mlp"))
    flat.check_sensors("mine", easy)
    with pytest.raises(InputError, match="mine cannot play this game, since it was trained with"):
        flat.check_sensors("mine", fewer)
