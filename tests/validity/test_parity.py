"""The parity check passes on the real engines, and fails when either is changed."""

import dataclasses
import json
from functools import partial

import pytest

import bdr_jax
from bdr_jax.core import env as core_env
from bdr_jax.core.batched import BatchedEnv
from bdr_jax.core.config import CLASSIC_TIERS
from bdr_jax.core.ops.devices import on_cpu
from bdr_jax.core.tables import OBSERVATION_MODES, REWARD_MODES
from bdr_jax.errors import InputError
from bdr_jax.reference import changes, rewards, sensors, views
from bdr_jax.reference.game import Game
from bdr_jax.validity.parity import cases as parity_cases
from bdr_jax.validity.parity import columns
from bdr_jax.validity.parity import run as parity
from bdr_jax.validity.parity.run import STEPS_FOR_FULL_COVERAGE, check_parity
from handmade import CONFIG, make_env

# Two chains on six components, so that faults often overlap. Some changes are too risky.
SMALL = {
    "small": CONFIG.replace(
        tolerance_hint=(3, 9),
        branches={"redeploy": {"strategies": ["direct", "canary"], "delay": [2, 6]}},
        strategies={"canary": {"cost": [3, 5]}},
    )
}
STEPS = 9_000

replayers = {}


@pytest.fixture
def shared_compiles(monkeypatch):
    """For tests that leave the core as it is."""

    def cached(compile_replayer, given):
        env = getattr(given, "env", given)
        key = (compile_replayer, env.config, env.observation_mode, env.reward_mode, env.max_steps)
        return replayers.setdefault(key, compile_replayer(given))

    for name in ("core_replayer", "batch_replayer"):
        monkeypatch.setattr(columns, name, partial(cached, getattr(columns, name)))


@pytest.mark.usefixtures("shared_compiles")
@pytest.mark.slow
def test_the_engines_agree_and_the_run_reaches_everything():
    batches = []
    result = check_parity(STEPS, tiers=SMALL, on_progress=batches.append)
    assert result.mismatch is None
    assert result.missing_coverage == ()
    assert result.ok
    assert STEPS <= result.steps == sum(batches) == sum(result.coverage["receipt"].values())
    assert result.episodes == sum(result.coverage["ending"].values())
    assert len(result.coverage["action.small"]) == 49
    assert json.loads(json.dumps(result.to_dict()))["ok"] is True


@pytest.mark.usefixtures("shared_compiles")
@pytest.mark.slow
def test_a_seed_fixes_the_run():
    first, again, other = (bdr_jax.parity(SMALL["small"], steps=200, seed=n) for n in (1, 1, 2))
    assert first["ok"]
    assert first == again != other


def test_tiers_that_share_a_name_are_all_compared():
    cases = parity_cases.cases(parity._named([SMALL["small"]] * 2))
    assert [case.tier for case in cases] == ["custom"] * 4 + ["custom'"] * 4


@pytest.mark.usefixtures("shared_compiles")
@pytest.mark.slow
def test_missing_coverage_fails_only_a_long_run():
    short = check_parity(1, tiers=SMALL)
    assert any(name.startswith("ending.") for name in short.missing_coverage)
    assert short.ok
    assert not dataclasses.replace(short, steps=STEPS_FOR_FULL_COVERAGE).ok


def one_more(rule, amount=1):
    return lambda *arguments: rule(*arguments) + amount


def without_counters(game, snapshot=columns.snapshot):
    return {name: value for name, value in snapshot(game).items() if name != "counters"}


def truncated_by_any_ending(game, truncated=Game.truncated.fget):
    return game.terminated or truncated(game)


def never_terminal(game, report=views.report):
    return report(game) | {"terminal": False}


