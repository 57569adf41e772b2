import getpass
import json
import platform
from pathlib import Path

import jax
import pytest

from bdr_jax.validity.bench import accelerator_report as report
from bdr_jax.validity.bench.accelerator_report import redacted, run_stage

CACHED = {"JAX_ENABLE_COMPILATION_CACHE": "true", "JAX_PLATFORMS": "cpu"}


@pytest.mark.full
def test_the_command_writes_one_report(run_bdr, tmp_path):
    done = run_bdr("accelerator", "--tiny", "--minutes=60", **CACHED)
    assert done.returncode == 0, done.stderr
    assert "JAX sees only a CPU" in done.stderr
    (file,) = tmp_path.iterdir()
    assert file.match("accelerator-report-*.json")
    text = file.read_text()
    written = json.loads(text)
    assert written["ok"]
    assert written["versions"]["jax"] == jax.__version__
    assert list(written["stages"]) == ["device", "parity", "bench", "train"]
    assert written["stages"]["device"]["result"]["platform"] == "cpu"
    assert written["stages"]["bench"]["result"]["results"][0]["steps_per_second"] > 0
    assert '"/' not in text


def test_stages_that_fail_are_written_down_and_the_status_is_1(run_bdr, tmp_path):
    done = run_bdr("accelerator", "--stage=parity", "--out=r.json", JAX_PLATFORMS="abacus")
    written = json.loads((tmp_path / "r.json").read_text())
    assert (done.returncode, written["ok"]) == (1, False)
    assert list(written["stages"]) == ["device", "parity"]
    assert "abacus" in " ".join(written["stages"]["parity"]["log"])
    assert "parity FAILED" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "kept.json"], "this file exists"),
        (["--out", "nowhere/r.json"], "does not exist"),
        (["--stage", "audit"], "choose from parity, bench, train"),
        (["--minutes", "nan"], "minutes: expected"),
    ],
)
def test_bad_input_is_refused_before_any_work(run_bdr, tmp_path, arguments, message):
    (tmp_path / "kept.json").write_text("mine")
    done = run_bdr("accelerator", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(("device", "sizes"), [("cpu", "cpu"), ("tpu", "accelerator")])
def test_the_device_sets_the_sizes_and_a_failure_loses_no_other_stage(device, sizes, monkeypatch):
    def stage(arguments, limit_seconds):
        return {"ok": "parity" not in arguments, "result": {"platform": device}}

    monkeypatch.setattr(report, "run_stage", stage)
    made = report.make_report(list(report.STAGES), 100)
    assert (made["ok"], made["sizes"]) == (False, sizes)
    assert [each["ok"] for each in made["stages"].values()] == [True, False, True, True]
    assert report.STAGES["bench"].options[sizes] in made["stages"]["bench"]["command"]


@pytest.mark.parametrize(
    ("code", "limit", "problem", "result"),
    [
        ('print(\'{"out": "here", "steps": 3}\')', 600, None, {"steps": 3}),
        ("print('{\"ok\": false}'); exit(1)", 600, "exited with status 1", {"ok": False}),
        ("import os; os.kill(os.getpid(), 9)", 600, "killed by signal 9", None),
        ("import signal; signal.pause()", 0, "stopped at its limit of 0 s", None),
        ("print('hello')", 600, "printed no result", None),
        ("print(7)", 600, "printed no result", None),
    ],
)
def test_how_a_stage_ends(code, limit, problem, result):
    outcome = run_stage(["-c", code], limit)
    assert (outcome["ok"], outcome["problem"], outcome["result"]) == (not problem, problem, result)


def test_a_stages_log_is_made_anonymous(monkeypatch):
    monkeypatch.setenv("BDR_SECRET", "open sesame")
    code = "import os; raise OSError(os.environ['BDR_SECRET'] + ' in ' + os.getcwd())"
    assert run_stage(["-c", code], 600)["log"][-1] == "OSError: [secret] in [path]"


def test_text_keeps_its_sense_and_loses_names_and_places(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(platform, "node", lambda: "engine.example.org")
    monkeypatch.setattr(Path, "home", lambda: Path("/home/Ada Lovelace"))
    said = {
        'File "/home/Ada Lovelace/bdr/env.py", line 3': 'File "[path]", line 3',
        "cannot open '/data/Grace Hopper/x' or /srv/y": "cannot open '[path]' or [path]",
        "ada@engine.example.org, ENGINE:7": "[name]@[name], [name]:7",
        "no route to 192.0.2.7 or https://u:p@example.org/x": "no route to [address] or [url]",
        "adam failed at 3/4 in JAX 0.10.2": "adam failed at 3/4 in JAX 0.10.2",
    }
    assert {text: redacted(text) for text in said} == said
