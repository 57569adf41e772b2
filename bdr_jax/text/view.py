"""One turn's text, made from the observation and the mask alone, with the reason for a refusal."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from bdr_jax.core.sensors import SENSORS
from bdr_jax.core.tables import NONE, UNDOCUMENTED, Consequence, Reading, Receipt, Verb
from bdr_jax.reference.world import members
from bdr_jax.text.briefing import Seen, evidence_needed, listed
from bdr_jax.text.names import Names

_TOO_DEAR = "the budget left does not cover it"
_ACKNOWLEDGED = {
    Verb.EXECUTE: "deploy: rollout complete; its effect is not known yet",
    Verb.RECOVER: "recovery: damaged services restored; a replan is owed",
}

_PAGES = {
    Consequence.RELAPSE: "symptoms that a change had hidden are back",
    Consequence.SPILL: "a change has damaged services around it",
    Consequence.NEW_FAULT: "a dormant fault has woken",
}
_VALIDATION = SENSORS[Verb.QUERY_VALIDATION]
_EVIDENCE = re.compile(r"\nEvidence:(?:\n  .*)*")
_STANDING = re.compile(r"\n(?:Plan: |Change at tick |Failure: |A replan is owed|Allowed: ).*")


def view(seen: Seen, mask: Sequence[bool] | None, names: Names, reason: str = "") -> str:
    """`reason` says why the last action was invalid. A finished episode has no mask."""
    terms, evidence = seen["terms"], list(_evidence(seen, names))
    lines = [
        f"Observation: tick {seen['tick']} of {terms['deadline']}, "
        f"budget {seen['budget_left']} of {terms['budget']}.",
        *_last_action(seen, names, reason),
        *_pages(seen),
        *(["Evidence:", *(f"  {line}" for line in evidence)] if evidence else []),
        *_plan(seen, names),
        *_changes(seen, names),
        *_failures(seen),
        *([] if mask is None else [f"Allowed: {listed(_allowed(mask, names))}"]),
    ]
    return "\n".join(lines)


def abridged(text: str, is_stream: bool) -> str:
    """An earlier turn's text, without the lists that the latest turn brings up to date."""
    return _STANDING.sub("", text if is_stream else _EVIDENCE.sub("", text))


def _last_action(seen: Seen, names: Names, reason: str) -> Iterator[str]:
    action, receipt = seen["last_action"], seen["receipt"]
    if receipt == Receipt.NO_ACTION:
        return
    if action == NONE:
        yield f"> not understood: {reason}"
    elif receipt == Receipt.INVALID:
        yield f"> {names.action(action)} was refused: {reason}"
    else:
        yield f"> {names.action(action)}{' (redundant)' * (receipt == Receipt.REDUNDANT)}"
        yield from (f"  {line}" for line in _result(seen, names, *names.space.meanings[action]))


def _result(seen: Seen, names: Names, verb: Verb, c: int) -> Iterator[str]:
    answers = seen["ledger"]["answers"]
    if verb == Verb.INSPECT_SYSTEM:
        for ringing in np.flatnonzero(answers[Reading.ALARM] > 0).tolist():
            yield f"[{names.component(ringing)}] {SENSORS[verb].yes.excerpt}"
    elif verb == Verb.QUERY_VALIDATION:
        yield _VALIDATION.words(seen["ledger"]["validation"] > 0).excerpt
    elif verb.is_query:
        failed = verb == Verb.PROBE_STATE and answers[Reading.PROBE, c] > 0
        for row in [int(verb), *[Reading.PROBE_KIND] * int(failed)]:
            words = names.sensors.readings[row].words(answers[row, c] > 0)
            yield f"[{names.component(c)}] {words.excerpt}"
    elif verb == Verb.RECOVER and _just_landed(seen) == [] and any(seen["failures"]["active"]):
        yield "recovery: the budget does not cover the bill"
    elif verb in _ACKNOWLEDGED:
        yield _ACKNOWLEDGED[verb]


def _just_landed(seen: Seen) -> list[Consequence]:
    return [kind for kind in Consequence if seen["failures"]["last_tick"][kind] == seen["tick"]]


def _pages(seen: Seen) -> list[str]:
    return [f"PAGE {kind.label}: {_page(seen, kind)}" for kind in _just_landed(seen)]


def _page(seen: Seen, kind: Consequence) -> str:
    if kind == Consequence.RELAPSE and seen["terms"].get("stopgaps"):
        return f"{_PAGES[kind]}, or a stopgap has run out"
    count, seeded = seen["failures"]["count"][kind], seen["failures"].get("seeded")
    if kind != Consequence.NEW_FAULT or not seeded:
        return _PAGES[kind]
    if seeded == count:
        return "a neglected fault has seeded another"
    # Which of the two came last is for the player to remember, as it is with the arrays.
    return f"a fault has woken or been seeded; so far {count - seeded} woken and {seeded} seeded"


