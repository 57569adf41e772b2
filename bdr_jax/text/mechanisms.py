"""What the rules say of each mechanism that is on. It is made from the public terms alone."""

from collections.abc import Iterator, Mapping
from typing import Any

from bdr_jax.core.tables import ActiveSensors, Mechanisms, Verb

Terms = Mapping[str, Any]  # Of an observation of the reference.


def switched_on(terms: Terms) -> Mechanisms:
    own_terms = ("surge_penalty", "trait_risk", "stopgaps", "seed_penalty")
    return Mechanisms(*(name in terms for name in own_terms))


def paragraphs(terms: Terms, sensors: ActiveSensors) -> Iterator[str]:
    on = switched_on(terms)
    if on.order or on.stopgaps or on.neglect:
        yield "A fault is live from the start, or from the tick on which it lands, until its cure."
    if on.order:
        yield _order(terms, sensors)
    if on.traits:
        yield _traits(terms, sensors)
    if on.stopgaps:
        yield _stopgaps(on)
    if on.neglect:
        yield _neglect(terms, on)


def caveats(verb: Verb, on: Mechanisms) -> Iterator[str]:
    """Where a mechanism makes an exception to what an action's description says."""
    if on.order and verb == Verb.INSPECT_HISTORY:
        yield "A buried fault's site also gives a coin toss."
    if on.traits and verb == Verb.INSPECT_HISTORY:
        yield "A trait of the service's class can invert the answer."
    if on.traits and verb == Verb.PROBE_STATE:
        yield "A trait of the service's class can swap the two symptoms."
    if on.order and verb == Verb.PROBE_STATE:
        yield "It does not find a buried fault, but keeps a cure from surging onto one."
    if on.stopgaps and verb == Verb.SELECT_BRANCH:
        yield "A stopgap is chosen in the same way."


def _order(terms: Terms, sensors: ActiveSensors) -> str:
    blind = " or ".join(
        verb.label
        for verb, sensor in sensors.by_verb.items()
        if sensor.by_kind or verb == Verb.PROBE_STATE
    )
    return (
        "Order: A fault is buried while another live fault, masked or not, lies upstream: that "
        "one degrades its site, but not the other way round. A buried fault still degrades "
        f"services, but does not show to {blind}, and even the right branch only masks it. "
        "A cure surges onto each other live fault downstream on whose site you never ran "
        "probe_state, whatever the answer. The change then spills, and the recovery costs "
        f"{terms['surge_penalty']} more for each such fault. A fault that wakes can lie anywhere, "
        "and so may bury one that you have found."
    )


def _traits(terms: Terms, sensors: ActiveSensors) -> str:
    lies = {
        Verb.INSPECT_HISTORY: "- Every answer of inspect_history is inverted, noise and all.",
        Verb.PROBE_STATE: "- Every symptom that probe_state gives is swapped for the other. "
        "Whether the probe fails is not affected.",
    }
    lines = [
        "Traits: Each service has a class, and all services of a class share its hidden traits for "
        "the whole incident. A class may have any of these, or none:",
        *(lie for verb, lie in lies.items() if verb in sensors.verbs),
        f"- A strategy is risky: it adds {terms['trait_risk']} to the risk of a change.",
    ]
    return "\n".join(lines)


def _stopgaps(on: Mechanisms) -> str:
    unburied, buries = (" that is not buried", " and buries") if on.order else ("", "")
    return (
        "Stopgaps: A stopgap is a branch that cures nothing, and never masks or spills. At the "
        f"site of a live fault{unburied}, it lifts the fault, whatever its kind. Anywhere else it "
        f"does nothing. A lifted fault is not live: it degrades{buries} nothing, and cannot be "
        "sensed or cured. When the stopgap runs out, the fault returns. That lands as a relapse, "
        "in place of any that the fault had coming, and is paid for like any other. So a relapse "
        "need not mean a wrong fix."
    )


def _neglect(terms: Terms, on: Mechanisms) -> str:
    hidden = "masked or buried" if on.order else "masked"
    return (
        f"Neglect: Each live fault, even a {hidden} one, burns a fuse of {terms['min_fuse']} to "
        f"{terms['max_fuse']} ticks, from tick 1 or from when it "
        f"{'wakes or returns. Curing or lifting' if on.stopgaps else 'wakes. Curing'} it puts the "
        "fuse out. If the fuse burns down, it seeds a fault of any kind on a service downstream "
        "that is not the site of one of the incident's own faults, if there is such a service. "
        f"A seed lands as a new fault, and its recovery costs {terms['seed_penalty']} more. So a "
        "new fault proves a cure only if it was not seeded. A seed must be cured too, but has no "
        "fuse and wakes nothing. A fault and those that its cure wakes, directly or not, seed at "
        "most one between them."
    )
