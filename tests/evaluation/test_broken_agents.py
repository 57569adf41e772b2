"""A broken agent must not pass for a weak one."""

import itertools
import sys

import jax.numpy as jnp
import pytest

import bdr_jax
from bdr_agents import Agent
from bdr_jax import InputError
from bdr_jax.evaluation.players import as_agent, entrants_of
from bdr_jax.evaluation.user_agents import imports

VERIFY = bdr_jax.make("easy").action_names.index("final_verify")
SOURCE = (
    f"from bdr_agents import Agent\nagent = Agent(lambda m, *_: (m, {VERIFY}), jittable=False)\n"
)


def sweep(agent, episodes=3):
    return bdr_jax.sweep(agent, "easy", episodes=episodes, regret=0)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(imports, "_SET_ASIDE", {})
    (tmp_path / "sub").mkdir()
    before = set(sys.modules)
    yield tmp_path
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ("mine", "sub", "parts") or str(tmp_path) in name:
            del sys.modules[name]


@pytest.mark.parametrize(
    "agent",
    [
        Agent(lambda *_: sys.exit(), jittable=False),
        Agent(lambda *_: sys.exit(0)),
        Agent(lambda *_: ((), 0), init=lambda observation: sys.exit("bye"), jittable=False),
        lambda config: sys.exit(),
    ],
    ids=["act", "traced", "init", "factory"],
)
def test_an_agent_that_exits_is_bad_input(agent):
    with pytest.raises(InputError, match=r"failed: it called sys\.exit"):
        sweep(agent)


def test_a_module_that_exits_fails_the_command(run_bdr, tmp_path):
    (tmp_path / "mine.py").write_text("import sys\nsys.exit()\n")
    done = run_bdr("sweep", "--agent", "mine:agent")
    assert done.returncode == 2
    assert "it called sys.exit() (" in done.stderr
    assert "mine.py, line 2" in done.stderr


def test_invalid_actions_are_shown_and_warned_of(caplog):
    result = sweep(Agent(lambda memory, *_: (memory, jnp.int32(-5))))
    assert result["invalid_action_rate"] == 1
    [warning] = result["warnings"]
    assert "100.0% of its actions were masked or out of range" in warning
    assert warning in caplog.text
    sound = sweep(["random", "blind"])
    assert (sound["results"][0]["invalid_action_rate"], sound["warnings"]) == (0, [])


@pytest.mark.parametrize("episodes", [3, 67])
def test_a_plain_python_agent_plays_only_the_episodes_asked_for(episodes):
    starts, turns = itertools.count(), itertools.count()

    def act(memory, observation, action_mask, key):
        next(turns)
        return memory, VERIFY

    result = sweep(Agent(act, lambda observation: next(starts), jittable=False), episodes)
    assert next(starts) == next(turns) == result["episodes"] == episodes


@pytest.mark.parametrize(
    ("file", "spec"),
    [
        ("sub/mine.py", "sub/mine.py:agent"),
        ("sub/mine.py", "./sub/mine:agent"),
        ("sub/mine.py", "sub.mine:agent"),
        ("sub/my agent.v2.py", "{}/sub/my agent.v2.py:agent"),
        ("random.py", "random.py:agent"),
    ],
)
def test_an_agent_is_found_by_its_file(here, file, spec):
    (here / file).write_text(SOURCE)
    assert sweep(spec.format(here))["mean_steps"] == 1
    assert hasattr(sys.modules["random"], "uniform")


@pytest.mark.parametrize("where", ["module", "factory", "act"])
def test_each_file_gets_its_own_neighbours(here, where):
    line = dict.fromkeys(["module", "factory", "act"], "") | {where: "from parts import helper"}
    for folder, action in (("sub", VERIFY), ("other", -1), (".", 0)):
        (here / folder / "parts").mkdir(parents=True)
        (here / folder / "parts" / "helper.py").write_text(f"ACTION = {action}")
        (here / folder / "mine.py").write_text(
            "from bdr_agents import Agent\n{module}\ndef agent(config):\n {factory}\n"
            " def act(*_):\n  {act}\n  return (), helper.ACTION\n"
            " return Agent(act, jittable=False)".format(**line)
        )
    results = sweep(["sub/mine.py:agent", "other/mine.py:agent", "mine:agent"], 1)["results"]
    found = [(result["mean_steps"], result["invalid_action_rate"]) for result in results]
    assert found == [(1, 0), (64, 1), (64, 0)]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("sub/gone.py:agent", "there is no file sub/gone.py"),
        ("sub/mine.py", "as in sub/mine.py:agent"),
        ("sub/mine.py:other", "has no name 'other'"),
        ("sub/run:a", "holds no policy"),
    ],
)
def test_a_wrong_path_is_named(here, spec, message):
    (here / "sub" / "mine.py").write_text(SOURCE)
    (here / "sub" / "run:a").mkdir()
    with pytest.raises(InputError, match=message):
        entrants_of(spec)


def test_a_run_in_a_folder_with_an_agent_s_name_can_be_named(here):
    (here / "ppo").mkdir()
    with pytest.raises(InputError, match="holds no policy"):
        entrants_of(as_agent("ppo"))
