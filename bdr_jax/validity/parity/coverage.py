"""Counts what the parity check exercised, because agreement on a rule never reached is empty."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from bdr_jax.core.actions import ActionSpace
from bdr_jax.core.env import Env
from bdr_jax.core.ops.bits import WORD
from bdr_jax.core.tables import Consequence, Mechanisms, Receipt, Status, Verb
from bdr_jax.reference.game import Game
from bdr_jax.reference.state import Outcome
from bdr_jax.scenarios.splits import is_from_file
from bdr_jax.validity.parity.mechanisms import reachable_rules

ENDINGS = [status.label for status in Status if status != Status.RUNNING]


class Coverage:
    """`counts[group][name]`. A verb or an action counts only when it was valid."""

    def __init__(self, envs: Mapping[str, Env], sources: Sequence[str]) -> None:
        """`envs` has the environment of each tier."""
        self._action_names = action_names = {
            tier: _action_groups(env) for tier, env in envs.items()
        }
        configs = [env.config for env in envs.values() if not is_from_file(env)]
        lifts = any(env.config.stopgaps for env in envs.values())
        outcomes = [each.label for each in Outcome if lifts or each != Outcome.LIFT]
        groups: dict[str, Sequence[str]] = {
            "verb": [name.partition("(")[0] for names in action_names.values() for name in names],
            "receipt": ["accepted", "redundant", "masked", "out_of_range"],
            "outcome": [*outcomes, "spill"],
            "consequence": Consequence.labels(),
            "situation": ["several_changes_in_flight", "failure_left_alone", "second_recovery"],
            "source": sources,
            "ending": [*ENDINGS, "truncated"],
        }
        systems = ["change_in_cycle"] * any(config.cycle_chance for config in configs)
        systems += ["padding_named"] * any(
            (config.min_components or config.num_components) < config.num_components
            for config in configs
        )
        groups["situation"] = [*groups["situation"], *systems]
        for config in configs:
            for mechanism, rules in reachable_rules(config).items():
                groups[mechanism] = [*groups.get(mechanism, ()), *rules]
        groups |= {f"action.{tier}": names for tier, names in action_names.items()}
        self.counts = {group: dict.fromkeys(names, 0) for group, names in groups.items()}

    def add(self, tier: str, source: str, game: Game, rules: Mapping[str, int]) -> None:
        """Count a finished game, and the rules of the mechanisms that its `Witness` saw."""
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
        for situation, arose in _situations(game).items():
            if situation in counts["situation"]:
                counts["situation"][situation] += arose
        for mechanism in Mechanisms._fields:
            for rule in counts.get(mechanism, ()):
                counts[mechanism][rule] += rules.get(rule, 0)
        counts["ending"]["truncated" if game.truncated else game.status.label] += 1

    def missing(self) -> tuple[str, ...]:
        return tuple(
            f"{group}.{name}"
            for group, counts in self.counts.items()
            for name, count in counts.items()
            if count == 0
        )


def _action_groups(env: Env) -> Sequence[str]:
    """By action, what it counts towards. Where components are many or rare, 32 count as one."""
    if env.config.num_components <= WORD and env.config.min_components is None:
        return env.action_names
    space = ActionSpace.of(env.config)
    return [
        f"{Verb(verb).label}({argument // WORD * WORD} on)" if Verb(verb).takes_component else name
        for name, verb, argument in zip(env.action_names, space.verbs, space.arguments, strict=True)
    ]


def _situations(game: Game) -> dict[str, bool]:
    record, world = game.record, game.world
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
        "change_in_cycle": any(
            change.at_live_site and change.component in world.reach(other)
            for change in record.changes
            for other in world.dependants(change.component)
        ),
        "padding_named": any(
            step.verb is not None
            and step.verb.takes_component
            and step.argument not in world.components
            for step in record.steps
        ),
    }
