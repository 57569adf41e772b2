"""What a sound scenario file or config file loads as."""

import json
import subprocess
import sys

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core.sources.systems import repeat
from bdr_jax.core.tables import Family, Kind
from bdr_jax.reference import oracle
from bdr_jax.reference.game import Game
from bdr_jax.reference.world import World
from bdr_jax.scenarios.lookup import environments
from handmade import change, numbers, wait
from scenario_samples import assert_same, load, repeats, shop, write

DB, API, QUEUE, WEB = range(4)


def system(*edges):
    """Components a to d with no faults; "ab" makes b depend on a."""
    components = [{"name": c, "depends_on": [a for a, b in edges if b == c]} for c in "abcd"]
    return shop(components=components, faults=None)


def test_names_become_the_right_arrays(tmp_path):
    env = load(tmp_path, shop())
    public, hidden = env.scenario.public, env.scenario.hidden
    assert env.component_names == ("db", "api", "queue", "web")
    assert env.config.num_components == 4
    assert public.dependants.tolist() == [1 << API, 1 << WEB, 0, 0]
    assert hidden.undocumented.tolist() == [0, 0, 1 << API, 0]
    assert hidden.fault_site.tolist() == [[QUEUE, WEB]]
    assert hidden.fault_kind.tolist() == [[Kind.BAD_RELEASE, Kind.BROKEN_LINK]]
    assert hidden.tolerance.tolist()[1:] == [7, 6, 9]
    assert public.tolerance_hint.tolist() in ([7, hint, 6, 8] for hint in (6, 7, 8))
    assert public.terms.branch_cost.tolist() == [5, 6, 10, 7]
    assert env.scenario.labels.family == Family.DEPENDENCY


def test_the_public_half_ignores_the_listing_and_the_hidden_half(tmp_path):
    original = load(tmp_path, shop())
    assert_same(
        load(tmp_path, shop(components=shop()["components"][::-1])).scenario, original.scenario
    )
    twin = shop(faults=[{"site": "api", "kind": "broken_link"}])
    del twin["components"][1]["undocumented_depends_on"]
    twin["components"][2]["undocumented_depends_on"] = ["queue"]
    other = load(tmp_path, twin)
    assert (other.component_names, other.config) == (original.component_names, original.config)
    assert_same(other.scenario.public, original.scenario.public)


def test_a_repeat_redraws_only_what_is_open(tmp_path):
    env = load(tmp_path, shop())
    drawn = repeats(env)
    assert_same(jax.tree.map(lambda leaf: leaf[7], drawn.public), env.scenario.public)
    assert (drawn.hidden.fault_site == [[QUEUE, WEB]]).all()
    assert (drawn.hidden.tolerance[:, 1:] == [7, 6, 9]).all()
    assert set(drawn.hidden.tolerance[:, DB]) == {6, 7, 8}
    assert len(np.unique(drawn.hidden.chance, axis=0)) == 200


def test_entries_of_equal_sizes_share_a_compile(tmp_path):
    key = jax.random.PRNGKey(0)
    load(tmp_path, shop()).generate(key)
    compiled = repeat._cache_size()
    for entry in (shop(faults=None), system("ab"), shop({"budget": 70}, seed=3)):
        load(tmp_path, entry).generate(key)
    assert repeat._cache_size() == compiled


def test_an_edge_against_the_order_plays_alike_in_both_engines(tmp_path):
    env = load(tmp_path, shop(), observation="full")
    game, (state, seen) = Game(env, env.scenario), env.reset(env.scenario)
    assert seen.observation.truth.degraded.tolist() == [False, True, True, True]
    # The cure overlooks the undocumented dependant, so it spills, and the damage spreads.
    script = ["inspect_system", f"inspect_history({QUEUE})", *change(QUEUE, "rollback", "direct")]
    script += [*wait(7), f"inspect_dependency({API})", "recover", "replan", "final_verify"]
    for action in numbers(env, script):
        state, seen = env.step(state, action)
        assert float(seen.reward) == pytest.approx(game.step(action), abs=1e-6)
        assert seen.action_mask.tolist() == game.mask()
        ours, theirs = seen.observation, game.observation()
        for field in ("degraded", "masked", "damaged"):
            np.testing.assert_array_equal(getattr(ours.truth, field), theirs["truth"][field])
        np.testing.assert_array_equal(ours.graph, theirs["graph"])
        np.testing.assert_array_equal(ours.ledger.answers, theirs["ledger"]["answers"])
    assert env.report(state).to_dict() == pytest.approx(game.report(), abs=1e-6)
    assert state.failures.count.tolist() == [0, 1, 1]
    assert state.spent == 1 + 1 + 6 + 1 + (3 + 3 + 6 + 3)  # The recovery covers three components.


