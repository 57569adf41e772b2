"""The baseline, the guardrail and the taskset with the mechanisms, against mock models."""

import asyncio
import functools
import itertools
import json

import numpy as np
import pytest

import bdr_jax
import verifiers_runs
from bdr_jax.core.tables import TASK_ID, Consequence, Mechanisms, Reading
from bdr_jax.llm.attempts import _stalled_prompts
from bdr_jax.llm.conversation import Conversation
from bdr_jax.llm.guardrail.casebook import Casebook, Repair
from bdr_jax.llm.guardrail.loops import Guardrail
from bdr_jax.llm.guardrail.playbook import playbook
from bdr_jax.llm.verifiers.state import IncidentState
from bdr_jax.reference import oracle
from bdr_jax.text.game import Move
from frontier_texts import TIER, begun, config_file, scenario, throttling
from mock_endpoint import Raw, latest, serving, tick_of
from verifiers_runs import rollouts

environment = functools.partial(verifiers_runs.environment, TASK_ID)


def winning_calls(episode):
    """A stopgap, and then the Oracle's moves."""
    for reply in throttling(episode):
        episode.play(episode.read(reply))
    while not episode.finished:
        episode.play(Move(oracle.next_actions(episode.game)[0]))
    return [episode.names.action(action) for action in episode.actions]


def replaying(calls):
    def model(request):
        call = calls[tick_of(request)]
        if not request.get("tools"):
            return f"Action: {call}"
        verb, _, argument = call.rstrip(")").partition("(")
        [tool] = [each["function"] for each in request["tools"] if each["function"]["name"] == verb]
        return [(verb, dict.fromkeys(tool["parameters"]["properties"], argument))]

    return model


def size(messages):
    return sum(len(message["content"]) for message in messages)


def test_the_playbook_gives_no_advice_that_a_mechanism_makes_wrong():
    assert "downstream of the last cure" in playbook(Mechanisms(traits=True, stopgaps=True))
    for on in (Mechanisms(order=True), Mechanisms(neglect=True)):
        assert "downstream of the last cure" not in playbook(on)
    assert "After a relapse, try" not in playbook(Mechanisms(stopgaps=True))
    system = Conversation(begun(scenario()), None, None).messages()[0]["content"]
    assert playbook(Mechanisms(True, True, True, True)) in system


@pytest.mark.parametrize("mode", ["ledger", "stream"])
def test_earlier_turns_keep_their_news_and_lose_what_the_latest_repeats(mode):
    conversation, whole = Conversation(begun(scenario(), mode), None, None), []
    for call in winning_calls(begun(scenario()))[:-1]:
        whole.append(conversation.observation)
        conversation.play(call)
    *earlier, last = (m["content"] for m in conversation.messages() if m["role"] == "user")
    assert last == conversation.episode.observation()
    for short, text in zip(earlier, whole, strict=True):
        news = itertools.takewhile(
            lambda line: line.startswith(("O", ">", " ", "PAGE")), text.split("\n")
        )
        assert short.startswith("\n".join(news))
        assert ("Evidence:" in short) == ("Evidence:" in text and mode == "stream")
        assert not any(part in short for part in ("Allowed:", "Change at", "Failure:", "Plan:"))


def test_without_a_mechanism_earlier_turns_stay_whole():
    conversation = Conversation(begun(scenario(on=())), None, None)
    first = conversation.observation
    conversation.play("wait")
    assert conversation.messages()[1]["content"] == first


