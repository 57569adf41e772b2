"""Rebuilds observations from the text alone, and plays an agent on them. It shares no wording
with the text view, so it also notices a change of wording that needs a new text version."""

import functools
import re

import jax
import numpy as np

from bdr_agents import script_agent
from bdr_jax.core.observation import Ledger, Observation
from bdr_jax.core.scenario import Terms
from bdr_jax.core.state import Changes, Failures, Plan
from bdr_jax.core.tables import Consequence, Kind, Reading, Receipt, Verb
from bdr_jax.reference.actions import action_space

PHRASES = {
    Reading.METRICS: ("metrics healthy", "metrics degraded"),
    Reading.COMPONENT: ("trouble not local", "trouble local"),
    Reading.HISTORY: ("no recent change", "recent change"),
    Reading.PROBE: ("probe passes", "probe fails"),
    Reading.PROBE_KIND: ("symptom crashes", "symptom timeouts"),
    Reading.DEPENDENCY: ("edges as documented", "undocumented edge"),
}
CELLS = {words: (row, 2 * i - 1) for row, pair in PHRASES.items() for i, words in enumerate(pair)}
CLASSES = ("database", "cache", "queue", "service")
MECHANISM_TERMS = {
    "surge_penalty": "plus # for each fault that a cure surged",
    "trait_risk": "risky for a class adds #",
    "min_fuse": "fuse burns for #",
    "max_fuse": r"fuse burns for \d+ to #",
    "seed_penalty": "plus # for a seed",
}
VERBS = {verb.label: verb for verb in Verb}


def items(text):
    return [] if text == "none" else text.split(", ")


def find(pattern, text):
    return re.findall(pattern, text, re.MULTILINE)


def bits(text, names):
    return sum(1 << list(names).index(name) for name in items(text))


def column(rows, index):
    return [int(row[index]) for row in rows]


def as_plain_branches(briefing):
    """Rewrites each stopgap's line as that of a branch that cures nothing."""
    return re.sub(
        r"a stopgap that lasts (\d+ to \d+) ticks plus the strategy's delay; (.*); (recovery \d+)",
        r"cures none; \2; delay \1; \3; a spill hits direct",
        briefing,
    )


