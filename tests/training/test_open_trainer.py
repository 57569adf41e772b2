"""What users plug into the trainer: a network, a policy, hyperparameters and a callback."""

import contextlib
import json
import re
import runpy
import shlex
import signal
import sys
import types
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bdr_agents
import bdr_jax
from bdr_agents.ppo.policy import shipped_policy
from bdr_jax import InputError
from runs import flattened, records, untimed, weights

ROOT = Path(__file__).parents[2]
SMALL = {"num_envs": 16, "rollout_length": 8, "steps": 32 * 128}
QUIET = {"devices": 1, "validations": 0}


class Plain(nn.Module):
    num_actions: int

    @nn.compact
    def __call__(self, seen):
        hidden = nn.tanh(nn.Dense(8)(seen))
        return nn.Dense(self.num_actions)(hidden), nn.Dense(1)(hidden)


class Remembering(nn.Module):
    num_actions: int
    features = staticmethod(bdr_agents.graph_features)

    def initial_memory(self):
        return jnp.zeros(4), jnp.ones(4)

    @nn.compact
    def __call__(self, memory, seen):
        memory, hidden = nn.OptimizedLSTMCell(4)(memory, seen.system)
        sites = nn.Dense(1)(seen.components)[..., 0]
        logits, value, kinds = (nn.Dense(width)(hidden) for width in (self.num_actions, 1, 4))
        return memory, (logits, value[:, 0], sites, kinds)


def manuals_network():
    page = (ROOT / "docs" / "training.md").read_text(encoding="utf-8")
    return re.search(r"`nets.py`:\n\n```python\n(.*?)```", page, re.DOTALL)[1]


@pytest.mark.full
@pytest.mark.parametrize("network", [Plain, Remembering])
def test_a_network_trains_resumes_and_is_scored(tmp_path, network):
    whole, parted, lines = tmp_path / "whole", tmp_path / "parted", []
    options = {"network": network, "privileged": network is Remembering, **SMALL, **QUIET}
    summary = bdr_jax.train("easy", out=whole, callback=lines.append, **options)
    assert [{"version": 1} | line for line in lines] == records(whole)
    kind = "privileged" if options["privileged"] else "unaided"
    stored = json.loads((whole / "run.json").read_text())
    assert summary["training"] == stored["training"] == lines[0]["training"] == kind

    def stop(line):
        signal.raise_signal(signal.SIGTERM)

    assert not bdr_jax.train("easy", out=parted, callback=stop, **options)["finished"]
    with pytest.raises(InputError, match=f"Add --network test_open_trainer:{network.__name__}"):
        bdr_jax.train(out=parted, resume=True)
    assert bdr_jax.train(out=parted, resume=True, network=network, **QUIET)["finished"]
    assert untimed(parted) == untimed(whole)
    policies = [
        bdr_agents.load_policy(run / "policy-seed0.npz", network) for run in (whole, parted)
    ]
    np.testing.assert_equal(policies[0].weights, policies[1].weights)

    scored = bdr_jax.sweep(whole, network=network, episodes=16, regret=0)
    assert (scored["training"], scored["invalid_action_rate"]) == (kind, 0)


@pytest.mark.full
def test_the_manuals_network_works_from_the_command_line(run_bdr, tmp_path):
    (tmp_path / "nets.py").write_text(manuals_network())
    settings = [f"--set={name}={value}" for name, value in SMALL.items()]
    trained = run_bdr("train", "--tier=easy", "--network=nets.py:Net", "--out=run", *settings)
    assert trained.returncode == 0, trained.stderr
    command = shlex.split(trained.stdout.partition("Score it with: bdr")[2])
    assert run_bdr(*command, "-n", "16", "--regret", "0").returncode == 0
    (tmp_path / "nets.py").write_text("open('ran', 'w')")
    for refused in (["sweep", "--agent=run"], ["train", "--out=run", "--resume"]):
        assert "Add --network nets.py:Net" in run_bdr(*refused).stderr
    assert not (tmp_path / "ran").exists()


def network_with(call):
    return type("Faulty", (Plain,), {"__call__": nn.compact(call)})


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (network_with(lambda self, seen: nn.Dense(3)(seen)), r"must return \(logits, value\)"),
        (network_with(lambda self, seen: (nn.Dense(3)(seen),) * 2), r"logits .* \(16, 52\), not"),
        (network_with(lambda self, seen: 1 / 0), r"ZeroDivisionError"),
        (network_with(lambda self, seen: nn.BatchNorm(False)(seen)), "params alone"),
        (lambda action_dim: None, "only num_actions and num_components are filled in"),
        (3, "expected a flax.linen.Module"),
        ("nowhere.py:Net", "cannot import 'nowhere.py'"),
    ],
)
def test_a_faulty_network_is_named_before_anything_is_written(tmp_path, network, message):
    with pytest.raises(InputError, match=f"network: .*{message}"):
        bdr_jax.train("easy", out=tmp_path / "run", network=network, **SMALL)
    assert not (tmp_path / "run").exists()


