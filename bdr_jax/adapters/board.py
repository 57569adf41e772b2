"""One observation as a table for a terminal. It shows nothing that the agent cannot see."""

from collections.abc import Sequence

import numpy as np

from bdr_jax.adapters.labels import labels
from bdr_jax.core.env import Env
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import NONE, UNDOCUMENTED, Consequence, Receipt

_ANSWERS = {1: "yes", -1: "no", 0: "."}


def board(games: Sequence[Env], seen: Observation) -> str:
    """`seen` holds NumPy arrays, and is of one of `games`."""
    lines = [*summary(games[0], seen), "", *_aligned(_component_rows(labels(games, seen), seen))]
    return "\n".join(lines) + "\n"


def summary(env: Env, seen: Observation) -> list[str]:
    terms, plan, config = seen.terms, seen.plan, env.config
    lines = [f"tick {seen.tick} of {terms.deadline}, budget {seen.budget_left} of {terms.budget}"]
    if seen.last_action != NONE:
        receipt = Receipt(int(seen.receipt)).label
        lines.append(f"last action: {env.action_names[seen.last_action]}, {receipt}")
    if plan.suspect != NONE:
        chosen = ((config.branches, plan.branch), (config.strategies, plan.strategy))
        names = [specs[index].name for specs, index in chosen if index != NONE]
        lines.append("plan: " + ", ".join([f"suspect {plan.suspect}", *names]))
    changes = seen.changes
    for index in range(changes.count):
        branch = config.branches[changes.branch[index]].name
        strategy = config.strategies[changes.strategy[index]].name
        target = changes.component[index]
        lines.append(f"change at tick {changes.tick[index]}: {branch}, {strategy}, on {target}")
    if seen.ledger.validation:
        lines.append(
            f"validation: {'still degraded' if seen.ledger.validation > 0 else 'no fault seen'}"
        )
    lines += [f"failure: {kind.label}" for kind in Consequence if seen.failures.active[kind]]
    if seen.failures.replan_owed:
        lines.append("a replan is owed")
    return lines


def _component_rows(names: list[str], seen: Observation) -> list[list[str]]:
    readings = dict(sorted(seen.terms.sensors.readings.items()))
    rows = [
        [
            "component",
            *(sensor.reading for sensor in readings.values()),
            "hint",
            "dependants (* undocumented)",
        ]
    ]
    for index, name in enumerate(names):
        edges = seen.graph[index]
        answers = [
            _ANSWERS[answer] for answer in seen.ledger.answers[list(readings), index].tolist()
        ]
        dependants = [f"{j}{'*' * int(edges[j] == UNDOCUMENTED)}" for j in np.flatnonzero(edges)]
        rows.append([name, *answers, str(seen.tolerance_hint[index]), " ".join(dependants)])
    return rows


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows]
