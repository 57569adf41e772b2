"""What holds for all three companions, as Verifiers tasksets and against mock models."""

import asyncio
import hashlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
import verifiers.v1 as vf

from bdr_jax.companions.babyai_text import levels
from bdr_jax.companions.babyai_text.episode import BabyAIEpisode
from bdr_jax.companions.babyai_text.expert import expert
from bdr_jax.companions.maze_subgoal.episode import reply_with
from bdr_jax.companions.maze_subgoal.mazes import Maze
from bdr_jax.companions.maze_subgoal.scoring import WEIGHTS
from bdr_jax.companions.shadow_state import players
from bdr_jax.llm import endpoint
from mock_endpoint import Raw, latest, serving
from verifiers_runs import environment, evaluate, rollouts, validate

MANUAL = Path(__file__).parents[2] / "docs" / "companions.md"


def shadow_model(request):
    assert [message["role"] for message in request["messages"]] == ["system", "user"]
    return players.reference(latest(request))


def maze_model(request):
    *layout, stages = latest(request).partition("Layout:\n")[2].split("\n")
    return reply_with(Maze(tuple(layout), int(stages.removeprefix("K: "))).reference)


def babyai_model(request):
    """The expert needs the whole grid, so it finds the level by its opening, and replays it."""
    _, opening, *turns = (message["content"] for message in request["messages"])
    candidates = (BabyAIEpisode(*each) for each in levels.episodes_of("train"))
    episode = next(each for each in candidates if each.opening() == opening)
    for reply in turns[::2]:
        episode.play(reply)
    return expert(episode)


MODELS = {"shadow-state": shadow_model, "maze-subgoal": maze_model, "babyai-text": babyai_model}
OWN_METRICS = {
    "shadow-state": {"hamming_distance", "value_fidelity", "staleness_ratio"},
    "maze-subgoal": set(WEIGHTS),
    "babyai-text": {"progress_rate", "success"},
}
SHORT = {
    "shadow-state": {"horizon": 12, "noise_ratio": 0.25, "seed": 0},
    "maze-subgoal": {},
    "babyai-text": {},
}
each_companion = pytest.mark.parametrize("name", MODELS)


@pytest.mark.full  # `make clean-room` runs it for babyai-text, on the built wheel.
@each_companion
def test_command_vf_validate_finds_the_tasks_valid(name, tmp_path):
    assert validate(name, tmp_path, "-n", "10")["valid"] == 10


@pytest.mark.full  # `make clean-room` runs it for babyai-text, on the built wheel.
@each_companion
def test_command_vf_eval_gives_the_reference_full_marks(name, tmp_path):
    count = 1 if name == "shadow-state" else 5  # At its default of 1,000 lines.
    with serving(MODELS[name]) as server:
        _, traces = evaluate(name, tmp_path, server.url, "-n", str(count))
    assert [(t["ok"], t["rewards"]["reward"]["score"]) for t in traces] == [(True, 1)] * count
    assert all(trace["metrics"].keys() > OWN_METRICS[name] for trace in traces)
    assert sum(trace["metrics"]["turns"] for trace in traces) == len(server.requests)
    assert name != "shadow-state" or len(server.requests) == 1000


@each_companion
def test_interleaved_rollouts_of_the_reference_score_1(name):
    env = environment(name, **SHORT[name])
    traces = rollouts(env, MODELS[name], at_once=True, count=3)
    assert [(t.ok, t.reward, t.metrics["grounding"]) for t in traces] == [(True, 1, 1)] * 3
    assert env.config.agent.runtime.type == "subprocess"
    assert not vf.load_harness(env.config.agent_harnesses()["agent"]).EXECUTES_CODE


