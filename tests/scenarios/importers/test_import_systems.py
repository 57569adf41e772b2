"""What holds for every format: how files are saved, joined, cut, refused and kept private."""

import json
import re
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bdr_jax
from bdr_jax import InputError
from bdr_jax.core.config import LIMITS
from bdr_jax.core.tables import MAX_COMPONENTS
from bdr_jax.scenarios.importers import formats
from bdr_jax.scenarios.importers.nodes import MAX_TEXT_BYTES
from import_samples import PASSWORD, SAMPLES, SHOP, arrows, calls, imported, report, sample, saved

NAMES = sorted(path.name for path in SAMPLES.iterdir())
COMPOSE = sample("compose.yaml")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (str, "utf-8"),
        (lambda text: "\r\n" + text.replace("\n", " \r\n\r\n"), "utf-8-sig"),
        (lambda text: re.sub(r'\w+(?="?: )', lambda key: key[0].lower(), text), "utf-16"),
    ],
)
def test_every_format_gives_the_same_shop(name, change, encoding, tmp_path):
    system = bdr_jax.import_system(saved(tmp_path, "file", change(sample(name)), encoding))
    assert system.components == ("api", "cache", "db", "web", "worker")
    assert arrows(system.edges) == SHOP
    assert (system.undocumented_edges, system.warnings) == ((), ())


def test_files_that_agree_add_nothing_to_each_other():
    system = bdr_jax.import_system(SAMPLES.iterdir())
    assert (arrows(system.edges), system.undocumented_edges) == (SHOP, ())
    assert len(system.read) == len(NAMES)


def test_the_format_can_be_chosen(tmp_path):
    text = "services: all of them\n" + sample("edges.csv")
    with pytest.raises(InputError, match="not valid YAML"):
        imported(tmp_path, text)
    assert arrows(imported(tmp_path, text, format="CSV").edges) == SHOP


def test_manifests_are_united_by_name(tmp_path):
    system = imported(tmp_path, COMPOSE, "from,to\nWeb,cdn")
    assert arrows(system.edges) == SHOP | {"web>cdn"}


def test_calls_that_the_manifest_lacks_are_undocumented(tmp_path):
    traces = calls("Web>API", "API>web_", "WorkerService>cache", "Web>stripe")
    system = imported(tmp_path, traces, COMPOSE)
    assert arrows(system.undocumented_edges) == {"api>web", "worker>cache"}
    assert arrows(system.edges) == SHOP | {"api>web", "worker>cache"}
    assert system.dropped == ("traced services that match nothing, with their calls: stripe",)
    assert "WorkerService = worker" in report(system)
    assert "no trace has them: db" in report(system)
    assert "the traces add nothing" in imported(tmp_path, COMPOSE, calls("a>b")).warnings[0]


def test_only_the_rarest_calls_stay_undocumented(tmp_path):
    most = LIMITS["max_undocumented_edges"].most
    names = [f"s{number}" for number in range(int(most**0.5) + 3)]
    edges = [f"{a}>{b}" for a in names for b in names if a != b]
    system = imported(tmp_path, {"services": dict.fromkeys(names)}, calls(*edges))
    assert arrows(system.edges) == set(edges)
    assert arrows(system.undocumented_edges) == set(edges[-most:])
    assert f"at most {most} undocumented" in system.warnings[0]


def test_a_thin_graph_imports_with_advice(tmp_path):
    (warning,) = imported(tmp_path, {"services": dict.fromkeys("abcd")}).warnings
    assert re.search("too thin to be a puzzle.*--infer-edges", warning)


def test_a_large_graph_is_refused_until_it_is_cut(tmp_path):
    chain = calls(*(f"s{n}>s{n + 1}" for n in range(MAX_COMPONENTS)))
    message = f"has {MAX_COMPONENTS + 1} components.*--root SERVICE .s1 gives {MAX_COMPONENTS}"
    with pytest.raises(InputError, match=message):
        imported(tmp_path, chain)
    assert len(imported(tmp_path, chain, root="S1").components) == MAX_COMPONENTS
    assert arrows(imported(tmp_path, chain, root="s2", depth=3).edges) == {
        "s2>s3",
        "s3>s4",
        "s4>s5",
    }


def test_a_cut_follows_undocumented_edges(tmp_path):
    system = imported(tmp_path, COMPOSE, calls("worker>api", "web>db"), root="worker")
    assert system.components == ("api", "cache", "db", "worker")
    assert system.undocumented_edges == (("worker", "api"),)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"root": "wbe"}, "root: unknown service 'wbe'; did you mean web"),
        ({"root": "api"}, "under api has 3 components and 2 edges, which is too small"),
        ({"depth": 2}, "depth: it counts the steps from a root"),
        ({"format": "helm"}, "format: unknown format"),
        ({"paths": []}, "paths: name at least one"),
        ({"paths": [3]}, "paths: expected a path"),
        ({"paths": SAMPLES}, "cannot read it"),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises(InputError, match=message):
        bdr_jax.import_system(**{"paths": SAMPLES / "compose.yaml"} | options)


