"""The notebook, and the mode of the main game in which it is the only memory."""

import dataclasses
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bdr_jax
from bdr_jax.core.tables import TASK_ID
from bdr_jax.llm.conversation import Conversation
from bdr_jax.scenarios.splits import scenario_reader
from bdr_jax.text.game import TextEpisode
from bdr_jax.text.notebook import Notebook, written
from mock_endpoint import briefing_of, latest, serving, tick_of
from text_reader import find, script_reply
from verifiers_runs import environment, rollouts


def edit(op, **fields):
    return json.dumps({"op": op, **fields})


def test_edits_change_the_sorted_lines_up_to_the_limit():
    notebook = Notebook(max_chars=12)
    for reply, text in (
        (edit("WRITE", key="b", value=12), "b: 12"),
        (f"```json\n{edit('write', key='a', value='xyz')}\n```", "a: xyz\nb: 12"),
        (f"<think>{edit('FORGET', key='a')}</think>{edit('NO_OP')}", "a: xyz\nb: 12"),
        (f"Action: {edit('UPDATE', key='a', value='x')}", "a: x\nb: 12"),
        (edit("FORGET", key="b"), "a: x"),
    ):
        notebook.edit(reply, required=True)
        assert notebook.page() == f"Notebook ({12 - len(text)} of 12 characters free):\n{text}"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (edit("WRITE", key="a", value="secret"), "not in the notebook"),
        (edit("UPDATE", key="secret", value="1"), "is in the notebook"),
        (edit("FORGET", key="secret"), "is in the notebook"),
        (edit("FORGET", key="a", value="1"), "no other"),
        (edit("NO_OP", key="secret"), "no other"),
        (edit("WRITE", key="b"), "no other"),
        (edit("secret"), "op must be"),
        (edit(["WRITE"]), "op must be"),
        (edit("WRITE", key="a secret", value="1"), "a key has"),
        (edit("WRITE", key=["b"], value="1"), "a key has"),
        (edit("WRITE", key="b", value="1\nc: 2"), "one line"),
        (edit("WRITE", key="b", value="\ud800"), "one line"),
        (edit("WRITE", key="b", value=True), "one line"),
        (edit("WRITE", key="b", value=1.5), "one line"),
        (edit("WRITE", key="b", value="12345"), "does not fit"),
        (edit("UPDATE", key="a", value="0123456789"), "does not fit"),
        (edit("NO_OP") + edit("FORGET", key="a"), "2 different edits"),
        ('{"op": "NO_OP"', "no JSON object"),
        ("", "empty"),
        pytest.param(" " * 200_000 + edit("NO_OP"), "characters long", id="oversized"),
    ],
)
def test_a_bad_edit_changes_nothing_and_is_not_echoed(reply, reason):
    notebook = Notebook(max_chars=12, entries={"a": "1"})
    notebook.edit(reply, required=True)
    assert (notebook.entries, notebook.invalid_edits) == ({"a": "1"}, 1)
    assert reason in notebook.page()
    assert "secret" not in notebook.page()


EDITS = st.fixed_dictionaries(
    {"op": st.sampled_from(["WRITE", "UPDATE", "FORGET"]), "key": st.sampled_from("abc")},
    optional={"value": st.text(max_size=12) | st.integers() | st.none()},
)


@given(st.lists(EDITS.map(json.dumps) | st.text(), max_size=8))
def test_no_replies_overfill_it_or_forge_a_line(replies):
    notebook = Notebook(max_chars=16)
    for reply in replies:
        notebook.edit(reply, required=True)
        text = written(notebook.entries)
        assert len(text) <= 16
        assert len(text.splitlines()) == len(notebook.entries)