@pytest.mark.parametrize(
    ("name", "options", "turns"),
    [
        ("shadow-state", SHORT["shadow-state"] | {"horizon": 2}, 2),
        ("maze-subgoal", {}, 1),
        ("babyai-text", {"max_turns": 3}, 3),
    ],
)
def test_bad_replies_count_as_invalid_and_crash_nothing(name, options, turns, monkeypatch):
    def oversized(request):
        good = '{"op": "NO_OP"}\nWaypoints: [(0,0), (4,4)]\nAction: turn left'
        return "x " * 2**17 + f"\n{good}"

    def behind_a_strict_endpoint(model):
        def answer(request):
            sizes = [len((m.get("content") or "").strip()) for m in request["messages"]]
            calls = any(message.get("tool_calls") for message in request["messages"])
            return model(request) if calls or 0 < min(sizes) <= max(sizes) < 50_000 else Raw(400)

        return answer

    replies = ["", None, " \n", '{"op": [', "\x00\x1b[2J", '{"a": ' * 5000, [("wait", {})]]
    models = [oversized, *(lambda request, reply=reply: reply for reply in replies)]
    monkeypatch.setattr(endpoint, "MAX_BODY", 2**16)  # The baseline's limit must not end a rollout.
    traces = rollouts(environment(name, **options), *map(behind_a_strict_endpoint, models), count=1)
    outcomes = [(t.ok, t.reward, t.metrics.get("invalid_actions")) for t in traces]
    assert outcomes == [(True, 0, turns)] * len(models)


def test_validate_fails_where_the_reference_cannot_score():
    [task] = environment("shadow-state", noise_ratio=1, horizon=5, num_samples=1).taskset
    assert asyncio.run(task.validate(None)) is False


def test_the_defaults_and_the_seeds():
    first, second = (environment("shadow-state").taskset for _ in range(2))
    config = first.config
    assert (config.max_chars, config.noise_ratio, config.horizon) == (1536, 0.75, 1000)
    assert config.seed != second.config.seed
    assert type(config)(**config.model_dump()).seed == config.seed

    mazes = environment("maze-subgoal").taskset
    assert (mazes.config.num_samples, mazes.config.seed) == (1000, 42)
    rotating = [task.data for task in mazes.take(10)]
    assert [data.level for data in rotating] == [1, 2, 3, 4, 5] * 2
    for seed, same in ((42, True), (43, False)):
        alone = environment("maze-subgoal", level=5, num_samples=2, seed=seed).taskset
        assert ([t.data.prompt for t in alone] == [d.prompt for d in rotating[4::5]]) == same


@pytest.mark.parametrize(
    ("name", "version", "digest"),
    [
        ("shadow-state", 2, "48815c769047"),
        ("maze-subgoal", 2, "32e3ac03083c"),
        ("babyai-text", 2, "012cecd11ec5"),
    ],
)
def test_what_is_told_changes_only_with_the_version(name, version, digest):
    told = []
    for task in environment(name, **SHORT[name]).taskset.take(10):
        episode = task.new_episode()
        told += [task.data.system_prompt, task.data.prompt]
        for _ in range(episode.max_turns - 1):
            episode.play("turn left")
            told.append(episode.observation())
    found = hashlib.sha256("\n".join(told).encode()).hexdigest()[:12]
    assert (task.data.version, found) == (version, digest)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("shadow-state", "max_chars", 23),
        ("shadow-state", "noise_ratio", float("nan")),
        ("shadow-state", "horizon", 0),
        ("maze-subgoal", "level", 6),
        ("maze-subgoal", "num_samples", 0),
        ("babyai-text", "split", "test"),
        ("babyai-text", "base_seed", -1),
    ],
)
def test_a_bad_option_is_named(name, option, value):
    with pytest.raises(ValueError, match=option):
        environment(name, **{option: value})


def test_a_harness_that_would_send_earlier_turns_is_refused():
    with pytest.raises(ValueError, match="sends earlier turns"):
        environment("shadow-state", {"harness": {"id": "null"}})
    assert (
        environment("maze-subgoal", {"harness": {"id": "null"}}).config.agent.harness.id == "null"
    )


def test_babyai_says_what_is_wrong_with_minigrid(monkeypatch):
    monkeypatch.setenv("BABYAI_DONE_ACTIONS", "1")
    with pytest.raises(ValueError, match="BABYAI_DONE_ACTIONS: unset it"):
        environment("babyai-text")
    monkeypatch.setattr(levels, "find_spec", lambda package: None)
    with pytest.raises(ValueError, match=re.escape('pip install ".[babyai]"')):
        environment("babyai-text")


def python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], text=True)


@pytest.mark.slow
def test_none_of_them_loads_jax():
    modules = "babyai_text, maze_subgoal, shadow_state, bdr_jax.companions.babyai_text.expert"
    assert python("-c", f"import sys, {modules}; print('jax' in sys.modules)") == "False\n"


@pytest.mark.full
@each_companion
def test_the_manual_gives_the_measured_floors(name):
    table = python("-m", "bdr_jax.companions", name)
    assert f"\n\n{table}\n" in MANUAL.read_text(encoding="utf-8")
