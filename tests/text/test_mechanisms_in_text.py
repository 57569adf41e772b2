"""The text with order, traits, stopgaps and neglect."""

import itertools
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import bdr_jax
from bdr_jax.cli.main import app
from bdr_jax.core.tables import Consequence, Mechanisms
from bdr_jax.reference import oracle
from bdr_jax.scenarios.splits import scenario_reader
from bdr_jax.text.game import Move, TextEpisode
from bdr_jax.text.names import service_names
from frontier_texts import TIER, begun, config_file, scenario, throttling
from text_reader import Reader

ALL = Mechanisms._fields
SUBSETS = [on for size in range(5) for on in itertools.combinations(ALL, size)]
OWN_WORDS = {
    "order": "buri|bury|surge",
    "traits": "trait|class|risky",
    "stopgaps": "stopgap|lift",
    "neglect": "seed|fuse",
}
SHORT_FUSE = {"min_fuse": 9, "max_fuse": 12}


def plain(tree):
    if isinstance(tree, dict):
        return {name: plain(value) for name, value in tree.items()}
    return np.asarray(tree).tolist()


def wander(episode, chance):
    """Lifts a fault, and then plays as the Oracle does, with slips. Yields before each move."""
    opening = throttling(episode)
    while not episode.finished:
        yield
        move = Move(oracle.next_actions(episode.game)[0])
        if opening:
            move = episode.read(opening.pop(0))
        elif chance.random() < 0.2:
            move = Move(int(chance.integers(-1, len(episode.game.actions) - 1)))
        episode.play(move)


def read_back(episode):
    """Checks that each turn's text gives the observation and the mask, and gives all the text."""
    reader, told = Reader(episode.briefing), ""
    for _ in wander(episode, np.random.default_rng(0)):
        text = episode.observation()
        assert plain(reader.observation(text)) == plain(episode.game.observation())
        assert reader.mask(text) == episode.game.mask()
        told += text
    return told


@pytest.mark.parametrize("mode", ["ledger", pytest.param("stream", marks=pytest.mark.slow)])
def test_the_text_carries_the_whole_observation_with_any_mechanisms(mode):
    episodes = (begun(scenario(i, on, **SHORT_FUSE), mode) for i, on in enumerate(SUBSETS))
    told = "".join(map(read_back, episodes))
    for rare in ("(0 seeded)", "(1 seeded)", "has seeded", "woken or been seeded", "has run out"):
        assert rare in told


@pytest.mark.full
def test_a_wide_padded_system_gives_only_its_own_classes_and_is_won_by_name():
    env = bdr_jax.make("frontier", min_components=40)
    episode = TextEpisode.of(env, scenario_reader(env, "test")(0))
    count = len(episode.names.components)
    classes = Reader(episode.briefing).terms["component_class"]
    assert count < 64
    assert classes == episode.game.world.component_class[:count]
    for action in oracle.plan(env, episode.scenario):
        episode.play(episode.read(f"Action: {episode.names.action(action)}"))
    assert episode.verdict().success


@pytest.mark.parametrize("on", SUBSETS, ids="+".join)
def test_the_rules_speak_of_a_mechanism_only_if_it_is_on(on):
    episode = begun(scenario(on=on))
    for name, words in OWN_WORDS.items():
        assert (f"\n\n{name.title()}: " in episode.rules) == (name in on)
        for text in (episode.rules, episode.briefing):
            assert bool(re.search(words, text)) == (name in on)
    assert "{" not in episode.rules


def test_the_rules_give_the_scenario_s_own_numbers():
    numbers = {"surge_penalty": 71, "trait_risk": 72, "seed_penalty": 73}
    rules = begun(scenario(**numbers, min_fuse=74, max_fuse=75)).rules
    for words in (
        "71 more for each such",
        "adds 72 to the risk",
        "costs 73 more",
        "74 to 75 ticks",
    ):
        assert words in rules


def test_what_a_mechanism_makes_false_is_corrected():
    rules = begun(scenario()).rules
    action = dict(re.findall(r"^- (\w+)\(service\): (.*)", rules, re.MULTILINE))
    assert "cures the fault unless that is buried" in rules
    assert "Any other change (a stopgap excepted)" in rules
    assert all(word in action["inspect_history"] for word in ("invert", "buried"))
    assert all(word in action["probe_state"] for word in ("swap", "buried"))