def test_a_prompt_that_shrinks_by_itself_is_not_taken_for_a_stalled_one():
    """A seed wipes the long line of alarm totals."""
    noisy = scenario(false_alarm=50, min_fuse=30, max_fuse=30)
    conversation, sizes = Conversation(begun(noisy), None, None), []
    change = [*throttling(conversation.episode)[:2], "select_branch isolate", "select_strategy 0"]
    for call in ["inspect_system", *change, "execute"] * 4 + ["wait"] * 20:
        sizes.append(size(conversation.messages()) // 4)
        conversation.play(call)
    assert min(np.diff(sizes)) < 16

    def stalled(counts):
        return _stalled_prompts([{"prompt_tokens": count} for count in counts], conversation)

    assert stalled(sizes) == 0
    assert stalled([min(count, sizes[5]) for count in sizes]) > 5


@pytest.mark.slow
def test_a_sweep_scores_a_win_and_resumes_its_journal(tmp_path):
    calls, journal = winning_calls(begun(scenario())), tmp_path / "run.jsonl"

    def run(model, **settings):
        with serving(model) as server:
            agent = bdr_jax.LanguageModel("mock", server.url, journal=journal, **settings)
            return bdr_jax.sweep(
                agent, config_file(tmp_path), episodes=1, regret=0
            ), server.requests

    cut_off, _ = run(lambda r: replaying(calls)(r) if tick_of(r) < 20 else Raw(400))
    assert (cut_off["wins"], cut_off["endpoint_errors"]) == (0, 1)
    result, requests = run(replaying(calls), resume=True)
    assert (result["wins"], result["verified"], result["grounding"]) == (1, 1, 1)
    assert (tick_of(requests[0]), len(requests)) == (20, len(calls) - 20)
    assert all(word not in journal.read_text() for word in ('"lies"', '"risky"', "fault_site"))


@pytest.mark.slow
def test_an_episode_of_500_ticks_is_played_out_in_a_prompt_of_bounded_size():
    config = bdr_jax.Config.for_tier(TIER).replace(deadline=500, budget=2000)

    def model(request):
        return f"Action: inspect_metrics({tick_of(request) % 16})"

    with serving(model) as server:
        agent = bdr_jax.LanguageModel("mock", server.url)
        result = bdr_jax.sweep(agent, config, episodes=1, regret=0)
    assert (result["mean_steps"], result["endpoint_errors"]) == (500, 0)
    last = server.requests[-1]
    assert len(last["messages"]) == 1000
    assert size(last["messages"]) < 500 * len(latest(last)) / 4


def guarded(played):
    guardrail = Guardrail(1000)
    return Conversation(begun(played), None, guardrail), guardrail.casebook


def test_the_guardrail_works_on_under_a_stopgap_and_never_validates_before_it_runs_out():
    wins = worked_meanwhile = 0
    for index in range(6):
        conversation, casebook = guarded(scenario(index, on=["stopgaps"]))
        game = conversation.episode.game
        for reply in throttling(conversation.episode):
            conversation.play(reply)
        while not (game.finished or any(each.cause == 4 for each in game.record.landings)):
            conversation.play("?")
        assert not game.finished
        worked_meanwhile += len(game.record.changes) > 1
        while not game.finished:
            conversation.play("?")
        assert all(repair.cures for repair in casebook.repairs)
        wins += conversation.episode.verdict().success
    assert worked_meanwhile >= 3
    assert wins >= 3


@pytest.mark.parametrize("on", [["order"], []])
def test_a_repair_that_may_have_been_buried_rules_no_kind_out(on):
    episode = begun(scenario(on=on))
    seen, casebook = episode.game.observation(), Casebook(episode.names.sensors)
    upper, lower = np.argwhere(seen["graph"])[0].tolist()
    casebook.repairs = [Repair(lower, 0b1, 9, "doubted")]
    assert casebook.odds(seen)[lower, 0] == 0
    casebook.repairs.append(Repair(upper, 0b1, 19, "held"))
    assert (casebook.odds(seen)[lower, 0] > 0) == bool(on)


def test_the_guardrail_trusts_a_clue_less_if_it_can_lie():
    def confidence(on):
        episode = begun(scenario(on=on))
        casebook = Casebook(episode.names.sensors)
        casebook.readings = {(Reading.HISTORY, 0): True}
        odds = casebook.odds(episode.game.observation())[0]
        return odds[0] / odds[2]

    assert 1 < confidence(["traits"]) < confidence([])


def test_the_guardrail_makes_only_valid_moves_with_every_mechanism():
    seeds = 0
    for index in range(6):
        conversation, _ = guarded(scenario(index, min_fuse=9, max_fuse=12))
        game = conversation.episode.game
        while not game.finished:
            if conversation.play("?"):
                assert "was refused" not in conversation.observation
        assert game.failure_count[Consequence.NEW_FAULT]
        seeds += len(game.record.seedings)
    assert seeds


def test_a_rollout_s_state_carries_the_traits():
    state, episode = IncidentState(), begun(scenario())
    state.start(episode)
    state = IncidentState.model_validate_json(state.model_dump_json())
    assert state.episode().game.world.lies == episode.game.world.lies
    assert state.episode().game.world.risky == episode.game.world.risky
    assert state.episode().rules == episode.rules


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"notebook": 64, "playbook": True}, pytest.param({"mode": "tools"}, marks=pytest.mark.full)],
    ids=["notebook", "tools"],
)
def test_a_rollout_of_the_taskset_wins_and_its_trace_keeps_the_traits_hidden(options, tmp_path):
    env, requests = environment(tier=config_file(tmp_path), size=1, **options), []
    [task] = env.taskset
    calls = winning_calls(task._new_episode())

    def model(request):
        requests.append(request)
        return replaying(calls)(request)

    [trace] = rollouts(env, model)
    assert (trace.ok, trace.reward, trace.metrics["progress_rate"]) == (True, 1, 1)
    assert "\n\nNeglect: " in requests[-1]["messages"][0]["content"]
    assert ("can invert" in json.dumps(requests[0].get("tools"))) == ("mode" in options)
    assert all(word not in trace.model_dump_json() for word in ('"lies"', '"risky"', "fault_site"))


@pytest.mark.full
@pytest.mark.parametrize("tier", ["frontier_medium", "frontier"])
def test_the_oracle_validates_a_task_of_each_family(tier):
    tasks = list(environment(tier=tier, size=3).taskset)
    assert len({task.data.family for task in tasks}) == 3
    assert all(asyncio.run(task.validate(None)) for task in tasks)
