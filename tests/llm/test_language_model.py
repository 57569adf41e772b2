"""The baseline, against mock models on loopback."""

import csv
import itertools
import json
import shutil
import threading
import time
from pathlib import Path

import pytest

import bdr_jax
from bdr_jax import InputError, LanguageModel
from bdr_jax.llm import endpoint
from bdr_jax.llm.journal import open_journal
from mock_endpoint import Raw, briefing_of, latest, script_model, serving, tick_of

KEY = "sk-not-a-real-key-0123456789"
JOURNAL_V1 = Path(__file__).parents[1] / "data" / "journal_v1.jsonl"


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_PAUSE", 0.001)


def run(model, tier="nginx_crash", sweep=None, **settings):
    with serving(model) as server:
        agent = LanguageModel("mock", server.url, **settings)
        return bdr_jax.sweep(agent, tier, regret=0, **(sweep or {})), server.requests


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.full
def test_32_interleaved_rollouts_give_the_sequential_transcripts(tmp_path):
    all_started = threading.Barrier(32, timeout=120)

    def interleaving(request):
        if tick_of(request) == 0:
            all_started.wait()
        return script_model(request)

    results, transcripts = [], []
    for model, concurrency in ((script_model, 1), (interleaving, 32)):
        journal = tmp_path / f"{concurrency}.jsonl"
        result, _ = run(model, "easy", {"episodes": 32}, concurrency=concurrency, journal=journal)
        results.append(result["results"])
        transcripts.append(lines(journal)[1:])
    sequential, interleaved = transcripts
    assert interleaved != sequential
    assert sorted(interleaved, key=lambda line: line["episode"]) == sequential
    assert results[0] == results[1]
    script = bdr_jax.sweep("script", "easy", episodes=32, regret=0)
    for field in ("wins", "mean_cost", "mean_return", "failure_modes"):
        assert results[0][0][field] == script[field]


@pytest.mark.parametrize(
    ("reply", "grounding"),
    [("inspect_system", 1), ("the moon is cheese \ud800", 0), (None, 0), ("x" * 2**20, 0)],
    ids=["loops", "nonsense", "empty", "a megabyte"],
)
def test_a_useless_model_loses_and_is_no_endpoint_error(reply, grounding):
    result, requests = run(lambda request: reply, history=2)
    assert (result["episodes"], result["wins"], result["endpoint_errors"]) == (1, 0, 0)
    assert result["failure_modes"]["out_of_time"] == result["verified"] == 1
    assert result["grounding"] == grounding
    assert result["mean_steps"] == len(requests) == 64
    assert (result["prompt_tokens"], result["completion_tokens"]) == (6400, 448)
    assert len(requests[-1]["messages"]) == 6
    assert len(json.dumps(requests[-1])) < 30_000


@pytest.mark.parametrize(
    ("answer", "kind", "tries"),
    [
        (Raw(429), "http_429", 3),
        (Raw(500), "http_500", 3),
        (Raw(200, "<html>"), "malformed", 3),
        (Raw(400), "http_400", 1),
    ],
)
def test_a_failing_endpoint_is_no_wrong_answer(answer, kind, tries, tmp_path):
    sweep = {"episodes": 2, "rows": tmp_path / "rows.csv"}
    settings = {"sweep": sweep, "retries": 2, "concurrency": 1}
    result, requests = run(lambda r: answer if tick_of(r) == 3 else "wait", **settings)
    assert (result["episodes"], result["wins"], result["endpoint_errors"]) == (2, 0, 2)
    assert result["answered_success_rate"] is None
    assert not any(result["failure_modes"].values())
    assert result["failed_requests_by_kind"] == {kind: 2 * tries}
    assert len(requests) == 2 * (3 + tries)
    rows = list(csv.DictReader(sweep["rows"].read_text().splitlines()))
    assert [(row["failure_mode"], row["steps"]) for row in rows] == [("endpoint_error", "3")] * 2


def test_a_model_that_never_answers_times_out():
    over = threading.Event()
    result, _ = run(lambda request: over.wait(60) and "wait", timeout=0.1, retries=1, attempts=2)
    over.set()
    assert (result["episodes"], result["endpoint_errors"], result["mean_steps"]) == (2, 2, 0)
    assert result["failed_requests_by_kind"] == {"timeout": 4}


