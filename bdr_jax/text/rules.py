"""The rules as a player is told them. They depend only on the terms and on documented cycles."""

from bdr_jax.core.tables import ALL_SENSORS, ActiveSensors, Mechanisms, Verb
from bdr_jax.text import mechanisms
from bdr_jax.text.names import argument_kind
from bdr_jax.text.notebook import NOTEBOOK_RULES

_ACTIONS = {
    **{verb: sensor.question for verb, sensor in ALL_SENSORS.by_verb.items()},
    Verb.FORM_HYPOTHESIS: "Name the suspect that the next change targets.",
    Verb.SELECT_BRANCH: "Choose the fix. The suspect must have the evidence that it needs, "
    "with any answer.",
    Verb.SELECT_STRATEGY: "Choose how to roll the fix out.",
    Verb.EXECUTE: "Pay for the planned change and make it. The branch and strategy are dropped.",
    Verb.WAIT: "Let a tick pass.",
    Verb.RECOVER: "Clear the active failure. A bill that you cannot pay loses the incident.",
    Verb.REPLAN: "Drop the plan. It is owed after each failure, once you have recovered.",
    Verb.FINAL_VERIFY: "End the incident. You win only if no fault is left, nothing is still to "
    "land, no failure is active and no replan is owed.",
}

_GAME = """\
You are on call, and a service system has failed. Find and cure every fault within a budget and a \
deadline, and then call final_verify. Every action takes one tick.

A fault has a site (a service) and a kind: bad_release, configuration_drift, resource_exhaustion \
or broken_link. It degrades its site and everything that depends on it, directly or not. Some \
dependencies are undocumented. Sensors are noisy, and asking again gives the same answer until a \
change, a failure or a recovery has happened. An answer from before then is marked "old". Where \
it differs from the answer, "total" is the yes answers less the no answers since the last new fault.

You are not told what a change did, and its consequences land as a failure some ticks later:
- At the site, with a branch that cures the kind, it cures the fault{unless_buried}. That may wake \
a new fault.
- Any other change{but_a_stopgap} on a degraded service only masks the symptoms, and a relapse \
follows.
- A change{but_a_stopgap} also causes a spill if its risk is above the service's tolerance, \
{if_it_surges}or if the service has an undocumented dependant and you never ran inspect_dependency \
on that service.
A change's cost, risk, delay and recovery are its branch's plus its strategy's{and_a_trait}. One \
made at tick t lands at tick t + 1 + delay. A failure spreads every tick until you recover."""

_CYCLES = "Some services here depend on one another in a cycle, and so are degraded together."
_LOCAL_IN_A_CYCLE = """\
At the site of a fault that is not masked{or_buried}, inspect_component leaves out the \
dependencies that this fault degrades, so it can find the trouble local even in a cycle."""

# The gaps in the texts above, each with the mechanism that fills it. Otherwise it stays empty.
_EXCEPTIONS = {
    "unless_buried": ("order", " unless that is buried"),
    "or_buried": ("order", " or buried"),
    "if_it_surges": ("order", "if it surges, "),
    "and_a_trait": ("traits", ", and a trait can add to the risk"),
    "but_a_stopgap": ("stopgaps", " (a stopgap excepted)"),
}

REPLY_IN_TEXT = """\
You may reason first. End each reply with one line that gives exactly one action, such as:
Action: inspect_system
A reply that is unclear, or an action that is not allowed, wastes its tick."""

REPLY_WITH_NOTEBOOK = f"""\
{NOTEBOOK_RULES}
A reply may hold one edit, on a line before its action. An edit takes no tick.

{REPLY_IN_TEXT}"""

REPLY_WITH_TOOLS = """\
Take each action by calling its tool. A reply with no tool call, or an action that is not allowed, \
wastes its tick."""


def rules(
    terms: mechanisms.Terms, sensors: ActiveSensors, how_to_reply: str, has_cycle: bool
) -> str:
    on = mechanisms.switched_on(terms)
    gaps = {gap: words * (name in on.names) for gap, (name, words) in _EXCEPTIONS.items()}
    lines = [f"- {signature(verb)}: {described(verb, on)}" for verb in sensors.verbs]
    parts = [
        _GAME.format_map(gaps),
        *mechanisms.paragraphs(terms, sensors),
        "\n".join(["Actions:", *lines]),
    ]
    if has_cycle:
        can_ask = Verb.INSPECT_COMPONENT in sensors.verbs
        parts.append(f"{_CYCLES} {_LOCAL_IN_A_CYCLE.format_map(gaps)}" if can_ask else _CYCLES)
    return "\n\n".join([*parts, how_to_reply])


def described(verb: Verb, on: Mechanisms) -> str:
    return " ".join([_ACTIONS[verb], *mechanisms.caveats(verb, on)])


def signature(verb: Verb) -> str:
    kind = argument_kind(verb)
    return f"{verb.label}({kind})" if kind else verb.label
