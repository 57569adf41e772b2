"""An agent behind the protocol loses its own episodes when it fails, and nothing else is lost."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax import InputError, plots
from bdr_jax.evaluation.sealing import protocol, remote
from runs import finished, wait_until

ENV = bdr_jax.make("easy")
WAIT, VERIFY = map(ENV.action_names.index, ("wait", "final_verify"))
EXAMPLE = Path(__file__).parents[2] / "examples" / "command_agent.py"
# It gives up its first episode at once, and the others at tick 3.
AGENT = f"""
import json, os, signal, sys, time
for line in sys.stdin.buffer:
    message = json.loads(line)
    if message["type"] == "game":
        answer = {{"version": 1}}
        tick = first = None
    else:
        data = sys.stdin.buffer.read(message["bytes"])
        tick, count = message["tick"], message["episodes"]
        key = count * (1 + {ENV.num_actions})
        first = int.from_bytes(data[key + 4 : key + 8], "little")
        answer = [{VERIFY}] + [{VERIFY} if tick == 3 else {WAIT}] * (count - 1)
    text = json.dumps(answer)
    exec(sys.argv[1])
    print(text, flush=True)
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("agent.py").write_text(AGENT)


def command(code="pass"):
    return shlex.join([sys.executable, "-S", "agent.py", code])


def sweep(commands, agents=(), **options):
    options = {"episodes": 70, "regret": 0, "verify": "all"} | options
    return bdr_jax.sweep(agents, "easy", agent_command=commands, **options)


def losses(entry):
    return {mode: count for mode, count in entry["failure_modes"].items() if count}


def test_the_example_plays_only_valid_actions():
    result = sweep(shlex.join([sys.executable, str(EXAMPLE)]))
    assert (result["invalid_action_rate"], result["warnings"]) == (0, [])
    assert result["mean_cost"] > 20
    assert not result["sealed"]


@pytest.mark.parametrize(
    ("fault", "mode", "cause"),
    [
        ("time.sleep(600)", "agent_hung", "no answer came in 3 s"),
        (
            "sys.exit('out of\\x1b[2J luck')",
            "agent_crashed",
            r"status 1, after 'out of\x1b[2J luck'",
        ),
        ("os.kill(os.getpid(), 9)", "agent_crashed", "exited with status -9"),
        ("text = 'hello'", "agent_sent_junk", "expected a list of 64 integers, got 'hello'"),
        ("text = json.dumps(answer[1:])", "agent_sent_junk", "expected a list of 64"),
        ("text = json.dumps([True] * 64)", "agent_sent_junk", "got '[true, true"),
        ("text = json.dumps([1.0] * 64)", "agent_sent_junk", "got '[1.0, 1.0"),
        ("text = '[' * 60_000", "agent_sent_junk", "got '[[[["),
        ("os.write(1, b'\\x80\\x04\\xff\\n')", "agent_sent_junk", "expected a list"),
        (
            "[os.write(1, b' ' * 4096) for _ in iter(int, 1)]",
            "agent_sent_junk",
            "over 67,584 bytes",
        ),
    ],
)
def test_a_fault_forfeits_the_unfinished_episodes_of_one_batch(fault, mode, cause):
    faulty = command(f"if (first, tick) == (0, 2): {fault}")
    files = {"rows": "rows.csv", "trajectories": "episodes.jsonl"} if "hello" in fault else {}
    result = sweep(faulty, "oracle", agent_timeout=3 if mode == "agent_hung" else 60, **files)
    oracle, entry = result["results"]
    assert (oracle["wins"], oracle["first_fault"]) == (70, None)
    assert losses(entry) == {"verified_too_early": 1 + 6, mode: 63}
    assert (entry["episodes"], entry["verified"]) == (70, 70)
    [warning] = result["warnings"]
    assert f"it forfeited episodes (63 as {mode})" in warning
    assert cause in warning
    if files:
        with open("rows.csv", newline="") as file:
            rows = list(csv.DictReader(file))[70:]
        assert [row["failure_mode"] == mode for row in rows] == [0] + [1] * 63 + [0] * 6
        stored = list(bdr_jax.read_trajectories("episodes.jsonl"))[70:]
        assert [len(episode.actions) for episode in stored] == [1] + [2] * 63 + [1] + [4] * 5
        frame = plots.results_frame(result)
        assert frame[mode].tolist() == [0, 63]
        assert plots.failure_modes(frame).get_legend().get_texts()[-1].get_text() == "forfeited"


def test_an_agent_that_never_answers_is_soon_given_up(monkeypatch):
    starts, start = [], remote.AgentProcess
    monkeypatch.setattr(remote, "AgentProcess", lambda *given: starts.append(1) or start(*given))
    result = sweep("sleep 600", episodes=400, agent_timeout=0.1, verify=0)
    assert (losses(result), len(starts)) == ({"agent_hung": 400}, remote.MOST_SILENCES)


def test_an_agent_that_does_not_read_cannot_block_the_sweep():
    deaf = shlex.join(["sh", "-c", """echo '{"version": 1}'; sleep 600"""])
    process = remote.AgentProcess(remote.Launch(shlex.split(deaf), {}), print)
    try:
        with pytest.raises(protocol.Forfeit, match="no answer came"):
            process.ask(bytes(2**22), 100, seconds=0.2)
    finally:
        process.stop(gently=False)


