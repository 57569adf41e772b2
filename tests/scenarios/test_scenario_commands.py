"""The public scenarios, the schema, `bdr scenarios`, and the manual page."""

import json
import re
import shlex
import sys
from collections import Counter
from pathlib import Path

import jax
import jsonschema
import pytest

import bdr_jax
from bdr_jax.cli.main import main
from bdr_jax.core.config import TIERS
from bdr_jax.core.tables import Family, Kind
from bdr_jax.reference import oracle
from bdr_jax.reference.world import World
from bdr_jax.scenarios.files import GROUPS, SCHEMA_PATH, models, public_paths
from bdr_jax.scenarios.lookup import public_environments
from scenario_samples import assert_same, shop, write

SCHEMA = json.loads(SCHEMA_PATH.read_text())
MANUAL = Path(__file__).parents[2] / "docs" / "scenarios.md"


@pytest.fixture
def bdr(monkeypatch, capsys, tmp_path):
    """Runs `bdr scenarios` in a scratch folder, and gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bdr", "scenarios", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return (stopped.value.code, *capsys.readouterr())

    return run


def test_the_stored_schema_is_current():
    assert models.schema() == SCHEMA, "store the output of `bdr scenarios export --schema`"


@pytest.mark.parametrize("entry", [{"seed": -1}, {"tier": "extreme"}, {"component": []}])
def test_the_schema_refuses_a_bad_entry(entry):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"version": 1, "scenarios": [shop(**entry)]}, SCHEMA)


@pytest.mark.parametrize("name", public_paths())
def test_a_public_scenario_is_explicit_and_keeps_its_secret(name):
    document = json.loads(public_paths()[name].read_text())
    jsonschema.validate(document, SCHEMA)
    (entry,) = document["scenarios"]
    assert all({"tolerance", "tolerance_hint"} <= set(c) for c in entry["components"])

    env = bdr_jax.make(name.upper())
    assert (env.config == TIERS[entry["tier"]]) == ("config" not in entry)
    assert bdr_jax.verify(env, env.scenario, oracle.plan(env, env.scenario)).success
    sites = [env.component_names[fault.site] for fault in World(env.scenario).chains[0]]
    assert sites[0] == entry["faults"][0]["site"]
    # An incident's id gives its cause away, and so no player is shown it.
    shown_id = "" if name in GROUPS["incidents"] else env.scenario_id
    told = f"{shown_id} {env.title} {env.description}".lower().replace("_", " ")
    assert name not in bdr_jax.TextGame(env, env.scenario).briefing
    for secret in (*sites, *Kind.labels(), *Family.labels()):
        assert secret.replace("_", " ") not in told


def test_each_family_has_four_public_scenarios():
    families = Counter(int(env.scenario.labels.family) for env in public_environments().values())
    assert min(families[family] for family in Family) >= 4


def test_list_and_show_keep_the_hidden_half_until_asked(bdr, tmp_path):
    listed = json.loads(bdr("list", "--json")[1])["scenarios"]
    assert [row["scenario_id"] for row in listed] == list(public_paths())
    assert not any("scenario_family" in row for row in listed)

    path = write(tmp_path, shop())
    public = json.loads(bdr("show", path, "--json")[1])
    assert public["components"][3] == {"name": "web", "depends_on": ["api"], "tolerance_hint": 8}
    revealed = json.loads(bdr("show", path, "--json", "--reveal")[1])
    hidden = revealed.pop("hidden")
    assert revealed == public
    assert hidden["faults"] == shop()["faults"]
    assert hidden["undocumented_depends_on"] == {"api": ["queue"]}

    shown = bdr("show", path)[1]
    write(tmp_path, shop(faults=[{"site": "api", "kind": "broken_link"}]))
    assert bdr("show", path)[1] == shown


def test_text_from_a_file_stays_text(bdr, tmp_path):
    path = write(tmp_path, shop(title="[red]a[/b] \x1b[2J"))
    for command in ("list", "show"):
        assert "[red]a[/b] \\x1b[2J" in bdr(command, path)[1]


def test_check_reports_the_real_budget_or_the_cause(bdr, tmp_path):
    code, out, _ = bdr("check", write(tmp_path, shop({"budget": 23})), "--json")
    row = {"name": "shop", "type": "scenario", "components": 4, "budget": 23, "deadline": 80}
    assert (code, json.loads(out)) == (0, {"ok": True, "environments": [row]})
    code, out, error = bdr("check", write(tmp_path, shop({"budget": 22})), "--json")
    assert (code, out) == (2, "")
    assert "scenarios[0].config.budget: the scenario is unsolvable" in error


@pytest.mark.parametrize(("tier", "seeds"), [("easy", range(8)), ("very_hard", [2**32 - 1])])
def test_an_exported_generated_scenario_loads_as_the_same_arrays(bdr, tier, seeds):
    for seed in seeds:
        assert bdr("export", tier, "--seed", seed, "--out", f"{seed}.json")[0] == 0
        expected = bdr_jax.make(tier).generate(jax.random.key(seed))
        assert_same(bdr_jax.make(f"{seed}.json").scenario, expected)


def test_an_exported_file_loads_as_the_same_arrays(bdr, tmp_path):
    entries = [shop({"budget": 23}), shop(scenario_id="open", faults=None, seed=4)]
    for source in ("retail_bank", write(tmp_path, *entries)):
        text = bdr("export", source)[1]
        jsonschema.validate(json.loads(text), SCHEMA)
        Path("full.json").write_text(text)
        for name, env in bdr_jax.load_scenarios("full.json").items():
            original = bdr_jax.make(name if name == source else f"{source}#{name}")
            assert env.component_names == original.component_names
            assert_same(env.scenario, original.scenario)


def test_export_overwrites_only_when_told(bdr):
    Path("mine.json").write_text("mine")
    assert bdr("export", "--schema", "--out", "mine.json")[0] == 2
    assert Path("mine.json").read_text() == "mine"
    assert bdr("export", "--schema", "--out", "mine.json", "--overwrite")[0] == 0
    assert json.loads(Path("mine.json").read_text()) == SCHEMA


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("export", "name a public scenario"),
        ("export hard --schema", "neither a scenario nor a seed"),
        ("export retail_bank --seed 1", "has its own"),
        ("show hard", "stands for many scenarios"),
        ("list missing.json", "cannot read it"),
    ],
)
def test_bad_arguments_are_refused(bdr, arguments, cause):
    code, out, error = bdr(*arguments.split())
    assert (code, out) == (2, "")
    assert cause in error


def test_every_example_in_the_manual_runs(bdr):
    def blocks(language):
        return re.findall(f"```{language}\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.S)

    for name, text in zip(("shop", "short", "config"), blocks("json"), strict=True):
        Path(f"{name}.json").write_text(text)
        assert bdr("check", f"{name}.json")[0] == 0
    for line in blocks("sh")[0].splitlines():
        assert bdr(*shlex.split(line, comments=True)[2:])[0] == 0, line
    variables = {}
    exec(blocks("python")[0], variables)
    assert variables["env"].component_names == ("cache", "db", "api", "web")
