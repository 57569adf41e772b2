"""No slip and no kill may destroy a result or an input, or leave a hidden half lying about."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import bdr_jax
from bdr_jax import InputError, LanguageModel
from bdr_jax.cli.main import app
from bdr_jax.outputs import atomic_file, partial_name, write_text
from bdr_jax.scenarios.secret import load_secret, secret_path
from runs import contents
from scenario_samples import shop, write

RELEASE = Path(__file__).parent / "data" / "release_0_1"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sweep(agent="random", tier="easy", **options):
    return bdr_jax.sweep(agent, tier, episodes=1, regret=0, overwrite=True, **options)


def model(journal):
    return LanguageModel("mock", "http://127.0.0.1/v1", journal=journal)  # It is never asked.


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sweep(split="hidden", secret_file="mine", trajectories="mine"), "the secret"),
        (lambda: sweep(split="hidden", secret_file="link", trajectories="mine"), "the secret"),
        (lambda: sweep(trajectories=secret_path()), "the secret"),
        (lambda: sweep(model("mine"), split="hidden", secret_file="./mine"), "the secret"),
        (lambda: sweep(tier="file.json", trajectories="file.json"), "the tier's file"),
        (
            lambda: sweep(tier="file.json#a", trajectories=Path.cwd() / "file.json"),
            "the tier's file",
        ),
        (lambda: sweep("policy.npz", trajectories="policy.npz"), "the file of the agent"),
        (lambda: sweep(model("new.csv"), rows="new.csv"), "the file for the rows"),
        (lambda: sweep(rows="new.csv", trajectories="./new.csv"), "the file for the rows"),
    ],
)
def test_a_sweep_never_replaces_what_it_reads_or_writes(call, message, tmp_path):
    write(tmp_path, shop(scenario_id="a"), shop(scenario_id="b"))
    load_secret("mine"), load_secret()
    os.symlink("mine", "link")
    shutil.copy(RELEASE / "run" / "policy-seed0.npz", "policy.npz")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"this is {message}"):
        call()
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "command",
    ["play --tier file.json#a --save file.json", "scenarios export file.json#a --out file.json"],
)
def test_no_other_command_replaces_its_scenario_file(command, tmp_path):
    before = write(tmp_path, shop(scenario_id="a"), shop(scenario_id="b")).read_text()
    result = CliRunner().invoke(app, [*command.split(), "--overwrite"])
    assert "file.json: this is" in str(result.exception)
    assert Path("file.json").read_text() == before


@pytest.mark.parametrize(
    "call",
    [
        lambda path: bdr_jax.train("easy", out=path),
        lambda path: sweep(trajectories=path),
        lambda path: sweep(split="hidden", secret_file=path),
        lambda path: sweep(model(path)),
    ],
    ids=["run", "trajectories", "secret", "journal"],
)
@pytest.mark.parametrize(
    ("path", "message"),
    [("gs://bucket/run", "^gs://bucket/run: this is a URL"), ("~/run", "only a shell expands")],
)
def test_a_place_elsewhere_never_becomes_a_folder_here(call, path, message, tmp_path):
    with pytest.raises(InputError, match=message):
        call(path)
    assert list(tmp_path.iterdir()) == []


def test_a_killed_sweep_leaves_nothing_behind(tmp_path):
    script = (
        "import os, bdr_jax\n"
        "bdr_jax.sweep('random', 'easy', episodes=3, regret=0, rows='rows.csv',\n"
        "    trajectories='all.jsonl', on_progress=lambda share: os.kill(os.getpid(), 9))"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert list(tmp_path.iterdir()) == []


def test_a_file_appears_whole_and_clears_what_a_kill_left(tmp_path):
    path = tmp_path / ("r" * 255)
    (tmp_path / partial_name(path.name)).write_text("half")
    write_text(path, "first")
    with pytest.raises(ZeroDivisionError), atomic_file(path, overwrite=True) as file:
        file.write(b"second" * (1 // 0))
    assert contents(tmp_path) == {path: b"first"}