@pytest.mark.usefixtures("shared_compiles")
@pytest.mark.parametrize(
    ("home", "name", "changed", "field"),
    [
        (changes, "cascade", lambda game: None, "state.damage"),
        (changes, "_debt", one_more(changes._debt), "state.queue.debt["),
        (sensors, "COIN", 40, "state.evidence.yes["),
        (views, "UNDOCUMENTED", 1, "timestep.observation.graph["),
        (Game, "mask", lambda game: [True] * len(game.actions), "timestep.action_mask["),
        (rewards, "potential", one_more(rewards.potential, 1e-3), "timestep.reward"),
        (views, "report", never_terminal, "report.terminal"),
        (Game, "truncated", property(truncated_by_any_ending), "timestep.truncated"),
        (columns, "snapshot", without_counters, "state.counters."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_to_the_reference_is_caught(monkeypatch, home, name, changed, field):
    monkeypatch.setattr(home, name, changed)
    result = check_parity(STEPS // 3, tiers=SMALL)
    assert not result.ok
    assert result.mismatch.field.startswith(field)
    assert result.mismatch.core != result.mismatch.reference


def test_a_change_to_the_core_is_caught(monkeypatch):
    # A wrapper round the jitted step, since a patch inside it would meet or spoil JAX's cache.
    def recovery_forgives_the_replan(*arguments, step=core_env.step):
        state, timestep = step(*arguments)
        owed = state.failures.replan_owed & (state.damage != 0)
        return state.replace(failures=state.failures.replace(replan_owed=owed)), timestep

    monkeypatch.setattr(core_env, "step", recovery_forgives_the_replan)
    result = check_parity(STEPS, tiers=SMALL)
    mismatch = result.mismatch
    assert not result.ok
    assert (mismatch.tier, mismatch.field) == ("small", "state.failures.replan_owed")
    assert (mismatch.core, mismatch.reference) == (False, True)
    assert make_env().action_names[mismatch.actions[-1]] == "recover"
    assert len(mismatch.actions) == mismatch.step
    assert json.loads(json.dumps(result.to_dict()))["mismatch"]["step"] == mismatch.step


@pytest.mark.slow
@pytest.mark.parametrize(("path", "is_cpu"), [("batch", True), ("accelerator", False)])
def test_a_change_to_one_path_of_the_batch_is_caught(monkeypatch, path, is_cpu):
    def pays_nothing(batch, state, actions, step=BatchedEnv.step):
        state, ts = step(batch, state, actions)
        return state, ts.replace(reward=0 * ts.reward) if on_cpu() == is_cpu else ts

    monkeypatch.setattr(BatchedEnv, "step", pays_nothing)
    mismatch = check_parity(600, tiers=SMALL).mismatch
    assert (mismatch.field, mismatch.core) == (f"{path}.timestep.reward", 0)


@pytest.mark.full
@pytest.mark.usefixtures("shared_compiles")
def test_a_batch_that_resets_to_another_scenario_is_caught(monkeypatch):
    monkeypatch.setattr(parity_cases, "next_keys", lambda keys, chosen: keys)
    mismatch = check_parity(600, tiers=SMALL).mismatch
    assert (mismatch.episode, mismatch.step, mismatch.source) == (1, 0, "generator")
    assert mismatch.field.startswith("batch.state.")


@pytest.mark.full
@pytest.mark.parametrize("size", [8, 17])
def test_the_largest_values_fit_the_declared_ranges(size):
    dear = {"cost": [200, 255], "recovery": 255, "delay": [100, 255]}
    config = bdr_jax.Config().replace(
        num_components=size,
        concurrent_faults=2,
        max_faults=4,
        max_changes=12,
        budget=10_000,
        deadline=2_000,
        tolerance_hint=(3, 100),
        spill_penalty=255,
        sensors={"probe_price": 255, "metrics_error": 100},
        branches={"rollback": dear, "redeploy": {"risk": [200, 255]}, "scale_up": dear},
        strategies={"direct": {"cost": [200, 255], "risk": [200, 255], "recovery": 255}},
    )
    assert check_parity(9_000, tiers={"extreme": config}).mismatch is None


def test_every_tier_meets_every_mode_and_source_and_a_cap():
    cases = list(parity_cases.cases(parity._named(CLASSIC_TIERS)))
    envs = [(case.tier, case.env) for case in cases]
    for tier in CLASSIC_TIERS:
        assert {case.kind for case in cases if case.tier == tier} == set(parity_cases.SOURCES)
        own = [env for name, env in envs if name == tier]
        assert {env.observation_mode for env in own} == set(OBSERVATION_MODES)
        assert {env.reward_mode for env in own} == set(REWARD_MODES)
        assert {env.max_steps is None for env in own} == {True, False}
    assert len({(env.observation_mode, env.reward_mode) for _, env in envs}) == 12
    assert {env.reward_mode for _, env in envs if env.max_steps} == set(REWARD_MODES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 0}, "steps: "),
        ({"steps": 1, "seed": -1}, "seed: "),
        ({"steps": 1, "tiers": []}, "tiers: "),
        ({"steps": 1, "tiers": "easy"}, "tiers: "),
        ({"steps": 1, "tiers": ["brutal"]}, "unknown tier 'brutal'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        check_parity(**arguments)


@pytest.mark.full
def test_the_engines_agree_on_large_systems_with_cycles_and_padding(monkeypatch):
    monkeypatch.setattr(parity, "SIZES", {"4 to 70": parity_cases.SIZES["4 to 70"]})
    result = check_parity(3_000, tiers=["sizes"])
    assert result.mismatch is None
    assert result.coverage["situation"]["change_in_cycle"] > 0
    assert result.coverage["situation"]["padding_named"] > 0
