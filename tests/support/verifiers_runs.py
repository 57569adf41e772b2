"""Runs any of our tasksets, by Verifiers' commands or in this process, with nothing uploaded."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import verifiers.v1 as vf

from mock_endpoint import serving


def _command(name, taskset_id, folder, *arguments):
    done = subprocess.run(
        [Path(sys.executable).with_name(name), taskset_id, "--no-rich", "-o", "out", *arguments],
        cwd=folder,
        env=os.environ | {"PRIME_RUNS_MODE": "disabled"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done


def validate(taskset_id, folder, *options):
    """How many tasks had each outcome."""
    _command("vf-validate", taskset_id, folder, "--runtime.type", "subprocess", *options)
    [summary] = folder.rglob("summary.json")
    return json.loads(summary.read_text())["outcomes"]


def evaluate(taskset_id, folder, url, *options):
    """The finished process, and the traces that it saved."""
    client = ("--client.base-url", url, "--client.api-key-var", "LOCAL_API_KEY")
    done = _command("vf-eval", taskset_id, folder, "--no-push", "-m", "mock", *client, *options)
    [saved] = folder.rglob("traces.jsonl")
    return done, [t for line in saved.read_text().splitlines() for t in json.loads(line)["traces"]]


def environment(taskset_id, agent=None, **taskset):
    config = {"taskset": {"id": taskset_id, **taskset}, "agent": agent or {}}
    return vf.load_environment(vf.resolve_env_config(config))


def rollouts(env, *models, at_once=False, count=None):
    """The trace of every task, or of the first `count`, under each model."""

    async def play(url):
        client = vf.EvalClientConfig(base_url=url, api_key_var="LOCAL_API_KEY")
        context = vf.ModelContext(model="mock", sampling=vf.SamplingConfig(), client=client)
        runs = [env.run_episode(task, context) for task in itertools.islice(env.taskset, count)]
        episodes = await asyncio.gather(*runs) if at_once else [await run for run in runs]
        return [trace for episode in episodes for trace in episode.traces]

    async def play_all():
        traces = []
        async with env.serving():
            for model in models:
                with serving(model) as server:
                    traces += await play(server.url)
        return traces

    return asyncio.run(play_all())
