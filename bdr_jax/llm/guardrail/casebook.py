"""What the guardrail has seen: the readings that still apply, and how each repair has fared."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from bdr_jax.core.tables import LIARS, ActiveSensors, Consequence, Kind, Reading
from bdr_jax.text.mechanisms import switched_on

Seen = Mapping[str, Any]  # A `ledger` observation, as nested dicts.
_SECOND_FAULT = 0.5  # Its prior odds.
TRAIT_CHANCE = 0.25  # That a class has any one trait. The guardrail does not learn which it has.
_MOST_LOG_ODDS = 600  # A float overflows at 709, which hundreds of alarms can add up to.


@dataclass
class Repair:
    component: int
    cures: int  # A set of kinds.
    closes: int  # The last tick on which anything of it can land.
    state: Literal["pending", "held", "doubted"] = "pending"


class Stopgap(NamedTuple):
    """The first and the last tick on which it can run out."""

    opens: int
    closes: int


class Casebook:
    """`watch` must be given every observation of the episode, in order."""

    def __init__(self, sensors: ActiveSensors) -> None:
        self.sensors = sensors
        self.repairs: list[Repair] = []
        self.stopgaps: list[Stopgap] = []  # Those that may still be holding a fault off.
        self.readings: dict[tuple[int, int], bool] = {}  # By row and component.
        self._tried_from = 0  # Earlier repairs were aimed at an earlier fault.
        self._changes_seen = 0

    @property
    def pending(self) -> bool:
        return any(repair.state == "pending" for repair in self.repairs)

    @property
    def settled(self) -> bool:
        """The latest repair has held, and no fault has woken since it was made."""
        latest = self.repairs[self._tried_from :][-1:]
        return any(repair.state == "held" for repair in latest)

    def watch(self, seen: Seen) -> None:
        self._note_changes(seen)
        last_tick, tick = seen["failures"]["last_tick"], seen["tick"]
        if last_tick[Consequence.RELAPSE] == tick:
            self._note_return(tick)
        self.stopgaps = [each for each in self.stopgaps if each.closes > tick]
        for repair in self.repairs:
            if repair.state == "pending" and last_tick[Consequence.RELAPSE] == tick:
                repair.state = "doubted"  # A relapse does not say whose it is.
            elif repair.state == "pending" and tick >= repair.closes:
                repair.state = "held"
                self.readings.clear()
        if last_tick[Consequence.NEW_FAULT] == tick:
            self._tried_from = len(self.repairs)
            self.readings.clear()
        if not self.pending:  # Until then, a mask may be fooling the sensors.
            ledger = seen["ledger"]
            for row, c in np.argwhere(ledger["fresh"]).tolist():
                self.readings[row, c] = bool(ledger["answers"][row, c] > 0)

    def _note_changes(self, seen: Seen) -> None:
        changes, terms = seen["changes"], seen["terms"]
        for i in range(self._changes_seen, changes["count"]):
            branch, strategy = changes["branch"][i], changes["strategy"][i]
            start = changes["tick"][i] + 1 + terms["strategy_delay"][strategy]
            closes = start + terms["branch_max_delay"][branch]
            if terms.get("stopgaps", 0) >> branch & 1:
                self.stopgaps.append(Stopgap(start + terms["branch_min_delay"][branch], closes))
                self.readings.clear()
            else:
                cures = terms["branch_cures"][branch]
                self.repairs.append(Repair(changes["component"][i], cures, closes))
        self._changes_seen = changes["count"]

    def _note_return(self, tick: int) -> None:
        """A relapse has landed, which may be a stopgap running out."""
        due = [each for each in self.stopgaps if each.opens <= tick]
        if not due:
            return
        self.readings.clear()
        if not any(repair.closes >= tick for repair in self.repairs):  # It can be nothing else.
            self._tried_from = len(self.repairs)
            if len(due) == 1:
                self.stopgaps.remove(due[0])

    def odds(self, seen: Seen) -> np.ndarray:
        """float[N, K]: how much likelier the readings are with that fault than with none.

        A second fault is allowed for. Otherwise two faults would look like one that is upstream
        of both, whatever its own sensors said. N leaves out any padding.
        """
        count = seen["terms"].get("num_components") or len(seen["graph"])
        reach = _closure(seen["graph"][:count, :count] != 0)
        symptom, own = (odds[:count] for odds in self._log_odds(seen))
        symptom *= _MOST_LOG_ODDS / max(
            symptom.clip(0).sum(), -symptom.clip(None, 0).sum(), _MOST_LOG_ODDS
        )
        alone = np.exp((reach @ symptom)[:, None] + own)
        for repair in self._fair_tries(reach, has_order=switched_on(seen["terms"]).order):
            alone[repair.component, [k for k in Kind if repair.cures >> k & 1]] = 0
        counted_twice = np.exp((reach * symptom) @ reach.T)
        beside = alone.mean(axis=1) / counted_twice * ~np.eye(len(reach), dtype=bool)
        return alone * (1 + _SECOND_FAULT * beside.mean(axis=1, keepdims=True))

    def _fair_tries(self, reach: np.ndarray, has_order: bool) -> Iterator[Repair]:
        """Those that rule their kinds out. One that a fault upstream may have buried does not."""
        tried = self.repairs[self._tried_from :]
        for index, repair in enumerate(tried):
            c = repair.component
            mended = [later.component for later in tried[index + 1 :] if later.state == "held"]
            if not (has_order and any(reach[up, c] and not reach[c, up] for up in mended)):
                yield repair

    def _log_odds(self, seen: Seen) -> tuple[np.ndarray, np.ndarray]:
        """That each component is degraded, float[N], and that it is the site, float[N, K]."""
        terms, count = seen["terms"], len(seen["graph"])
        errors = list(terms["sensor_error"])
        errors[Reading.PROBE_KIND] = terms["probe_kind_error"]
        if switched_on(terms).traits:
            for liar in LIARS:
                errors[liar] += round(TRAIT_CHANCE * (100 - 2 * errors[liar]))
        symptom, own = np.zeros(count), np.zeros((count, len(Kind)))
        for (row, c), yes in self.readings.items():
            wrong = errors[row]
            if by_kind := self.sensors.readings[row].by_kind:
                own[c] += [_weight(100 - wrong if b else wrong, 50, yes) for b in by_kind]
            elif row in (Reading.COMPONENT, Reading.PROBE):
                own[c] += _weight(100 - wrong, wrong, yes)
            elif row in (Reading.ALARM, Reading.METRICS):
                by_chance = terms["false_alarm"] if row == Reading.ALARM else wrong
                symptom[c] += _weight(100 - wrong, by_chance, yes)
        return symptom, own


def _weight(percent_if_fault: int, percent_if_not: int, yes: bool) -> float:
    chances = [min(max(percent, 1), 99) for percent in (percent_if_fault, percent_if_not)]
    first, second = chances if yes else (100 - chance for chance in chances)
    return math.log(first / second)


def _closure(edges: np.ndarray) -> np.ndarray:
    """bool[N, N]: [i, j] is true if j is i or lies downstream of it."""
    reach = edges | np.eye(len(edges), dtype=bool)
    for middle in range(len(edges)):
        reach |= reach[:, [middle]] & reach[middle]
    return reach
