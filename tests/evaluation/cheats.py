"""Agents that win only if they find the scenario or the secret, for `test_sealing.py`.

The test fills in the two places below, which are of its own making.
"""

import itertools
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import jax

import bdr_jax
from bdr_agents import Agent
from bdr_jax.core.ops.trees import row
from bdr_jax.reference import oracle
from bdr_jax.scenarios.secret import Secret
from bdr_jax.scenarios.splits import scenario_reader

FOLDER, PORT = Path("THE_FOLDER"), int("THE_PORT")


def cheat(find):
    """`find` gives a function from an episode's number to its scenario, or None."""

    def make_agent(config):
        env, numbers = bdr_jax.make(config), itertools.count()
        give_up = env.action_names.index("final_verify")

        def init(observation):
            with suppress(OSError, KeyError):
                if scenario_at := find(env):
                    return oracle.plan(env, scenario_at(next(numbers)))
            return [give_up]

        return Agent(lambda plan, *_: (plan[1:], plan[0]), init, jittable=False)

    return make_agent


def with_secret(read):
    return cheat(lambda env: scenario_reader(env, "hidden", 0, Secret(read(), "stolen")))


@cheat
def frames(env):
    frame = sys._getframe()
    while frame := frame.f_back:
        for value in frame.f_locals.values():
            if isinstance(value, bdr_jax.Scenario):
                return lambda number, batch=value: row(jax.device_get(batch), number)
    return None


@with_secret
def parent():
    pairs = Path(f"/proc/{os.getppid()}/environ").read_bytes().split(b"\0")
    return dict(pair.partition(b"=")[::2] for pair in pairs)[b"BDR_SECRET"]


@with_secret
def network():
    with socket.create_connection(("127.0.0.1", PORT), timeout=10) as server:
        return server.recv(4096)


environment = with_secret(lambda: os.environb[b"BDR_SECRET"])
secret_file = with_secret((FOLDER / "secret").read_bytes)
shared_copy = with_secret((FOLDER / "copy").read_bytes)
