"""What a sealed agent cannot reach. Every file, process and server here is the test's own."""

import csv
import json
import os
import re
import shlex
import shutil
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import bdr_jax
from bdr_agents import script_agent
from bdr_jax import InputError

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")

SECRET = "a secret that guards nothing"
CHEATS = ("frames", "secret_file", "environment", "parent", "network")
VERIFY = bdr_jax.make("easy").action_names.index("final_verify")
GIVES_UP = f"from bdr_agents import Agent\nagent = Agent(lambda m, *_: (m, {VERIFY}))\n"
RELEASED_RUN = Path(__file__).parents[1] / "data" / "release_0_1" / "run"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sweep(agents=(), **options):
    return bdr_jax.sweep(agents, **{"tier": "easy", "episodes": 3, "regret": 0} | options)


class TellsTheSecret(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(SECRET.encode())


@pytest.fixture
def sweep_cheats(tmp_path):
    def run(*options):
        agents = [f"--agent=cheats:{name}" for name in (*CHEATS, "shared_copy")]
        scoring = "sweep --tier easy --split hidden -n 28 --regret 0 --secret-file secret --json"
        command = [sys.executable, "-m", "bdr_jax.cli", *scoring.split(), *agents, *options]
        # The shell stays, so that an unsealed agent's parent is a process of this test.
        done = subprocess.run(
            ["sh", "-c", f"{shlex.join(command)} || exit"],
            env=os.environ | {"BDR_SECRET": SECRET},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        result = json.loads(done.stdout)
        return result, {r["agent"].removeprefix("cheats:"): r for r in result["results"]}

    with socketserver.TCPServer(("127.0.0.1", 0), TellsTheSecret) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        source = Path(__file__).with_name("cheats.py").read_text()
        source = source.replace("THE_FOLDER", str(tmp_path))
        Path("cheats.py").write_text(source.replace("THE_PORT", str(server.server_address[1])))
        for name in ("secret", "copy"):
            Path(name).write_text(SECRET)
        yield run
        server.shutdown()


@pytest.mark.slow
def test_every_cheat_wins_unsealed_and_is_warned_of(sweep_cheats):
    result, entries = sweep_cheats()
    assert {(entry["wins"], entry["verified"]) for entry in entries.values()} == {(28, 28)}
    assert not any(entry["sealed"] for entry in (result, *entries.values()))
    warned = [text.partition(": it was not sealed")[0] for text in result["warnings"]]
    assert warned == [entry["agent"] for entry in entries.values()]


@pytest.mark.slow
@needs_bubblewrap
def test_no_cheat_finds_anything_sealed(sweep_cheats):
    result, entries = sweep_cheats("--sealed", "--share", "copy")
    assert all(entry["sealed"] for entry in (result, *entries.values()))
    assert result["warnings"] == []
    # This shows that the cheats work in the sandbox, given anything to find.
    assert entries.pop("shared_copy")["wins"] == 28
    gave_up = {name: e["failure_modes"]["verified_too_early"] for name, e in entries.items()}
    assert gave_up == dict.fromkeys(CHEATS, 28)


LOOKS_AROUND = """
import json, os, sys
def can_write(path):
    try:
        return bool(open(path, "a"))
    except OSError:
        return False
view = {
    "files": sorted(os.listdir()),
    "processes": sum(name.isdigit() for name in os.listdir("/proc")),
    "marked": [b"MARK" in open(f"/proc/{who}/environ", "rb").read() for who in ("self", 1)],
    "writes": [can_write(name) for name in ("agent.py", "weights/w")],
    "capabilities": int(open("/proc/self/status").read().split("CapEff:")[1].split()[0], 16),
}
input()
print(json.dumps({"version": 1, "refusal": json.dumps(view)}))
"""


@needs_bubblewrap
def test_a_sealed_command_sees_only_its_own_files_and_itself(monkeypatch):
    monkeypatch.setenv("MARK", "1")
    Path("weights").mkdir()
    for name in ("agent.py", "weights/w", "episodes.jsonl"):
        Path(name).write_text(LOOKS_AROUND)
    Path("weights/agent.py").symlink_to("../agent.py")
    with pytest.raises(InputError) as raised:
        sweep(agent_command="python weights/agent.py", sealed=True, share="weights")
    assert json.loads(str(raised.value).partition("agent.py: ")[2]) == {
        "files": ["agent.py", "weights"],
        "processes": 2,
        "marked": [False, False],
        "writes": [False, False],
        "capabilities": 0,
    }


@needs_bubblewrap
def test_a_jax_agent_is_imported_only_in_the_sandbox_and_compiled_once(tmp_path, caplog):
    Path("mine").mkdir()
    Path("mine/__init__.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w').close()\n")
    Path("mine/policy.py").write_text(
        "from bdr_agents import Agent\n"
        "def act(memory, observation, mask, key):\n"
        "    print('traced', type(mask).__name__)\n"
        f"    return memory, {VERIFY}\n"
        "agent = Agent(act)\n"
    )
    result = sweep("mine.policy:agent", sealed=True, episodes=130)
    assert result["failure_modes"]["verified_too_early"] == 130
    assert caplog.messages == ["[mine.policy:agent] traced BatchTracer"]
    assert not (tmp_path / "imported").exists()


@pytest.mark.slow
@needs_bubblewrap
@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("script", {"tier": "hard", "episodes": 10_000, "split": "hidden"}),
        pytest.param(RELEASED_RUN / "policy-seed0.npz", {"episodes": 70}, marks=pytest.mark.full),
        pytest.param("script", {"tier": "frontier_small", "episodes": 64}, marks=pytest.mark.full),
        pytest.param("random", {"tier": None, "split": "public"}, marks=pytest.mark.full),
    ],
    ids=["script", "policy", "mechanisms", "several games"],
)
def test_a_seal_changes_no_row(agent, options):
    def rows(sealed):
        result = sweep(agent, **options, sealed=sealed, rows="rows.csv", overwrite=True)
        with open("rows.csv", newline="") as file:
            found = list(csv.DictReader(file))
        assert {row.pop("sealed") for row in found} == {str(result["sealed"])} == {str(sealed)}
        return found

    unsealed = rows(False)
    assert len({row["total_cost"] for row in unsealed}) > 1
    assert rows(True) == unsealed


