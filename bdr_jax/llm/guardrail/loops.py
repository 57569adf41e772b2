"""Steps in when a model loops: it diagnoses, repairs, sees the repair hold, and validates.

It sees what the model sees, and nothing else.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from bdr_jax.core.tables import (
    DEFAULT_SENSORS,
    NONE,
    ActiveSensors,
    Consequence,
    Kind,
    Reading,
    Verb,
)
from bdr_jax.llm.guardrail.casebook import TRAIT_CHANCE, Casebook, Seen

REPEATS, WINDOW = 3, 8  # A loop is the same proposal so many times in so many turns.
Proposal = tuple[Verb, int] | None  # None for an unclear reply.
# What a suspect is asked before it is repaired: first where the fault is, and then what it is.
_DIAGNOSIS = (Reading.COMPONENT, Reading.PROBE, Reading.DEPENDENCY, Reading.HISTORY)
_REOPENS_THE_CASE = 2.0  # The odds of a fault, once a repair has held.


class Step(NamedTuple):
    verb: Verb
    argument: int
    why: str


def next_step(seen: Seen, casebook: Casebook) -> Step | None:
    """None if the evidence supports nothing that can be paid for."""
    failures = seen["failures"]
    if any(failures["active"]):
        return Step(Verb.RECOVER, NONE, "a failure is active")
    if failures["replan_owed"]:
        return Step(Verb.REPLAN, NONE, "a replan is owed")
    if casebook.pending:
        return Step(Verb.WAIT, NONE, "a repair has yet to hold")
    if _can_learn(seen, casebook, Reading.ALARM, 0):
        return Step(Verb.INSPECT_SYSTEM, NONE, "diagnosis")

    odds = casebook.odds(seen)
    site = int(np.argmax(odds.mean(axis=1)))
    is_quiet = odds[site].mean() < _REOPENS_THE_CASE
    rests = is_quiet and (casebook.settled or bool(casebook.stopgaps))
    step = None if rests else _treat(seen, casebook, site, odds[site])
    if step is None and casebook.stopgaps:
        return Step(Verb.WAIT, NONE, "a stopgap has yet to run out")
    if step is None and casebook.settled:
        return Step(Verb.FINAL_VERIFY, NONE, "the repairs have held")
    return step


def _treat(seen: Seen, casebook: Casebook, site: int, odds: np.ndarray) -> Step | None:
    """`odds` is float[K], by the kind of a fault at the site."""
    choice = _best_change(seen, site, odds)
    if choice is None:
        return None
    for reading in _DIAGNOSIS:
        if _can_learn(seen, casebook, reading, site):
            return Step(Verb(reading), site, "diagnosis")

    (branch, strategy), terms, plan = choice, seen["terms"], seen["plan"]
    why = "the next repair"
    needed = terms["branch_requires"][branch] | terms["strategy_requires"][strategy]
    for row, sensor in casebook.sensors.evidence.items():
        if needed >> row & 1 and not seen["ledger"]["answers"][row, site]:
            return Step(Verb(row), site if sensor.per_component else NONE, why)
    for verb, part, wanted in (
        (Verb.FORM_HYPOTHESIS, "suspect", site),
        (Verb.SELECT_BRANCH, "branch", branch),
        (Verb.SELECT_STRATEGY, "strategy", strategy),
    ):
        if plan[part] != wanted:
            return Step(verb, wanted, why)
    return Step(Verb.EXECUTE, NONE, why)


def _best_change(seen: Seen, site: int, odds: np.ndarray) -> tuple[int, int] | None:
    """The affordable branch and strategy for which a cure is cheapest, spills counted dear."""
    terms, landed = seen["terms"], seen["failures"]["count"]
    if seen["changes"]["count"] == len(seen["changes"]["tick"]):
        return None
    surcharge = terms["surcharge"] * (landed[Consequence.RELAPSE] + landed[Consequence.SPILL])
    setback = terms["surcharge"] + terms["recovery_base"] + terms["spill_penalty"]
    options = []
    for b, cures in enumerate(terms["branch_cures"]):
        cured = sum(odds[kind] for kind in Kind if cures >> kind & 1)
        for s, strategy_cost in enumerate(terms["strategy_cost"]):
            price = terms["branch_cost"][b] + strategy_cost + surcharge
            if cured and terms["branch_strategies"][b] >> s & 1 and price <= seen["budget_left"]:
                spills = _spill_chance(seen, site, b, s)
                tries = odds.sum() / cured
                options.append(((price + spills * setback) * tries + (tries - 1) * setback, b, s))
    return min(options)[1:] if options else None


def _spill_chance(seen: Seen, site: int, branch: int, strategy: int) -> float:
    terms = seen["terms"]
    risks, hint = terms["strategy_risk"], seen["tolerance_hint"][site]
    usual, risky = (
        min(max(terms["branch_risk"][branch] + risks[strategy] + more - hint + 1, 0), 3) / 3
        for more in (0, terms.get("trait_risk", 0))
    )
    # The generator never makes the safest strategy risky.
    return usual + TRAIT_CHANCE * (risky - usual) * (risks[strategy] > min(risks))


def _can_learn(seen: Seen, casebook: Casebook, reading: int, component: int) -> bool:
    is_new = reading in casebook.sensors.evidence and (reading, component) not in casebook.readings
    return is_new and seen["terms"]["sensor_price"][reading] <= seen["budget_left"]


class Guardrail:
    def __init__(self, max_interventions: int, sensors: ActiveSensors = DEFAULT_SENSORS) -> None:
        self.casebook = Casebook(sensors)
        self.interventions = 0
        self._most = max_interventions
        self._recent: deque[Proposal] = deque(maxlen=WINDOW)

    def review(self, seen: Seen, proposal: Proposal, allowed: bool) -> Step | None:
        """Call it on every turn. It gives the step to take in place of the proposal, if any."""
        self.casebook.watch(seen)
        self._recent.append(proposal)
        if self._recent.count(proposal) < REPEATS or self.interventions >= self._most:
            return None
        if proposal is not None and allowed and self._helps(seen, *proposal):
            return None
        step = next_step(seen, self.casebook)
        if step is None or (step.verb, step.argument) == proposal:
            return None
        self.interventions += 1
        return step

    def _helps(self, seen: Seen, verb: Verb, argument: int) -> bool:
        """Repeating a question is no loop if there is a new answer to be had."""
        if seen["failures"]["replan_owed"] or not verb.is_query:
            return False
        if verb == Verb.QUERY_VALIDATION:
            return not seen["ledger"]["validation_fresh"]
        return not seen["ledger"]["fresh"][verb, max(argument, 0)]
