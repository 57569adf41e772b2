"""The guardrail goes by what has been seen, and its work is shown apart from the model's."""

import numpy as np
import pytest

import bdr_jax
from bdr_jax.llm.conversation import Conversation
from bdr_jax.llm.guardrail.loops import Guardrail
from bdr_jax.text.game import TextEpisode
from mock_endpoint import script_model, serving

LOOP = "Action: inspect_system"


@pytest.fixture(scope="module")
def network():
    return bdr_jax.make("network_broken")


def guarded(env, most=64, scenario=None):
    guardrail = Guardrail(most)
    episode = TextEpisode.of(env, scenario or env.scenario)
    return Conversation(episode, None, guardrail), guardrail.casebook


def loop_to_the_end(conversation):
    while not conversation.episode.finished:
        conversation.play(LOOP)
    return [conversation.episode.names.action(a) for a in conversation.episode.actions]


def change(conversation, site, branch):
    for query in ("inspect_component", "inspect_history", "probe_state", "form_hypothesis"):
        conversation.play(f"{query} {site}")
    for reply in (f"select_branch {branch}", "select_strategy staged", "execute"):
        conversation.play(reply)


def test_it_rescues_a_looping_model_and_the_scores_stay_apart(capsys):
    with serving(lambda request: LOOP) as server:
        model = bdr_jax.LanguageModel("mock", server.url, guardrail=True)
        alone, helped = bdr_jax.sweep(model, "network_broken", regret=0)["results"]
    assert (alone["agent"], alone["wins"], alone["interventions"]) == ("llm", 0, 0)
    assert (helped["agent"], helped["wins"], helped["verified"]) == ("llm+guardrail", 1, 1)
    told = [line for line in capsys.readouterr().err.splitlines() if "warning" not in line]
    assert len(told) == helped["interventions"] > 0
    assert max(map(len, told)) < 100


def test_it_inspects_route_link_and_resolver_and_validates_last(network):
    played = loop_to_the_end(guarded(network)[0])
    for service in ("route", "link", "resolver"):
        assert f"inspect_component({service})" in played
    assert played[-1] == "final_verify"


def test_a_wrong_repair_does_not_advance_it(network):
    conversation, casebook = guarded(network)
    change(conversation, "route", "rollback")
    while not conversation.episode.game.failure_count[0]:
        conversation.play(LOOP)
        assert not casebook.settled
    conversation.play(LOOP)
    assert [repair.state for repair in casebook.repairs] == ["doubted"]
    assert not casebook.settled
    played = loop_to_the_end(conversation)
    assert "execute" in played[played.index("replan") :]


@pytest.mark.parametrize(
    ("incident", "site", "branch"),
    [("nginx_crash", "nginx", "rollback"), ("network_broken", "link", "reroute")],
    ids=["the wrong kind, which relapses", "a healthy service, where nothing relapses"],
)
def test_after_a_wrong_repair_it_still_finds_the_right_ones(incident, site, branch):
    conversation, _ = guarded(bdr_jax.make(incident))
    change(conversation, site, branch)
    loop_to_the_end(conversation)
    verdict = conversation.episode.verdict()
    assert verdict.success
    assert verdict.report["wrong_decisions"] >= 1


def test_a_right_repair_counts_only_after_its_longest_delay(network):
    conversation, casebook = guarded(network, most=0)
    change(conversation, "route", "reroute")
    game = conversation.episode.game
    branch, strategy = game.world.branches[3], game.world.strategies[1]
    last = game.tick + branch.max_delay + strategy.delay
    while game.tick < last:
        conversation.play("query_validation")
        assert not casebook.settled
    conversation.play("wait")
    assert casebook.settled


def test_reads_never_count_as_repairs(network):
    conversation, casebook = guarded(network, most=0)
    for service in network.component_names:
        conversation.play(f"inspect_component {service}")
    assert (casebook.repairs, casebook.settled) == ([], False)


def test_it_is_bounded(network):
    conversation, _ = guarded(network, most=5)
    loop_to_the_end(conversation)
    assert conversation.interventions == 5
    assert not conversation.episode.verdict().success


def test_it_cannot_see_the_hidden_half(network):
    hidden = network.scenario.hidden
    twin = network.scenario.replace(
        hidden=hidden.replace(tolerance=np.zeros_like(hidden.tolerance))
    )
    first, second = (loop_to_the_end(guarded(network, scenario=s)[0]) for s in (None, twin))
    until_the_spill = second.index("recover")
    assert "execute" in second[:until_the_spill]
    assert first[:until_the_spill] == second[:until_the_spill]


def test_it_leaves_a_model_alone_that_does_not_loop():
    conversation, _ = guarded(bdr_jax.make("nginx_crash"))
    while not conversation.episode.finished:
        conversation.play(script_model({"messages": conversation.messages()}))
    assert conversation.interventions == 0
    assert conversation.episode.verdict().success