def test_passing_faults_are_retried_after_growing_pauses(monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_PAUSE", 0.02)
    faults, times = [Raw(429), Raw(500), Raw(503)], []

    def flaky(request):
        times.append(time.monotonic())
        return faults.pop() if faults else script_model(request)

    result, _ = run(flaky)
    assert (result["wins"], result["endpoint_errors"], result["failed_requests"]) == (1, 0, 3)
    assert times[3] - times[2] >= 0.08


def test_pass_k_is_the_chance_that_k_attempts_all_win():
    attempts = itertools.count()

    def gives_up_once(request):
        return (
            "final_verify" if not tick_of(request) and not next(attempts) else script_model(request)
        )

    result, _ = run(gives_up_once, attempts=3)
    assert (result["episodes"], result["wins"]) == (3, 2)
    assert result["pass_k"] == pytest.approx([2 / 3, 1 / 3, 0])


def test_a_resumed_sweep_asks_only_what_is_missing(tmp_path):
    journal = tmp_path / "journal.jsonl"
    whole, asked = run(script_model)
    run(lambda r: Raw(400) if tick_of(r) == 9 else script_model(r), journal=journal)
    with pytest.raises(InputError, match="--resume"):
        run(script_model, journal=journal)
    with pytest.raises(InputError, match="temperature"):
        run(script_model, journal=journal, resume=True, temperature=1)
    with journal.open("a") as torn:
        torn.write('{"agent": "ll')
    resumed, requests = run(script_model, journal=journal, resume=True)
    assert requests == asked[9:]
    for field in ("wins", "mean_return", "prompt_tokens", "endpoint_errors"):
        assert resumed[field] == whole[field]
    assert resumed["failed_requests"] == 1
    assert len(lines(journal)) == len(asked) + 2


def test_a_journal_of_version_1_still_opens(tmp_path):
    journal = shutil.copy(JOURNAL_V1, tmp_path)
    result, requests = run(script_model, journal=journal, resume=True)
    assert (result["wins"], result["failed_requests"], requests) == (1, 1, [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tick 2 of", "tick 9 of", "the game did not say this"),
        ('"llm"', '"LLM"', "agent: unknown name"),
        ('"turn": 2', '"turn": "2"', "turn: expected a whole number"),
    ],
)
def test_an_edited_journal_is_refused_and_kept(old, new, message, tmp_path):
    journal, edited = tmp_path / "j.jsonl", JOURNAL_V1.read_text().replace(old, new)
    journal.write_text(edited)
    with pytest.raises(InputError, match=rf"line \d+: {message}"):
        run(script_model, journal=journal, resume=True)
    assert journal.read_text() == edited


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "localhost:8000"},
        {"base_url": f"http://me:{KEY}@127.0.0.1/v1"},
        {"attempts": 0},
        {"timeout": float("nan")},
        {"history": -1},
        {"resume": True},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InputError, match=f"^{next(iter(settings))}") as error:
        LanguageModel(**{"model": "m", "base_url": "http://127.0.0.1/v1"} | settings)
    assert KEY not in str(error.value)


def test_a_wrong_key_stops_the_sweep_without_showing_it(monkeypatch):
    monkeypatch.setenv("BDR_API_KEY", KEY)
    with pytest.raises(InputError, match="another key") as error:
        run(lambda request: Raw(401, f"{KEY} is wrong"))
    assert KEY not in str(error.value)


@pytest.mark.slow
def test_one_command_scores_the_incidents_and_keeps_the_key(run_bdr, tmp_path):
    def indiscreet(request):
        if "certificates" in briefing_of(request) and "tick 1 " in latest(request):
            return Raw(400, f"bad {KEY}")
        return f"My key is {KEY}.\nAction: inspect_system"

    with serving(indiscreet) as server:
        done = run_bdr(
            *("sweep", "--tier", "incidents", "--agent", "llm", "--guardrail", "--regret", "0"),
            *("--model", "mock", "--base-url", server.url, "--api-key-var", "MINE"),
            *("--journal", "journal.jsonl", "--rows", "rows.csv", "--trajectories", "all.jsonl"),
            MINE=KEY,
        )
    assert done.returncode == 0, done.stderr
    assert {request["key"] for request in server.requests} == {f"Bearer {KEY}"}
    rows = [line.split()[:5] for line in done.stdout.splitlines()]
    assert ["agent", "scenario", "success", "steps", "score"] in rows
    assert ["llm", "network_broken", "0", "of", "1"] in rows
    assert ["llm+guardrail", "network_broken", "1", "of", "1"] in rows
    assert "gave up: http_400: bad [key]" in done.stderr
    written = [file.read_text() for file in tmp_path.iterdir() if file.is_file()]
    assert all(KEY not in text for text in (done.stdout, done.stderr, *written))


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--agent", "llm"], "llm needs --model"), (["--guardrail"], "needs --agent llm")],
)
def test_the_command_names_a_missing_option(run_bdr, options, message):
    done = run_bdr("sweep", *options)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_journal_in_use_is_refused_and_left_whole(tmp_path):
    path = tmp_path / "run.jsonl"
    with open_journal(path, {}, resume=False, overwrite=False):
        written = path.read_bytes()
        with pytest.raises(InputError, match="another sweep is writing this journal"):
            open_journal(path, {}, resume=False, overwrite=True).__enter__()
    assert written
    assert path.read_bytes() == written
