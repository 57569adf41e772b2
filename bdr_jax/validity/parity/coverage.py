"""Counts what the parity check exercised, because agreement on a rule never reached is empty."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from bdr_jax.core.tables import Consequence, Receipt, Status
from bdr_jax.reference.game import Game
from bdr_jax.reference.state import Outcome, Record

ENDINGS = [status.label for status in Status if status != Status.RUNNING]


class Coverage:
    """`counts[group][name]`. A verb or an action counts only when it was valid."""

    def __init__(self, action_names: Mapping[str, Sequence[str]], sources: Sequence[str]) -> None:
        """`action_names` gives the actions of each tier."""
        self._action_names = action_names
        groups: dict[str, Sequence[str]] = {
            "verb": [name.partition("(")[0] for names in action_names.values() for name in names],
            "receipt": ["accepted", "redundant", "masked", "out_of_range"],
            "outcome": [*Outcome.labels(), "spill"],
            "consequence": Consequence.labels(),
            "situation": ["several_changes_in_flight", "failure_left_alone", "second_recovery"],
            "source": sources,
            "ending": [*ENDINGS, "truncated"],
        }
        groups |= {f"action.{tier}": names for tier, names in action_names.items()}
        self.counts = {group: dict.fromkeys(names, 0) for group, names in groups.items()}

    def add(self, tier: str, source: str, game: Game) -> None:
        """Count a finished game."""
        counts, record = self.counts, game.record
        for step in record.steps:
            if step.verb is None:
                counts["receipt"]["out_of_range"] += 1
            elif step.receipt == Receipt.INVALID:
                counts["receipt"]["masked"] += 1
            else:
                counts["receipt"][step.receipt.label] += 1
                counts["verb"][step.verb.label] += 1
                counts[f"action.{tier}"][self._action_names[tier][step.action]] += 1
        counts["source"][source] += game.tick
        for change in record.changes:
            counts["outcome"][change.outcome.label] += 1
            counts["outcome"]["spill"] += change.spilled
        for landing in record.landings:
            counts["consequence"][landing.type.label] += 1
        for situation, arose in _situations(record).items():
            counts["situation"][situation] += arose
        counts["ending"]["truncated" if game.truncated else game.status.label] += 1

    def missing(self) -> tuple[str, ...]:
        return tuple(
            f"{group}.{name}"
            for group, counts in self.counts.items()
            for name, count in counts.items()
            if count == 0
        )


def _situations(record: Record) -> dict[str, bool]:
    by_cause = sorted(record.landings, key=lambda landing: landing.cause)
    return {
        "several_changes_in_flight": any(
            first.cause < second.cause < first.tick for first, second in pairwise(by_cause)
        ),
        "failure_left_alone": any(
            landing.tick + 1 < len(record.steps) and landing.tick not in record.recoveries
            for landing in record.landings
        ),
        "second_recovery": len(record.recoveries) >= 2,
    }
