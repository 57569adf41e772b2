"""A sweep that was stopped goes on from its journal, and gives what an unbroken one gives."""

import json
from pathlib import Path

import pytest

import bdr_jax
from bdr_agents import Agent
from bdr_jax import InputError
from bdr_jax.evaluation import scoring
from bdr_jax.evaluation.chunks import Batching, Dealer

JOURNAL = Path("journal.jsonl")
OPTIONS = {"tier": "easy", "episodes": 130, "regret": 0, "vary": "noise", "values": [0, 2]}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def played(monkeypatch):
    """The agent and the first episode of each batch that is played."""
    batches, verified = [], scoring._verified

    def noting(name, part, chunk, *rest):
        batches.append((name, chunk.start))
        return verified(name, part, chunk, *rest)

    monkeypatch.setattr(scoring, "_verified", noting)
    return batches


def sweep(agents="script", **options):
    result = bdr_jax.sweep(agents, **OPTIONS | options)
    return {name: value for name, value in result.items() if name != "seconds"}


def keep_lines(count, tail=b""):
    JOURNAL.write_bytes(b"".join(JOURNAL.read_bytes().splitlines(True)[:count]) + tail)


def test_a_resume_plays_only_what_is_missing_and_writes_the_same_files(played):
    whole = sweep(rows="whole.parquet", trajectories="whole.jsonl")
    assert sweep(journal=JOURNAL) == whole
    keep_lines(1 + 3, tail=b'{"agent": "scr')
    played.clear()
    assert sweep(journal=JOURNAL, resume=True, rows="r.parquet", trajectories="r.jsonl") == whole
    assert played == [("script", 64), ("script", 128), ("script", 128)]
    for suffix in ("parquet", "jsonl"):
        assert Path(f"r.{suffix}").read_bytes() == Path(f"whole.{suffix}").read_bytes()
    assert sweep(journal=JOURNAL, resume=True) == whole
    assert len(played) == 3


@pytest.mark.full
@pytest.mark.optimised
def test_regret_and_forfeits_are_kept_too(played):
    options = {"agent_command": "false", "regret": 70, "values": [1], "journal": JOURNAL}
    whole = sweep(**options)
    assert whole["results"][1]["regret"]["oracle"]["success"]["mean"] == 1
    keep_lines(-1)
    played.clear()
    assert sweep(**options, resume=True) == whole
    assert played == [("oracle", 64)]


def test_a_resume_keeps_the_batches_of_the_first_machine(played, monkeypatch):
    whole = sweep(journal=JOURNAL)
    keep_lines(-1)
    played.clear()
    monkeypatch.setattr(Batching, "here", lambda: Batching(8, on_cpu=False))
    assert sweep(journal=JOURNAL, resume=True) == whole
    assert played == [("script", 128)]


def test_small_chunks_cover_a_block_in_the_order_of_whole_ones():
    dealer = Dealer(bdr_jax.make("easy"), "test", 0, None, size=128)

    def episodes(size):
        cuts = dealer.cuts(200, (0.5, 2), size)
        return [(c.value, i) for c in cuts for i in range(c.start, c.start + c.episodes)]

    assert episodes(64) == episodes(None)
    assert len(set(episodes(64))) == 400


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "with seed 0, not 1"),
        ({"episodes": 4}, "with episodes 3, not 4"),
        ({"values": [0, 1]}, "with values"),
        ({"agents": "random"}, "with agents"),
        ({"secret_file": "other"}, "with secret_fingerprint"),
        ({"tier": bdr_jax.make("easy", budget=98).config}, "with a digest of the tier"),
        ({"resume": False}, "this file exists; pass --resume"),
        ({"journal": None}, "name the journal"),
        ({"journal": "absent"}, "there is no journal to resume"),
        ({"journal": "other"}, "other, line 1"),
        ({"rows": JOURNAL}, "this is the file for the rows"),
    ],
)
def test_a_resume_of_another_sweep_is_refused_and_changes_nothing(change, cause):
    Path("other").write_text("another secret, and no journal")
    options = {"tier": bdr_jax.make("easy", budget=99).config, "episodes": 3, "split": "hidden"}
    sweep(**options, journal=JOURNAL)
    before = JOURNAL.read_bytes()
    with pytest.raises(InputError, match=cause):
        sweep(**options | {"journal": JOURNAL, "resume": True} | change)
    assert JOURNAL.read_bytes() == before
    assert Path("other").read_text().endswith("no journal")


def test_an_agent_whose_file_changed_does_not_resume():
    options = {"agents": (), "agent_command": "sh agent.sh w", "episodes": 1, "journal": JOURNAL}
    Path("w").write_text("weights")
    Path("agent.sh").write_text("exit 1")
    sweep(**options)
    Path("agent.sh").write_text("exit 2")
    with pytest.raises(InputError, match=r"with a digest of agent\.sh"):
        sweep(**options, resume=True)


def test_a_damaged_line_is_named_and_a_later_version_is_refused():
    whole = sweep(journal=JOURNAL)
    header, first, *rest = map(json.loads, JOURNAL.read_text().splitlines())

    def resume_from(*lines):
        JOURNAL.write_text("".join(json.dumps(line) + "\r\n\r\n" for line in lines))
        return sweep(journal=JOURNAL, resume=True)

    with pytest.raises(InputError, match="line 3: it is damaged; delete it"):
        resume_from(header, first | {"start": 64}, *rest)
    with pytest.raises(InputError, match="upgrade bdr-jax"):
        resume_from(header | {"version": 2})
    assert resume_from(header, *rest) == whole


def test_a_sweep_that_is_refused_at_once_leaves_no_journal():
    with pytest.raises(InputError, match="ZeroDivisionError"):
        sweep(Agent(lambda *_: 1 / 0, jittable=False), journal=JOURNAL)
    assert not JOURNAL.exists()
