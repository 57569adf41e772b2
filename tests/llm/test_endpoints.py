"""What real endpoints do, short of a plain answer, on mocks."""

import asyncio
import csv
import json
import shutil
import time
from email.utils import formatdate
from pathlib import Path

import numpy as np
import pytest

import bdr_jax
from bdr_jax import InputError, LanguageModel
from bdr_jax.llm import answers, endpoint
from mock_endpoint import Raw, briefing_of, latest, script_model, serving, stopped, tick_of

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Those that the client takes, in seconds. No time passes."""
    taken, sleep = [], asyncio.sleep

    async def noted(seconds, *result):
        taken.extend([seconds] if seconds >= endpoint.FIRST_PAUSE else [])
        return await sleep(0, *result)

    monkeypatch.setattr(asyncio, "sleep", noted)
    return taken


def run(model, sweep=None, **settings):
    with serving(model) as server:
        agent = LanguageModel("mock", server.url, **settings)
        return bdr_jax.sweep(agent, "nginx_crash", regret=0, **(sweep or {})), server.requests


def body(**fields):
    return Raw(200, json.dumps(fields))


@pytest.mark.parametrize(
    ("reason", "counted", "cause"),
    [
        ("length", "cut_replies", "token limit"),
        ("MAX_TOKENS", "cut_replies", "token limit"),
        ("content_filter", "filtered_replies", "content filter"),
        ("RECITATION", "filtered_replies", "content filter"),
    ],
)
def test_a_stopped_reply_is_counted_journalled_and_never_played(
    reason, counted, cause, tmp_path, capsys
):
    text = '{"op": "WRITE", "key": "a", "value": "b"}\nAction: final_verify'

    def model(request):
        return stopped(text, reason) if tick_of(request) < 2 else "final_verify"

    options = {"journal": tmp_path / "journal.jsonl", "notebook": 64}
    result, requests = run(model, {"rows": tmp_path / "rows.csv"}, **options)
    assert (result[counted], result["cut_replies"] + result["filtered_replies"]) == (2, 2)
    assert result["mean_steps"] == 3
    assert cause in latest(requests[1])
    assert "(empty)" in latest(requests[1])
    assert cause in result["warnings"][0]
    assert capsys.readouterr().err.count("tick 0: warning: a reply was stopped by") == 1
    [row] = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    assert row[counted] == "2"
    assert json.loads(options["journal"].read_text().splitlines()[1])["reply"] == text

    resumed, requests = run(model, resume=True, **options)
    assert (resumed["results"], requests) == (result["results"], [])


@pytest.mark.parametrize(
    "choice",
    [
        {"finish_reason": "content_filter: PROHIBITED_CONTENT"},
        {"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"},
    ],
)
def test_a_filter_may_leave_no_text(choice):
    result, _ = run(lambda r: "final_verify" if tick_of(r) else body(choices=[choice]))
    assert (result["filtered_replies"], result["failed_requests"]) == (1, 0)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (body(choices=[{"message": {"content": "wait"}, "error": {"code": 502}}]), "http_502"),
        (body(choices=[{"message": {"content": ""}, "finish_reason": "error"}]), "provider"),
        (body(error={"message": "overloaded"}), "provider"),
        (body(error={"code": 502}, choices=[{"message": {"content": ""}}]), "http_502"),
    ],
)
def test_an_error_under_the_status_200_is_a_failed_request(answer, kind):
    result, _ = run(lambda request: answer if tick_of(request) else "wait", retries=1)
    assert (result["endpoint_errors"], result["mean_steps"]) == (1, 1)
    assert result["failed_requests_by_kind"] == {kind: 2}
    assert "cut off by the endpoint" in result["warnings"][0]


def test_the_token_limit_goes_under_the_name_that_the_endpoint_takes():
    def reasoning_model(request):
        if "max_tokens" in request:
            return Raw(400, "Unsupported parameter: use 'max_completion_tokens' instead.")
        return "final_verify" if tick_of(request) else "wait"

    def limits(requests):
        return [{k: v for k, v in request.items() if k.startswith("max_")} for request in requests]

    result, requests = run(reasoning_model, max_tokens=64, retries=0)
    assert limits(requests) == [{"max_tokens": 64}, *[{"max_completion_tokens": 64}] * 2]
    assert (result["failed_requests"], result["endpoint_errors"]) == (0, 0)
    assert limits(run(lambda request: "final_verify", max_tokens=64)[1]) == [{"max_tokens": 64}]
    with pytest.raises(InputError, match="max_completion_tokens is too large"):
        run(lambda request: Raw(400, "max_completion_tokens is too large"), max_tokens=64)


def test_further_fields_are_sent_recorded_and_held_to_on_a_resume(tmp_path):
    fields, journal = (
        {"reasoning_effort": "low", "stop": np.array(["a"])},
        tmp_path / "journal.jsonl",
    )
    result, [request] = run(lambda request: "final_verify", extra_body=fields, journal=journal)
    assert (request["reasoning_effort"], request["stop"]) == ("low", ["a"])
    assert result["settings"]["extra_body"] == {"reasoning_effort": "low", "stop": ["a"]}
    assert run(script_model, extra_body=fields, journal=journal, resume=True)[1] == []
    with pytest.raises(InputError, match="written with extra_body"):
        run(script_model, journal=journal, resume=True)
    assert hash(LanguageModel("m", "http://127.0.0.1/v1", extra_body=fields))


@pytest.mark.parametrize(
    "fields",
    [{"messages": []}, {"stream": True}, {"max_completion_tokens": 5}, {"a": {1}}, "seed=1"],
)
def test_further_fields_cannot_replace_the_sweep_s_own(fields):
    with pytest.raises(InputError, match=r"^extra_body"):
        LanguageModel("m", "http://127.0.0.1/v1", max_tokens=9, extra_body=fields)


def test_the_command_takes_further_fields_and_ends_with_its_warnings(run_bdr):
    fields = ["reasoning_effort=low", "seed=7", "think=False", '{"top_p": 0.5}', 'stop=["x"]']
    with serving(lambda r: "final_verify" if tick_of(r) else stopped("", "length")) as server:
        done = run_bdr(
            *("sweep", "--tier", "nginx_crash", "--agent", "llm", "--regret", "0"),
            *("--model", "mock", "--base-url", server.url),
            *(f"--extra-body={field}" for field in fields),
        )
    assert done.returncode == 0, done.stderr
    sent = {"reasoning_effort": "low", "seed": 7, "think": False, "top_p": 0.5, "stop": ["x"]}
    assert server.requests[0].items() >= sent.items()
    assert done.stderr.count("warning: llm: 1 of its replies reached the token limit") == 1


@pytest.mark.parametrize(
    "answer",
    [
        Raw(400, "the cause"),
        Raw(402, "the cause"),
        Raw(422, "the cause"),
        Raw(429, "insufficient_quota: the cause"),
        Raw(429, "the cause", (("Retry-After", "86400"),)),
        body(error={"code": 402, "message": "the cause"}),
    ],
)
def test_a_refusal_before_any_answer_stops_the_sweep_with_its_message(answer, pauses):
    with pytest.raises(InputError, match="the cause"):
        run(lambda request: answer)
    assert pauses == []


@pytest.mark.parametrize("answer", [Raw(200, "<p>the cause"), body(error={"message": "the cause"})])
def test_an_endpoint_that_never_gives_a_completion_stops_the_sweep(answer):
    with pytest.raises(InputError, match="the cause"):
        run(lambda request: answer)


def test_an_unknown_finish_reason_is_reported(capsys):
    run(lambda request: stopped("final_verify", "tired"))
    assert "unknown finish_reason 'tired'" in capsys.readouterr().err


def test_a_request_that_is_refused_again_on_a_resume_only_cuts_its_attempt_off(tmp_path):
    def short_of_context(request):
        return Raw(400) if tick_of(request) == 2 else "wait"

    for resume in (False, True):
        result, _ = run(short_of_context, journal=tmp_path / "journal.jsonl", resume=resume)
        assert (result["endpoint_errors"], result["mean_steps"]) == (1, 2)


def test_the_default_retries_outlast_a_per_minute_limit(pauses):
    result, _ = run(lambda request: Raw(429) if sum(pauses) <= 61 else script_model(request))
    assert (result["wins"], result["endpoint_errors"], result["failed_requests"]) == (1, 0, 4)
    assert [int(pause) for pause in pauses] == [1, 4, 16, 60]
    assert LanguageModel("m", "http://127.0.0.1/v1").timeout == 600


def test_a_request_that_loses_to_others_under_a_limit_keeps_its_retries():
    def limited(request):
        lost.append(request)
        client.answers += 1  # As if another attempt had been served meanwhile.
        return Raw(429) if len(lost) < 6 else "wait"

    async def ask():
        async with client:
            return await client.complete({})

    lost = []
    with serving(limited) as server:
        client = endpoint.Endpoint(server.url, "", timeout=60, retries=1)
        assert asyncio.run(ask()).text == "wait"


def test_an_endpoint_that_is_not_there_is_given_up_within_seconds(pauses):
    with serving(script_model) as server:
        model = LanguageModel("mock", server.url)
    with pytest.raises(InputError, match="nothing answers there"):
        bdr_jax.sweep(model, "nginx_crash", regret=0)
    assert len(pauses) == 2


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "90"}, 90),
        ({"retry-after": "1", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": formatdate(1090, usegmt=True), "date": formatdate(1000, usegmt=True)}, 90),
        ({"retry-after": formatdate(1000, usegmt=True)}, 0),
        ({"retry-after": "soon"}, 0),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, seconds):
    assert answers.refusal(429, headers, b"", str).pause == seconds


def test_the_client_waits_until_the_date_that_it_is_given(pauses):
    def busy(request):
        until = formatdate(time.time() + 200, usegmt=True)
        return "final_verify" if pauses else Raw(503, headers=(("Retry-After", until),))

    assert run(busy)[0]["failed_requests"] == 1
    assert pauses == [pytest.approx(200, abs=5)]


@pytest.mark.parametrize(
    ("context", "history", "warns"), [(4096, None, True), (10**6, None, False), (4096, 2, False)]
)
def test_a_short_context_keeps_the_briefing_and_is_reported(context, history, warns):
    def dropping_turns(request):
        system, *turns = request["messages"]
        while (size := len(json.dumps([system, *turns])) // 4) > context:
            turns = turns[2:]
        kept = {"messages": [system, *turns]}
        assert "Branches:" in briefing_of(kept)
        return stopped(script_model(kept), "stop", prompt_tokens=size)

    result, _ = run(dropping_turns, history=history)
    assert result["wins"] == 1
    assert bool(result["stalled_prompts"]) == warns
    assert ["seems to drop turns" in warning for warning in result["warnings"]] == [True] * warns


def test_a_prompt_that_gains_a_token_a_turn_has_stopped_growing():
    counts = [3909, 4022, 4066, 4067, 4068]  # As Ollama gave them, in a context of 4,096.

    def model(request):
        tick = tick_of(request)
        return stopped("wait" if tick < 4 else "final_verify", "stop", prompt_tokens=counts[tick])

    assert run(model)[0]["stalled_prompts"] == 2


def test_a_journal_of_text_version_1_goes_on_as_its_release_would(tmp_path, caplog):
    def model(request):
        return "Final answer: wait" if tick_of(request) == 4 else "final_verify"

    options = {
        "journal": shutil.copy(DATA / "journal_v1_unfinished.jsonl", tmp_path),
        "notebook": 64,
    }
    result, requests = run(model, resume=True, **options)
    assert requests[0]["messages"] == json.loads(
        (DATA / "journal_v1_next_request.json").read_text()
    )
    assert "not understood" in latest(requests[1])
    assert (result["settings"]["text_version"], result["mean_steps"]) == (1, 6)
    assert "version 1 of the text" in caplog.text
    assert run(model, resume=True, **options)[1] == []

    result, requests = run(model, notebook=64)
    assert result["settings"]["text_version"] == 2
