"""Stores what a release promises, for `test_promises.py`: see `data/README.md`."""

import hashlib
import json
import re
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import bdr_jax
import interface
from mock_endpoint import script_model, serving
from runs import records, untimed

SWEEP = {"agents": "script", "tier": "easy", "episodes": 42, "regret": 0}
RUN = {"seeds": 2, "num_envs": 32, "rollout_length": 8, "width": 4, "component_width": 4}
TRAINING = {"devices": 1, "validations": 0}
UPDATES = 24  # The run is stopped after 16.


def parts(folder):
    return runpy.run_path(str(folder / "program.py"))["PARTS"]


def resumed(folder, scratch):
    """A finished copy of the stored run, and its lines of metrics without the clocks."""
    copy = shutil.copytree(folder / "run", scratch / "run")
    assert bdr_jax.train(out=copy, resume=True, **TRAINING)["finished"]
    return copy, untimed(copy)


def journalled(journal, resume):
    """A mock model's wins, and how many requests it got."""
    with serving(script_model) as server:
        model = bdr_jax.LanguageModel("mock", server.url, journal=journal, resume=resume)
        result = bdr_jax.sweep(model, "nginx_crash", regret=0)
    return result["wins"], len(server.requests)


def _store_journal(folder):
    with tempfile.TemporaryDirectory() as scratch:  # The sweep leaves a lock file beside it.
        assert journalled(Path(scratch) / "journal.jsonl", resume=False)[0] == 1
        shutil.copy(Path(scratch) / "journal.jsonl", folder)


def swept_with(journal, resume):
    """A sweep's results, and whether it added to its journal."""
    before = journal.read_bytes() if resume else b""
    result = bdr_jax.sweep(**SWEEP, journal=journal, resume=resume)
    return json.loads(json.dumps(result["results"])), journal.read_bytes() != before


def _store_sweep_journal(folder):
    with tempfile.TemporaryDirectory() as scratch:
        swept_with(Path(scratch) / "sweep.jsonl", resume=False)
        shutil.copy(Path(scratch) / "sweep.jsonl", folder)


def _store_run(folder):
    run = folder / "run"
    bdr_jax.train(
        "easy",
        out=run,
        steps=UPDATES * RUN["num_envs"] * RUN["rollout_length"],
        on_progress=lambda *_: signal.raise_signal(signal.SIGTERM),
        **RUN | TRAINING,
    )
    assert records(run)[-1]["update"] < UPDATES
    # The names of these files hold the machine's, and a resume writes them anew.
    shutil.rmtree(run / "tensorboard")
    (run / ".lock").unlink(missing_ok=True)
    # orbax notes the absolute path in files that nothing reads but the manifest's check.
    [checkpoint] = (run / "checkpoints").iterdir()
    manifest = checkpoint / "checkpoint.json"
    for note in checkpoint.rglob("commit_success.txt"):
        before = hashlib.sha256(note.read_bytes()).hexdigest()
        note.write_text(note.read_text().replace(f"{folder}/", ""))
        after = hashlib.sha256(note.read_bytes()).hexdigest()
        manifest.write_text(manifest.read_text().replace(before, after))

    with tempfile.TemporaryDirectory() as scratch:
        copy, metrics = resumed(folder, Path(scratch))
        (folder / "resumed").mkdir()
        _write(folder / "resumed" / "metrics.json", metrics)
        for policy in copy.glob("*.npz"):
            shutil.copy(policy, folder / "resumed")


def _store_files(folder):
    export = ["scenarios", "export", "online_store", "--out", folder / "exported.json"]
    subprocess.run([sys.executable, "-m", "bdr_jax.cli", *export], check=True)
    _write(folder / "results.json", bdr_jax.sweep(**SWEEP, rows=folder / "rows.csv"))
    bdr_jax.sweep(**SWEEP, rows=folder / "rows.parquet")
    bdr_jax.sweep(**SWEEP | {"episodes": 3}, trajectories=folder / "trajectories.jsonl")
    with_mechanisms = SWEEP | {"tier": "frontier_small", "episodes": 2}
    bdr_jax.sweep(**with_mechanisms, trajectories=folder / "mechanisms.jsonl")


def _store_interface(folder):
    """Leaves out the members that the manual does not name, since those are internal."""
    manual = " ".join(page.read_text() for page in Path("docs").glob("*.md"))
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", manual))))
    public = {}
    for path, about in interface.names().items():
        owner, _, name = path.rpartition(".")
        is_opaque = owner.endswith("State") and name != "time"
        if owner in interface.MODULES or (name.lower() in quoted and not is_opaque):
            public[path] = about
    lines = [
        f"{json.dumps(k)}: {json.dumps(v)}" for k, v in (public | interface.commands()).items()
    ]
    (folder / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _write(path, data):
    path.write_text(json.dumps(data, indent=1) + "\n")


def store(folder):
    _store_interface(folder)
    _store_files(folder)
    _store_journal(folder)
    _store_sweep_journal(folder)
    _store_run(folder)
    _write(folder / "output.json", {name: part() for name, part in parts(folder).items()})


if __name__ == "__main__":
    store(Path(sys.argv[1]).resolve())