def test_a_stopgap_lasts_as_long_as_the_briefing_says():
    for index in range(8):
        episode = begun(scenario(index, on=["stopgaps"]))
        shortest, longest, direct = map(
            int,
            re.search(
                r"(?s)throttle: \D+(\d+) to (\d+).*direct: .*?delay (\d+)", episode.briefing
            ).groups(),
        )
        for reply in throttling(episode):
            episode.play(episode.read(reply))
        lasted = 0
        while "PAGE relapse" not in episode.observation():
            episode.play(episode.read("wait"))
            lasted += 1
        assert shortest <= lasted - direct <= longest


def test_a_fuse_burns_as_long_as_the_rules_say_and_a_seed_is_no_part_of_the_progress():
    episodes = (begun(scenario(index, min_fuse=7, max_fuse=7)) for index in itertools.count())
    episode = next(e for e in episodes if len(e.game.degraded()) > 8)
    while "PAGE" not in episode.observation():
        episode.play(episode.read("wait"))
    assert "PAGE new_fault: a neglected fault has seeded another" in episode.observation()
    assert episode.game.tick == 1 + 7
    own, *_, seed = (chain for chain in episode.game.chains if chain.faults)
    seed.cured = 1
    assert episode.rates()["progress_rate"] == 0
    own.cured = 1
    assert episode.rates()["progress_rate"] == 1 / sum(map(len, episode.game.world.chains))


def test_a_page_tells_no_more_of_a_seed_than_the_observation_does():
    """With both kinds landed, one observation does not say which came last."""
    pages = {True: set(), False: set()}
    for index in range(16):
        episode, before = begun(scenario(index, **SHORT_FUSE)), 0
        for _ in wander(episode, np.random.default_rng(index)):
            failures = episode.game.observation()["failures"]
            if 0 < failures["seeded"] < failures["count"][Consequence.NEW_FAULT]:
                text = re.sub(r"\d+", "#", episode.observation())
                pages[failures["seeded"] > before] |= {*re.findall("PAGE new_fault.*", text)}
            before = failures["seeded"]
    assert pages[True] == pages[False] != set()


def test_twins_are_told_the_same():
    first = scenario()
    for index in range(1, 6):
        other = scenario(index).hidden.replace(undocumented=first.hidden.undocumented)
        ours, twin = begun(first), begun(first.replace(hidden=other))
        assert (twin.rules, twin.briefing) == (ours.rules, ours.briefing)
        assert twin.observation() == ours.observation()


@pytest.mark.parametrize("count", [4, 16, 32, 33, 64, 256])
def test_a_name_agrees_with_its_class_and_can_stand_for_no_other(count):
    classes = np.random.default_rng(count).integers(4, size=count).tolist()
    names = service_names(count, classes)
    words = ("db", "cache", "queue", "api")
    assert [[w for w in words if w in name] for name in names] == [[words[c]] for c in classes]
    assert len(set(names)) == count
    assert not any(f"{name}_2" in names for name in names)


def test_the_briefing_s_names_agree_with_its_classes():
    listed = re.findall(r"_(\w+): class (\w+);", begun(scenario()).briefing)
    allowed = {("db", "database"), ("cache", "cache"), ("queue", "queue"), ("api", "service")}
    assert len(listed) == 16
    assert set(listed) <= allowed


def test_a_stopgap_can_be_named_in_any_form_beside_a_note():
    env = bdr_jax.make(TIER, observation="stream")
    game = bdr_jax.TextGame(env, scenario(), notebook=80)
    name = begun(scenario()).names.components[3]
    assert all(part in game.rules for part in ("Neglect: ", "notebook"))
    for reply in (
        f'{{"op": "WRITE", "key": "db", "value": "lies"}}\nAction: inspect_metrics({name})',
        f"So I will run form_hypothesis({name.replace('_', ' ')}).",
        '{"action": "select_branch", "branch": "isolate"}',
    ):
        text = game.step(reply)
    assert f"Plan: suspect {name}, branch isolate" in text
    assert "db: lies" in text


def test_a_person_uses_a_stopgap_and_wins(tmp_path):
    episode, file = begun(scenario()), tmp_path / "mine.jsonl"
    for reply in throttling(episode):
        episode.play(episode.read(reply))
    while not episode.finished:
        episode.play(Move(oracle.next_actions(episode.game)[0]))
    typed = "\n".join(["help", *map(episode.names.action, episode.actions)])
    options = ["--tier", config_file(tmp_path), "--split", "test", "--save", file]
    result = CliRunner().invoke(app, ["play", *options], typed)
    assert result.output.count("Stopgaps: ") == 2
    assert "Verdict: won" in result.output
    [saved] = bdr_jax.read_trajectories(file)
    assert list(saved.actions) == episode.actions
