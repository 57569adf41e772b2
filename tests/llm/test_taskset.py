"""The Verifiers taskset, through its own commands and against mock models on loopback."""

import asyncio
import functools
import tomllib
from collections import Counter
from pathlib import Path

import pytest
import verifiers.v1 as vf
from verifiers.v1.configs.cli.eval import EvalConfig

import bdr_jax
import verifiers_runs
from bdr_jax.core.tables import DEFAULT_SENSORS, TASK_ID
from bdr_jax.llm.verifiers.state import IncidentState
from bdr_jax.llm.verifiers.task import readers
from bdr_jax.llm.verifiers.tools import AFTER_THE_END
from bdr_jax.text.game import TextEpisode
from fleet_samples import scenario, systems
from mock_endpoint import Raw, latest, script_model, serving, stopped, tick_of
from verifiers_runs import evaluate, rollouts, validate

ROOT = Path(__file__).parents[2]
SECRET = "a secret that is long enough"

environment = functools.partial(verifiers_runs.environment, TASK_ID)


@pytest.mark.parametrize("mode", ["text", pytest.param("tools", marks=pytest.mark.slow)])
def test_vf_validate_runs_the_oracle(mode, tmp_path):
    options = ("--taskset.mode", mode, "--taskset.tier", "easy", "-n", "3")
    assert validate(TASK_ID, tmp_path, *options)["valid"] == 3


@pytest.mark.parametrize(
    ("mode", "role"), [("text", "user"), pytest.param("tools", "tool", marks=pytest.mark.full)]
)
@pytest.mark.slow
def test_vf_eval_saves_scored_traces_that_keep_the_secret(mode, role, tmp_path, monkeypatch):
    monkeypatch.setenv("BDR_SECRET", SECRET)
    with serving(script_model) as server:
        done, traces = evaluate(
            *(TASK_ID, tmp_path, server.url, "-n", "3"),
            *("--env.taskset.mode", mode, "--env.taskset.tier", "easy"),
            *("--env.taskset.split", "hidden"),
        )
    assert len(traces) == 3
    episodes = max(trace["task"]["data"]["episode"] for trace in traces) + 1
    file = tmp_path / "script.jsonl"
    bdr_jax.sweep("script", "easy", split="hidden", episodes=episodes, regret=0, trajectories=file)
    on_arrays = list(bdr_jax.read_trajectories(file))
    written = done.stdout + done.stderr
    written += "".join(path.read_text() for path in tmp_path.glob("out/**/*") if path.is_file())
    for trace in traces:
        expected = on_arrays[trace["task"]["data"]["episode"]]
        assert trace["ok"]
        assert trace["rewards"]["verdict"]["score"] == expected.verdict["success"]
        assert trace["info"]["report"] == expected.report
        assert trace["metrics"]["total_cost"] == expected.report["total_cost"]
        assert trace["metrics"]["grounding"] == 1
        assert trace["metrics"]["progress_rate"] >= expected.verdict["success"]
        told = [node["message"] for node in trace["nodes"] if node["message"]["role"] == role]
        assert told[-1]["content"].startswith("Observation: tick")
        assert all(str(word) not in written for word in expected.scenario.hidden.chance.tolist())
    assert any(trace["rewards"]["verdict"]["score"] for trace in traces)
    assert all(word not in written for word in (SECRET, "fault_site"))
    offered = {tool["function"]["name"] for r in server.requests for tool in r.get("tools", [])}
    assert offered == ({verb.label for verb in DEFAULT_SENSORS.verbs} if mode == "tools" else set())


@pytest.mark.full
@pytest.mark.parametrize("mode", ["text", "tools"])
def test_32_interleaved_rollouts_give_the_sequential_transcripts(mode):
    env = environment(mode=mode, tier="easy", size=32)
    sequential, interleaved = (
        [
            (trace.reward, trace.state.actions, [node.message for node in trace.nodes])
            for trace in rollouts(env, script_model, at_once=at_once)
        ]
        for at_once in (False, True)
    )
    assert interleaved == sequential
    assert sum(reward for reward, _, _ in sequential) > 16


def test_bad_calls_cost_ticks_and_tools_refuse_after_the_end():
    def clumsy(request):
        calls = [("reboot", {}), ("probe_state", "{not json"), ("probe_state", {"service": "x"})]
        if tick_of(request) == 0:
            return [*calls, ("probe_state", {})]
        return "Hmm." if tick_of(request) == 4 else [("final_verify", {}), ("wait", {})]

    def cut_off(request):
        return Raw(400) if tick_of(request) == 2 else [("wait", {})]

    ended, failed = rollouts(environment(mode="tools", tier="nginx_crash"), clumsy, cut_off)
    assert ended.ok
    assert ended.state.actions[:-1] == [-1] * 5
    assert (ended.metrics["invalid_actions"], ended.metrics["grounding"]) == (5, 1 / 6)
    assert (failed.ok, len(failed.state.actions)) == (False, 2)

    [toolset] = type(environment().taskset).toolsets(environment(mode="tools").config.taskset)
    toolset._inert_state = ended.state
    assert toolset.act("wait") == AFTER_THE_END
    assert len(ended.state.actions) == 6