@pytest.mark.parametrize(
    ("entry", "families"),
    [
        (system("ab"), set(Family)),
        (system("ab", "bc", "cd"), {Family.CONFIGURATION, Family.CASCADE}),
        (system(), {Family.DEPENDENCY, Family.CONFIGURATION}),
        (shop(faults=None), set(Family)),
    ],
)
def test_drawn_faults_have_a_site_and_can_be_cured(tmp_path, entry, families):
    entries = [entry | {"scenario_id": f"s{seed}", "seed": seed} for seed in range(12)]
    found = set()
    for env in bdr_jax.load_scenarios(write(tmp_path, *entries)).values():
        drawn = repeats(env)
        assert (drawn.hidden.fault_site[:, 0, 0] >= 0).all()
        assert (drawn.hidden.fault_site[drawn.labels.family == Family.CASCADE] >= 0).all()
        assert bdr_jax.verify(env, env.scenario, oracle.plan(env, env.scenario)).success
        found |= set(drawn.labels.family)
    assert found == families


def test_drawn_faults_respect_the_edges_that_the_file_gives(tmp_path):
    hidden = repeats(load(tmp_path, shop(faults=None, scenario_family="dependency"))).hidden
    assert (hidden.undocumented == [0, 0, 1 << API, 0]).all()
    assert set(hidden.fault_site[:, 0, 0]) == {QUEUE}
    assert set(hidden.fault_site[:, 0, 1]) == {-1, API, WEB}
    assert set(hidden.fault_kind[:, 0, 0]) == set(Kind)


@pytest.mark.parametrize("family", list(Family))
def test_the_short_form_gives_its_family_and_keeps_it_from_the_config(tmp_path, family):
    env = load(tmp_path, {"scenario_id": "x", "seed": 3001, "scenario_family": family.label})
    world = World(env.scenario)
    shown = {
        Family.DEPENDENCY: world.undocumented[world.chains[0][0].site],
        Family.CONFIGURATION: world.terms["vague_kind"],
        Family.CASCADE: len(world.chains[0]) > 1,
    }
    assert env.scenario.labels.family == family
    assert shown[family]
    assert env.config == bdr_jax.Config.for_tier("hard")


def test_sizes_grow_to_hold_the_faults(tmp_path):
    fault = {"site": "web", "kind": "broken_link"}
    entry = shop(faults=[fault | {"follow_ups": [fault, fault]}, fault | {"site": "queue"}])
    env = load(tmp_path, entry)
    config = env.config
    assert (config.concurrent_faults, config.max_faults, config.max_changes) == (2, 6, 6)
    assert env.template.given.hidden.fault_site.tolist() == [[WEB] * 3, [QUEUE, -1, -1]]


def test_the_least_budget_and_deadline_that_solve_it_are_enough(tmp_path):
    env = load(tmp_path, shop({"budget": 23}), deadline=19)
    assert (env.scenario.public.terms.budget, env.scenario.public.terms.deadline) == (23, 19)
    verdict = bdr_jax.verify(env, env.scenario, oracle.plan(env, env.scenario))
    assert (verdict.success, verdict.report["total_cost"]) == (True, 23)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_windows_file_in_other_letter_cases_reads_the_same(tmp_path, encoding):
    entry = shop(tier="easy", scenario_family="cascade", symptom_profile="noisy", seed=5)
    clean = load(tmp_path, entry)
    text = json.dumps({"version": 1, "scenarios": [entry | {"seed": 5.0, "title": None}]}, indent=1)
    for name in ("easy", "cascade", "noisy", "bad_release", "rollback", "canary", "history"):
        text = text.replace(f'"{name}"', f'"{name.title()}"')
    path = tmp_path / "windows.json"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert_same(bdr_jax.make(path).scenario, clean.scenario)


def test_a_config_file_gives_a_plain_environment(tmp_path):
    path = tmp_path / "dear.json"
    changes = {"budget": 200, "branches": {"Rollback": {"cost": [2, 3]}}}
    path.write_text(json.dumps({"version": 1, "tier": "EASY", "config": changes}))
    expected = bdr_jax.Config.for_tier("easy").replace(
        budget=200, deadline=150, branches={"rollback": {"cost": [2, 3]}}
    )
    ((name, env),) = environments(path, deadline=150, reward="sparse").items()
    assert (name, type(env), env.reward_mode) == ("dear", bdr_jax.Env, "sparse")
    assert env.config == expected
    assert bdr_jax.make_batched(str(path), 8, deadline=150).env.config == expected


def test_one_scenario_can_be_picked_by_id(tmp_path):
    path = write(tmp_path, shop(), shop(scenario_id="other", title="Another"))
    assert list(environments(path)) == ["shop", "other"]
    env = bdr_jax.make(f"{path}#other", max_steps=3)
    assert (env.scenario_id, env.title, env.max_steps) == ("other", "Another", 3)


def test_only_reading_a_file_needs_pydantic():
    code = """
import sys
sys.modules["pydantic"] = None
import bdr_agents, bdr_jax, bdr_jax.cli.main, bdr_jax.validity.bench.run
from bdr_jax import LanguageModel, TextGame, parity, record, sweep, train
from bdr_jax.scenarios.lookup import environments
config = bdr_jax.make_batched("easy").env.config
bdr_agents.ppo_agent(config)
print(*environments("Hard"), *environments(config))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "hard custom\n", result.stderr
