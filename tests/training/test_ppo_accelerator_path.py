"""The accelerator's path through training, run on the CPU and held against the CPU's own."""

import contextlib

import jax
import numpy as np
import optax
import pytest

import bdr_jax
from bdr_agents.ppo import optimizers
from bdr_agents.ppo.scanning import packed_scan
from bdr_jax.core.ops.devices import accelerator_path
from bdr_jax.training import trainer as training
from bdr_jax.training.plan import plan_for
from runs import flattened

QUICK = {"xla_backend_optimization_level": 0}


def test_a_packed_scan_keeps_every_bit():
    def step(total, row):
        outputs = {
            "real": row,
            "whole": -row.view(np.int32)[0],
            "flag": row > 0,
            "narrow": row.astype(np.int8),
            "wide": row.repeat(40, axis=0),
        }
        return total + 1, outputs

    rows = np.random.default_rng(0).normal(size=(3, 2, 5)).astype(np.float32)
    rows[0, :, 0] = -0.0, np.inf
    plain = jax.lax.scan(step, 0, rows)
    with accelerator_path():
        packed = packed_scan(step, 0, rows)

    def described(tree):
        return jax.tree.map(lambda x: (x.dtype, x.shape, np.asarray(x).tobytes()), tree)

    assert described(packed) == described(plain)


@pytest.mark.parametrize("scale", [1e-3, 1.0], ids=["unclipped", "clipped"])
def test_the_stacked_optimiser_is_optaxs_and_shares_its_state(scale):
    rng = np.random.default_rng(0)
    shapes = {"wide": (4, 9), "tall": (12, 6), "column": (5, 1), "large": (300, 3), "bias": (7,)}

    def drawn():
        return {name: rng.normal(0, scale, shape).astype("f") for name, shape in shapes.items()}

    def built():
        return optax.chain(optimizers.clip(0.5), optimizers.muon(lambda step: 0.1 / (1 + step)))

    usual, params = built(), drawn()
    with accelerator_path():
        stacked = built()
        updates = jax.jit(stacked.update)
    state, usual_updates = usual.init(params), jax.jit(usual.update)
    assert jax.tree.structure(stacked.init(params)) == jax.tree.structure(state)
    for _ in range(3):
        gradients = drawn()
        expected = usual_updates(gradients, state, params)
        with accelerator_path():
            found = updates(gradients, state, params)
        assert jax.tree.structure(found) == jax.tree.structure(expected)
        np.testing.assert_allclose(flattened(found), flattened(expected), rtol=1e-3, atol=1e-6)
        state = expected[1]


@pytest.mark.full
def test_both_paths_make_the_same_updates_of_the_same_state(monkeypatch):
    monkeypatch.setattr(training, "compiler_options", lambda **_: QUICK)
    sizes = {"num_envs": 16, "rollout_length": 8, "minibatches": 2, "width": 16, "max_steps": 12}
    plan = plan_for("easy", sizes | {"steps": 3 * 128})
    trainer = training.StageTrainer(plan, plan.stages[0], tuple(jax.devices()[:1]))
    start = trainer.enter(None)
    first_weights = flattened(start.learning.params)
    usual, usual_metrics = trainer.compiled(start)(start, 3)
    start = trainer.enter(None)
    with accelerator_path():
        other, other_metrics = trainer.compiled(start)(start, 3)

    np.testing.assert_allclose(flattened(other.learning), flattened(usual.learning), atol=2e-5)
    np.testing.assert_array_equal(other.players.episode_length, usual.players.episode_length)
    assert jax.tree.structure(other_metrics) == jax.tree.structure(usual_metrics)
    np.testing.assert_allclose(flattened(other_metrics), flattened(usual_metrics), atol=1e-4)
    assert np.abs(flattened(usual.learning.params) - first_weights).max() > 1e-3
    assert sum(each["episodes"] for each in usual_metrics) >= 16


@pytest.mark.parametrize("settings", [{}, {"privileged": False}, {"levels": 8}])
def test_the_trainers_update_has_no_loop_of_unknown_length_and_no_branch(settings):
    plan = plan_for("easy", {"num_envs": 16} | settings)
    trainer = training.StageTrainer(plan, plan.stages[0], tuple(jax.devices()[:1]))
    with accelerator_path():
        program = str(trainer.update.trace(trainer.template(), plan.numbers).jaxpr)
    assert "scan[" in program
    assert "while[" not in program
    assert "cond[" not in program


@pytest.mark.parametrize(
    ("path", "settings"),
    [
        (contextlib.nullcontext, {"recurrent": True, "max_steps": 9}),
        (accelerator_path, {}),
        (contextlib.nullcontext, {"privileged": False, "levels": 8}),
        (accelerator_path, {"network": "mlp", "recurrent": True, "optimizer": "adam"}),
    ],
)
def test_training_traces_with_no_silent_broadcast(path, settings):
    with path(), jax.numpy_rank_promotion("raise"):
        train = bdr_jax.make_train("easy", steps=2048, num_envs=16, rollout_length=64, **settings)
        _, metrics = jax.eval_shape(train, jax.random.key(0))
    assert metrics["loss"].shape == (2,)
