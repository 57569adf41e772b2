import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import bdr_jax
from bdr_agents import Agent, script_agent
from bdr_jax import Disagreement, InputError, sweep
from bdr_jax.evaluation import rollout, rows, scoring
from bdr_jax.evaluation.players import LADDER, entrants_of
from bdr_jax.evaluation.statistics import Mean, wilson_interval
from bdr_jax.evaluation.stepper import Stepper
from bdr_jax.reference import changes

pytestmark = pytest.mark.optimised

NAMES = bdr_jax.make("hard").action_names
RELEASED_RUN = Path(__file__).parents[1] / "data" / "release_0_1" / "run"


@pytest.fixture(scope="module")
def ladder(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "rows.parquet"
    result = sweep(LADDER, episodes=500, rows=path, verify="all")
    return {each["agent"]: each for each in result["results"]}, pyarrow.parquet.read_table(
        path
    ).to_pandas()


def test_the_ladder_stands_in_order(ladder):
    rate = {name: each["success_rate"] for name, each in ladder[0].items()}
    assert rate["random"] <= 0.01 < rate["blind"] <= 0.10
    # Floors alone, so that no agent fails by getting better.
    assert rate["alarm"] < rate["no-recovery"] < rate["script"]
    assert min(rate["ppo-unaided"], rate["ppo"]) > 0.68
    assert rate["bayes"] >= 0.8
    assert rate["oracle"] == 1
    assert {each["verified"] for each in ladder[0].values()} == {500}


def test_results_and_rows_say_how_an_agent_was_trained(ladder):
    results, table = ladder
    kinds = {name: each["training"] for name, each in results.items() if each["training"]}
    assert kinds == {"ppo-unaided": "unaided", "ppo": "privileged"}
    assert dict(zip(table.agent, table.training, strict=True)) == dict.fromkeys(results, "") | kinds
    assert [results[name]["aids"] for name in ("script", "ppo-unaided")] == [None, []]
    assert len(results["ppo"]["aids"]) == 4


def test_the_figures_are_those_of_the_rows(ladder):
    results, table = ladder
    bayes, script = (table[table.agent == name].reset_index() for name in ("bayes", "script"))
    figures = results["script"]
    assert script.episode.tolist() == list(range(500))
    assert figures["success_rate"] == script.success.mean()
    assert figures["mean_cost"] == pytest.approx(script.total_cost.mean())
    assert figures["progress_rate"] == pytest.approx(script.progress.mean())
    assert figures["hypothesis_accuracy"] == script.changes_on_site.sum() / script.changes.sum()
    assert sum(figures["failure_modes"].values()) == (~script.success).sum()
    for family, group in script.groupby("family"):
        assert figures["breakdown"]["family"][family]["success_rate"] == group.success.mean()
    regret = figures["regret"]["bayes"]
    assert regret["success"]["mean"] == bayes.success[:256].mean() - script.success[:256].mean()
    assert bayes.invalid_actions.sum() == script.invalid_actions.sum() == 0


def test_regret_is_the_same_when_the_references_are_not_swept(ladder):
    alone = sweep("script", episodes=300)
    assert alone["regret"] == ladder[0]["script"]["regret"]
    assert alone["episodes"] == 300


def test_regret_is_also_measured_against_an_agent_that_is_asked_for(ladder):
    regret = sweep("alarm", episodes=300, regret_against="Script")["regret"]
    won = ladder[1][ladder[1].episode < 256].groupby("agent").success.mean()
    assert list(regret) == ["bayes", "script", "oracle"]
    assert regret["script"]["success"]["mean"] == pytest.approx(won["script"] - won["alarm"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regret_against": "mine:agent"}, "regret_against: expected the name of a built-in"),
        ({"regret_against": "search", "regret": 0}, "but regret is 0"),
        ({"regret_against": ["search-99999999"]}, "simulations: .*1,?048,?576"),
        ({"agents": "search--1"}, "unknown agent 'search--1'.* search-N"),
    ],
)
def test_a_bad_reference_or_budget_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        sweep(**{"agents": "alarm"} | options)


def test_a_run_in_a_folder_with_a_newer_agents_name_is_still_that_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "search").mkdir()
    assert entrants_of("search")[0].policy is None
    shutil.copy(RELEASED_RUN / "policy-seed0.npz", "search")
    assert entrants_of("search")[0].policy is not None


@pytest.mark.full
def test_chunks_played_in_groups_give_the_same_results(monkeypatch):
    def results():
        options = {"episodes": 400, "vary": "noise", "values": [0.5, 1, 2], "regret": 0}
        return sweep(["random", "blind", "alarm", "script"], **options)["results"]

    sizes, play_group = [], scoring.play_group
    monkeypatch.setattr(
        scoring, "play_group", lambda *given: sizes.append(len(given[0])) or play_group(*given)
    )
    grouped = results()
    monkeypatch.setattr(scoring, "grouping_pays", lambda *_: False)
    assert results() == grouped
    assert sizes == [16, 5] * 4


def test_progress_sums_to_1_with_a_reference_that_is_not_swept(ladder):
    shares = []
    sweep(["random", "oracle"], episodes=70, regret=3, on_progress=shares.append)
    assert sum(shares) == pytest.approx(1)


def test_an_agent_is_refused_before_any_other_plays():
    shares = []
    with pytest.raises(InputError, match="must be a bdr_agents"):
        sweep(["random", lambda config: None], episodes=40, on_progress=shares.append)
    assert not shares


