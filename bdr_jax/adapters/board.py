"""One observation as a table for a terminal. It shows nothing that the agent cannot see."""

from collections.abc import Sequence

import numpy as np

from bdr_jax.adapters.labels import labels
from bdr_jax.core.env import Env
from bdr_jax.core.observation import Observation
from bdr_jax.core.tables import NONE, UNDOCUMENTED, ComponentClass, Consequence, Receipt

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
        made = f"change at tick {changes.tick[index]}: {branch}, {strategy}, on {target}"
        lines.append(made + _stopgap_note(seen, index))
    if seen.ledger.validation:
        lines.append(
            f"validation: {'still degraded' if seen.ledger.validation > 0 else 'no fault seen'}"
        )
    if seen.failures.seeded:
        landed = seen.failures.count[Consequence.NEW_FAULT]
        lines.append(f"seeded by neglect: {seen.failures.seeded} of {landed} new faults")
    lines += [f"failure: {kind.label}" for kind in Consequence if seen.failures.active[kind]]
    if seen.failures.replan_owed:
        lines.append("a replan is owed")
    return lines


def class_names(seen: Observation) -> list[str]:
    """Of each component, or none without traits."""
    classes = seen.terms.component_class
    return [] if classes is None else [ComponentClass(each).label for each in classes.tolist()]


def _stopgap_note(seen: Observation, index: int) -> str:
    terms, changes = seen.terms, seen.changes
    branch = int(changes.branch[index])
    if terms.stopgaps is None or not int(terms.stopgaps) >> branch & 1:
        return ""
    start = changes.tick[index] + 1 + terms.strategy_delay[changes.strategy[index]]
    first, last = start + terms.branch_min_delay[branch], start + terms.branch_max_delay[branch]
    return f" (a stopgap, until tick {first} to {last})"


def _component_rows(names: list[str], seen: Observation) -> list[list[str]]:
    readings = dict(sorted(seen.terms.sensors.readings.items()))
    classes = class_names(seen)
    rows = [
        [
            "component",
            *["class"] * bool(classes),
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
        hint = str(seen.tolerance_hint[index])
        rows.append([name, *classes[index : index + 1], *answers, hint, " ".join(dependants)])
    return rows


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows]
