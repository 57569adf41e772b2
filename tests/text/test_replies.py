"""Reading an action from what a model writes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bdr_jax.text.names import Names, service_names
from bdr_jax.text.parsing import parse
from bdr_jax.text.replies import Unclear

NAMES = Names(("users_db", "cache", "web"), ("rollback", "scale_up"), ("direct", "canary"))


@pytest.mark.parametrize(
    "reply",
    [
        "probe_state(users_db)",
        "probe_state 0",
        "PROBE_STATE(Users_DB)",
        "Probe state users db.",
        "Action: probe_state(0)",
        "action:probe_state('users_db')",
        "**Action:** `probe_state(users_db)`",
        "**Action**: probe\\_state(users\\_db)",
        "Action:\nprobe_state(users_db)",
        'Action: probe_state(service="users_db")',
        "Action: probe_state(users_db)  # to be sure",
        "Action: probe_state\nAction Input: users_db",
        "```\nprobe_state(users_db)\n```",
        "```python\nprobe_state(0)\n```",
        "Action:\n```\nprobe_state(0)\n```",
        '{"action": "probe_state(users_db)"}',
        '```json\n{"Action": "probe_state", "component": 0}\n```',
        'Action: {"action": "probe_state", "service": "users_db", "why": "wait and see"}',
        '{"name": "probe_state", "arguments": "{\\"service\\": \\"users_db\\"}"}',
        "<action>probe_state(users_db)</action>",
        "<think>Action: wait</think>\nprobe_state(users_db)",
        "I could wait, or execute.\nwait\nNo.\r\nAction: probe_state(users_db)\r\n",
        "The alarms point upstream. Action: probe_state(users_db)",
        "The alarms point upstream.\n\nprobe_state(users_db)",
        "Action: probe_state(0)\nAction: probe_state(users_db)",
    ],
)
def test_what_models_write_is_understood(reply):
    assert NAMES.action(parse(reply, NAMES)) == "probe_state(users_db)"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "empty"),
        ("I would not execute yet", "no action"),
        ("Action: reboot(web)", "is not an action"),
        ("Action: probe_state", "needs an argument"),
        ("Action: probe_state(db)", "is no service"),
        ("Action: probe_state(3)", "is no service"),
        ("Action: probe_state(-1)", "is no service"),
        ("Action: probe_state(web, cache)", "is no service"),
        ("Action: probe_state(web) or probe_state(cache)", "is no service"),
        ("Action: select_branch(canary)", "is no branch"),
        ("Action: wait(3)", "takes no argument"),
        ("Action: wait\nAction: execute", "2 different actions"),
        ("wait\nexecute", "2 different actions"),
        ('{"action": "wait", "action": "execute"}', "twice"),
        ('{"action": "probe_state", "service": "web", "target": "cache"}', "more than one"),
        ('{"action": 7}', "is not an action"),
        ("<think>so: \nAction: execute", "middle of its reasoning"),
        pytest.param("x" * 2**20 + "\nAction: wait", "characters long", id="oversized"),
        pytest.param('{"a":' * 30_000, "too many", id="nested"),
    ],
)
def test_what_is_unclear_is_never_guessed(reply, reason):
    with pytest.raises(Unclear, match=reason):
        parse(reply, NAMES)


@pytest.mark.parametrize(
    "components",
    [service_names(32), ("1", "0", "none", "Web", "web", "a (b)", "<script>", 'say "x"', "wait")],
)
def test_every_action_reads_back_as_it_is_shown(components):
    names = Names(components, NAMES.branches, NAMES.strategies)
    for number in range(len(names.space.meanings)):
        assert parse(f"Action: {names.action(number)}", names) == number


PIECES = ["Action:", "wait", "probe_state", "web", "```", '{"action":', "<think>", *'(){}[]"\n 1']


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_any_text_gives_an_action_or_a_short_safe_reason(reply):
    try:
        outcome = NAMES.action(parse(reply, NAMES))
    except Unclear as error:
        outcome = str(error)
    assert outcome.isascii()
    assert outcome.isprintable()
    assert len(outcome) < 1000
