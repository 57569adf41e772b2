"""Scenario files, config files and secrets as users really write and save them."""

import hmac
import json
import os
import random
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import bdr_jax
from bdr_jax import InputError
from bdr_jax.cli.main import app
from bdr_jax.files import MAX_YAML_BYTES, yaml_text
from bdr_jax.printing import printable
from bdr_jax.scenarios.files.reading import read, read_scenarios
from bdr_jax.scenarios.secret import Secret, load_secret
from scenario_samples import SHOP, assert_same, write

WRAPPED = {"version": 1, "scenarios": [SHOP]}


def saved(folder, name, text, encoding="utf-8"):
    (folder / name).write_text(text, encoding=encoding)
    return folder / name


def fingerprint(value):
    return hmac.digest(value, b"fingerprint", "sha256").hex()[:16]


def renamed(name):
    return json.loads(json.dumps(SHOP).replace('"db"', json.dumps(name)))


@pytest.mark.parametrize("data", [WRAPPED, SHOP, SHOP | {"version": 1, "$schema": "s"}, [SHOP]])
@pytest.mark.parametrize(
    ("name", "encoding"), [("a.json", "utf-8"), ("a.yaml", "utf-8-sig"), ("A.YML", "utf-16")]
)
def test_every_form_gives_the_same_scenario(data, name, encoding, tmp_path):
    text = json.dumps(data) if name.endswith("json") else f"# A shop\n---\n{yaml_text(data)}---\n"
    [found] = read_scenarios(saved(tmp_path, name, text, encoding)).values()
    assert found[1:] == read_scenarios(write(tmp_path, SHOP))["shop"][1:]


def test_yaml_reads_words_and_numbers_as_they_look(tmp_path):
    text = "version: 1\ntier: Easy\nconfig:\n  tick_weight: 1e-3\n  budget: 090\n"
    config = bdr_jax.make(saved(tmp_path, "config.yaml", text)).config
    assert config == bdr_jax.make("easy", tick_weight=0.001, budget=90).config
    text = "scenario_id: no\ncomponents: [name: on, name: off, name: y, name: 1:30]"
    assert read(saved(tmp_path, "a.yaml", text))["no"].system.names == ("1:30", "off", "on", "y")


def test_an_export_to_yaml_reads_back(tmp_path):
    source, out = write(tmp_path, renamed("404")), tmp_path / "full.yaml"
    assert (
        CliRunner().invoke(app, ["scenarios", "export", str(source), "--out", out]).exit_code == 0
    )
    assert out.read_text().startswith("version: 1\n")
    assert_same(bdr_jax.make(out).scenario, bdr_jax.make(source).scenario)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "", "it is empty"),
        ("a.json", "\ufeff \r\n", "it is empty"),
        ("a.yaml", "# Nothing yet\n", "it is empty"),
        ("a.json", '{"version": 1,\n}', "line 1, column 14: a trailing comma"),
        ("a.json", '{"scenarios": [\n{}, ]}', "line 2, column 3: a trailing comma"),
        ("a.json", '{\n// mine\n"version": 1}', "line 2, column 1: a comment"),
        ("a.json", '{"scenario_id": "a", "titel": ""}', "titel: unknown field; did you mean title"),
        ("a.json", '{"components": []}', "scenario_id: this field is required"),
        ("a.json", '{"scenario_id": "a", "version": 2}', "upgrade bdr-jax"),
        ("a.json", "```json\n{}\n```", "Markdown code fence"),
        ("a.yaml", "version:\u00a01\ntier: easy", "no-break spaces"),
        ("a.yaml", "tier: easy\ntier: hard", "line 2, column 1: found duplicate key"),
        ("a.yaml", "config:\n\tbudget: 5", "not valid YAML at line 2"),
        ("a.yaml", "scenario_id: a\n---\nscenario_id: b", "several documents"),
        ("a.yaml", "scenario_id: 2024-01-05", "scenario_id: expected text in quotes"),
        ("a.yaml", "scenario_id: 2024-13-45", "not valid YAML: month must be"),
        ("a.yaml", "scenario_id: a\n1: b", "keys should be strings"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []", "not valid YAML at line 1"),
        ("a.yaml", "a: &a [*a]", "aliases expand"),
        pytest.param("a.yaml", LAUGHS, "aliases expand", id="laughs"),
        pytest.param("a.yaml", "#" * (MAX_YAML_BYTES + 1), "over 1 MB", id="large"),
    ],
)
def test_a_bad_file_gets_its_cause(name, text, message, tmp_path):
    with pytest.raises(InputError, match=rf"{name}: .*{message}"):
        read(saved(tmp_path, name, text))


