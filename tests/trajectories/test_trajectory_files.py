"""Trajectory files that were saved again, cut short, edited or malformed."""

import gzip
import json
import re
from pathlib import Path

import pytest

from bdr_jax import InputError
from bdr_jax.trajectories import read_trajectories, write_trajectories

VERSION_1 = Path(__file__).parents[1] / "data" / "trajectories_v1.jsonl"
TEXT = VERSION_1.read_text()
LINES = TEXT.splitlines(keepends=True)
GONE = object()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "episodes.jsonl"


def spoil(path, field, value, line=2):
    """Copy the stored file with one field of one line changed, such as `changes.0.step`."""
    data = part = json.loads(LINES[line - 1])
    *parents, last = (int(key) if key.isdigit() else key for key in field.split("."))
    for key in parents:
        part = part[key]
    if value is GONE:
        del part[last]
    else:
        part[last] = value
    path.write_text("".join([*LINES[: line - 1], json.dumps(data) + "\n", *LINES[line:]]))


def fields_of(data, prefix=""):
    """Every field, and the first item of every list."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data[:1]):
        yield f"{prefix}{key}", value
        if isinstance(value, dict | list) and key != "config":
            yield from fields_of(value, f"{prefix}{key}.")


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.rstrip().encode(),
        (TEXT.replace("\n", "\n\n") + " \n").encode(),
        "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in LINES).encode(),
        TEXT.replace('"budget":100', '"budget":100.0', 1).encode(),
    ],
    ids=["bom", "utf-16", "crlf", "no-last-newline", "blank-lines", "key-order", "100.0"],
)
def test_saving_again_changes_nothing(path, saved):
    path.write_bytes(saved)
    assert list(read_trajectories(path)) == list(read_trajectories(VERSION_1))
    assert [episode.edits() for episode in read_trajectories(path)] == [(), ()]


def test_a_file_cut_anywhere_is_refused_before_its_first_episode(path):
    boundaries = [match.end() for match in re.finditer("\n", TEXT)][:-1]
    for length in [*range(0, len(TEXT) - 1, 97), *boundaries, len(TEXT) - 2]:
        path.write_text(TEXT[:length])
        with pytest.raises(InputError, match=r"truncated|empty"):
            read_trajectories(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: "".join(LINES[:2] + LINES[3:]), "counts 2, but the file holds 1"),
        (lambda: TEXT + TEXT, "lines were removed or added"),
        (lambda: "".join(LINES[1:]), "line 1: not a trajectory file"),
        (lambda: LINES[0] + "7" * 5_000_000, "line 2: the line is over 4 MB"),
        (lambda: TEXT.replace(LINES[1], "[" * 200_000 + "\n"), "line 2: .* nested too deeply"),
        (lambda: TEXT.replace(LINES[2], "{oops\n"), "line 3: not valid JSON at column 2"),
        (lambda: TEXT.replace(LINES[2], "[]\n"), "line 3: .* expected an object"),
        (lambda: TEXT.replace('{"labels"', '{"report":1,"labels"'), "line 2: .* appears twice"),
    ],
)
def test_a_broken_file_is_refused(path, content, message):
    path.write_text(content())
    with pytest.raises(InputError, match=message):
        list(read_trajectories(path))


def test_a_compressed_file_is_refused(path):
    path.write_bytes(gzip.compress(TEXT.encode()))
    with pytest.raises(InputError, match="compressed"):
        read_trajectories(path)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("format_version", 99, "version 99 of the trajectory format.*upgrade"),
        ("rules_version", 99, "version 99 of the rules.*upgrade"),
        ("rules_version", 0, "expected a version from 1"),
        ("task_id", "chess", "choose from branching-decision-recovery-v1"),
    ],
)
def test_other_versions_are_refused(path, field, value, message):
    spoil(path, field, value, line=1)
    with pytest.raises(InputError, match=f"line 1: {field}: .*{message}"):
        read_trajectories(path)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("actions.3", 1.5, "actions[3]: expected a whole number"),
        ("actions.3", True, "actions[3]: expected a whole number"),
        ("actions", [0] * 10_001, "actions: expected at most 10000"),
        ("rewards.0", float("nan"), "rewards[0]: expected a finite number"),
        ("report.status", GONE, "report.status: this field is required"),
        ("note", "", "note: unknown field"),
        ("environment.config.sensors.active", ["sonar"], "active[0]: unknown name 'sonar'"),
        ("changes.0.steps", 1, "changes[0].steps: unknown field; did you mean step?"),
        ("scenario.hidden.chanse", 1, "hidden.chanse: unknown field; did you mean chance?"),
        ("scenario.hidden.fault_site", [[-1]] * 5, "fault_site: expected at most 4"),
        ("labels.a", json.loads("[" * 99 + "]" * 99), "nested more than 16 deep"),
        ("environment.component_names", ["c"] * 257, "component_names: expected at most 256"),
        ("scenario.public.terms.budget", 0, "terms.budget: input should be greater than or equal"),
        ("scenario.public.terms.deadline", 10**12, "terms.deadline: input should be less"),
        ("scenario.public.terms.branch_cost", [1], "branch_cost: expected at least 4"),
        ("scenario.public.terms.branch_max_delay.0", 2, "branch_max_delay[0]: it is below"),
        (
            "scenario.public.dependants.0",
            64,
            "dependants[0]: input should be less than or equal to 63",
        ),
        ("scenario.public.dependants.3", 8, "dependants[3]: a component depends on itself"),
        ("scenario.hidden.undocumented.3", 8, "undocumented[3]: a component depends on itself"),
        ("scenario.hidden.undocumented.0", 2, "undocumented[0]: it repeats"),
        ("scenario.hidden.fault_site.0.0", 6, "fault_site[0][0]: input should be less"),
        ("scenario.hidden.fault_site.0.0", -1, "fault_site[0]: a fault follows"),
        ("scenario.hidden.fault_site.1", [-1], "fault_site[1]: expected at least 2"),
        ("scenario.hidden.fault_kind.0.1", -1, "fault_kind[0]: a fault has no kind"),
    ],
)
def test_a_malformed_episode_is_refused_with_file_line_and_field(path, field, value, message):
    spoil(path, field, value)
    with pytest.raises(InputError) as refusal:
        list(read_trajectories(path))
    assert str(refusal.value).startswith(f"{path}: line 2: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("field", "value", "edit"),
    [
        ("rewards.10", 0.5, "rewards[10]: stored 0.5, but the replay gives -0.008"),
        ("report.total_cost", 1, "report.total_cost: stored 1, but the replay gives 22"),
        ("verdict.checks.globally_validated", True, "verdict.checks.globally_validated: stored"),
        ("changes.0.outcome", "cure", 'changes[0].outcome: stored "cure", but the replay gives'),
        ("consequences", [{"tick": 1, "type": "spill", "site": 0, "cause": 0}], "consequences:"),
        ("unlanded.0.cause", 3, "unlanded[0].cause: stored 3, but the replay gives 4"),
        ("labels.agent", "mine", "digest:"),
        ("environment.config.budget", 5, "digest:"),
        ("scenario.hidden.tolerance.5", 0, "digest:"),
        ("actions.10", 998, "digest:"),
    ],
)
def test_an_edit_is_named_even_after_the_episode_is_written_again(path, field, value, edit):
    spoil(path, field, value, line=3)
    write_trajectories(path, read_trajectories(path), overwrite=True)
    untouched, edited = read_trajectories(path)
    assert untouched.edits() == ()
    assert edited.edits()[0].startswith(edit)
    assert edited.edits()[-1].startswith("digest:")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("scenario.public.terms.branch_min_delay.0", 0),
        ("scenario.public.terms.surcharge", 10_000),
        ("scenario.hidden.tolerance.0", -10_000),
        ("scenario.labels.symptom_profile", 10_000),
        ("labels.agent", "half a pair: \ud800"),
        ("labels.\ud800", 1),
    ],
    ids=ascii,
)
def test_the_format_holds_values_that_a_batch_does_not(path, field, value):
    spoil(path, field, value)
    assert next(read_trajectories(path)).to_dict() == json.loads(path.read_text().split("\n")[1])


def test_no_change_to_any_field_goes_unnoticed_or_crashes(path):
    for field, old in fields_of(json.loads(LINES[1])):
        for value in (GONE, None, -1, 0, 10**400, "x", [], {}):
            if value == old:
                continue
            spoil(path, field, value)
            try:
                noticed = bool(next(read_trajectories(path)).edits())
            except InputError:
                noticed = True
            assert noticed, (field, value)