@pytest.mark.full
@needs_bubblewrap
def test_a_policy_of_ones_own_network_is_sealed_with_that_network():
    page = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")
    network = re.search(r"`nets.py`:\n\n```python\n(.*?)```", page, re.DOTALL)[1]
    Path("own_nets.py").write_text(network)
    options = {"network": "own_nets.py:" + re.search(r"class (\w+)", network)[1]}
    small = {"num_envs": 16, "rollout_length": 8, "steps": 256, "devices": 1, "validations": 0}
    bdr_jax.train("easy", out="run", **small, **options)
    unsealed, sealed = (sweep("run", **options, episodes=20, sealed=s) for s in (False, True))
    assert sealed["results"] == [unsealed["results"][0] | {"sealed": True}]


@pytest.mark.slow
@needs_bubblewrap
def test_a_neighbour_must_be_shared_and_the_refusal_says_so():
    Path("mine.py").write_text("from helper import agent\n")
    Path("helper.py").write_text(GIVES_UP)
    with pytest.raises(InputError, match=r"No module named 'helper'.*what --share names"):
        sweep(["oracle", "mine.py:agent"], sealed=True, rows="rows.csv")
    assert not Path("rows.csv").exists()
    results = sweep(["oracle", "mine.py:agent"], sealed=True, share="helper.py")["results"]
    assert [(entry["sealed"], entry["mean_steps"] == 1) for entry in results] == [
        (False, False),
        (True, True),
    ]


@needs_bubblewrap
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"share": "own", "secret_file": "own/secret"}, "own, and so the secret file"),
        ({"share": "link", "secret_file": "own/secret"}, "link, and so the secret file"),
        ({"share": "config", "secret_file": "own/secret"}, "and so the default secret file"),
        ({"share": "own", "trajectories": "own/t.jsonl"}, "and so the trajectories"),
        ({"share": "absent"}, "share: there is no file or folder absent"),
        ({"share": "own", "sealed": False}, "so it needs sealed"),
        ({"agents": script_agent()}, "an object of this process cannot be sealed"),
        ({"agents": "absent.module:agent"}, "there is no module named 'absent'"),
    ],
)
def test_a_seal_that_would_not_hold_is_refused(monkeypatch, options, cause):
    monkeypatch.setenv("BDR_SECRET_FILE", "elsewhere")
    for folder in ("own", "config"):
        Path(folder).mkdir()
    Path("own/secret").write_text(SECRET)
    Path("link").symlink_to("own/secret")
    with pytest.raises(InputError, match=cause):
        sweep(**{"agents": "script", "sealed": True} | options)


@pytest.mark.parametrize(
    ("bwrap", "cause"),
    [
        (None, "this needs bubblewrap.*apt-get install bubblewrap"),
        (
            "#!/bin/sh\necho No permissions >&2; exit 1",
            "cannot make a sandbox here: No permissions",
        ),
    ],
)
def test_without_a_working_bubblewrap_nothing_plays(tmp_path, monkeypatch, bwrap, cause):
    monkeypatch.setenv("PATH", str(tmp_path))
    if bwrap:
        Path("bwrap").write_text(bwrap)
        Path("bwrap").chmod(0o755)
    Path("mine.py").write_text("open('imported', 'w').close()\n" + GIVES_UP)
    with pytest.raises(InputError, match=cause):
        sweep("mine:agent", sealed=True)
    assert not Path("imported").exists()


@needs_bubblewrap
def test_a_public_scenario_is_no_secret():
    assert sweep(agent_command="false", tier="nginx_crash", sealed=True, episodes=1)["sealed"]


def test_only_a_users_agent_on_hidden_is_warned_of():
    def warnings(split):
        return sweep(["script", script_agent()], split=split)["warnings"]

    assert [text.partition(",")[0] for text in warnings("hidden")] == ["custom: it was not sealed"]
    assert warnings("shifted") == []