@pytest.mark.full
def test_a_warm_start_plays_well_at_once_and_hands_down_its_aids(tmp_path):
    without_aids = {"reward": "evidence", "cure_bonus": 0, "belief_weight": 0}
    options = {"critic_sees_truth": False, "learning_rate": 1e-6, **without_aids, **SMALL, **QUIET}
    summary = bdr_jax.train("easy", out=tmp_path, warm_start="ppo", **options)
    assert summary["seeds"][0]["train_success_rate"] > 0.6
    shipped = shipped_policy("ppo", bdr_jax.Config.for_tier("easy"))
    np.testing.assert_allclose(weights(tmp_path), flattened(shipped.weights), atol=1e-3)
    assert bdr_jax.train(out=tmp_path, resume=True)["aids"] == summary["aids"] == ["warm_start"]
    with pytest.raises(InputError, match=r"warm_start: .* would bring in the hidden half"):
        bdr_jax.make_train("easy", warm_start=tmp_path, privileged=False)


@pytest.mark.full
def test_hyperparameters_are_vmapped_from_a_warm_start_and_each_update_calls_back():
    lines, key = [], jax.random.key(0)
    options = SMALL | {"steps": 256, "privileged": False, "warm_start": "ppo-unaided"}
    train = bdr_jax.make_train("easy", callback=lines.append, **options)
    sweep = jax.jit(jax.vmap(lambda rate, gamma: train(key, learning_rate=rate, discount=gamma)))
    params, metrics = sweep(np.float32([1e-4, 1e-2, 1e-4]), np.float32([0.99, 0.99, 0.5]))
    start = flattened(shipped_policy("ppo-unaided", bdr_jax.Config.for_tier("easy")).weights)
    slow, fast, _ = (
        np.abs(flattened(each) - start).mean()
        for each in (jax.tree.map(lambda w, i=i: w[i], params["actor"]) for i in range(3))
    )
    assert 50 < fast / slow < 200
    assert abs(metrics["value_loss"][0, 0] - metrics["value_loss"][2, 0]) > 1e-4
    jax.effects_barrier()
    assert sorted(line["loss"] for line in lines) == sorted(metrics["loss"].ravel().tolist())
    assert sorted(line["update"] for line in lines) == [1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"num_envs": 8}, "num_envs: it sets shapes"),
        ({"learning_rat": 1}, "did you mean learning_rate"),
        ({"learning_rate": -1}, "learning_rate: expected a number above 0"),
        ({"clip": np.ones(2)}, "clip: expected one number"),
    ],
)
def test_a_hyperparameter_that_cannot_be_traced_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        bdr_jax.make_train("easy")(jax.random.key(0), **values)


@pytest.mark.full
def test_the_wandb_example_logs_every_line_and_stays_offline(tmp_path, monkeypatch):
    logged, started = [], {}
    run = types.SimpleNamespace(log=logged.append, summary={}, define_metric=lambda *_, **__: None)
    fake = types.SimpleNamespace(init=lambda **o: started.update(o) or contextlib.nullcontext(run))
    monkeypatch.setitem(sys.modules, "wandb", fake)
    monkeypatch.delenv("WANDB_MODE", raising=False)
    example = runpy.run_path(str(ROOT / "examples" / "wandb_logging.py"))
    options = {"network": Plain, "privileged": False, "devices": 1, "validation_episodes": 16}
    example["train_and_log"](str(tmp_path), tier="easy", validations=1, **options, **SMALL)
    assert (started["mode"], run.summary["training"]) == ("offline", "unaided")
    losses = [(line["steps"], line.get("train/seed0/loss")) for line in logged[:-1]]
    assert losses == [(record["steps"], record["loss"]) for record in records(tmp_path)]
    (validation,) = records(tmp_path, "validation")
    assert logged[-1]["validation/seed0/mean_return"] == validation["mean_return"]


@pytest.mark.full
def test_the_single_file_example_learns_easy_unaided(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["ppo.py"])
    runpy.run_path(str(ROOT / "examples" / "ppo.py"))
    assert json.loads(capsys.readouterr().out)["success_rate"] > 0.6
