"""What a trajectory says of episodes with mechanisms."""

import dataclasses
import json
from random import Random

import jax
import pytest

import bdr_jax
from bdr_jax.cli.trajectories import print_cause, print_ending
from bdr_jax.core.tables import Kind
from bdr_jax.reference.game import Game
from bdr_jax.trajectories.narration import narrate
from bdr_jax.validity.parity.players import careless_play
from eventful import FUSE, A, B, C, D, eventful_env, eventful_episode, recorded
from handmade import change, make_env, scenario


@pytest.fixture(scope="module")
def episode():
    return eventful_episode()


def fields(records, *names):
    return [tuple(record[name] for name in names) for record in records]


def test_each_change_says_why_it_failed_or_spilled(episode):
    seeded = episode.consequences[3]["site"]
    assert fields(
        episode.changes, "step", "outcome", "buried_under", "surged_onto", "spill_reasons"
    ) == [
        (5, "mask", [A], [], ["risky_trait"]),
        (16, "lift", [], [], []),
        (42, "cure", [], [seeded], ["surge"]),
    ]
    assert episode.lies == ({"step": 0, "component": A, "reading": "history"},)


def test_each_consequence_has_its_origin_and_a_seed_has_no_cause(episode):
    assert fields(episode.consequences, "tick", "type", "cause", "origin") == [
        (11, "relapse", 5, "mask"),
        (11, "relapse", 5, "mask"),
        (11, "spill", 5, "mask"),
        (1 + FUSE, "new_fault", None, "neglect"),
        (37, "relapse", 16, "lift"),
        (48, "spill", 42, "cure"),
    ]
    seed = episode.consequences[3]
    assert seed["site"] in (C, D)
    assert fields([seed["seed"]], "lit", "neglected_chain", "neglected_site", "neglected_kind") == [
        (1, 1, B, "broken_link")
    ]
    put_out = [entry | entry["seed"] for entry in episode.unlanded]
    assert fields(put_out, "lit", "due", "neglected_site", "fate", "removed_by") == [
        (1, 1 + FUSE, A, "dropped", 16),
        (37, 37 + FUSE, A, "dropped", 42),
    ]


def test_a_fuse_that_goes_out_on_its_last_tick_is_not_taken_for_the_one_that_lands():
    episode = recorded(FUSE - 3, *change(A, "throttle", "direct"))
    assert [hit["seed"]["neglected_site"] for hit in episode.consequences] == [B]
    assert fields(episode.unlanded, "origin", "fate") == [
        ("neglect", "dropped"),
        ("lift", "pending"),
    ]


def test_the_narration_tells_it(episode, capsys):
    story = narrate(episode)
    truth = {step["tick"]: "; ".join(step["truth"]) for step in story["steps"]}
    seed = "abcd"[episode.consequences[3]["site"]]
    assert truth[0] == "history lies about every database; fuse lit at b; fuse lit at a"
    assert truth[1] == "its fault is buried under a"
    assert truth[5] == (
        "mask (right site, but buried under a); spill queued (the strategy is risky on every cache)"
    )
    assert (
        truth[FUSE]
        == f"seed at {seed} from the neglected broken_link at b (fuse lit at tick 1) lands"
    )
    assert story["steps"][FUSE]["told"] == ["failure: new_fault", "seeded: 1"]
    assert truth[36] == "relapse at a from the lift at step 16 lands; fuse lit at a"
    assert truth[42].startswith(f"cure; spill queued (a surge onto {seed}); seed at")
    print_cause(story)
    print_ending(narrate(recorded("wait")))
    printed = capsys.readouterr().out
    assert "Class cache (b): direct is risky" in printed
    assert f"Seeded at tick {1 + FUSE}: " in printed
    assert printed.count("Pending: seed at") == 2


def test_a_file_reads_back_equal_and_an_edit_is_found(episode, tmp_path):
    bdr_jax.write_trajectories(tmp_path / "file.jsonl", [episode])
    (read,) = bdr_jax.read_trajectories(tmp_path / "file.jsonl")
    assert read == episode
    assert not read.edits()
    assert bdr_jax.make(**read.environment.config).config == eventful_env().config
    hits = list(read.consequences)
    hits[3] = hits[3] | {"cause": 16, "seed": None}
    edits = dataclasses.replace(read, consequences=tuple(hits), lies=()).edits()
    assert [edit.split(":")[0] for edit in edits] == [
        *("consequences[3].cause", "consequences[3].seed", "lies", "digest")
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cause":null', '"cause":-1', r"consequences\[3\].cause"),
        ('"buried_under":[0],', "", r"changes\[0\].buried_under: this field is required"),
        ('"min_fuse":30,', "", "scenario.public.terms.min_fuse: this field is required"),
        ('"min_fuse":30,', '"min_fuse":0,', "a fuse takes at least 1 tick"),
    ],
)
def test_a_malformed_episode_is_refused(episode, tmp_path, old, new, message):
    path = tmp_path / "file.jsonl"
    bdr_jax.write_trajectories(path, [episode])
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(bdr_jax.InputError, match=message):
        list(bdr_jax.read_trajectories(path))


def test_an_episode_without_mechanisms_has_none_of_their_fields():
    env = make_env()
    script = ["inspect_history(0)", *change(0, "rollback", "direct"), *["wait"] * 9]
    actions = [env.action_names.index(name) for name in script]
    episode = bdr_jax.record(env, scenario([(0, Kind.BROKEN_LINK)]), actions)
    assert episode.consequences
    text = json.dumps(episode.to_dict())
    assert not any(
        word in text for word in ("lies", "origin", "buried", "swamped", "fuse", "surge")
    )


@pytest.mark.slow
def test_careless_play_is_stored_with_the_references_own_story(tmp_path):
    env, games, episodes = bdr_jax.make("frontier_small"), [], []
    for seed in range(40):
        drawn = jax.device_get(env.generate(jax.random.key(seed)))
        games.append(game := Game(env, drawn))
        for action in careless_play(game, Random(seed)):
            game.step(action)
            if game.finished:
                break
        episodes.append(bdr_jax.record(env, drawn, [step.action for step in game.record.steps]))
    bdr_jax.write_trajectories(tmp_path / "file.jsonl", episodes)
    assert list(bdr_jax.read_trajectories(tmp_path / "file.jsonl")) == episodes
    assert any(game.record.seedings for game in games)
    for game, episode in zip(games, episodes, strict=True):
        seeds = [hit | hit["seed"] for hit in episode.consequences if hit["cause"] is None]
        assert fields(seeds, "tick", "neglected_chain", "neglected_site", "lit") == [
            seeding[:4] for seeding in game.record.seedings
        ]
        for ours, theirs in zip(episode.changes, game.record.changes, strict=True):
            found = (
                bool(ours["buried_under"]),
                len(ours["surged_onto"]),
                bool(ours["spill_reasons"]),
            )
            assert found == (theirs.buried, theirs.swamped, theirs.spilled)