MERGES = "".join(f"x{n + 1}: &x{n + 1} {{<<: [*x{n}, *x{n}]}}\n" for n in range(60))
MANY = "{" + " ".join(f"n{number}" for number in range(1001)) + "}"
REFUSED = {
    "aliases expand": "services:\nx0: &x0 {a: b}\n" + MERGES,
    "YAML is nested too deeply": "services: " + "[" * 101 + "]" * 101,
    "JSON is nested too deeply": "[" * 100_000,
    "subgraphs are nested over 100": "digraph " + "{" * 100_000,
    "over 1,000,000 edges": f"digraph {{{MANY} -> {MANY}}}",
    "over 4 MB": "services:\n#" + "x" * MAX_TEXT_BYTES,
    "not valid JSON at line 2": '{"resourceSpans": []}\n{"resourceSpans": [',
    "helm template": "apiVersion: v1\n{{- if .Values.on }}\nkind: Service",
    "a scenario file already": {"version": 1, "scenarios": []},
    "cannot tell its format": {"name": "shop"},
    "it lists nothing": {"data": []},
    "not a text file": "PK\3\4\0\0",
    "has a control character": calls("a\x1b[2J>b"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_past_a_limit_gets_its_cause(message, tmp_path):
    with pytest.raises(InputError, match=f"file0.*{message}"):
        imported(tmp_path, REFUSED[message])


def test_json_has_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MAX_JSON_BYTES", 2**20)
    with pytest.raises(InputError, match="over 1 MB"):
        imported(tmp_path, "[]" + " " * 2**20)


@pytest.mark.parametrize(
    "field",
    [
        "environment: {A: *SECRET}",
        "environment: {A: !SECRET x}",
        "environment: {A: !SECRET!x x}",
        "environment: {A: !!int SECRET}",
        "environment: {A: SECRET, A: SECRET}",
        'environment: {A: "SECRET}',
        "environment: {A: {SECRET: SECRET}}",
        "environment: {A: 'http://SECRET:80'}",
        "environment: [SECRET: x]",
        "environment: ['$KEY=db:1']",
        "depends_on: [$KEY, '${UNSET:-SECRET}']",
        "extends: $KEY",
        "extends: {file: $KEY/a.yaml, service: a}",
        "extends: {file: $KEY/absent.yaml, service: a}",
        "env_file: [$KEY, $KEY/a.yaml]",
        "container_name: $KEY",
    ],
)
def test_no_value_of_a_variable_is_ever_shown(field, tmp_path, capsys, caplog):
    saved(tmp_path, ".env", f"KEY={PASSWORD}\nBROKEN='{PASSWORD}")
    saved(tmp_path, f"{PASSWORD}/a.yaml", "services: {a: {env_file: b.env}}")
    text = f"{COMPOSE}  leaky:\n    {field.replace('SECRET', PASSWORD)}\n"
    try:
        shown = repr(imported(tmp_path, text, infer_edges=True))
    except InputError as error:
        shown = str(error)
    assert "file0" in shown
    assert PASSWORD not in shown + "".join(capsys.readouterr()) + caplog.text


PIECES = st.sampled_from([*'[]{}:,"-\n$*!1', "", "null", "[]", "{}", "true", "[[1]]", "!reset "])


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(name=st.sampled_from(NAMES), data=st.data())
def test_a_damaged_file_gives_a_sound_graph_or_a_message(name, data, tmp_path):
    words = re.findall(r'"[^"\n]*"|[\w.]+|\s+|.', sample(name))
    for _ in range(2):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(PIECES)
    with suppress(InputError):
        system = imported(tmp_path, "".join(words), infer_edges=True)
        assert all(a != b and {a, b} <= set(system.components) for a, b in system.edges)


@pytest.mark.parametrize("traces", [[], [calls("web>api")], [calls("worker>cache")]])
def test_the_scenario_file_has_no_faults_and_only_the_hidden_edges_found(traces, tmp_path):
    system = imported(tmp_path, COMPOSE, *traces)
    system.save(tmp_path / "shop#1.json", tier="Easy")
    (entry,) = json.loads((tmp_path / "shop#1.json").read_text())["scenarios"]
    assert set(entry) == {"scenario_id", "title", "tier", "components", "config"}
    assert (entry["scenario_id"], entry["tier"]) == ("shop_1", "easy")
    components = entry["components"]
    assert {f"{c['name']}>{need}" for c in components for need in c["depends_on"]} == SHOP
    hidden = [(c["name"], *c["undocumented_depends_on"]) for c in components if len(c) > 2]
    assert tuple(hidden) == system.undocumented_edges


def test_saving_never_replaces_a_file_that_was_read(tmp_path):
    part = saved(tmp_path, "part.yaml", COMPOSE)
    with pytest.raises(InputError, match="this is a file that is imported"):
        imported(tmp_path, "include: [part.yaml]").save(part, overwrite=True)
    assert part.read_text() == COMPOSE
