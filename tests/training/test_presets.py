import json
from pathlib import Path

import jax
import pytest

from bdr_jax import Config, InputError
from bdr_jax.training.folder import exclusive_use, resumed_plan
from bdr_jax.training.plan import plan_for
from bdr_jax.training.presets import PRESETS

STORED = Path(__file__).parents[1] / "data" / "run_v1"


@pytest.fixture
def present(monkeypatch):
    return lambda backend: monkeypatch.setattr(jax, "default_backend", lambda: backend)


def sizes(plan):
    return plan.preset, plan.algorithm.num_envs, plan.steps


@pytest.mark.parametrize(
    ("backend", "settings", "expected"),
    [
        ("cpu", {}, ("cpu", 512, 32e6)),
        ("gpu", {}, ("accelerator", 4096, 256e6)),
        ("tpu", {"recurrent": True}, ("accelerator", 1024, 256e6)),
        ("gpu", {"preset": "cpu"}, ("cpu", 512, 32e6)),
        ("cpu", {"preset": "accelerator"}, ("accelerator", 4096, 256e6)),
        ("gpu", {"steps": 81_920}, ("accelerator", 512, 81_920)),
        ("gpu", {"steps": 100_000_000}, ("accelerator", 1024, 100e6)),
        ("gpu", {"steps": 10**9}, ("accelerator", 4096, 1e9)),
        ("gpu", {"num_envs": 16_384}, ("accelerator", 16_384, 1024e6)),
        ("gpu", {"num_envs": 64}, ("accelerator", 64, 32e6)),
        ("gpu", {"num_envs": 64, "steps": 5000}, ("cpu", 64, 5000)),
    ],
)
def test_the_device_chooses_only_what_was_left_open(present, backend, settings, expected):
    present(backend)
    assert sizes(plan_for("hard", settings)) == expected


@pytest.mark.parametrize("tier", PRESETS)
@pytest.mark.parametrize("privileged", [True, False])
def test_both_presets_take_the_same_gradient_steps(tier, privileged):
    kind = {"privileged": privileged}
    usual, larger = (plan_for(tier, kind | {"preset": name}) for name in ("cpu", "accelerator"))
    assert larger.stages == usual.stages
    differing = {name for name, value in usual.settings.items() if larger.settings[name] != value}
    assert differing == {"preset", "steps", "num_envs"}


@pytest.mark.parametrize(("started", "resumed"), [("cpu", "gpu"), ("gpu", "cpu")])
def test_a_run_resumes_as_it_started_on_any_device(present, tmp_path, started, resumed):
    present(started)
    plan = plan_for("easy", {})
    with exclusive_use(tmp_path, plan, resume=False):
        present(resumed)
    assert resumed_plan(tmp_path, None, {}) == plan != plan_for("easy", {})
    with pytest.raises(InputError, match=f'preset is "{plan.preset}" there'):
        resumed_plan(tmp_path, None, {"preset": plan_for("easy", {}).preset})


def test_a_run_stored_without_a_preset_keeps_its_settings_on_an_accelerator(present):
    present("gpu")
    stored = json.loads((STORED / "run.json").read_text())["settings"]
    plan = resumed_plan(STORED, None, {})
    assert plan.settings.items() >= (stored | {"preset": "cpu"}).items()
    assert (plan.easing.is_on, plan.replay.levels, plan.algorithm.hindsight_weight) == (False, 0, 0)


def test_the_command_refuses_an_unknown_preset(run_bdr):
    result = run_bdr("train", "--out", "run", "--preset", "fast")
    assert result.returncode == 2
    assert result.stderr.startswith("error: preset: unknown preset 'fast'; choose from cpu, accel")


@pytest.mark.parametrize(
    ("tier", "switch", "like"),
    [("easy", "traits", "frontier_small"), ("very_hard", "stopgaps", "frontier_medium")],
)
def test_any_mechanism_brings_a_frontier_preset(tier, switch, like):
    plan = plan_for(Config.for_tier(tier).replace(**{switch: True}), {})
    assert plan.settings == plan_for(like, {}).settings
    assert (plan.architecture.network, plan.architecture.recurrent) == ("tracker", True)
    assert plan_for(tier, {}).architecture.network == "graph"


def test_a_tracker_needs_the_ledger():
    assert plan_for("frontier", {"observation": "stream"}).architecture.network == "graph"
    with pytest.raises(InputError, match="observation: the tracker network reads the ledger"):
        plan_for("frontier", {"observation": "stream", "network": "tracker"})
