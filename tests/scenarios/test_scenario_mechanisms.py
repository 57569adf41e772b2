"""Scenario files and config files whose configs have mechanisms."""

import json

import jax
import numpy as np
import pytest

import bdr_jax
from bdr_jax.core.ops.trees import row
from bdr_jax.core.tables import ComponentClass, Reading
from bdr_jax.reference import oracle
from bdr_jax.scenarios.files.export import full_entry, generated_entry, public_and_hidden
from bdr_jax.scenarios.lookup import batch_environments, stored_systems
from bdr_jax.versions import stored_config
from scenario_samples import assert_same, load, repeats, shop, write

ALL = {"order": True, "traits": True, "stopgaps": True, "neglect": True}
ROOMY = {"budget": 400, "deadline": 300, "tolerance_hint": [7, 9], "trait_risk": 5}
TRAITS = {"Database": {"lies": ["HISTORY"], "risky": ["direct"]}, "cache": {}}
DATABASE, CACHE, QUEUE, _ = ComponentClass


def classed(config=(), **changes):
    """The shop with every mechanism. Its db is a database and its queue a cache."""
    entry = shop(ALL | ROOMY | dict(config), **{"traits": TRAITS} | changes)
    entry["components"][2]["class"], entry["components"][3]["class"] = "database", "Cache"
    entry["config"]["branches"][2]["strategies"] = [
        "direct",
        "canary",
    ]  # A cure no trait can spoil.
    return entry


def test_given_classes_and_traits_stay_and_the_rest_are_drawn(tmp_path):
    drawn = repeats(load(tmp_path, classed()))
    classes, lies, risky = drawn.public.terms.component_class, drawn.hidden.lies, drawn.hidden.risky
    assert (classes == classes[0]).all()
    assert classes[0, [0, 2]].tolist() == [DATABASE, CACHE]
    assert (lies[:, :2] == [1 << Reading.HISTORY, 0]).all()
    assert (risky[:, :2] == [1, 0]).all()
    assert set(lies[:, QUEUE]) == {0, 1 << Reading.HISTORY, 1 << Reading.PROBE_KIND}


def test_only_the_hidden_half_shows_the_traits(tmp_path):
    public, hidden = public_and_hidden(load(tmp_path, classed()))
    twin, _ = public_and_hidden(load(tmp_path, classed(traits={"queue": {"lies": ["history"]}})))
    assert public == twin
    assert public["components"][0]["class"] == "database"
    assert list(public["mechanisms"]) == list(ALL)
    assert hidden["traits"]["database"] == {"lies": ["history"], "risky": ["direct"]}


def test_an_export_gives_back_the_same_scenario(tmp_path):
    env = load(tmp_path, classed())
    again = load(tmp_path, full_entry(env))
    assert_same(again.scenario, env.scenario)
    assert full_entry(again) == full_entry(env)


@pytest.mark.parametrize(
    "tier",
    [
        pytest.param("frontier_small", marks=pytest.mark.slow),
        pytest.param("frontier", marks=pytest.mark.full),
    ],
)
def test_a_generated_scenario_comes_back_from_its_seed_and_from_its_export(tier):
    env = bdr_jax.make(tier)
    for seed in range(8):
        short = {"scenario_id": "short", "tier": tier, "seed": seed}
        for loaded in stored_systems([short, generated_entry(env, seed, "full")]):
            assert_same(loaded.scenario, env.generate(jax.random.key(seed)))


def test_the_least_budget_and_deadline_that_pass_are_enough_for_every_repeat(tmp_path):
    config = {"fuse": [1, 12]}
    for field in ("budget", "deadline"):
        with pytest.raises(bdr_jax.InputError, match=f"config.{field}: .* unsolvable") as refusal:
            load(tmp_path, classed(config | {field: 1}))
        config[field] = int(str(refusal.value).split("needs ")[1].split()[0])
    env = load(tmp_path, classed(config))
    drawn = repeats(env)
    verdicts = [
        bdr_jax.verify(env, s, oracle.plan(env, s)) for s in (row(drawn, i) for i in range(60))
    ]
    assert all(verdicts)
    assert max(verdict.report["delayed_failures"] for verdict in verdicts) == 2  # With a seed.
    assert max(verdict.report["total_cost"] for verdict in verdicts) > 0.75 * config["budget"]


