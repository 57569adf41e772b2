"""The Oracle wins what the generator makes, and gives up on what cannot be won."""

import functools

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core.config import FRONTIER_TIERS, TIERS, oracle_bounds
from bdr_jax.reference.oracle import plan
from handmade import (
    BAD_RELEASE,
    CONFIG,
    DRIFT,
    change,
    make_env,
    numbers,
    rollback,
    scenario,
    wait,
)

EPISODES = 256
ENV = make_env()

# Every chain is full and every cure costs the same, so that the worst case really arises.
WORST_CASE = CONFIG.replace(
    second_fault_chance=100,
    further_fault_chance=100,
    max_undocumented_edges=8,
    undocumented_edge_chance=100,
    tolerance_hint=(2, 2),
    tolerance_noise=0,
    branches=[
        {
            "name": "rebuild",
            "cures": ["bad_release", "configuration_drift", "resource_exhaustion", "broken_link"],
            "requires": ["alarm", "probe"],
            "strategies": ["direct", "canary"],
            "cost": [5, 5],
            "risk": [1, 1],
            "delay": [3, 3],
            "recovery": 1,
        }
    ],
    sensors={"system_price": 0},
)
CONFIGS = {**TIERS, "worst_case": WORST_CASE}
_MARKS = dict.fromkeys(FRONTIER_TIERS, pytest.mark.full) | {"frontier_small": pytest.mark.slow}


def at_the_bounds(config):
    budget, deadline = oracle_bounds(config)
    return config.replace(budget=budget, deadline=deadline)


def draw(env):
    keys = jax.random.split(jax.random.key(0), EPISODES)
    batch = jax.device_get(jax.vmap(env.generate)(keys))
    return batch, [jax.tree.map(lambda leaf, i=i: leaf[i], batch) for i in range(EPISODES)]


@functools.cache
def core_replayer(name):
    """Budget and deadline are in the scenario, so one compile serves a config and its variants."""
    env = bdr_jax.make(CONFIGS[name])

    def replay(scenario, actions):
        state, _ = env.reset(scenario)
        state, _ = jax.lax.scan(lambda s, action: (env.step(s, action)[0], None), state, actions)
        return env.report(state)

    return jax.jit(jax.vmap(replay))


@pytest.mark.parametrize("tight", [False, True], ids=["as_given", "at_the_bounds"])
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=_MARKS.get(name, ())) for name in CONFIGS],
)
def test_the_oracle_wins_in_both_engines(name, tight):
    config = CONFIGS[name]
    env = bdr_jax.make(at_the_bounds(config) if tight else config)
    batch, scenarios = draw(env)
    actions = np.full((EPISODES, config.deadline), -1, np.int32)
    costs = []
    for row, one in zip(actions, scenarios, strict=True):
        steps = plan(env, one)
        row[: len(steps)] = steps
        verdict = bdr_jax.verify(env, one, steps)
        assert verdict.failed == ()
        costs.append(verdict.report["total_cost"])

    report = core_replayer(name)(batch, actions)
    assert report.success.all()
    assert report.total_cost.tolist() == costs
    for blunders in (report.wrong_decisions, report.invalid_actions, report.redundant_actions):
        assert not np.any(blunders)


def test_the_worst_case_spends_its_whole_budget():
    env = bdr_jax.make(at_the_bounds(WORST_CASE))
    reports = [bdr_jax.verify(env, one, plan(env, one)).report for one in draw(env)[1]]
    assert max(report["total_cost"] for report in reports) == env.config.budget


CANARY = ["inspect_metrics(1)", "inspect_history(1)", *change(1, "rollback", "canary")]
REDEPLOY = ["inspect_component(1)", *change(1, "redeploy", "direct")]


@pytest.mark.parametrize(
    ("knobs", "expected"),
    [
        pytest.param({}, rollback(1), id="the cheapest cure"),
        pytest.param({"tolerance": [4] * 6}, CANARY, id="within the tolerance"),
        pytest.param({"sensor_price": [1, 1, 2, 8, 3, 1, 1]}, REDEPLOY, id="evidence counts"),
        pytest.param(
            {"undocumented": [(1, 4)]},
            ["inspect_history(1)", "inspect_dependency(1)", *rollback(1)[1:]],
            id="an undocumented dependant",
        ),
    ],
)
def test_the_choice_of_change(knobs, expected):
    actions = plan(ENV, scenario([(1, BAD_RELEASE)], **knobs))
    assert actions == numbers(ENV, [*expected, "final_verify"])


def test_it_waits_recovers_and_replans_between_faults():
    actions = plan(ENV, scenario([(0, BAD_RELEASE), (2, BAD_RELEASE)], [(5, BAD_RELEASE)]))
    expected = [*rollback(0), *wait(5), "recover", "replan", *rollback(2), *rollback(5)]
    assert actions == numbers(ENV, [*expected, "final_verify"])


TWO_FAULTS = [(0, BAD_RELEASE), (2, BAD_RELEASE)]


@pytest.mark.parametrize(
    ("hopeless", "status"),
    [
        pytest.param(scenario([(4, DRIFT)]), "failed_validation", id="no safe cure"),
        pytest.param(scenario(TWO_FAULTS, branch_cures=[0] * 4), "failed_validation", id="no cure"),
        pytest.param(scenario(TWO_FAULTS, budget=6), "failed_validation", id="cannot pay a cure"),
        pytest.param(scenario(TWO_FAULTS, budget=8), "out_of_budget", id="cannot pay a recovery"),
        pytest.param(scenario(TWO_FAULTS, deadline=3), "timeout", id="no time"),
    ],
)
def test_a_hopeless_scenario_gets_a_losing_plan(hopeless, status):
    verdict = bdr_jax.verify(ENV, hopeless, plan(ENV, hopeless))
    assert not verdict.success
    assert verdict.report["status"] == status
