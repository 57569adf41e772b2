"""The commands' cache of compiled code. Each test has a home folder of its own."""

import json
import math
import os
import stat
import subprocess
import sys

import jax
import platformdirs
import pytest

from bdr_jax.cli.compile_cache import MOST_BYTES, use_compile_cache

FOLDER, LEAST_TIME = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
COMPILE = """
import jax, numpy as np
from bdr_jax.cli.compile_cache import use_compile_cache

events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
use_compile_cache()
assert jax.jit(lambda x: 3 * x)(np.arange(4)).tolist() == [0, 3, 6, 9]
assert jax.jit(lambda x: x + 1)(np.arange(4)).tolist() == [1, 2, 3, 4]
print(events.count("/jax/compilation_cache/cache_hits"))
"""
# It makes a constant of what it sees, as a careless agent might.
COMPILING_AGENT = """
import jax
from bdr_agents import Agent

def act(memory, observation, mask, key):
    def remembered(x):
        return x + observation.tolerance_hint

    jax.jit(remembered)(1)
    return memory, len(mask) - 1

agent = Agent(act, jittable=False)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where the cache belongs, for a user who has told JAX nothing."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name in (FOLDER, LEAST_TIME, "PYTHONWARNINGS"):
        monkeypatch.delenv(name.upper())
    shared = jax.config.values[FOLDER]
    jax.config.update(FOLDER, None)
    found = platformdirs.user_cache_path("bdr_jax")
    assert found.is_relative_to(tmp_path)
    yield found
    jax.config.update(FOLDER, shared)


def settings_after(**options):
    before = dict(jax.config.values)
    use_compile_cache(**options)
    after = dict(jax.config.values)
    for name, value in before.items():
        if after[name] != value:
            jax.config.update(name, value)
    return after


def hits(warning=None, **environment):
    """Of two small compiles in a new process, which must succeed with no other warning."""
    done = subprocess.run(
        [sys.executable, "-c", COMPILE],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0
    assert warning in done.stderr if warning else not done.stderr
    return int(done.stdout)


def test_the_cache_is_private_and_bounded(folder):
    within = settings_after()
    assert within[FOLDER] == str(folder)
    assert within["jax_compilation_cache_max_size"] == MOST_BYTES
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_folder_that_others_can_reach_is_not_used(folder, capsys):
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    assert settings_after()[FOLDER] is None
    assert "not yours alone" in capsys.readouterr().err


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.parent.parent.mkdir(parents=True)
    folder.parent.write_text("a file is in the way")
    assert settings_after()[FOLDER] is None


def test_the_users_own_folder_is_left_to_jax_but_kept_from_the_secret():
    assert settings_after() == jax.config.values
    assert settings_after(read_only=True)[LEAST_TIME] == math.inf


@pytest.mark.slow
def test_a_second_process_compiles_only_what_is_damaged(folder):
    assert (hits(), hits()) == (0, 2)
    entry = min(folder.glob("*-cache"))
    entry.write_bytes(entry.read_bytes()[:100])
    assert hits("Error reading persistent compilation cache") == 1


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_is_done_without(folder):
    folder.mkdir(mode=0o700, parents=True)
    (folder / ".lockfile").mkdir()  # Unlike a mode, this stops root too.
    assert hits("Error reading persistent compilation cache") == 0


@pytest.mark.full
def test_jaxs_own_variables_come_first(folder, tmp_path):
    hits(JAX_ENABLE_COMPILATION_CACHE="false")
    hits(JAX_COMPILATION_CACHE_DIR=str(tmp_path / "mine"), **{LEAST_TIME.upper(): "0"})
    assert not folder.exists()
    sizes = [entry.stat().st_size for entry in (tmp_path / "mine").glob("*-cache")]
    hits(**{LEAST_TIME.upper(): "1000"})
    assert not list(folder.glob("*-cache"))
    hits(JAX_COMPILATION_CACHE_MAX_SIZE=str(max(sizes) * 3 // 2))
    assert (len(sizes), len(list(folder.glob("*-cache")))) == (2, 1)


@pytest.mark.full
def test_the_library_caches_nothing(folder):
    code = "import bdr_jax.cli.main; bdr_jax.sweep('random', 'easy', episodes=1, regret=0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not folder.exists()


@pytest.mark.slow
def test_a_hidden_sweep_adds_nothing_to_the_cache(folder, run_bdr, tmp_path):
    (tmp_path / "mine.py").write_text(COMPILING_AGENT)

    def entries_after(split):
        options = ("--tier", "easy", "--split", split, "-n", "1", "--regret", "0", "--json")
        assert json.loads(run_bdr("sweep", "--agent", "mine:agent", *options).stdout)["episodes"]
        return {entry.name for entry in folder.glob("*-cache")}

    shown = entries_after("shifted")
    assert any(name.startswith("jit_remembered") for name in shown)
    assert entries_after("Hidden") == shown
