import dataclasses
import json

import numpy as np
import pytest

from bdr_agents.ppo.policy import shipped_policy, write_policy
from bdr_jax import Config, InputError, over_seeds, sweep
from bdr_jax.cli.scoring.tables import print_details


def test_the_mean_has_students_interval_and_the_iqm_ignores_the_extremes():
    found = over_seeds([0.1, 0.5, 0.6, 0.7, 0.9])
    assert (found["count"], found["mean"], found["iqm"]) == pytest.approx((5, 0.56, 0.6))
    half = 2.776445 * np.sqrt(0.088 / 5)
    assert found["mean_interval"] == pytest.approx((0.56 - half, 0.56 + half))
    assert 0.1 < found["iqm_interval"][0] < 0.6 < found["iqm_interval"][1] < 0.9
    assert over_seeds([0.9, 0.7, 0.6, 0.5, 0.1])["iqm_interval"] == found["iqm_interval"]


def test_pairing_finds_a_steady_gain_that_the_spread_of_seeds_hides():
    baseline = np.array([0.2, 0.5, 0.8])
    scores = baseline + np.array([0.019, 0.020, 0.021])
    assert over_seeds(scores)["mean_interval"][0] < baseline.mean()
    assert over_seeds(scores, baseline)["mean_interval"] == pytest.approx(
        (0.0175, 0.0225), abs=1e-4
    )


def test_one_seed_has_no_interval():
    found = over_seeds([0.5])
    assert (found["iqm"], found["mean_interval"], found["iqm_interval"]) == (0.5, None, None)


@pytest.mark.parametrize(
    "arguments", [([],), (0.5,), ([[1, 2]],), ([1, np.nan],), (["a"],), ([1, 2], [1])]
)
def test_bad_scores_are_refused(arguments):
    with pytest.raises(InputError, match=r"(scores|baseline): expected"):
        over_seeds(*arguments)


def test_a_sweep_sums_up_each_run_and_pairs_runs_by_seed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runs = {"aided": ("ppo", (0, 1, 2)), "plain": ("ppo-unaided", (1, 2, 3))}
    for run, (name, seeds) in runs.items():
        (tmp_path / run).mkdir()
        for seed, tier in zip(seeds, ("easy", "hard", "very_hard"), strict=True):
            policy = shipped_policy(name, Config.for_tier(tier))
            with open(f"{run}/policy-seed{seed}.npz", "wb") as file:
                write_policy(file, dataclasses.replace(policy, about=policy.about | {"seed": seed}))
    result = sweep(list(runs), "easy", episodes=256, regret=0)
    rates = [each["success_rate"] for each in result["results"]]
    aided, plain = result["runs"]
    assert (aided["training"], plain["training"]) == ("privileged", "unaided")
    assert plain.items() >= ({"run": "plain", "seeds": [1, 2, 3]} | over_seeds(rates[3:])).items()
    (paired,) = result["run_differences"]
    assert (paired["run"], paired["baseline"], paired["seeds"]) == ("plain", "aided", [1, 2])
    assert paired["mean"] == pytest.approx((sum(rates[3:5]) - sum(rates[1:3])) / 2)

    print_details(json.loads(json.dumps(result)))
    printed = capsys.readouterr().out
    assert "Trained with privileged information: aided/policy-seed0.npz" in printed
    assert f"{100 * paired['mean']:+.1f}" in printed.partition("paired by seed")[2]