def note_taker(request):
    """`script`, on the evidence that it has noted since the last change or failure."""
    assert [message["role"] for message in request["messages"]] == ["system", "user"]
    seen, _, page = latest(request).partition("\nNotebook (")
    new = find(r"^  (.*)", seen.partition("\nEvidence:")[2])
    since = max(map(int, find(r"at tick (\d+)", seen)), default=-1)
    noted = [line for tick, line in find(r"^t(\d+): (.*)", page) if int(tick) > since]
    evidence = "".join(f"\n  {line}" for note in [*noted, *new] for line in note.split(" | "))
    note = edit("WRITE", key=f"t{tick_of(request):02}", value=" | ".join(new)) if new else ""
    seen = re.sub(r"\nEvidence:(\n  .*)+", "", seen)
    return note + "\n" + script_reply(briefing_of(request), f"{seen}\nEvidence:{evidence}")


@pytest.mark.slow
def test_the_baseline_wins_by_its_notebook_and_not_without():
    wins = {}
    for size in (1536, 1):
        with serving(note_taker) as server:
            model = bdr_jax.LanguageModel("mock", server.url, notebook=size)
            result = bdr_jax.sweep(model, "nginx_crash", observation="stream", regret=0)
        assert (result["endpoint_errors"], result["settings"]["notebook"]) == (0, size)
        wins[size] = result["wins"]
    assert wins == {1536: 1, 1: 0}


def test_the_taskset_is_won_by_its_notebook():
    env = environment(TASK_ID, tier="nginx_crash", observation="stream", notebook=1536)
    [trace] = rollouts(env, note_taker)
    assert (trace.ok, trace.reward, trace.metrics["invalid_edits"]) == (True, 1, 0)
    assert trace.state.notebook.entries


@pytest.mark.full
def test_the_command_plays_with_a_notebook(run_bdr):
    with serving(note_taker) as server:
        done = run_bdr(
            *("sweep", "--tier", "easy", "--observation", "stream", "-n", "16", "--regret", "0"),
            *("--agent", "llm", "--model", "mock", "--base-url", server.url),
            *("--notebook", "1536", "--json"),
        )
    assert json.loads(done.stdout)["wins"] > 8


def test_a_turn_holds_the_observation_and_the_notebook_and_nothing_hidden():
    env = bdr_jax.make("hard")
    first, other = map(scenario_reader(env, "test"), range(2))
    hidden = other.hidden.replace(undocumented=np.zeros_like(other.hidden.undocumented))
    twin = dataclasses.replace(first, hidden=hidden, labels=other.labels)
    sent = []
    for scenario in (first, twin):
        conversation = Conversation(TextEpisode.of(env, scenario, 40), None, None)
        conversation.play(f"Private thoughts.\n{edit('WRITE', key='k', value='v')}\nAction: wait")
        sent.append(conversation.messages())
    plain = bdr_jax.TextGame(env, first)
    page = "\nNotebook (36 of 40 characters free):\nk: v\nAction:"
    expected = plain.step("wait").removesuffix("\nAction:") + page
    assert sent[0] == sent[1]
    assert sent[0][0]["content"].endswith(plain.briefing)
    assert sent[0][1:] == [{"role": "user", "content": expected}]


def test_an_edit_and_an_action_do_not_spoil_each_other():
    env = bdr_jax.make("nginx_crash")
    game = bdr_jax.TextGame(env, env.scenario, notebook=40)
    text = game.step(edit("WRITE", key="plan", value="Then. Action: final_verify"))
    assert "> not understood" in text
    assert "\nplan: Then. Action: final_verify\n" in text
    text = game.step(f"{edit('FORGET', key='other')}\nAction: wait")
    assert "> wait\n" in text
    assert "Your last edit was refused" in text
    assert "refused" not in game.step("Action: wait")


def test_settings_that_would_get_round_it_are_refused():
    env = bdr_jax.make("nginx_crash")
    with pytest.raises(bdr_jax.InputError, match=r"^notebook"):
        bdr_jax.TextGame(env, env.scenario, notebook=0)
    with pytest.raises(bdr_jax.InputError, match=r"^history"):
        bdr_jax.LanguageModel("mock", "http://127.0.0.1/v1", notebook=100, history=2)
    with pytest.raises(ValueError, match="needs the mode text"):
        environment(TASK_ID, notebook=100, mode="tools")
    with pytest.raises(ValueError, match="sends earlier turns"):
        environment(TASK_ID, {"harness": {"id": "null"}}, notebook=100)
