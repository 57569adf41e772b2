"""The text view, and `bdr play`."""

import dataclasses

import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import bdr_jax
from bdr_jax.cli.main import app
from bdr_jax.llm.conversation import Conversation
from bdr_jax.reference import oracle
from bdr_jax.scenarios.splits import scenario_reader
from bdr_jax.text.game import Move, TextEpisode
from text_reader import Reader, script_reply


def scenarios(env, count):
    return map(scenario_reader(env, "test"), range(count))


def plain(tree):
    if isinstance(tree, dict):
        return {name: plain(value) for name, value in tree.items()}
    return np.asarray(tree).tolist()


def test_the_text_carries_the_whole_observation_and_the_mask():
    env, chance, told = bdr_jax.make("hard"), np.random.default_rng(0), ""
    for scenario in scenarios(env, 24):
        episode = TextEpisode.of(env, scenario)
        stream = TextEpisode.of(bdr_jax.make("hard", observation="stream"), scenario)
        reader = Reader(episode.briefing)
        while not episode.finished:
            for each in (stream, episode):
                text = each.observation()
                assert plain(reader.observation(text)) == plain(each.game.observation())
                assert reader.mask(text) == each.game.mask()
            told += text
            move = episode.read(script_reply(episode.briefing, text))
            stray = Move(int(chance.integers(-1, env.num_actions - 1)))
            move = stray if chance.random() < 0.25 else move
            episode.play(move)
            stream.play(move)
    for rare in (
        "undocumented:",
        "ACTIVE",
        "validation:",
        "was refused",
        "replan is owed",
        "total",
    ):
        assert rare in told


def test_a_player_of_the_text_wins_as_often_as_on_arrays():
    env, wins = bdr_jax.make("hard"), 0
    for scenario in scenarios(env, 48):
        game = bdr_jax.TextGame(env, scenario)
        while not game.finished:
            game.step(script_reply(game.briefing, game.observation))
        wins += game.verdict().success
    assert wins == bdr_jax.sweep("script", "hard", episodes=48, regret=0, verify=0)["wins"]
    assert 16 < wins < 48


def test_twins_get_the_same_prompt():
    env = bdr_jax.make("hard")
    first, *others = scenarios(env, 6)

    def prompt(scenario):
        return Conversation(TextEpisode.of(env, scenario), None, None).messages()

    for other in others:
        hidden = other.hidden.replace(undocumented=np.zeros_like(other.hidden.undocumented))
        twin = dataclasses.replace(first, hidden=hidden, labels=other.labels)
        assert prompt(twin) == prompt(first)
        (advice, briefing), (first_advice, first_briefing) = (
            prompt(each)[0]["content"].split("Services (") for each in (other, first)
        )
        assert advice == first_advice
        assert briefing != first_briefing


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("no idea", "> not understood: the reply gives no action"),
        ("recover", "> recover was refused: no failure is active"),
        ("execute", "> execute was refused: there is no suspect"),
    ],
)
def test_a_wasted_turn_costs_a_tick_and_gets_a_reason(reply, reason):
    env = bdr_jax.make("nginx_crash")
    text = bdr_jax.TextGame(env, env.scenario).step(reply)
    assert text.startswith("Observation: tick 1 of")
    assert reason in text
    assert text.endswith("\nAction:")


def test_nothing_changes_after_the_end():
    env = bdr_jax.make("nginx_crash")
    game = bdr_jax.TextGame(env, env.scenario)
    assert game.step("final_verify") == game.step("wait")
    assert len(game.actions) == 1


def test_the_full_observation_has_no_text():
    env = bdr_jax.make("nginx_crash", observation="full")
    with pytest.raises(bdr_jax.InputError, match="hidden half"):
        bdr_jax.TextGame(env, jax.device_get(env.scenario))


FREE = ["help", "?", "", "map", "inspcet_system", "probe_state ngnix"]


def test_a_person_plays_to_the_verdict_and_the_true_cause(tmp_path):
    env, file = bdr_jax.make("nginx_crash"), tmp_path / "mine.jsonl"
    names = TextEpisode.of(env, env.scenario).names
    plan = oracle.plan(env, env.scenario)
    typed = "\n".join([*FREE, *map(names.action, plan)])
    result = CliRunner().invoke(app, ["play", "--tier", "nginx_crash", "--save", file], typed)
    before, ending = result.output.split("The incident is over")
    assert "configuration_drift at nginx" not in before
    assert "no tick has passed: did you mean inspect_system?" in before
    assert 'no tick has passed: "ngnix" is no service' in before
    for part in ("Verdict: won", "Report", "Fault: configuration_drift at nginx"):
        assert part in ending
    [saved] = bdr_jax.read_trajectories(file)
    assert list(saved.actions) == plan
    assert not saved.edits()


def test_leaving_early_loses_and_control_characters_stay_text():
    result = CliRunner().invoke(
        app, ["play", "--tier", "nginx_crash"], "Action: \x1b[2J\nq\nwait\n"
    )
    assert "tick 1 of" not in result.output
    assert result.exit_code == 0
    assert "Verdict: lost" in result.output
    assert "\x1b" not in result.output
