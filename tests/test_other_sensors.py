"""Every part of the product, on a game with every sensor of the table and on one with few."""

import json

import gymnasium
import jax
import pytest

import bdr_jax
from bdr_jax.core.tables import ALL_SENSORS, TASK_ID
from bdr_jax.evaluation.players import LADDER
from mock_endpoint import serving
from verifiers_runs import environment, rollouts

CONFIGS = {
    "all": {"sensors": {"active": list(ALL_SENSORS)}},
    "few": {
        "sensors": {"active": ["metrics", "component", "probe"]},
        "branches": {"rollback": {"requires": []}, "reconfigure": {"requires": ["probe"]}},
        "max_undocumented_edges": 0,
        "family_weights": [0, 1, 1],
    },
}

pytestmark = [pytest.mark.full, pytest.mark.optimised]


@pytest.fixture(params=CONFIGS)
def tier(request, tmp_path):
    path = tmp_path / "config.json"
    path.write_text(json.dumps({"version": 1, "tier": "easy", "config": CONFIGS[request.param]}))
    return path


def test_the_ladder_plays_valid_actions_and_its_episodes_can_be_stored_and_viewed(tier, tmp_path):
    sensors, stored = bdr_jax.make(tier).config.sensors.in_use, tmp_path / "episodes.jsonl"
    agents = [
        name for name in ("search-256", *LADDER) if not name.startswith("ppo") or not sensors.added
    ]
    result = bdr_jax.sweep(agents, tier, episodes=64, verify="all", trajectories=stored)
    wins = {each["agent"]: each["wins"] for each in result["results"]}
    assert wins["oracle"] == 64
    assert min(wins["bayes"], wins["search-256"]) > max(wins["alarm"], 40)
    episodes = list(bdr_jax.read_trajectories(stored))
    for episode in episodes:
        assert episode.edits() == ()
        assert episode.labels["agent"] == "blind" or not episode.report["invalid_actions"]
    page = bdr_jax.view(episodes[-65]).html
    assert all(f'"{sensor.reading}":' in page for sensor in sensors.readings.values())
    assert ('"history":' in page) == ("history" in sensors)


def test_parity_and_the_audits_searches_hold(tier):
    assert bdr_jax.parity(tier, steps=3000)["ok"]
    assert bdr_jax.audit(tier, episodes=64, checks=["farming", "leaks"])["ok"]


def test_ppo_trains_through_a_curriculum_and_its_policy_is_scored(tier, tmp_path):
    sizes = {"steps": 2048, "num_envs": 16, "validations": 0}
    bdr_jax.train(tier, out=tmp_path / "run", curriculum={"easy": 0.5}, **sizes)
    assert bdr_jax.sweep(tmp_path / "run", episodes=8, regret=0)["verified"] == 8


def test_gymnasium_draws_it_and_keeps_to_its_spaces(tier):
    env = gymnasium.make("bdr_jax.adapters.gymnasium:BDR-v1", tier=tier, render_mode="rgb_array")
    env.reset(seed=0)
    for action in range(env.action_space.n - 15):
        assert env.observation_space.contains(env.step(action)[0])
    assert env.render().shape[2] == 3


def test_the_guardrail_uses_the_sensors_that_there_are(tier):
    env = bdr_jax.make(tier)
    rules = bdr_jax.TextGame(env, env.generate(jax.random.key(0))).rules
    assert all(f"- {name.partition('(')[0]}" in rules for name in env.action_names)
    with serving(lambda request: "Action: wait") as server:
        model = bdr_jax.LanguageModel("mock", server.url, guardrail=True)
        plain, guarded = bdr_jax.sweep(model, tier, episodes=8, regret=0)["results"]
    assert plain["wins"] == 0 < guarded["wins"]


def test_the_taskset_offers_a_tool_for_each_active_sensor(tier):
    offered = set()

    def model(request):
        offered.update(tool["function"]["name"] for tool in request["tools"])
        return [("final_verify", {})]

    rollouts(environment(TASK_ID, mode="tools", tier=str(tier), size=1), model)
    assert offered == {name.partition("(")[0] for name in bdr_jax.make(tier).action_names}
