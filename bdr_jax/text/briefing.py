"""The parts of an observation that never change, told once: the map and the terms."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bdr_jax.core.tables import DOCUMENTED, Kind, Verb
from bdr_jax.reference.world import members
from bdr_jax.text.names import Names

Seen = Mapping[str, Any]  # An observation of the reference.


def briefing(seen: Seen, names: Names) -> str:
    terms = seen["terms"]
    sections = [
        _services(seen, names),
        _sensors(terms, names),
        ["Branches:", *(_branch(terms, names, b) for b in range(len(names.branches)))],
        ["Strategies:", *(_strategy(terms, names, s) for s in range(len(names.strategies)))],
        [
            f"You may make {len(seen['changes']['tick'])} changes. Each relapse or spill adds "
            f"{terms['surcharge']} to the cost of every later one. A recovery costs "
            f"{terms['recovery_base']}, plus the change's recovery, plus {terms['damage_price']} "
            f"for each damaged service, plus {terms['spill_penalty']} for a spill."
        ],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)


def listed(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"


def evidence_needed(readings: int) -> str:
    """The queries that give a set of readings."""
    return listed(Verb(reading).label for reading in sorted(members(readings)))


def _services(seen: Seen, names: Names) -> list[str]:
    lines = ["Services (the tolerance is an estimate):"]
    for c, hint in enumerate(seen["tolerance_hint"][: len(names.components)]):
        upstream = np.flatnonzero(seen["graph"][:, c] == DOCUMENTED).tolist()
        needs = listed(map(names.component, upstream))
        lines.append(f"  {c} {names.component(c)}: tolerance {hint}; depends on {needs}")
    return lines


def _sensors(terms: Mapping[str, Any], names: Names) -> list[str]:
    error = terms["sensor_error"]
    faults = {
        Verb.INSPECT_SYSTEM: f"misses {error[Verb.INSPECT_SYSTEM]}%; false alarms "
        f"{terms['false_alarm']}%, or {terms['neighbour_alarm']}% on what the site is documented "
        "to depend on",
        Verb.PROBE_STATE: f"wrong {error[Verb.PROBE_STATE]}%; "
        f"its symptom is wrong {terms['probe_kind_error']}%",
        Verb.QUERY_VALIDATION: f"misses {error[Verb.QUERY_VALIDATION]}%",
    }
    lines = ["Sensors (vague about the kind):" if terms["vague_kind"] else "Sensors:"]
    for verb in names.sensors.by_verb:
        price = terms["sensor_price"][verb]
        lines.append(f"  {verb.label}: cost {price}; {faults.get(verb, f'wrong {error[verb]}%')}")
    return lines


def _branch(terms: Mapping[str, Any], names: Names, b: int) -> str:
    def term(name: str) -> Any:
        return terms[f"branch_{name}"][b]

    cures = listed(Kind(kind).label for kind in sorted(members(term("cures"))))
    strategies = listed(names.strategies[s] for s in sorted(members(term("strategies"))))
    return (
        f"  {b} {names.branches[b]}: cures {cures}; needs {evidence_needed(term('requires'))}; "
        f"allows {strategies}; cost {term('cost')}; risk {term('risk')}; "
        f"delay {term('min_delay')} to {term('max_delay')}; recovery {term('recovery')}; "
        f"a spill hits {'all' if term('wide_spill') else 'direct'} dependants"
    )


def _strategy(terms: Mapping[str, Any], names: Names, s: int) -> str:
    figures = (f"{n} {terms[f'strategy_{n}'][s]}" for n in ("cost", "risk", "delay", "recovery"))
    needs = evidence_needed(terms["strategy_requires"][s])
    return f"  {s} {names.strategies[s]}: needs {needs}; {'; '.join(figures)}"