def test_each_failure_mode_goes_to_the_agent_that_earns_it(ladder):
    def commonest(result):
        return max(result["failure_modes"], key=result["failure_modes"].get)

    def always(name):
        agent = Agent(lambda memory, *_: (memory, NAMES.index(name)))
        return sweep(agent, episodes=40, regret=0)

    assert commonest(ladder[0]["no-recovery"]) == "never_recovered"
    assert commonest(ladder[0]["alarm"]) == "wrong_site"
    assert always("wait")["failure_modes"]["out_of_time"] == 40
    assert always("final_verify")["failure_modes"]["verified_too_early"] == 40
    script = ladder[1][ladder[1].agent == "script"]
    assert (script[script.failure_mode == "wrong_kind"].changes_on_site > 0).all()
    assert set(script[script.status == "out_of_budget"].failure_mode) == {"out_of_budget"}
    assert "wrong_kind" in set(script.failure_mode)


def test_a_plain_python_agent_keeps_memory_for_each_episode():
    def act(memory, observation, mask, key):
        memory.append(int(observation.tick))
        assert memory == list(range(len(memory)))
        assert isinstance(mask, np.ndarray)
        return memory, NAMES.index("inspect_system" if len(memory) < 4 else "final_verify")

    result = sweep(Agent(act, init=lambda observation: [], jittable=False), episodes=40, regret=0)
    assert (result["mean_steps"], result["mean_cost"]) == (4, 3)


@pytest.mark.parametrize(
    ("knob", "easier", "harder"),
    [("delay", -3, 30), ("noise", 0.25, 2), ("sensor_price", 0, 4), ("budget", 200, 30)],
)
def test_a_knob_changes_the_score_and_compiles_nothing(ladder, knob, easier, harder):
    compiled = Stepper.step._cache_size(), rollout._act_all._cache_size()
    result = sweep("script", episodes=256, vary=knob, values=[easier, harder], regret=0)
    first, second = result["results"]
    assert (first["value"], second["value"]) == (easier, harder)
    assert first["success_rate"] > second["success_rate"] + 0.15
    assert (Stepper.step._cache_size(), rollout._act_all._cache_size()) == compiled


def test_a_disagreement_stops_the_sweep_and_leaves_no_file(monkeypatch, tmp_path):
    true_price = changes.price
    monkeypatch.setattr(changes, "price", lambda game: true_price(game) + 1)
    with pytest.raises(Disagreement, match="episode 0 of script"):
        sweep("script", episodes=40, regret=0, rows=tmp_path / "rows.csv")
    assert not list(tmp_path.iterdir())


def test_a_hidden_sweep_shows_only_the_fingerprint(monkeypatch, tmp_path):
    monkeypatch.setenv("BDR_SECRET", "correct horse battery staple")
    paths = {"rows": tmp_path / "rows.csv", "trajectories": tmp_path / "episodes.jsonl"}
    result = sweep(lambda config: script_agent(), split="hidden", episodes=42, regret=0, **paths)
    assert "horse" not in json.dumps(result) + "".join(path.read_text() for path in paths.values())
    table = list(csv.DictReader(paths["rows"].read_text().splitlines()))
    assert {line["secret_fingerprint"] for line in table} == {result["secret_fingerprint"]}
    assert [group["episodes"] for group in result["breakdown"]["shift"].values()] == [6] * 7
    won = [str(t.report["success"]) for t in bdr_jax.read_trajectories(paths["trajectories"])]
    assert won == [line["success"] for line in table]


@pytest.mark.slow
def test_public_scenarios_are_swept_once_each_or_repeated():
    once = sweep("oracle", "hard", split="public", regret=0)
    count = len(once["breakdown"]["scenario_id"])
    assert once["wins"] == count >= 3
    repeated = sweep("oracle", "hard", split="public", episodes=2 * count + 1, regret=0)
    assert repeated["wins"] == 2 * count + 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": "smart"}, "agent: unknown agent"),
        ({"agents": ["alarm", "ALARM"]}, "named twice"),
        ({"agents": "no_such_module:agent"}, "agent: cannot import"),
        ({"agents": "json:agent"}, "has no name 'agent'"),
        ({"agents": "math:pi"}, "must be a bdr_agents.Agent"),
        ({"agents": Agent(lambda *_: 3)}, "must return a pair"),
        ({"agents": Agent(lambda m, o, mask, k: (m, mask))}, "must be one integer"),
        ({"agents": Agent(lambda m, o, *_: (m, 1 if o.tick else 0))}, "jittable=False"),
        ({"agents": Agent(lambda *_: 1 / 0, jittable=False)}, r"ZeroDivisionError.*test_sweep.py"),
        ({"split": "dev"}, "split: unknown split"),
        ({"observation": "full"}, "never scored"),
        ({"episodes": 0}, "episodes:"),
        ({"seed": -1}, "seed:"),
        ({"vary": "luck"}, "vary: unknown knob"),
        ({"vary": "budget", "values": [0.5]}, "vary: budget: expected a whole number"),
        ({"rows": "rows.xlsx"}, "must end in .parquet or .csv"),
        ({"rows": __file__ + "/rows.csv"}, "does not exist"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        sweep(**{"agents": "alarm", "episodes": 40, "regret": 0} | options)


def test_results_are_not_overwritten(tmp_path):
    (tmp_path / "rows.csv").write_text("precious")
    with pytest.raises(InputError, match="--overwrite"):
        sweep("alarm", episodes=40, rows=tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text() == "precious"


def test_text_stays_text_in_a_spreadsheet():
    assert rows._cells(np.array(["=1+1", "-x", "fine"])) == ["'=1+1", "'-x", "fine"]
    assert rows._cells(np.array([-1.5])) == [-1.5]


def test_intervals_have_their_textbook_values():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert Mean().add(np.array([1, 2])).add(np.array([3, 6])).interval == pytest.approx(
        (0.883, 5.117), abs=1e-3
    )