def _evidence(seen: Seen, names: Names) -> Iterator[str]:
    ledger = seen["ledger"]
    answers, tally, fresh = (
        ledger[part][:, : len(names.components)].tolist() for part in ("answers", "tally", "fresh")
    )
    if any(answers[Reading.ALARM]):
        yield from _alarms(answers[Reading.ALARM], tally[Reading.ALARM], fresh[0][0], names)
    for c in range(len(names.components)):
        cells = [
            sensor.words(answers[row][c] > 0).summary
            + _marks(fresh[row][c], tally[row][c], answers[row][c])
            for row, sensor in names.sensors.readings.items()
            if sensor.per_component and answers[row][c]
        ]
        if cells:
            yield f"[{names.component(c)}] {'; '.join(cells)}"
    for source, dependant in np.argwhere(seen["graph"] == UNDOCUMENTED).tolist():
        yield f"undocumented: {names.component(dependant)} depends on {names.component(source)}"
    if ledger["validation"]:
        words = _VALIDATION.words(ledger["validation"] > 0).summary
        yield f"validation: {words}{_marks(ledger['validation_fresh'])}"


def _alarms(answers: list[int], tally: list[int], fresh: bool, names: Names) -> Iterator[str]:
    def having(values: list[int], value: int) -> str:
        return listed(names.component(c) for c, each in enumerate(values) if each == value)

    yield f"alarms{_marks(fresh)}: {having(answers, 1)}"
    if tally != answers:
        *others, lowest = sorted(set(tally), reverse=True)
        groups = [f"{total:+d} for {having(tally, total)}" for total in others]
        yield f"alarm totals: {'; '.join([*groups, f'{lowest:+d} for the rest'])}"


def _marks(fresh: bool, total: int = 0, answer: int = 0) -> str:
    marks = ["old"] * (not fresh) + [f"total {total:+d}"] * (total != answer)
    return f" ({', '.join(marks)})" if marks else ""


def _plan(seen: Seen, names: Names) -> Iterator[str]:
    plan = seen["plan"]
    if plan["suspect"] != NONE:
        chosen = {"branch": names.branches, "strategy": names.strategies}
        parts = [
            f"{part} {each[plan[part]]}" for part, each in chosen.items() if plan[part] != NONE
        ]
        yield f"Plan: suspect {listed([names.component(plan['suspect']), *parts])}"


def _changes(seen: Seen, names: Names) -> Iterator[str]:
    changes = seen["changes"]
    for i in range(changes["count"]):
        yield (
            f"Change at tick {changes['tick'][i]}: {names.branches[changes['branch'][i]]}, "
            f"{names.strategies[changes['strategy'][i]]}, "
            f"on {names.component(changes['component'][i])}"
        )


def _failures(seen: Seen) -> Iterator[str]:
    failures = seen["failures"]
    for kind in Consequence:
        if failures["count"][kind]:
            has_seeds = kind == Consequence.NEW_FAULT and "seeded" in failures
            seeded = f" ({failures['seeded']} seeded)" if has_seeds else ""
            yield (
                f"Failure: {kind.label} x{failures['count'][kind]}{seeded}, last at tick "
                f"{failures['last_tick'][kind]}, "
                f"{'ACTIVE' if failures['active'][kind] else 'recovered'}"
            )
    if failures["replan_owed"]:
        yield "A replan is owed."


def _allowed(mask: Sequence[bool], names: Names) -> Iterator[str]:
    space = names.space
    for verb, arguments in space.blocks.items():
        valid = [each for each in arguments if mask[space.number(verb, each)]]
        choices = names.arguments(verb)
        if valid and choices and not verb.takes_component:
            yield f"{verb.label}({'|'.join(choices[each] for each in valid)})"
        elif valid:
            yield verb.label  # It is allowed for all services or for none.


def refusal(before: Seen, names: Names, action: int) -> str:
    verb, argument = names.space.meanings[action]
    failures = before["failures"]
    if verb.takes_component and argument >= len(names.components):
        return "there is no such service"
    if verb == Verb.QUERY_VALIDATION and not before["changes"]["count"]:
        return "no change has been made"
    if verb.is_query:
        return _TOO_DEAR
    if verb == Verb.RECOVER:
        return "no failure is active"
    if any(failures["active"]):
        return "a failure is active; recover first"
    if failures["replan_owed"]:
        return "a replan is owed; replan first"
    return _planning(before, names, verb, argument)


def _planning(before: Seen, names: Names, verb: Verb, argument: int) -> str:
    plan, terms, changes = before["plan"], before["terms"], before["changes"]
    if plan["suspect"] == NONE:
        return "there is no suspect; form_hypothesis first"
    on_suspect = f"on {names.component(plan['suspect'])} first"
    if verb == Verb.SELECT_BRANCH:
        return f"it needs {evidence_needed(terms['branch_requires'][argument])} {on_suspect}"
    if plan["branch"] == NONE:
        return "no branch is selected"
    if verb == Verb.SELECT_STRATEGY:
        if argument not in members(terms["branch_strategies"][plan["branch"]]):
            return f"{names.branches[plan['branch']]} does not allow it"
        return f"it needs {evidence_needed(terms['strategy_requires'][argument])} {on_suspect}"
    if plan["strategy"] == NONE:
        return "no strategy is selected"
    return "no change is left" if changes["count"] == len(changes["tick"]) else _TOO_DEAR
