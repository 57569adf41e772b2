"""Two processes over loopback give the rows of one."""

import json
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import bdr_jax
from bdr_jax import InputError
from bdr_jax.cli.hosts import joined
from runs import finished

# It plays at random, notes each episode that it starts, and fails when its host is told to.
AGENT = """
import itertools, os
from bdr_agents import Agent

started = itertools.count(1)

def init(observation):
    if next(started) == 100:
        exec(compile(os.environ.get("FAULT", ""), "fault", "exec"))
    with open("started-" + os.environ["HOST"], "a") as log:
        log.write(".")

def act(memory, observation, mask, key):
    valid = mask.nonzero()[0]
    return memory, valid[key[0] % len(valid)] if observation.tick < 3 else valid[-1]

agent = Agent(act, init, jittable=False)
"""
SWEEP = (
    "sweep --tier easy --split hidden -n 300 --agent script --agent mine:agent --regret 0 --json"
)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


def start(folder, host, *arguments, **environment):
    (folder / "mine.py").write_text(AGENT)
    return subprocess.Popen(
        [sys.executable, "-m", "bdr_jax.cli", *SWEEP.split(), "--rows", "rows.csv", *arguments],
        cwd=folder,
        env=os.environ | {"BDR_SECRET": "it guards nothing", "HOST": str(host)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def two_hosts(folder, *arguments, address=None, **environment_of_host_1):
    joining = ("--coordinator", address or free_address(), "--hosts", "2", *arguments)
    return [
        start(folder, host, *joining, "--host-id", str(host), **environment)
        for host, environment in enumerate([{}, environment_of_host_1])
    ]


def outcome(folder, process):
    result = json.loads(finished(process)[0])
    return result | {"seconds": 0}, (folder / "rows.csv").read_bytes()


def started(folder):
    """How many episodes each host has started since the last call."""
    counts = [len(log.read_text()) for log in sorted(folder.glob("started-*"))]
    for log in folder.glob("started-*"):
        log.unlink()
    return counts


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    return outcome(folder, start(folder, 0))


@contextmanager
def relay_to(address):
    """Another address for a port, as a container's published port is."""

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(address.split(":")) as target:
                threading.Thread(target=copy, args=(self.request, target), daemon=True).start()
                copy(target, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.mark.slow
def test_two_hosts_give_the_rows_of_one_through_an_address_that_is_not_bound(alone, tmp_path):
    bound = free_address()
    with relay_to(bound) as advertised:
        leader, other = two_hosts(tmp_path, "--coordinator-bind", bound, address=advertised)
        assert outcome(tmp_path, leader) == alone
        assert finished(other)[0] == ""
    assert started(tmp_path) == [64 + 64 + 44, 64 + 64]


@pytest.mark.slow
def test_a_sweep_resumes_after_one_host_is_killed(alone, tmp_path):
    journal = ("--journal", "journal.jsonl")
    leader, other = two_hosts(tmp_path, *journal, FAULT="os.kill(os.getpid(), 9)")
    finished(other, -signal.SIGKILL)
    assert "--resume goes on from here" in finished(leader, 1)[1]
    assert not (tmp_path / "rows.csv").exists()
    started(tmp_path)
    leader, other = two_hosts(tmp_path, *journal, "--resume")
    assert outcome(tmp_path, leader) == alone
    finished(other)
    assert sum(started(tmp_path)) == 300 - 128


@pytest.mark.full
def test_slurms_variables_join_the_tasks(alone, tmp_path):
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2"}
    address = free_address()
    job |= {"JAX_COORDINATOR_PORT": address.partition(":")[2]}
    joining = ("--distributed", "--coordinator-bind", address)
    leader, other = (
        start(tmp_path, task, *joining, **job, SLURM_PROCID=task, SLURM_LOCALID=task)
        for task in "01"
    )
    assert outcome(tmp_path, leader) == alone
    finished(other)
    assert len(started(tmp_path)) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("environment", "status", "cause"),
    [
        ({"BDR_SECRET": "another host's secret"}, 2, "host 1 has secret_fingerprint"),
        pytest.param({"FAULT": "1 / 0"}, 2, "failed: ZeroDivisionError", marks=pytest.mark.full),
        pytest.param({"FAULT": "os.kill(os.getpid(), 15)"}, 130, "", marks=pytest.mark.full),
    ],
)
def test_what_stops_one_host_stops_both(tmp_path, environment, status, cause):
    for host in two_hosts(tmp_path, **environment):
        assert cause in finished(host, status)[1]
    assert not Path(tmp_path, "rows.csv").exists()


def test_options_that_join_nothing_are_refused():
    with pytest.raises(InputError, match=r"call jax\.distributed\.initialize first"):
        bdr_jax.sweep("script", distributed=True)
    with pytest.raises(InputError, match="needs --distributed or --coordinator"):
        joined(False, None, None, None, "127.0.0.1:1")
    with pytest.raises(InputError, match="coordinator-bind: expected ADDRESS:PORT"):
        joined(False, "127.0.0.1:1", 2, 0, "1234")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(InputError, match=r"cannot listen on .*in use.*--coordinator-bind"):
            joined(False, address, 2, 0, None)
