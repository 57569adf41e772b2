"""`bdr scenarios import`."""

import json
import sys

import pytest

import bdr_jax
from bdr_jax.cli.main import main
from import_samples import PASSWORD, SAMPLES, calls, saved

COMPOSE = SAMPLES / "compose.yaml"


@pytest.fixture
def run_import(monkeypatch, capsys, tmp_path):
    """Gives the exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bdr", "scenarios", "import", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return (stopped.value.code, *capsys.readouterr())

    return run


@pytest.mark.parametrize("name", ["system.json", "system.yaml"])
def test_it_writes_a_file_that_plays_and_says_what_comes_next(name, run_import, tmp_path):
    code, out, err = run_import(COMPOSE, "--out", name, "--infer-edges")
    assert (code, err) == (0, "")
    assert "5 components and 4 edges\n" in out
    assert out.endswith(f"  bdr sweep --tier {name} -n 1000\n  bdr train --tier {name} --out run\n")
    assert PASSWORD not in out + (tmp_path / name).read_text()
    assert sorted(bdr_jax.make(name).component_names) == ["api", "cache", "db", "web", "worker"]


def test_json_gives_the_counts_and_without_out_nothing_is_written(run_import, tmp_path):
    traces = saved(tmp_path, "calls.json", calls("worker>cache"))
    code, out, _ = run_import(COMPOSE, traces, "--json")
    result = json.loads(out)
    counts = [result[field] for field in ("components", "edges", "undocumented_edges", "out")]
    assert (code, counts, len(result["read"])) == (0, [5, 5, 1, None], 2)
    assert list(tmp_path.iterdir()) == [traces]


def test_an_existing_file_needs_overwrite(run_import, tmp_path):
    kept = saved(tmp_path, "system.json", "mine")
    code, _, err = run_import(COMPOSE, "--out", kept)
    assert (code, kept.read_text(), "--overwrite" in err) == (2, "mine", True)
    assert run_import(COMPOSE, "--out", kept, "--overwrite", "--tier", "easy")[0] == 0
    assert json.loads(kept.read_text())["scenarios"][0]["tier"] == "easy"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--root", "web", "--depth", "1"], "2 components and 1 edge, which is too small"),
        (["--format", "dot"], "not valid DOT"),
        (["--tier", "extreme"], "unknown tier"),
    ],
)
def test_a_refusal_writes_nothing(options, message, run_import, tmp_path):
    code, out, err = run_import(COMPOSE, "--out", "system.json", *options)
    assert (code, out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in err


def test_text_from_a_file_stays_text(run_import, tmp_path):
    services = {name: {"depends_on": ["[bold]\x1b[2J"]} for name in "abcd"}
    code, out, err = run_import(saved(tmp_path, "compose.json", {"services": services}))
    assert (code, err.startswith("warning: the graph is too thin")) == (0, True)
    assert r"a -> [bold]\x1b[2J" in out
