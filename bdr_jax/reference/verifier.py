"""The independent Verifier: "The Verifier" in `docs/rules.md`.

It replays actions in the reference and then audits the record against the scenario. Most checks
work their answer out afresh, so an engine that wrongly declares a win is caught too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bdr_jax.core.tables import NONE, Consequence, Receipt, Status, Verb
from bdr_jax.errors import InputError
from bdr_jax.reference.game import Game
from bdr_jax.reference.retracing import retrace
from bdr_jax.reference.state import Change, Outcome, Record

if TYPE_CHECKING:
    from jax import Array

    from bdr_jax.core.env import Env
    from bdr_jax.core.scenario import Scenario


@dataclass(frozen=True)
class Verdict:
    """Whether each named check holds, and the report of the replay."""

    checks: Mapping[str, bool]
    report: dict[str, Any]

    @property
    def success(self) -> bool:
        return all(self.checks.values())

    @property
    def failed(self) -> tuple[str, ...]:
        """The names of the checks that do not hold."""
        return tuple(name for name, holds in self.checks.items() if not holds)

    def __bool__(self) -> bool:
        # Otherwise `if verify(...)` would pass every episode.
        return self.success


def verify(env: Env, scenario: Scenario, actions: Sequence[int] | np.ndarray | Array) -> Verdict:
    """Replay one episode and judge it. Actions after its end are ignored."""
    game = Game(env, scenario)
    for action in as_integers(actions):
        game.step(action)
    return audit(game)


def audit(game: Game) -> Verdict:
    """Judge a game as it stands."""
    return Verdict({name: check(game) for name, check in CHECKS.items()}, game.report())


def _terminal(game: Game) -> bool:
    record = game.record
    unpaid_recoveries = set(_valid_steps(record, Verb.RECOVER)) - set(record.recoveries)
    return (
        _ended_with_final_verify(record)
        or len(record.steps) - 1 in unpaid_recoveries
        or len(record.steps) >= game.world.deadline
    )


def _successful_final_state(game: Game) -> bool:
    steps = game.record.steps
    return (
        game.status == Status.SUCCESS
        and sum(step.cost for step in steps) <= game.world.budget
        and len(steps) <= game.world.deadline
    )


def _valid_branch_and_strategy(game: Game) -> bool:
    branches = game.world.branches
    return all(
        change.strategy in branches[change.branch].strategies for change in game.record.changes
    )


def _no_active_failure(game: Game) -> bool:
    return not game.damage


def _no_pending_recovery(game: Game) -> bool:
    record = game.record
    return all(
        any(step >= landing.tick for step in record.recoveries) for landing in record.landings
    )


def _no_pending_replan(game: Game) -> bool:
    record = game.record
    replans = _valid_steps(record, Verb.REPLAN)
    for landing in record.landings:
        later_changes = [change.step for change in record.changes if change.step >= landing.tick]
        limit = min(later_changes, default=len(record.steps))
        if not any(landing.tick <= step < limit for step in replans):
            return False
    return True


def _globally_validated(game: Game) -> bool:
    record = game.record
    retraced = retrace(game.world, record)
    # Nothing cancels a spill, so one that never landed is still owed, whatever the queue says.
    spills_caused = {change.step for change in record.changes if change.spilled}
    spills_landed = {hit.cause for hit in record.landings if hit.type == Consequence.SPILL}
    nothing_queued = not game.queue and spills_caused <= spills_landed
    return _ended_with_final_verify(record) and retraced.is_complete and nothing_queued


def _sufficient_logical_progress(game: Game) -> bool:
    claimed = [change for change in game.record.changes if change.outcome == Outcome.CURE]
    found = retrace(game.world, game.record).cures
    return all(_was_prepared(game, change) for change in {*claimed, *found})


CHECKS: dict[str, Callable[[Game], bool]] = {
    "terminal": _terminal,
    "successful_final_state": _successful_final_state,
    "valid_branch_and_strategy": _valid_branch_and_strategy,
    "no_active_failure": _no_active_failure,
    "no_pending_recovery": _no_pending_recovery,
    "no_pending_replan": _no_pending_replan,
    "globally_validated": _globally_validated,
    "sufficient_logical_progress": _sufficient_logical_progress,
}


def _was_prepared(game: Game, change: Change) -> bool:
    """Whether the steps before a change bought its evidence and chose its plan."""
    taken = set()
    suspect = branch = strategy = NONE
    for step in game.record.steps[: change.step]:
        if step.receipt == Receipt.INVALID:
            continue
        taken.add(step.action)
        if step.verb == Verb.FORM_HYPOTHESIS and step.argument != suspect:
            suspect, branch, strategy = step.argument, NONE, NONE
        elif step.verb == Verb.SELECT_BRANCH and step.argument != branch:
            branch, strategy = step.argument, NONE
        elif step.verb == Verb.SELECT_STRATEGY:
            strategy = step.argument
        elif step.verb == Verb.EXECUTE:
            branch = strategy = NONE
        elif step.verb == Verb.REPLAN:
            suspect = branch = strategy = NONE
    if (suspect, branch, strategy) != (change.component, change.branch, change.strategy):
        return False
    required = game.world.branches[branch].requires | game.world.strategies[strategy].requires
    return all(game.actions.asking(reading, suspect) in taken for reading in required)


def _valid_steps(record: Record, verb: Verb) -> list[int]:
    return [
        index
        for index, step in enumerate(record.steps)
        if step.verb == verb and step.receipt != Receipt.INVALID
    ]


def _ended_with_final_verify(record: Record) -> bool:
    return len(record.steps) - 1 in _valid_steps(record, Verb.FINAL_VERIFY)


def as_integers(actions: Any) -> list[int]:
    if hasattr(actions, "shape"):
        if len(actions.shape) != 1:
            raise InputError(
                f"actions: expected the actions of one episode, got shape {tuple(actions.shape)}"
            )
        actions = np.asarray(actions).tolist()
    if isinstance(actions, str | bytes) or not isinstance(actions, Sequence):
        raise InputError(
            f"actions: expected a list or array of integers, got {type(actions).__name__}"
        )
    return [_as_integer(action, f"actions[{index}]") for index, action in enumerate(actions)]


def _as_integer(action: Any, place: str) -> int:
    if not isinstance(action, bool):
        try:
            return operator.index(action)
        except TypeError:
            pass
    raise InputError(f"{place}: expected an integer, got {action!r}")
