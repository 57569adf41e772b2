import json
import os
import subprocess
import sys

import pytest

import bdr_jax

AGENT = """
from bdr_agents import Agent

def act(memory, observation, mask, key):
    print("thinking")
    return memory, len(mask) - 1

quitter = Agent(act, jittable=False)
"""
# It plays only once the test has read the row before its own.
WAITING_AGENT = """
import select, sys
from bdr_agents import Agent

def act(memory, observation, mask, key):
    print("thinking")
    assert select.select([sys.stdin], [], [], 60)[0]
    return memory, len(mask) - 1

agent = Agent(act, jittable=False)
"""
QUICK = ("-n", "40", "--regret", "0")


def test_json_is_alone_on_stdout_even_if_the_agent_prints(run_bdr, tmp_path):
    (tmp_path / "mine.py").write_text(AGENT)
    done = run_bdr("sweep", "--agent", "mine:quitter", "--split", "hidden", *QUICK, "--json")
    result = json.loads(done.stdout)
    assert (result["episodes"], result["success_rate"], result["mean_steps"]) == (40, 0, 1)
    assert "Created a new secret" in done.stderr
    secret = (tmp_path / "config" / "bdr_jax" / "secret").read_text().strip()
    assert secret not in done.stdout + done.stderr


def test_a_sweep_prints_tables_and_its_trajectories_verify(run_bdr):
    done = run_bdr(
        "sweep", "--agent", "alarm", "--agent", "oracle", *QUICK, "--trajectories", "t.jsonl"
    )
    assert "oracle 100.0% 91.2 to 100.0" in " ".join(done.stdout.split())
    assert "The Verifier checked and agreed with 80 episodes" in done.stdout
    assert run_bdr("verify", "t.jsonl").returncode == 0


@pytest.mark.slow
def test_a_row_comes_through_a_pipe_before_the_next_agent_has_played(tmp_path):
    (tmp_path / "mine.py").write_text(WAITING_AGENT)
    agents = ("--agent", "oracle", "--agent", "mine:agent")
    with subprocess.Popen(
        [sys.executable, "-m", "bdr_jax.cli", "sweep", *agents, *QUICK, "--vary", "noise=0.25,1"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONUNBUFFERED": ""},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as sweep:
        early = [sweep.stdout.readline() for _ in range(6)]
        sweep.stdin.close()
        late = sweep.stdout.readlines()
    assert sweep.returncode == 0
    table = early[2:] + late[:2]
    assert [line.split()[:3] for line in table[2:]] == [
        ["oracle", "0.25", "100.0%"],
        ["oracle", "1.0", "100.0%"],
        ["mine:agent", "0.25", "0.0%"],
        ["mine:agent", "1.0", "0.0%"],
    ]
    assert len(set(map(len, table))) == 1
    assert "thinking\n" not in late


@pytest.mark.slow
def test_several_devices_give_the_same_result_as_one(run_bdr):
    arguments = ("sweep", "--agent", "random", "--split", "shifted", *QUICK, "--json")
    sharded = json.loads(run_bdr(*arguments, JAX_NUM_CPU_DEVICES="2").stdout)
    single = bdr_jax.sweep("random", split="shifted", episodes=40, regret=0)
    assert sharded["failure_modes"] == single["failure_modes"]
    assert sharded["mean_cost"] == single["mean_cost"] > 0


@pytest.mark.full
def test_bench_measures_the_game_beside_its_rivals(run_bdr):
    parts = [f"--part={part}" for part in ("rivals", "sources", "oracle", "limits", "adapters")]
    sizes = ("--num-envs", "8", "--steps", "32", "--repeats", "1")
    result = json.loads(run_bdr("bench", "--tier", "easy", *sizes, *parts, "--json").stdout)
    rows = {each["name"]: each for each in result["results"]}
    ours, breakout = rows["make_batched"], rows["gymnax Breakout-MinAtar"]
    assert (len(rows), result["skipped"]) == (15, [])
    assert breakout["ratio"] == pytest.approx(
        breakout["steps_per_second"] / ours["steps_per_second"]
    )
    assert rows["writing the output alone"]["output_bytes"] == ours["output_bytes"]
    assert rows["make_batched, packed"]["output_bytes"] < ours["output_bytes"] / 2


def test_audit_exits_with_1_when_a_bound_breaks(run_bdr, tmp_path):
    # With one system and one fault to draw, the splits cannot help meeting.
    fixed = {"cost": [4, 4], "risk": [0, 0]}
    config = bdr_jax.Config()
    changes = {
        "tolerance_hint": [5, 5],
        "tolerance_noise": 0,
        "extra_edge_chance": 0,
        "branches": {branch.name: fixed for branch in config.branches},
        "strategies": {strategy.name: fixed for strategy in config.strategies},
    }
    (tmp_path / "dull.json").write_text(
        json.dumps({"version": 1, "tier": "hard", "config": changes})
    )
    done = run_bdr("audit", "--tier", "dull.json", "-n", "256", "--check", "overlap")
    assert done.returncode == 1
    assert "BROKEN" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sweep", "--tier", "nightmare"), "tier: unknown tier 'nightmare'"),
        (("sweep", "--vary", "budget=a,b"), "vary: expected numbers"),
        (("sweep", "--verify", "some"), "verify: expected a number"),
        (("parity", "--steps", "0"), "steps: expected a whole number"),
        (("bench", "--part", "rival"), "part: unknown part 'rival'"),
        (("bench", "--num-envs", "-4"), "num_envs: expected a whole number"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(run_bdr, arguments, message):
    done = run_bdr(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"error: {message}")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import bdr_jax.cli.main", ["jax"]),
        (
            "import bdr_jax; bdr_jax.make(); bdr_jax.sweep; bdr_jax.audit",
            ["gymnax", "gymnasium", "pydantic"],
        ),
    ],
)
def test_heavy_packages_load_only_when_needed(code, unwanted):
    probe = f"{code}; import sys; print([name for name in {unwanted} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "[]\n"
