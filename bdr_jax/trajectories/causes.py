"""Follows a replay, and notes the true cause of all that happens in it.

An episode with no mechanism gets only the fields that release 0.1 wrote.
"""

from collections import Counter
from typing import Any

from bdr_jax.core.tables import NONE, Kind, Reading
from bdr_jax.reference.changes import unprobed_below
from bdr_jax.reference.game import Game
from bdr_jax.reference.state import Change, Entry, GameState, Landing, Outcome

NEGLECT = "neglect"
ORIGINS = (*Outcome.labels(), NEGLECT)
SPILL_REASONS = ("risk", "risky_trait", "undocumented", "surge")

Facts = dict[str, Any]


class Witness:
    """Plays the steps of a game that has not begun."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.changes: list[Facts] = []
        self.consequences: list[Facts] = []
        self.lies: list[Facts] = []
        self._removed: list[Facts] = []
        self._queued: dict[int, tuple[Entry, Facts]] = {}  # By slot, as of the last step.

    @property
    def unlanded(self) -> list[Facts]:
        pending = (facts for _, (_, facts) in sorted(self._queued.items()))
        return self._removed + [
            facts | {"fate": "pending", "removed_by": None} for facts in pending
        ]

    def step(self, action: int) -> float:
        game, record = self.game, self.game.record
        # What lands later in the same tick would change these.
        may_execute = game.strategy != NONE
        above = buried_under(game, game.suspect) if may_execute else []
        below = unprobed_below(game, game.suspect) if may_execute else []
        seeds = len(record.seedings)

        reward = game.step(action)
        self.changes += [
            _change(game, c, above, below) for c in record.changes[len(self.changes) :]
        ]
        self.lies += [
            {"step": game.tick - 1, "component": c, "reading": Reading(row).label}
            for row, c in game.just_answered
            if row in game.world.lying_rows(c)
        ]
        seeded = [len(game.own_chains) + seeding.chain for seeding in record.seedings[seeds:]]
        self._follow_queue(record.landings[len(self.consequences) :], seeded)
        return reward

    def _follow_queue(self, landings: list[Landing], seeded: list[int]) -> None:
        """`seeded` has the slot of each seed among the landings."""
        game, slots = self.game, iter(seeded)
        for hit in landings:
            slot = next(slots) if hit.cause == NONE else NONE
            self.consequences.append({"tick": hit.tick} | _consequence(game, hit, slot))
        # Counted, because one change can queue the same relapse for two chains.
        landed = Counter(hit for hit in landings if hit.cause != NONE)
        for slot, (entry, facts) in sorted(self._queued.items()):
            if game.queue.get(slot) is entry:
                continue
            del self._queued[slot]
            landing = Landing(entry.due, entry.type, entry.site, entry.cause)
            if landed[landing]:
                landed[landing] -= 1
            elif slot not in seeded:
                change = game.record.changes[-1]
                is_dropped = change.outcome == Outcome.CURE or entry.cause == NONE
                fate = "dropped" if is_dropped else "replaced"
                self._removed.append(facts | {"fate": fate, "removed_by": change.step})
        for slot in game.queue.keys() - self._queued.keys():
            self._queued[slot] = game.queue[slot], queued(game, slot)


def queued(game: GameState, slot: int) -> Facts:
    return {"due": game.queue[slot].due} | _consequence(game, game.queue[slot], slot)


def buried_under(game: GameState, site: int) -> list[int]:
    """The sites of the live faults that bury the one at `site`, if there is one."""
    sites = {fault.site for fault in game.live_faults()}
    return sorted(upper for upper in sites if site in sites and game.world.buries(upper, site))


def _consequence(game: GameState, hit: Landing | Entry, slot: int) -> Facts:
    """Only a seed needs its `slot`."""
    facts = {"type": hit.type.label, "site": hit.site, "cause": hit.cause}
    if not game.world.mechanisms.names:
        return facts
    if hit.cause == NONE:  # None, because -1 would pass for the index of the last step.
        return facts | {"cause": None, "origin": NEGLECT, "seed": _seed(game, slot)}
    change = next(change for change in game.record.changes if change.step == hit.cause)
    return facts | {"origin": change.outcome.label, "seed": None}


def _seed(game: GameState, slot: int) -> Facts:
    """While its fuse burns, or as it lands: the neglected fault is then its chain's live one."""
    chain = slot - len(game.own_chains)
    seed, neglected = game.chains[slot], game.chains[chain]
    return {
        "kind": Kind(seed.faults[0].kind).label,
        "lit": seed.lit,
        "neglected_chain": chain,
        "neglected_site": neglected.current.site,
        "neglected_kind": Kind(neglected.current.kind).label,
    }


def _change(game: GameState, change: Change, above: list[int], below: list[int]) -> Facts:
    facts = change._asdict() | {"outcome": change.outcome.label}
    del facts["buried"], facts["swamped"]
    if not game.world.mechanisms.names:
        return facts
    return facts | {
        "buried_under": above,
        "surged_onto": sorted(below) if change.swamped else [],
        "spill_reasons": _spill_reasons(game, change) if change.spilled else [],
    }


def _spill_reasons(game: GameState, change: Change) -> list[str]:
    """Each would have been enough alone. A trait counts if the change was safe without it."""
    world, c = game.world, change.component
    known_risk = world.branches[change.branch].risk + world.strategies[change.strategy].risk
    holds = (
        known_risk > world.tolerance[c],
        known_risk <= world.tolerance[c] < world.risk(c, change.branch, change.strategy),
        world.undocumented[c] and (Reading.DEPENDENCY, c) not in game.ledger.answers,
        change.swamped,
    )
    return [reason for reason, is_so in zip(SPILL_REASONS, holds, strict=True) if is_so]