def with_component(entry, index, **fields):
    entry["components"][index].update(fields)
    return entry


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (shop(traits={}), 'traits: this field needs traits; put "traits": true'),
        (
            classed({"traits": False}, traits=None),
            r"components\[2\].class: this field needs traits",
        ),
        (with_component(classed(), 0, **{"class": "disk"}), r"components\[0\].class: unknown name"),
        (classed(traits={"disk": {}}), "traits: unknown class 'disk'"),
        (classed(traits={"cache": {"lies": ["metrics"]}}), r"traits.cache.lies\[0\]: unknown name"),
        (classed(traits={"cache": {"lie": []}}), "traits.cache.lie: unknown field; .*lies"),
        (classed(traits={"cache": {"risky": ["slow"]}}), r"traits.cache.risky\[0\]: unknown"),
        (classed(traits={"cache": {"risky": ["canary"]}}, faults=None), "the safest strategy"),
        (
            classed({"trait_risk": 9}, traits={"cache": {"risky": ["direct", "canary"]}}),
            r"faults\[0\]: the scenario is unsolvable; .* 'queue' may tolerate only 6",
        ),
        (with_component(classed(), 1, tolerance=0), "if this chain seeds a fault; .* 'api'"),
    ],
)
def test_a_mistake_is_named(tmp_path, entry, message):
    with pytest.raises(bdr_jax.InputError, match=message):
        load(tmp_path, entry)


def test_a_caller_can_switch_a_files_mechanisms_off(tmp_path):
    plain = shop(ROOMY | {"branches": classed()["config"]["branches"]})
    env = load(tmp_path, classed(), **dict.fromkeys(ALL, False))
    assert_same(env.scenario, load(tmp_path, plain).scenario)


@pytest.mark.parametrize(
    ("tier", "changes", "knobs"),
    [
        ("frontier_small", {}, {}),
        ("frontier_small", {"stopgaps": False}, {}),
        ("frontier_small", {}, {"stopgaps": False}),
        ("frontier_small", {"stopgaps": False}, {"stopgaps": True}),
        ("hard", {"stopgaps": True, "deadline": 99}, {"branches": {"throttle": {"cost": [4, 4]}}}),
        ("hard", {"stopgaps": True, "deadline": 99}, {"stopgaps": False}),
        ("hard", {"fuse": [3, 4]}, {}),
    ],
)
def test_a_config_file_means_what_replace_does_and_is_stored_whole(tmp_path, tier, changes, knobs):
    expected = bdr_jax.Config.for_tier(tier).replace(**changes).replace(**knobs)
    path = tmp_path / "config.json"
    path.write_text(json.dumps({"version": 1, "tier": tier, "config": changes}))
    assert bdr_jax.make(path, **knobs).config == expected
    path.write_text(json.dumps({"version": 1, "config": stored_config(expected)}))
    assert bdr_jax.make(path).config == expected == bdr_jax.Config().replace(**expected.to_dict())


def test_a_config_without_mechanisms_is_stored_without_their_fields():
    assert not stored_config(bdr_jax.Config()).keys() & {*ALL, "fuse", "trait_risk"}


@pytest.mark.slow
def test_a_fleet_keeps_each_systems_classes_and_traits(tmp_path):
    larger = classed(scenario_id="larger", faults=None, traits={"queue": {"risky": ["direct"]}})
    larger["components"].append({"name": "mail", "depends_on": ["web"], "class": "queue"})
    path, key = write(tmp_path, classed(), larger), jax.random.key(4)
    alone = bdr_jax.load_scenarios(path).values()
    for own, padded in zip(alone, batch_environments(path), strict=True):
        assert_same(padded.generate(key), padded.pad(own.generate(key)))
    _, seen = bdr_jax.make_batched(path, 16, observation="full").reset(key)
    is_larger = np.asarray(seen.scenario_id) == 1
    assert 0 < is_larger.sum() < 16
    assert (seen.observation.terms.component_class[is_larger, 4] == QUEUE).all()
    assert (seen.observation.truth.risky[is_larger, QUEUE] == 1).all()
    assert (seen.observation.truth.lies[~is_larger, DATABASE] == 1 << Reading.HISTORY).all()


@pytest.mark.parametrize("tier", ["frontier_small", "frontier"])
def test_an_imported_system_can_have_a_frontier_tier(tmp_path, tier):
    edges = tmp_path / "edges.csv"
    edges.write_text("source,target\n" + "".join(f"s{n},s{n // 2}\n" for n in range(1, 9)))
    bdr_jax.import_system(edges).save(tmp_path / "system.json", tier=tier)
    config = bdr_jax.make(tmp_path / "system.json").config
    assert (config.num_components, config.mechanisms.names) == (9, tuple(ALL))
