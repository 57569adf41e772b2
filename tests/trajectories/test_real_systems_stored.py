"""Stored episodes of systems that are wide, cyclic or padded."""

import json
import re

import pytest
from typer.testing import CliRunner

import bdr_jax
from bdr_jax import InputError
from bdr_jax.cli.main import app
from bdr_jax.trajectories.narration import narrate
from bdr_jax.trajectories.schema import checked_episode
from fleet_samples import scenario, systems, won
from scenario_samples import assert_same

NAMES = ["small", "wide", "padded"]


def test_episodes_come_back_as_they_were_and_the_command_verifies_them(tmp_path):
    file, episodes = tmp_path / "episodes.jsonl", list(map(won, NAMES))
    bdr_jax.write_trajectories(file, episodes)
    read = list(bdr_jax.read_trajectories(file))
    assert read == episodes
    for name, episode in zip(NAMES, read, strict=True):
        assert_same(episode.scenario, scenario(name))
    result = CliRunner().invoke(app, ["verify", str(file), "--json"])
    assert (result.exit_code, json.loads(result.stdout)["wins"]) == (0, 3)


def test_padding_changes_nothing_in_the_story_but_the_numbers_of_actions():
    small, padded = (narrate(won(name)) for name in ("small", "padded"))
    for step in small["steps"] + padded["steps"]:
        del step["action"]
    assert padded == small


def test_an_action_on_padding_is_told_as_invalid():
    env = systems()["padded"]
    episode = bdr_jax.record(env, scenario("padded"), [env.action_names.index("probe_state(40)")])
    (step,) = narrate(episode)["steps"]
    assert (step["name"], step["told"]) == ("probe_state(40)", ["invalid"])


@pytest.mark.parametrize(
    ("field", "value", "problem"),
    [
        ("public.dependants", [0] * 68, "public.dependants: expected an object"),
        ("public.dependants.source", [], "public.dependants.source: "),
        ("public.dependants.target", [1], "public.dependants.target: "),
        ("public.dependants.target.0", 68, "public.dependants.target[0]: "),
        (
            "public.dependants.target.0",
            40,
            "public.dependants[0]: an edge has an end in the padding",
        ),
        ("public.dependants.source.0", 4, "public.dependants[0]: the edges must be sorted"),
        ("hidden.undocumented", None, "hidden.undocumented: expected an object"),
        ("public.terms.num_components", 69, "public.terms.num_components: "),
        ("public.terms.num_components", None, "public.terms.num_components: "),
        ("public.terms.num_components", 0, "public.terms.num_components[0]: a system needs"),
        ("hidden.fault_site.0.0", 40, "hidden.fault_site[0]: a fault lies in the padding"),
    ],
)
def test_a_malformed_scenario_is_refused_by_its_field(field, value, problem):
    data = won("padded").to_dict()
    part = data["scenario"]
    *parents, last = (int(key) if key.isdigit() else key for key in field.split("."))
    for key in parents:
        part = part[key]
    part[last] = value
    with pytest.raises(InputError, match=re.escape(f"scenario.{problem}")):
        checked_episode(data)
