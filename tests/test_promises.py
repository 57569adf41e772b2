"""Programs written for a release keep working, and what it stored opens whole.

`data/README.md` says how the folders were made. If a test here fails, mend the product, not them.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

import bdr_jax
import interface
import releases
from bdr_agents import load_policy
from bdr_jax import plots, versions
from bdr_jax.evaluation import players
from bdr_jax.llm.journal import open_journal
from bdr_jax.scenarios.files.reading import read_scenarios
from runs import records, weights

RELEASES = sorted((Path(__file__).parent / "data").glob("release_*"))
FIRST, *LATER = RELEASES
# Each of these takes a long compile, and a quicker part is like it.
SLOW_PARTS = {
    "episodes of hard, full",
    "batch of easy, stream, packed",
    "batch of very_hard, full",
    "gymnax, five values",
    "gymnasium, next step",
    "gymnasium, same step",
    "generated with mechanisms",
    "episodes of frontier_small",
    "text of frontier_small",
    "pool",
    "imported system",
    "data set",
}
# Defaults that gave wrong results. This one counted a slow model's attempts as not won.
CORRECTED = {"bdr_jax.LanguageModel: the default of timeout was 120.0 and is 600.0"}


def stored(path):
    return json.loads(path.read_text(encoding="utf-8"))


def differences(then, now, place="", tolerance=1e-5):
    """Where `now` contradicts or lacks something of `then`. It may have further keys."""
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        then, now = dict(enumerate(then)), dict(enumerate(now))
    if isinstance(then, dict) and isinstance(now, dict):
        return [
            difference
            for key, value in then.items()
            for difference in differences(value, now.get(key, ...), f"{place}/{key}", tolerance)
        ]
    if place.endswith(("/rules_version", "/generator_version")):  # Later ones only add.
        is_same = type(now) is type(then) and int(now) >= int(then)
    elif isinstance(then, float):
        is_same = now == pytest.approx(then, abs=tolerance, nan_ok=True)
    else:
        is_same = (type(now), now) == (type(then), then)
    return [] if is_same else [f"{place}: was {then!r}, is {'gone' if now is ... else repr(now)}"]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def use_script_of(release, monkeypatch):
    """`script` has grown stronger. The first release's play is promised as `script-0.1`."""
    if release == FIRST:
        monkeypatch.setitem(players._BUILT_IN, "script", players._BUILT_IN["script-0.1"])


@pytest.mark.parametrize(
    ("folder", "part"),
    [
        pytest.param(
            folder,
            part,
            id=f"{folder.name}: {part}",
            marks=[pytest.mark.slow] if part in SLOW_PARTS else [],
        )
        for folder in RELEASES
        for part in stored(folder / "output.json")
    ],
)
def test_a_program_gives_what_it_gave(folder, part, monkeypatch):
    use_script_of(folder, monkeypatch)
    # A sum of a million float32 values moves by this much if they are rounded another way.
    then, now = stored(folder / "output.json")[part], releases.parts(folder)[part]()
    assert differences(then, now, tolerance=2e-4) == []


@pytest.mark.parametrize("part", ["sweep of test", "sweep of train", "sweep of hidden"])
def test_a_program_runs_with_the_present_script_and_only_its_figures_move(part):
    then, now = stored(FIRST / "output.json")[part], releases.parts(FIRST)[part]()
    for before, after in zip(then["results"], now["results"], strict=True):
        if before["agent"] == "script":
            assert after["wins"] > 0
            before |= {name: after[name] for name in before.keys() - {"agent", "value"}}
    assert differences(then, now, tolerance=2e-4) == []


def test_names_signatures_and_flags_remain(release):
    offered = interface.names() | interface.commands()
    assert set(interface.broken(stored(release / "interface.json"), offered)) <= CORRECTED


def test_a_stopped_run_resumes_as_the_release_resumed_it(release, tmp_path):
    copy, metrics = releases.resumed(release, tmp_path)
    assert differences(stored(release / "resumed" / "metrics.json"), metrics, tolerance=1e-3) == []
    for seed in (0, 1):
        expected = weights(release / "resumed", seed)
        assert np.abs(expected - weights(release / "run", seed)).max() > 2e-3
        np.testing.assert_allclose(weights(copy, seed), expected, atol=2e-5)


def test_results_and_metrics_open_as_frames(release):
    frame = plots.results_frame(release / "results.json", by="family")
    assert frame["wins"].sum() == stored(release / "results.json")["wins"] > 0
    frame = plots.metrics_frame(release / "run")
    assert frame["loss"].tolist() == [record["loss"] for record in records(release / "run")]


def rows(path):
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    with path.open(newline="", encoding="utf-8") as file:
        lines = list(csv.DictReader(file))
    return [line | {"final_reward": float(line["final_reward"])} for line in lines]


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_sweep_writes_the_results_and_rows_that_it_wrote(release, name, tmp_path, monkeypatch):
    use_script_of(release, monkeypatch)
    then = stored(release / "results.json")
    now = bdr_jax.sweep(**releases.SWEEP, rows=tmp_path / name)
    for timed in (then, *then["results"]):
        timed.pop("seconds", None)
    assert differences(then, json.loads(json.dumps(now))) == []
    assert differences(rows(release / name), rows(tmp_path / name)) == []


