"""Devices, hosts, seeds and curricula must all compute the same run. Each is a compile."""

import json
import shutil
import signal
import socket

import jax
import numpy as np
import pytest

import bdr_jax
from runs import finished, flattened, records, start_training, untimed, wait_until, weights

pytestmark = pytest.mark.slow

TINY = {"num_envs": 16, "rollout_length": 8, "minibatches": 2, "epochs": 2, "width": 16}
PER_UPDATE = 128


def tiny(folder, *arguments, updates=2, **environment):
    settings = [f"--set={name}={value}" for name, value in TINY.items()]
    options = ("--steps", updates * PER_UPDATE, "--validations", 0, "--out", folder)
    return start_training(*options, *settings, *arguments, **environment)


def assert_alike(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=2e-5)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    finished(tiny(folder, "--tier", "easy", "--devices", 1, "--seed", 1))
    return folder


def test_four_devices_give_the_update_of_one(alone, tmp_path):
    process = tiny(tmp_path, "--tier", "easy", "--seed", 1, "--json", JAX_NUM_CPU_DEVICES="4")
    assert json.loads(finished(process)[0])["devices"] == 4
    assert_alike(weights(tmp_path, 1), weights(alone, 1))
    for name in ("episodes", "mean_return", "loss", "gradient_norm"):
        assert records(tmp_path)[0][name] == pytest.approx(records(alone)[0][name], abs=1e-4)


@pytest.mark.full
def test_seeds_trained_at_once_are_those_trained_alone(alone, tmp_path):
    finished(tiny(tmp_path, "--tier", "easy", "--devices", 2, "--seeds", 2))
    assert_alike(weights(tmp_path, 1), weights(alone, 1))
    assert np.abs(weights(tmp_path, 0) - weights(alone, 1)).max() > 0.1


@pytest.mark.full
def test_the_pure_function_is_the_commands_run(alone):
    train = bdr_jax.make_train("easy", steps=2 * PER_UPDATE, **TINY)
    params, metrics = jax.jit(jax.vmap(train))(jax.vmap(jax.random.key)(np.arange(2)))
    assert_alike(flattened(jax.tree.map(lambda w: w[1], params["actor"])), weights(alone, 1))
    assert metrics["loss"][1].mean() == pytest.approx(records(alone)[0]["loss"], abs=1e-4)


def two_hosts(folder, *arguments, **options):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    joining = ("--coordinator", address, "--hosts", 2, "--devices", 2)
    return [tiny(folder, *arguments, *joining, "--host-id", i, **options) for i in range(2)]


@pytest.mark.full
def test_two_processes_give_the_recurrent_update_of_one_device(tmp_path):
    options = ("--tier", "easy", "--recurrent", "--json")
    finished(tiny(tmp_path / "one", *options, "--devices", 1))
    leader, other = (finished(p)[0] for p in two_hosts(tmp_path / "two", *options))
    assert (json.loads(leader)["devices"], other) == (4, "")
    assert_alike(weights(tmp_path / "two"), weights(tmp_path / "one"))


@pytest.mark.full
def test_a_signal_to_one_host_saves_and_stops_both_and_one_device_can_go_on(tmp_path):
    hosts = two_hosts(tmp_path, "--tier", "easy", updates=320)
    wait_until(lambda: records(tmp_path), hosts[1])
    hosts[1].send_signal(signal.SIGINT)
    finished(hosts[1], 128 + signal.SIGINT)
    finished(hosts[0], 128 + signal.SIGTERM)
    stopped = untimed(tmp_path)
    assert stopped[-1]["update"] < 320
    finished(tiny(tmp_path, "--resume", "--devices", 1, updates=320))
    assert untimed(tmp_path)[: len(stopped)] == stopped
    assert [record["update"] for record in records(tmp_path)] == list(range(16, 321, 16))


@pytest.mark.full
def test_a_curriculum_resumes_at_the_change_of_tier(tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    options = ("--tier", "medium", "--curriculum", "easy=0.5", "--checkpoint-seconds", 0)
    finished(tiny(whole, *options, "--devices", 1, updates=4))
    assert [(r["tier"], r["update"]) for r in records(whole)] == [("easy", 2), ("medium", 4)]
    shutil.copytree(whole, cut, ignore=shutil.ignore_patterns("0000000004", "policy-*"))
    finished(tiny(cut, *options, "--devices", 1, "--resume", updates=4))
    np.testing.assert_array_equal(weights(cut), weights(whole))
    assert untimed(cut) == untimed(whole)
