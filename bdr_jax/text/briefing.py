"""The parts of an observation that never change, told once: the map and the terms."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bdr_jax.core.tables import DOCUMENTED, ComponentClass, Kind, Verb
from bdr_jax.reference.world import members
from bdr_jax.text.mechanisms import switched_on
from bdr_jax.text.names import Names

Seen = Mapping[str, Any]  # An observation of the reference.


def briefing(seen: Seen, names: Names) -> str:
    terms = seen["terms"]
    sections = [
        _services(seen, names),
        _sensors(terms, names),
        ["Branches:", *(_branch(terms, names, b) for b in range(len(names.branches)))],
        ["Strategies:", *(_strategy(terms, names, s) for s in range(len(names.strategies)))],
        [_other_terms(terms, len(seen["changes"]["tick"]))],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)


def listed(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"


def evidence_needed(readings: int) -> str:
    """The queries that give a set of readings."""
    return listed(Verb(reading).label for reading in sorted(members(readings)))


def _services(seen: Seen, names: Names) -> list[str]:
    lines = ["Services (the tolerance is an estimate):"]
    classes = seen["terms"].get("component_class")
    for c, hint in enumerate(seen["tolerance_hint"][: len(names.components)]):
        upstream = np.flatnonzero(seen["graph"][:, c] == DOCUMENTED).tolist()
        needs = listed(map(names.component, upstream))
        of_class = f"class {ComponentClass(classes[c]).label}; " if classes else ""
        lines.append(f"  {c} {names.component(c)}: {of_class}tolerance {hint}; depends on {needs}")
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
    delay = f"{term('min_delay')} to {term('max_delay')}"
    use = (
        f"needs {evidence_needed(term('requires'))}; allows {strategies}; "
        f"cost {term('cost')}; risk {term('risk')}"
    )
    if b in members(terms.get("stopgaps", 0)):
        return (
            f"  {b} {names.branches[b]}: a stopgap that lasts {delay} ticks plus the strategy's "
            f"delay; {use}; recovery {term('recovery')}"
        )
    return (
        f"  {b} {names.branches[b]}: cures {cures}; {use}; delay {delay}; "
        f"recovery {term('recovery')}; "
        f"a spill hits {'all' if term('wide_spill') else 'direct'} dependants"
    )


def _strategy(terms: Mapping[str, Any], names: Names, s: int) -> str:
    figures = (f"{n} {terms[f'strategy_{n}'][s]}" for n in ("cost", "risk", "delay", "recovery"))
    needs = evidence_needed(terms["strategy_requires"][s])
    return f"  {s} {names.strategies[s]}: needs {needs}; {'; '.join(figures)}"


def _other_terms(terms: Mapping[str, Any], max_changes: int) -> str:
    on = switched_on(terms)
    bill = [
        str(terms["recovery_base"]),
        "the change's recovery",
        f"{terms['damage_price']} for each damaged service",
        f"{terms['spill_penalty']} for a spill",
    ]
    further = ""
    if on.order:
        bill.append(f"{terms['surge_penalty']} for each fault that a cure surged onto")
    if on.traits:
        further += f" A strategy that is risky for a class adds {terms['trait_risk']} to the risk."
    if on.neglect:
        bill.append(f"{terms['seed_penalty']} for a seed")
        further += f" A fuse burns for {terms['min_fuse']} to {terms['max_fuse']} ticks."
    return (
        f"You may make {max_changes} changes. Each relapse or spill adds {terms['surcharge']} to "
        f"the cost of every later one. A recovery costs {', plus '.join(bill)}.{further}"
    )