def test_an_action_out_of_range_only_loses_its_tick():
    result = sweep(command("if tick == 1: text = json.dumps([-5, 2**32 + 1, 10**30, 999] * 16)"))
    assert losses(result) == {"verified_too_early": 70}
    assert result["invalid_action_rate"] == 68 / (2 + 68 * 4)


def test_what_it_prints_is_passed_on_as_text_and_within_a_limit(caplog):
    sweep(command("os.write(2, b'\\x1b[2J' * 1000 + b'\\n' + b'more\\n' * 500)"), episodes=1)
    assert len(caplog.messages) == remote.MOST_LINES + 1
    assert caplog.messages[0].endswith(r"\x1b[2J" * (protocol.LONGEST_TEXT // 4))
    assert caplog.messages[-1].endswith("is left out)")


def test_no_process_meets_the_same_faults_twice_or_is_given_the_secret(monkeypatch):
    monkeypatch.setenv("BDR_SECRET", "a secret that guards nothing")
    note = (
        "if tick == 0: print(os.getpid(), first, 'BDR_SECRET' in os.environ, file=open('log', 'a'))"
    )
    result = sweep(command(note), split="hidden", vary="noise", values=[0, 1, 2])
    batches = [tuple(line.split()) for line in Path("log").read_text().splitlines()]
    assert len(set(batches)) == len(batches) == 6
    assert len({process for process, *_ in batches}) == 3
    assert {has_secret for *_, has_secret in batches} == {"False"}
    assert "it was not sealed" in result["warnings"][0]


@pytest.mark.parametrize(
    ("commands", "options", "cause"),
    [
        ("no-such-program --fast", {}, "no-such-program is not a program that can be run"),
        ("python 'agent.py", {}, "no closing quotation"),
        (" ", {}, "expected a command line"),
        ([command(), command()], {}, "is named twice"),
        ("./broken", {}, "it cannot start: No such file or directory; check its #! line"),
        (command(), {"agent_timeout": 0}, "agent_timeout: expected a number above 0"),
        (
            f"{command()} broken",
            {"rows": "agent.py", "overwrite": True},
            "this is the file of the agent",
        ),
        (command("text = '{\"version\": 2}'"), {}, "speaks version 2 of the agent protocol"),
        (
            command("text = json.dumps({'version': 1, 'refusal': 'too small'})"),
            {"agents": "oracle", "on_progress": pytest.fail},
            "too small$",
        ),
    ],
)
def test_bad_input_is_refused_before_anyone_plays(commands, options, cause):
    Path("broken").write_text("#!/no/such/interpreter\n")
    Path("broken").chmod(0o755)
    with pytest.raises(InputError, match=cause):
        sweep(commands, **options)


@pytest.mark.parametrize("tier", ["easy", "frontier"])
def test_an_observation_arrives_whole_and_a_filler_shows_no_scenario(tier):
    env, chance = bdr_jax.make(tier), np.random.default_rng(0)
    shapes = jax.eval_shape(lambda key: env.reset(env.generate(key))[1], jax.random.key(0))
    seen = jax.tree.map(lambda s: chance.integers(0, 99, (3, *s.shape)).astype(s.dtype), shapes)
    seen = seen.replace(terminated=np.zeros(3, bool), truncated=np.array([False, True, False]))
    keys = np.arange(6, dtype=np.uint32).reshape(3, 2)
    stream = io.BytesIO(protocol.step_message(5, protocol.shown(seen, keys, count=2)))
    arrays = protocol.read_arrays(json.loads(stream.readline()), stream)
    assert stream.read() == b""
    config = bdr_jax.Config().replace(**json.loads(protocol.game_message(env))["config"])
    received = protocol.timestep_of(arrays, config)
    sent = jax.tree.map(lambda a: a[[0, 1, 0]], (seen.observation, seen.action_mask, keys))
    given = (received.observation, received.action_mask, arrays["key"])
    chex.assert_trees_all_equal(given, sent, strict=True)
    assert (config, received.terminated.tolist()) == (env.config, [False, True, True])


@pytest.mark.slow
def test_the_command_scores_a_served_agent_and_prints_a_forfeit(run_bdr):
    served = shlex.join([sys.executable, "-m", "bdr_jax.cli", "serve", "script"])
    commands = ("--agent-command", served, "--agent-command", "false")
    done = run_bdr("sweep", "--tier=easy", "-n20", "--regret=0", "--agent=script", *commands)
    assert done.returncode == 0, done.stderr
    ours, theirs, failed = (line.split()[-7:] for line in done.stdout.splitlines()[4:7])
    assert ours == theirs != failed
    assert "crashed" in done.stdout
    assert "warning: false: it forfeited episodes (20 as agent_crashed)" in done.stderr


@pytest.mark.slow
def test_a_terminated_sweep_takes_its_busy_agent_along():
    busy = command("print(os.getpid(), file=open('pid', 'w')); time.sleep(600)")
    arguments = [
        sys.executable,
        "-m",
        "bdr_jax.cli",
        "sweep",
        "--tier=easy",
        "--agent-command",
        busy,
    ]
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: Path("pid").exists() and Path("pid").read_text(), process)
    process.terminate()
    finished(process, 130)
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