def test_nonsense_ends_at_the_deadline_and_a_turn_limit_holds():
    def nonsense(request):
        return "x" * 2**20 if "tick 63 " in latest(request) else ""

    [trace] = rollouts(environment(tier="nginx_crash"), nonsense)
    assert (trace.ok, trace.reward, trace.metrics["invalid_actions"]) == (True, 0, 64)
    [trace] = rollouts(environment({"max_turns": 3}, tier="nginx_crash"), script_model)
    assert (trace.ok, trace.reward, len(trace.state.actions)) == (True, 0, 3)


def test_a_stopped_reply_is_counted_and_never_played():
    def model(request):
        return stopped(
            "Action: final_verify", ["length", "content_filter", "stop"][tick_of(request)]
        )

    [trace] = rollouts(environment(tier="nginx_crash"), model)
    assert trace.state.actions[:-1] == [-1, -1]
    assert (trace.metrics["cut_replies"], trace.metrics["filtered_replies"]) == (1, 1)


@pytest.mark.parametrize("notebook", [None, 64])
def test_the_briefing_is_in_the_system_prompt_unless_the_user_replaces_that(notebook, tmp_path):
    def model(request):
        roles.append(
            [each["role"] for each in request["messages"] if "Branches:" in each["content"]]
        )
        return "final_verify" if tick_of(request) else "wait"

    roles, own = [], tmp_path / "prompt.txt"
    own.write_text("Mend it.")
    for prompt in (None, own):
        rollouts(environment(tier="nginx_crash", notebook=notebook, system_prompt=prompt), model)
    assert roles == [["system"], ["system"], ["user"], ["user"]]


def test_validate_fails_where_the_oracle_cannot_win():
    [task] = environment(tier="nginx_crash").taskset
    episode = task._new_episode()
    terms = episode.scenario.public.terms
    public = episode.scenario.public.replace(terms=terms.replace(budget=terms.budget * 0 + 1))
    poor = type(episode)(episode.stored, episode.scenario.replace(public=public))
    task._new_episode = lambda: poor
    assert asyncio.run(task.validate(None)) is False


def test_a_hidden_task_needs_the_same_secret(monkeypatch):
    [task] = environment(tier="easy", split="hidden", size=1).taskset
    readers.cache_clear()
    monkeypatch.setenv("BDR_SECRET", SECRET)
    with pytest.raises(bdr_jax.InputError, match="another secret"):
        asyncio.run(task.validate(None))


def test_the_defaults_are_as_declared_balanced_and_give_no_shell():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["verifiers"]["eval"]
    config = EvalConfig(env={"taskset": {"id": TASK_ID}})
    env = vf.load_environment(config.env)
    tasks = list(env.taskset)
    assert declared == {"num_examples": len(tasks), "rollouts_per_example": config.num_rollouts}
    assert list(Counter(task.data.family for task in tasks).values()) == [10, 10, 10]
    assert len({task.data.episode for task in tasks}) == 30
    assert config.env.agent.runtime.type == "subprocess"
    assert not vf.load_harness(config.env.agent_harnesses()["agent"]).EXECUTES_CODE


def test_the_training_example_names_real_options():
    example = tomllib.loads((ROOT / "examples" / "prime_rl.toml").read_text())
    assert {"trainer", "inference"} <= example.keys()  # Prime-RL's parser needs them.
    tables = [example["orchestrator"][use]["source"][0]["env"] for use in ("train", "eval")]
    assert [vf.resolve_env_config(t).taskset.split for t in tables] == ["train", "validation"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tier": "nope"}, "unknown tier"), ({"tier": "disk_full", "split": "hidden"}, "draws new")],
)
def test_a_bad_option_is_refused_with_the_config(options, message):
    with pytest.raises(ValueError, match=message):
        vf.resolve_env_config({"taskset": {"id": TASK_ID, **options}})


@pytest.mark.parametrize("name", ["wide", "padded"])
def test_a_rollout_s_state_carries_a_wide_or_padded_episode(name):
    state, episode = IncidentState(), TextEpisode.of(systems()[name], scenario(name))
    state.start(episode)
    state = IncidentState.model_validate_json(state.model_dump_json())
    episode.play(episode.read("inspect_system"))
    assert state.play("inspect_system") == episode.observation(cue="")
