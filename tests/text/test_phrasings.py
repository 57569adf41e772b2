"""Ordinary ways to name an action, and to reject one. All of them were written by a model."""

import pytest

from bdr_jax.text.names import Names
from bdr_jax.text.parsing import parse
from bdr_jax.text.replies import UNFINISHED, Unclear

NAMES = Names(("orders_db", "cache", "web"), ("rollback", "scale_up"), ("direct", "canary"))
CALL = "inspect_history(cache)"


def outcome(reply, names=NAMES):
    try:
        return names.action(parse(reply, names))
    except Unclear:
        return None


@pytest.mark.parametrize(
    "template",
    [
        # A remark on the same line.
        "Action: @. That should settle the kind.",
        "Action: @ (price 2)",
        "Action: @ (since inspect_system flagged it)",
        "Action: @ to learn the kind",
        "Action: @, which is cheap",
        "Action: @ - not sure yet, so I check",
        "Action: `@`; it is cheap",
        "Action: @!",
        "Action: @. " + "It is cheap. " * 80,
        # Other marks.
        "Action:\n- @",
        "Action:\n\n1. @",
        "Action:\n> @",
        "## Action\n@",
        "**Action**\n`@`",
        "[Action]: @",
        "Action 3: @",
        "Action = @",
        "Action - @",
        "Action\uff1a@",
        "1. Thought: it may be the cache.\n2. Action: @",
        "Final answer: @",
        "**Answer:** @",
        "Decision: @",
        "Next step: @",
        "So my next action is @.",
        "The best action is:\n@",
        "<answer>@</answer>",
        "<answer>\nAction: @\n</answer>",
        "<action>\n@\n</action>",
        "$\\boxed{@}$",
        "\\boxed{\\text{@}}",
        "\U0001f449 **Immediate action:** @",
        "[Action: @]",
        "The final answer is: Action: @",
        "## Next steps\nAction: @",
        '\\boxed{{"action": "@"}}',
        "I'll run @ now.",
        "Action (tick 12): @",
        "## Action\nI start with the cache.\nAction: @",
        "Answer: the cache is at fault.\nAction: @",
        # Ornaments.
        'Action: "@".',
        "Action: \u201c@\u201d",
        "Action: [@]",
        "Action: <@>",
        "Action: __@__",
        "Action: run @",
        "Action: I will run @",
        "Action: @<|im_end|>",
        "- @",
        # Reasoning.
        "[THINK]Action: final_verify[/THINK]\nAction: @",
        "<thought>Action: wait</thought>@",
        "<|channel|>analysis<|message|>Action: wait<|end|><|channel|>final<|message|>Action: @",
        "Wait.\nThe alarms point at the cache.\n@",
        "Wait, the cache is not healthy\nAction: @",
        "We do not know the kind yet, so I check:\nAction: @",
        "Let's see if the cache is at fault:\nAction: @\nThis is cheap.",
        "Based on the previous observation:\nAction: @",
        "Options:\n- wait\n- execute\n\nAction: @",
        "Do not play this:\nAction: final_verify\nRather this:\nAction: @",
        # What follows tells of later turns, or explains.
        "Action: @\nReason: inspect_system showed an alarm there.",
        "Action: @\nThen I will probe_state(cache).",
        "Action: @\nNext step: probe_state(cache)",
        "Action: @\nI will wait.",
        "Action: @\nIf that fails:\nprobe_state(web)",
        "Action: @\nIt is too early to pick a suspect.",
        "Action: @\nIt shows a deploy, or none. If none, I look at web instead.",
        "Action: @ # no deploy seen yet",
        "Before executing, I should check:\nAction: @\nThis avoids a relapse.",
        "I don't want to risk a relapse:\nAction: @",
        "@\nThe cache is the likely site.",
        "Action: @\nNo evidence points to web.",
        "@\n\nThis tells us the kind.",
        "I will check:\n```\n@\n```\nThis is cheap.",
        # Prose.
        "I choose @.",
        "inspect_system blames the cache, so I'll run `@`.",
        "Let me check the cache: @",
        "Let's start with @ to learn the kind.",
        "I will use @. This is cheap.",
        # JSON.
        '{"thought": "not yet final_verify", "final_answer": "@"}',
        '<tool_call>\n{"action": "@"}\n</tool_call>',
        '[{"action": "@"}]',
        "{'action': '@'}",
        '{"op": "NO_OP"}\n@',
        '@\n{"op": "NO_OP"}',
    ],
)
def test_an_ordinary_phrasing_costs_no_tick(template):
    assert outcome(template.replace("@", CALL)) == CALL