@pytest.mark.parametrize("name", ["\u9867\u5ba2\u3000DB", "main\u00a0db", "\u0647\u200c\u062f"])
def test_a_name_may_hold_any_script_s_spaces_and_joiners(name, tmp_path):
    assert name in read(write(tmp_path, renamed(name)))["shop"].system.names
    assert printable(name) == name


@pytest.mark.parametrize("name", ["\u200c", "\u3000", "a\u202eb", "a\u200bb", "a\u2028b", "a\x1b"])
def test_a_name_that_is_blank_or_steers_the_terminal_is_refused(name, tmp_path):
    with pytest.raises(InputError, match="printable"):
        read(write(tmp_path, renamed(name)))


@pytest.mark.parametrize("command", ["scenarios show", "play --tier"])
def test_a_legacy_encoding_escapes_what_it_lacks(command, tmp_path):
    path = write(tmp_path, renamed("caf\u00e9 \u7db2") | {"title": "\u7db2"})
    done = subprocess.run(
        [sys.executable, "-m", "bdr_jax.cli", *command.split(), path],
        input=b"final_verify\n",
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        check=True,
    )
    assert b"caf\xe9 \\u7db2" in done.stdout


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("7 chars", "utf-16"),
        ("correct horse battery staple\r\n", "utf-16"),
        ("correct horse battery staple", "utf-16-le"),
        ("correct horse battery staple", "utf-16-be"),
        ("four", "utf-32"),
        ("\u00fc\u00a7\u20acabcd", "utf-16"),
        ("correct horse \u2014 caf\u00e9", "utf-16-le"),
        ("\u043f\u0430\u0440\u043e\u043b\u044c\u21161", "utf-16"),
        ("\u043f\u0430\u0440\u043e\u043b\u044c 12345678", "utf-16"),
        ("\u79d8\u5bc6\u306e\u30d1\u30b9\u30ef\u30fc\u30c9\u3067\u3059", "utf-16"),
    ],
)
def test_a_secret_in_a_wide_encoding_is_refused(text, encoding, tmp_path):
    (tmp_path / "secret").write_bytes(text.encode(encoding))
    with pytest.raises(InputError, match=f"this is {encoding[:6].upper()} text.*save it as UTF-8"):
        load_secret(tmp_path / "secret")


@pytest.mark.parametrize(
    ("joint", "cause"),
    [("\u00a0", "NO-BREAK SPACE"), ("e\u0301", "accents"), ("\r\n", "line endings"), (" ", "")],
)
def test_a_secret_that_only_looks_like_another_is_kept_with_a_warning(joint, cause, caplog):
    value = f"correct horse{joint}battery".encode()
    assert Secret(value, "").fingerprint == fingerprint(value)
    assert [cause in message for message in caplog.messages] == [True] * bool(cause)


@pytest.mark.parametrize("start", [b"", b"\xff\xfe", b"\xfe\xff", b"\0", b"a\0"])
def test_a_secret_of_random_bytes_keeps_its_fingerprint(start):
    chance = random.Random(0)
    for _ in range(500):
        value = (start + chance.randbytes(32 - len(start))).strip()
        assert Secret(value, "").fingerprint == fingerprint(value)