class Reader:
    def __init__(self, briefing):
        services = find(
            r"^  \d+ (\S+): (?:class \w+; )?tolerance (-?\d+); depends on (.*)", briefing
        )
        branches = find(
            r"^  \d+ (\S+): cures (.*); needs (.*); allows (.*); cost (\d+); risk (\d+); "
            r"delay (\d+) to (\d+); recovery (\d+); a spill hits (\w+)",
            as_plain_branches(briefing),
        )
        strategies = find(
            r"^  \d+ (\S+): needs (.*); cost (\d+); risk (\d+); delay (\d+); recovery (\d+)",
            briefing,
        )
        sensors = find(r"^  \w+: cost (\d+); \w+ (\d+)%", briefing)
        self.services, self.branches, self.strategies = (
            [row[0] for row in rows] for rows in (services, branches, strategies)
        )
        self.space = action_space(len(services), len(branches), len(strategies))
        self.hints = column(services, 1)
        self.graph = np.array([[s in items(row[2]) for row in services] for s in self.services])

        def number(pattern):
            return int(re.search(pattern.replace("#", r"(\d+)"), briefing)[1])

        self.max_changes = number("make # changes")
        figures = ("cost", "risk", "min_delay", "max_delay", "recovery")
        self.terms = {
            "sensor_price": column(sensors, 0),
            "sensor_error": column(sensors, 1),
            "probe_kind_error": number("symptom is wrong #"),
            "false_alarm": number("false alarms #"),
            "neighbour_alarm": number("or #% on what"),
            "vague_kind": "vague about the kind" in briefing,
            "branch_cures": [bits(row[1], Kind.labels()) for row in branches],
            "branch_requires": [bits(row[2], VERBS) for row in branches],
            "branch_strategies": [bits(row[3], self.strategies) for row in branches],
            **{f"branch_{name}": column(branches, i) for i, name in enumerate(figures, 4)},
            "branch_wide_spill": [row[9] == "all" for row in branches],
            "strategy_requires": [bits(row[1], VERBS) for row in strategies],
            **{
                f"strategy_{name}": column(strategies, i)
                for i, name in enumerate(("cost", "risk", "delay", "recovery"), 2)
            },
            "surcharge": number("spill adds #"),
            "recovery_base": number("recovery costs #"),
            "damage_price": number("plus # for each damaged"),
            "spill_penalty": number("plus # for a spill"),
        }
        for name, pattern in MECHANISM_TERMS.items():
            if find(pattern.replace("#", r"\d+"), briefing):
                self.terms[name] = number(pattern)
        if classes := find(r"^  \d+ \S+: class (\w+);", briefing):
            self.terms["component_class"] = [CLASSES.index(each) for each in classes]
        if stopgaps := find(r"^  (\d+) \S+: a stopgap", briefing):
            self.terms["stopgaps"] = sum(1 << int(b) for b in stopgaps)

    def choices(self, verb):
        others = {Verb.SELECT_BRANCH: self.branches, Verb.SELECT_STRATEGY: self.strategies}
        return self.services if verb.takes_component else others.get(verb)

    def observation(self, text):
        [clock] = find(r"^Observation: tick (\d+) of (\d+), budget (\d+) of (\d+)", text)
        tick, deadline, left, budget = map(int, clock)
        graph = self.graph.astype(np.int8)
        for dependant, source in find(r"^  undocumented: (\S+) depends on (\S+)", text):
            graph[self.services.index(source), self.services.index(dependant)] = 2
        last_action, receipt = self._last_action(text)
        return {
            "graph": graph,
            "tolerance_hint": self.hints,
            "ledger": self._ledger(text),
            "plan": self._plan(text),
            "changes": self._changes(text),
            "failures": self._failures(text),
            "tick": tick,
            "budget_left": left,
            "last_action": last_action,
            "receipt": int(receipt),
            "terms": self.terms | {"budget": budget, "deadline": deadline},
            "truth": None,
        }

    def mask(self, text):
        mask = [False] * len(self.space.meanings)
        for entry in items(find("^Allowed: (.*)", text)[0]):
            name, _, listed = entry.rstrip(")").partition("(")
            verb = VERBS[name]
            for argument in self.space.blocks[verb]:
                if not listed or self.choices(verb)[argument] in listed.split("|"):
                    mask[self.space.number(verb, argument)] = True
        return mask

    def _last_action(self, text):
        for name, argument, rest in find(r"^> (\w+)(?:\((\S+)\))?(.*)", text):
            if name not in VERBS:
                return -1, Receipt.INVALID
            verb = VERBS[name]
            number = self.space.number(verb, self.choices(verb).index(argument) if argument else -1)
            receipts = {"": Receipt.ACCEPTED, " (redundant)": Receipt.REDUNDANT}
            return number, receipts.get(rest, Receipt.INVALID)
        return -1, Receipt.NO_ACTION

    def _ledger(self, text):
        answers, tally, fresh = np.zeros((3, len(Reading), len(self.services)), np.int8)
        for old, ringing in find(r"^  alarms( \(old\))?: (.*)", text):
            answers[0] = tally[0] = [1 if s in items(ringing) else -1 for s in self.services]
            fresh[0] = not old
        for groups in find("^  alarm totals: (.*)", text):
            for total, names in reversed([group.split(" for ") for group in groups.split("; ")]):
                for name in self.services if names == "the rest" else items(names):
                    tally[0, self.services.index(name)] = int(total)
        for name, cells in find(r"^  \[(\S+)\] (.*)", text.partition("\nEvidence:")[2]):
            for words, _, marks in (cell.partition(" (") for cell in cells.split("; ")):
                row, answer = CELLS[words]
                cell, total = (row, self.services.index(name)), find(r"total (.\d+)", marks)
                answers[cell], fresh[cell] = answer, "old" not in marks
                tally[cell] = int(total[0]) if total else answer
        validation = "".join(find("^  validation: (.*)", text))
        return {
            "answers": answers,
            "tally": tally,
            "fresh": fresh.astype(bool),
            "validation": ("still" in validation) - ("nothing" in validation),
            "validation_fresh": bool(validation) and "(old)" not in validation,
        }

    def _plan(self, text):
        chosen = dict(part.split() for line in find("^Plan: (.*)", text) for part in items(line))
        parts = {"suspect": self.services, "branch": self.branches, "strategy": self.strategies}
        return {p: names.index(chosen[p]) if p in chosen else -1 for p, names in parts.items()}

    def _changes(self, text):
        made = find(r"^Change at tick (\d+): (\S+), (\S+), on (\S+)", text)
        readers = {
            "tick": int,
            "branch": self.branches.index,
            "strategy": self.strategies.index,
            "component": self.services.index,
        }
        padding = [-1] * (self.max_changes - len(made))
        return {"count": len(made)} | {
            name: [read(change[i]) for change in made] + padding
            for i, (name, read) in enumerate(readers.items())
        }

    def _failures(self, text):
        pattern = r"^Failure: {} x(\d+)(?: \(\d+ seeded\))?, last at tick (\d+), (\w+)"
        rows = [(find(pattern.format(c.label), text) or [(0, -1, "")])[0] for c in Consequence]
        seeded = sum(map(int, find(r"^Failure: new_fault x\d+ \((\d+) seeded\)", text)))
        return ({"seeded": seeded} if "seed_penalty" in self.terms else {}) | {
            "active": [row[2] == "ACTIVE" for row in rows],
            "count": column(rows, 0),
            "last_tick": column(rows, 1),
            "replan_owed": "\nA replan is owed." in text,
        }


_SCRIPT = script_agent()
_reader_of = functools.cache(Reader)
_PARTS = {"ledger": Ledger, "plan": Plan, "changes": Changes, "failures": Failures, "terms": Terms}
_SETS = ("branch_cures", "branch_requires", "branch_strategies", "strategy_requires", "stopgaps")


@jax.jit
def _script_action(observation, mask):
    return _SCRIPT.act((), observation, mask, jax.random.key(0))[1]


def _arrays(fields):
    def array(name, value):
        if name in _PARTS:
            return _PARTS[name](**_arrays(value))
        return None if value is None else np.asarray(value, np.uint32 if name in _SETS else None)

    return {name: array(name, value) for name, value in fields.items()}


def script_move(briefing, text):
    """What `script` does if it has only the text: a verb's name, and an argument or None."""
    reader = _reader_of(briefing)
    observation = Observation(**_arrays(reader.observation(text)))
    action = int(_script_action(observation, np.array(reader.mask(text))))
    verb, argument = reader.space.meanings[action]
    return verb.label, reader.choices(verb) and reader.choices(verb)[argument]


def script_reply(briefing, text):
    verb, argument = script_move(briefing, text)
    return f"Let me think.\nAction: {verb}({argument or ''})"
