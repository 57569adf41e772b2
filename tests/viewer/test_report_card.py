"""`bdr report`, and its page in a browser."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

import bdr_jax
from bdr_jax import InputError
from bdr_jax.cli.main import app

NAME = "<img src=x onerror=alert(1)>.py:agent"
# It plays as `script` on `easy`, and fails on any other tier.
AGENT = """
import bdr_agents

def agent(config):
    assert config.num_components == 6, "</p><script>alert(2)</script>"
    return bdr_agents.script_agent()
"""
SMALL = ("--out", "card.html", "--tier", "easy", "-n", "64", "--against", "oracle")


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("bdr_jax.cli.scoring.report.use_compile_cache", lambda read_only: None)
    monkeypatch.setattr("jax.clear_caches", lambda: None)  # Other tests use what is compiled.
    Path(NAME.partition(":")[0]).write_text(AGENT)


def report(*arguments):
    return CliRunner().invoke(app, ["report", *arguments], catch_exceptions=False).stdout


@pytest.mark.slow
def test_a_card_has_the_sweeps_figures_and_episodes_that_play(tmp_path, visit):
    splits = ("--split", "test", "--split", "hidden")
    options = ("--agent", NAME, *SMALL, "--tier", "medium", "--against", "alarm", *splits)
    test, hidden, *refused = json.loads(report(*options, "--json"))["sections"]

    swept = bdr_jax.sweep(["script", "alarm"], "easy", episodes=64, regret=0, rows="rows.csv")
    with open("rows.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    ours, alarm = np.array([row["success"] == "True" for row in rows], float).reshape(2, -1)
    script = swept["results"][0]
    assert test["agent"]["failure_modes"] == script["failure_modes"]
    half = 1.96 * np.std(ours - alarm, ddof=1) / 8
    lead = np.mean(ours - alarm)
    assert test["leads"]["alarm"]["interval"] == pytest.approx([lead - half, lead + half], abs=1e-4)
    assert hidden["agent"]["secret_fingerprint"] == hidden["ladder"]["secret_fingerprint"]
    assert [(s["tier"], s["agent"]) for s in refused] == [("medium", None)] * 2

    page = visit(tmp_path / "card.html")
    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.locator(".warning")).to_contain_text(["was not sealed", "<script>alert(2)"])
    low, high = (100 * end for end in script["success_interval"])
    first = page.locator(".splits section").first
    expect(first.locator(".ours")).to_contain_text(f"{ours.mean():.1%}{low:.1f} to {high:.1f}")
    expect(first.locator(".theirs th")).to_have_text(["oracle (sees all)", "alarm"])
    lost = sorted(filter(None, script["failure_modes"].values()), reverse=True)
    expect(first.locator(".cause td:last-child")).to_have_text(list(map(str, lost)))

    is_cut_off = "tables => tables.some(table => table.scrollWidth > table.clientWidth)"
    assert not page.locator(".scrolls").evaluate_all(is_cut_off)

    won, lost = page.locator("summary").all_inner_texts()
    assert won.startswith("easy, test, episode")
    assert lost.startswith("easy, test, episode")
    assert ours[[int(title.split(", ")[2].split()[1]) for title in (won, lost)]].tolist() == [1, 0]
    viewer = page.frame_locator("iframe").first
    viewer.locator("#first").click()
    expect(viewer.locator("#slider")).to_have_value("0")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "a card is for one agent"),
        (("--agent", "script", "--agent-command", "true"), "a card is for one agent"),
        (("--agent", "llm"), "with bdr sweep"),
        (("--agent", "scrpit"), "unknown agent"),
        (("--agent", "script", "--tier", "hrad"), "unknown tier"),
        (("--agent", "script", "--split", "test", "--split", "tset"), "unknown split"),
        (("--agent", "script", "--against", NAME), "against: expected"),
        (("--agent", "script", "--out", "card.txt"), "must end in .html"),
        (("--agent", "script", "--out", "old.html"), "this file exists"),
    ],
)
def test_bad_input_is_refused_before_any_episode(monkeypatch, arguments, cause):
    monkeypatch.setattr("bdr_jax.evaluation.scoring.Scorer.play", pytest.fail)
    Path("old.html").write_text("kept")
    with pytest.raises(InputError, match=cause):
        report(*SMALL, *arguments)
    assert [path.read_text() for path in Path().glob("*.html")] == ["kept"]