def test_trajectories_verify_and_replay_in_the_core(release):
    episodes = list(bdr_jax.read_trajectories(release / "trajectories.jsonl"))
    assert [episode.edits() for episode in episodes] == [()] * 3
    for episode in episodes:
        env = bdr_jax.make(**episode.environment.config)
        state, _ = env.reset(episode.scenario)
        for action in episode.actions:
            state, _ = env.step(state, action)
        assert differences(episode.report, env.report(state).to_dict()) == []


def test_a_journal_resumes_without_a_request(release, tmp_path):
    journal = shutil.copy(release / "journal.jsonl", tmp_path)
    assert releases.journalled(journal, resume=True) == (1, 0)


@pytest.mark.parametrize("release", LATER, ids=lambda folder: folder.name)
def test_a_sweeps_journal_resumes_without_a_new_batch(release, tmp_path):
    journal = Path(shutil.copy(release / "sweep.jsonl", tmp_path))
    results, has_grown = releases.swept_with(journal, resume=True)
    assert not has_grown
    assert differences(stored(release / "results.json")["results"], results) == []


@pytest.mark.parametrize("release", LATER, ids=lambda folder: folder.name)
def test_trajectories_with_mechanisms_verify(release):
    episodes = bdr_jax.read_trajectories(release / "mechanisms.jsonl")
    assert [episode.edits() for episode in episodes] == [()] * 2


def test_files_open_under_later_rules_and_a_later_generator(release, tmp_path, monkeypatch):
    for versioned in (versions.RULES, versions.GENERATOR):
        monkeypatch.setitem(vars(versioned), "current", versioned.current + 1)
    later = {"rules_version": versions.RULES.current}

    episodes = list(bdr_jax.read_trajectories(release / "trajectories.jsonl"))
    assert [episode.edits() for episode in episodes] == [()] * 3
    bdr_jax.write_trajectories(tmp_path / "again.jsonl", episodes)
    header = json.loads((tmp_path / "again.jsonl").read_text().splitlines()[0])
    assert header.items() >= later.items()

    assert list(read_scenarios(release / "exported.json")) == ["online_store"]
    then = stored(release / "results.json")
    pinned = stored(release / "config.json")
    pinned |= {name: then[name] for name in ("rules_version", "generator_version")}
    (tmp_path / "config.json").write_text(json.dumps(pinned))
    config = bdr_jax.make(tmp_path / "config.json").config
    assert config == bdr_jax.make(release / "config.json").config
    assert load_policy(release / "run" / "policy-seed0.npz").config == bdr_jax.make("easy").config
    assert len(plots.results_frame(release / "results.json")) == 1

    journal = Path(shutil.copy(release / "journal.jsonl", tmp_path))
    header, *turns = map(json.loads, journal.read_text().splitlines())
    with open_journal(journal, header["settings"] | later, resume=True, overwrite=False) as opened:
        assert [len(lines) for lines in opened.earlier.values()] == [len(turns)]


def test_a_version_may_grow_but_not_shrink_or_go():
    then = {"rules_version": 2, "results_version": 1}
    assert differences(then, then | {"rules_version": 3}) == []
    assert len(differences(then, {"rules_version": 1, "results_version": 2})) == 2
    assert differences(then, {"results_version": 1}) == ["/rules_version: was 2, is gone"]


def test_a_changed_or_missing_value_is_found_and_a_new_one_is_not():
    then = {"a": [1, 0.5], "b": "x", "c": None}
    assert differences(then, then | {"a": [1, 0.500001], "new": 1}) == []
    assert differences(then, {"a": [1.0, 0.51], "b": "y"}) == [
        "/a/0: was 1, is 1.0",
        "/a/1: was 0.5, is 0.51",
        "/b: was 'x', is 'y'",
        "/c: was None, is gone",
    ]


@pytest.mark.parametrize(
    ("later", "fault"),
    [
        (lambda a=0, b=1, d=3, c=2: 0, None),
        (lambda a, b=1: 0, "f: c is gone"),
        (lambda a, b=5, *, c=2: 0, "f: the default of b was 1 and is 5"),
        (lambda a, *, b=1, c=2: 0, "f: b was 1 and is keyword_only"),
        (lambda a, b=1, *, c=2, d: 0, "f: d is new and required"),
    ],
)
def test_a_broken_signature_is_found_and_a_wider_one_is_not(later, fault):
    promised = {"f": interface.parameters(lambda a, b=1, *, c=2: 0), "g": None}
    faults = interface.broken(promised, {"f": interface.parameters(later)})
    assert faults == [*filter(None, [fault]), "g is gone"]
