"""A bad file is refused with its name, the place and the cause."""

import copy
import json

import pytest

import bdr_jax
from bdr_jax import InputError
from bdr_jax.scenarios.files.building import MAX_LOADED
from scenario_samples import CONFIG, load, shop, write


def with_component(index, **fields):
    entry = shop()
    entry["components"][index].update(fields)
    return entry


def named(count):
    return [{"name": f"c{index}"} for index in range(count)]


def refusal(source, **options):
    with pytest.raises(InputError) as caught:
        bdr_jax.make(source, **options)
    return str(caught.value)


LINE = [{"name": f"c{i}", "depends_on": [f"c{i - 1}"] if i else []} for i in range(4)]
FAULT = {"site": "db", "kind": "bad_release"}
BAD_ENTRIES = [
    (with_component(2, depends_on=["db"]), "components[2].depends_on[0]", "depend on itself"),
    (with_component(0, depends_on=["API"]), "components[0].depends_on[0]", "did you mean api?"),
    (with_component(0, depends_on=["db", "db"]), "components[0].depends_on[1]", "listed twice"),
    (with_component(3, name="db"), "components[3].name", "'db' is used twice"),
    (with_component(3, name="a\x1b[2J"), "components[3].name", "printable"),
    (with_component(0, tolerance=True), "components[0].tolerance", "a whole number, got true"),
    (with_component(0, depend_on=[]), "components[0].depend_on", "did you mean depends_on?"),
    (
        with_component(0, undocumented_depends_on=["api"]),
        "components[0].undocumented_depends_on[0]",
        "both documented and undocumented",
    ),
    (shop(components=named(257)), "components", "at most 256 of them, got 257"),
    (shop(components=named(3)), "components", "at least 4 of them, got 3"),
    (shop(components=None), "components", "required"),
    (shop(faults=[]), "faults", "at least 1"),
    (shop(faults=[FAULT | {"site": "dbb"}]), "faults[0].site", "unknown component 'dbb'"),
    (shop(faults=[FAULT | {"kind": "fire"}]), "faults[0].kind", "choose from bad_release"),
    (shop(faults=[FAULT | {"follow_ups": [FAULT] * 8}] * 2), "faults[0].follow_ups", "at most 7"),
    (shop(faults=[FAULT], scenario_family="cascade"), "scenario_family", "follow_ups"),
    (
        shop(components=LINE, faults=None, scenario_family="dependency"),
        "scenario_family",
        "cannot be drawn",
    ),
    (shop(tier="extreme"), "tier", "choose from easy"),
    (shop(seed=-1), "seed", "greater than or equal to 0"),
    (shop(symptom_profile="calm"), "symptom_profile", "unknown name 'calm'"),
    (shop({"budgett": 5}), "config.budgett", "did you mean budget?"),
    (shop({"self": 5}), "config.self", "unknown field"),
    (shop({"budget": "90"}), "config.budget", "a whole number"),
    (shop({"BUDGET": 90}), "config", "appears twice"),
    (shop({"num_components": 5}), "config.num_components", "lists 4"),
    (shop({"budget": 22}), "config.budget", "unsolvable with 22; the Oracle needs 23"),
    (shop({"deadline": 18}), "config.deadline", "unsolvable with 18; the Oracle needs 19"),
    (shop({"budget": 23}, faults=None), "config.budget", "faults that can be drawn"),
    (with_component(0, tolerance=0), "faults[0].follow_ups[0]", "'web' may tolerate only 0"),
    (with_component(0, tolerance=0) | {"faults": None}, "components", "may be drawn at 'web'"),
]


@pytest.mark.parametrize(("entry", "place", "cause"), BAD_ENTRIES)
def test_a_bad_entry_is_refused(tmp_path, entry, place, cause):
    path = write(tmp_path, entry)
    message = refusal(path)
    assert message.startswith(f"{path}: scenarios[0].{place}: ")
    assert cause in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 9, "new_field": 1}', "version: this is version 9 of the scenario and config"),
        ('{"version": 0}', "version: expected a version from 1"),
        ('{"version": true}', "version: expected a version from 1"),
        ('{"tier": "easy"}', "version: this field is required"),
        ('{"version": 1, "rules_version": 0}', "rules_version: expected a version from 1"),
        ('{"version": 1, "generator_version": 99}', "generator_version: this is version 99"),
        ('{"version": 1, "senarios": []}', "senarios: unknown field; did you mean scenarios?"),
        ('{"version": 1, "scenarios": [7]}', "scenarios[0]: expected an object, got 7"),
        ('{"version": 1, "config": {"budget": 5}}', "config.budget: 5 cannot solve"),
        ('{"version": 1, "config": {"a": [[[[[[[1]]]]]]]}}', "config: this is nested"),
        ("[]", "expected an object"),
        ('{"version": 1,', "not valid JSON at line 1"),
        pytest.param(" " * (2**24 + 1), "the file is over 16 MB", id="large"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    path = tmp_path / "bad.json"
    path.write_text(text)
    assert refusal(path).startswith(f"{path}: {message}")


def test_the_deadline_must_allow_for_the_longest_delay(tmp_path):
    branches = copy.deepcopy(CONFIG["branches"])
    branches[0]["delay"] = [1, 40]
    assert load(tmp_path, shop({"branches": branches, "deadline": 56})).scenario_id == "shop"
    path = write(tmp_path, shop({"branches": branches, "deadline": 55}))
    assert "the Oracle needs 56" in refusal(path)


def test_an_open_tolerance_counts_at_its_dearest_and_at_its_slowest(tmp_path):
    # At 4 the Oracle needs the dear canary; from 5 it takes `direct`, which is a tick slower.
    path = write(tmp_path, with_component(3, tolerance=None, tolerance_hint=5))
    assert "the Oracle needs 31" in refusal(path, budget=30)
    assert "the Oracle needs 19" in refusal(path, deadline=18)


def test_ids_must_be_unique_and_must_pick_one_scenario(tmp_path):
    assert "scenarios[1].scenario_id: " in refusal(write(tmp_path, shop(), shop()))
    path = write(tmp_path, shop(), shop(scenario_id="other"))
    assert f"holds 2 scenarios; pick one, as in {path}#shop" in refusal(path)
    assert "no scenario 'shopp'; did you mean shop?" in refusal(f"{path}#shopp")


def test_a_crowded_file_is_refused_whole_but_serves_single_scenarios(tmp_path):
    path = write(tmp_path, *({"scenario_id": f"s{i}", "seed": i} for i in range(MAX_LOADED + 1)))
    with pytest.raises(InputError, match=f"at most {MAX_LOADED} can be loaded at once"):
        bdr_jax.load_scenarios(path)
    assert bdr_jax.make(f"{path}#s{MAX_LOADED}").seed == MAX_LOADED


@pytest.mark.parametrize("tier", ["extreme", "missing.json", "missing.json#x", "", None, 3])
def test_an_unknown_tier_gets_the_choices(tier):
    message = refusal(tier)
    assert message.startswith("tier: unknown tier")
    assert "very_hard" in message
    assert "retail_bank" in message


def test_a_config_file_holds_no_scenarios(tmp_path):
    path = tmp_path / "config.json"
    path.write_text(json.dumps({"version": 1, "tier": "easy"}))
    with pytest.raises(InputError, match="this is a config file"):
        bdr_jax.load_scenarios(path)
