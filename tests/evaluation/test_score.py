"""The graded score, and what else a sweep says of a game with mechanisms."""

import csv
import json

import numpy as np
import pytest

from bdr_jax import Config, sweep
from bdr_jax.cli.scoring.tables import print_details, print_scores
from bdr_jax.evaluation.outcomes import FailureMode
from bdr_jax.evaluation.rollout import replay_lists
from bdr_jax.evaluation.seeds import differences_of, runs_of
from bdr_jax.evaluation.variation import checked_variation
from handmade import BAD_RELEASE, DRIFT, change, make_env, numbers, rollback, stack, wait
from handmade_mechanisms import CONFIG, scenario, throttle

STACK = scenario([(0, BAD_RELEASE)], [(2, BAD_RELEASE)])
SEEDING = scenario([(2, BAD_RELEASE)], fuse=1)
SEEDED = [*wait(2), "recover", "replan"]
CURE_OF_THE_SEED = ["probe_state(3)", *change(3, "reroute", "direct")]
# A scenario, the actions before `final_verify`, the score, and the failure mode.
EPISODES = {
    "nothing": (STACK, [], 0, "verified_too_early"),
    "one cure of two": (STACK, rollback(0), 1 / 3, "verified_too_early"),
    "a surge": (STACK, [*rollback(0), *wait(6)], 1 / 3, "never_recovered"),
    "a win": (STACK, ["probe_state(2)", *rollback(0), *rollback(2)], 1, None),
    "a buried fault": (STACK, rollback(2), 0, "wrong_order"),
    "a stopgap on it": (STACK, throttle(2), 0, "wrong_order"),
    "a stopgap elsewhere": (STACK, throttle(1), 0, "wrong_site"),
    "a wrong kind": (scenario([(2, DRIFT)]), rollback(2), 0, "wrong_kind"),
    "a lift": (STACK, [*rollback(5), *throttle(0)], 0, "verified_too_early"),
    "a seed is left": (
        SEEDING,
        [*SEEDED, "probe_state(3)", *rollback(2)],
        1 / 2,
        "verified_too_early",
    ),
    "only a seed": (SEEDING, [*SEEDED, *throttle(2), *CURE_OF_THE_SEED], 0, "verified_too_early"),
    "money for a stopgap alone": (scenario([(2, DRIFT)], budget=4), [], 0, "out_of_budget"),
    "no change is left": (STACK, [*rollback(5) * 7, *rollback(0)], 1 / 3, "out_of_budget"),
}


def test_each_episode_gets_its_score_and_its_failure_mode():
    env = make_env(config=CONFIG)
    systems, plays, scores, modes = zip(*EPISODES.values(), strict=True)
    lists = [numbers(env, [*actions, "final_verify"]) for actions in plays]
    outcome = replay_lists(env, stack(systems), lists).outcome
    labels = [FailureMode(mode).label if mode >= 0 else None for mode in outcome.failure_mode]
    found = dict(zip(EPISODES, zip(outcome.score.tolist(), labels, strict=True), strict=True))
    assert found == dict(zip(EPISODES, zip(scores, modes, strict=True), strict=True))
    assert outcome.report.wrong_decisions[list(EPISODES).index("only a seed")] == 0


def test_a_sweep_without_mechanisms_has_a_score_and_its_old_failure_modes(tmp_path):
    result = sweep("script", episodes=40, regret=0, rows=tmp_path / "rows.csv")
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    scores, progress, faults = (
        np.array([float(row[name]) for row in rows]) for name in ("score", "progress", "faults")
    )
    won = np.array([row["success"] == "True" for row in rows])
    np.testing.assert_allclose(scores, (progress * faults + won) / (faults + 1))
    half = 1.959964 * scores.std(ddof=1) / np.sqrt(40)
    assert result["score"] == pytest.approx(scores.mean())
    assert result["score_interval"] == pytest.approx((scores.mean() - half, scores.mean() + half))
    assert (result["mechanisms"], len(result["failure_modes"])) == ([], 6)


@pytest.mark.slow
def test_a_sweep_with_mechanisms_prints_the_score_and_the_held_out_axes(capsys):
    result = sweep(["random", "oracle"], "frontier_small", split="shifted", episodes=8, regret=0)
    result = json.loads(json.dumps(result))
    oracle = result["results"][1]
    assert (oracle["score"], oracle["score_interval"]) == (1, [1, 1])
    assert list(oracle["breakdown"]["shift"]) == ["all", "graphs", "order", "traits"]
    assert list(oracle["failure_modes"])[-1] == "wrong_order"
    print_scores(result | {"agents": ["random", "oracle"]})
    print_details(result)
    lines = capsys.readouterr().out.splitlines()
    assert "score" in lines[2].split()
    assert "1.000" in lines[5].split()
    assert "Score by group" in lines


def test_runs_are_summed_up_and_paired_by_their_scores_too():
    scores = {"a": {0: 0.1, 1: 0.2, 2: 0.6}, "b": {2: 0.7, 1: 0.5}}
    blank = {"value": None, "training": None, "aids": None, "success_rate": 0.0}
    seeds = {f"{run}{seed}": (run, seed) for run, each in scores.items() for seed in each}
    results = [blank | {"agent": a, "score": scores[run][n]} for a, (run, n) in seeds.items()]
    runs = runs_of(results, seeds)
    assert [(run["mean"], run["score"]["mean"]) for run in runs] == [(0, 0.3), (0, 0.6)]
    (difference,) = differences_of(runs)
    assert (difference["mean"], difference["score"]["mean"]) == pytest.approx((0, 0.2))


def test_the_budget_is_varied_around_a_frontier_tiers_own():
    config = Config.for_tier("frontier")
    assert checked_variation("budget", None, config)[1][2] == config.budget
    assert checked_variation("budget", None, Config())[1] == (50, 70, 90, 110, 130)