@pytest.mark.parametrize(
    "call",
    [
        "**inspect_history**(cache)",
        "inspect_history(**cache**)",
        "`inspect_history`(`cache`)",
        "inspect_history(\u201ccache\u201d)",
        "inspect_history(\u2018cache\u2019)",
        "inspect_history\uff08cache\uff09",
        "inspect_history([cache])",
        "inspect_history(<cache>)",
        "inspect_history(1 cache)",
        "inspect_history(cache (1))",
        "inspect_history on cache",
        "Inspect history of the cache service",
        "inspectHistory(cache)",
        "inspect_history (cache)",
        "inspect_history\nService: cache",
        'inspect_history\nAction Input: {"service": "cache"}',
        "{'name': 'inspect_history', 'arguments': {'service': 'cache'}}",
    ],
)
def test_an_ordinary_spelling_costs_no_tick(call):
    assert outcome(f"Action: {call}") == CALL


@pytest.mark.parametrize("rejected", ["final_verify", "execute", "wait", "probe_state(web)"])
@pytest.mark.parametrize(
    "template",
    [
        "Do not play this yet:\n`!`\nI will @ instead.",
        "It is tempting to end with\n!\nbut the cache is still suspect.",
        "!\nwould be a mistake, so I look at the cache first.",
        "!\nThis would lose. I need more evidence.",
        "!\nI need evidence first, so I choose @.",
        "!\nThe cache comes first.",
        "Last turn:\n> !\nNext I choose @",
        "Last turn:\nAction: !\nNow the cache needs a look.",
        "Previous action: !",
        "My last action was !.",
        "Things that I will not do:\n!",
        "I must not call:\nAction: !",
        "Never <action>!</action>",
        'Do not send {"action": "!"}',
        "Action: !\nWait, no. The cache comes first.",
        "Action: !\nActually, I will @.",
        "Action: !\nI will @.",
        "Action: !\n@",
        "Action: !\nOn second thought, that is risky.",
        "Action: !\nThat would be premature.",
        "Action: !. No, @.",
        "Action: !. @",
        "Action: !, or @",
        "Action: !, then @",
        "Action: !; @",
        "Action: ! (not yet)",
        "Action: ! - but only once it has held",
        "Action: !? Not now.",
        "Action: not !",
        "Final answer: !\nCorrection: @",
        "Plan:\n1. Look at the cache\n2. !",
        "Plan:\n1. @\n2. !",
        "If it holds, I will !.",
        "Then I will !.",
        "I will not !.",
        "I don't think I will !.",
        "I will ! later.",
        "I will @. I will !.",
        "I will !. But the cache needs a look first.",
        "! - already done",
        "!, however, loses the game.",
        "[THINK]Action: !",
        "At tick 6 I wrote:\n> Action: !\nThat caused the spill.",
        "@\nNext step: !",
        "@\nNext action: !",
        "This turn: @\nFinal action: !",
        "The final step will be !.",
        "As soon as it lands, I'll call !.",
        "I'll call ! to end it once the change lands.",
        "I will skip the obvious option: !.",
        "Action: ! (next turn)",
        "Action: ! (already done)",
        "! -> passed",
        "Action: !\nRevised action: @",
        "Action: !\nOh wait, the cache comes first.",
        "Action: !\nIgnore that.",
        "Once the change lands:\nAction: !",
        "### Previous turn\nAction: !\nResult: fine",
        '{"current_action": "@", "next_action": "!"}',
    ],
)
def test_a_rejected_action_is_never_played(template, rejected):
    assert outcome(template.replace("!", rejected).replace("@", CALL)) in (None, CALL)


@pytest.mark.parametrize(
    "text", ["Wait for the change to land.", "Execute the plan", "Recover from the failure"]
)
def test_a_marked_verb_may_go_on_as_a_sentence(text):
    assert outcome(f"Action: {text}") == text.split()[0].lower()
    assert outcome(text) is None


def test_a_name_and_a_number_must_agree():
    assert outcome("Action: inspect_history(2 cache)") is None


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("\u9867\u5ba2\u3000DB", "\u9867\u5ba2 DB"),
        ("mail\u00a0queue", "mail queue"),
        (
            "\u067e\u0627\u06cc\u06af\u0627\u0647\u200c\u062f",
            "\u067e\u0627\u06cc\u06af\u0627\u0647\u062f",
        ),
        ("db, old. (eu)", '"db, old. (eu)"'),
    ],
)
def test_an_unusual_name_can_be_typed(name, written):
    names = Names((name, "cache", "web"), NAMES.branches, NAMES.strategies)
    expected = parse("probe_state(0)", names)
    for reply in (
        f"Action: probe_state({written})",
        f"Action: {names.action(expected)}. It is cheap.",
    ):
        assert parse(reply, names) == expected


@pytest.mark.parametrize("reason", UNFINISHED)
def test_an_unfinished_reply_is_refused_with_its_cause(reason):
    with pytest.raises(Unclear, match="was stopped by"):
        parse(UNFINISHED[reason], NAMES)
