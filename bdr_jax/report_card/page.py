"""Lays a card out as one page that asks for nothing else. ElementTree keeps all text as text."""

import itertools
from collections import Counter
from collections.abc import Sequence
from importlib import resources
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from bdr_jax.printing import printable
from bdr_jax.report_card.suite import Card, Section
from bdr_jax.versions import __version__
from bdr_jax.viewer.page import content_policy, view

Entry = dict[str, Any]  # One of a sweep's results.

_CAUSES = {
    "wrong_site": "changed a component that was not at fault",
    "wrong_kind": "chose a fix for another kind of fault",
    "wrong_order": "treated a fault that another one buries",
    "verified_too_early": "declared success too early",
    "never_recovered": "never recovered from a failure",
    "out_of_budget": "ran out of budget",
    "out_of_time": "ran out of time",
    "agent_hung": "hung, and forfeited",
    "agent_crashed": "crashed, and forfeited",
    "agent_sent_junk": "sent junk, and forfeited",
}
_TRAINING = {
    "privileged": "Privileged: its training read the hidden state.",
    "unaided": "Unaided: its training did not read the hidden state.",
    None: "Not on record. If it was trained, its author must say whether on the hidden state.",
}
_SEALS = {
    True: "Sealed: it ran in a sandbox. That protects only the hidden split, since anyone can draw "
    "the scenarios of the others.",
    False: "Not sealed: these scores rest on the honesty of its code.",
}
_METHOD = (
    "Intervals are 95% confidence intervals over scenarios, and not over seeds of training. The "
    "score is the share of a scenario's faults that were cured, with the win as one more. Every "
    "agent played the same episodes, so a lead is paired by episode; it is in percentage points of "
    "success, and in bold if its interval excludes zero."
)


def card_page(card: Card) -> str:
    style = (resources.files("bdr_jax.report_card") / "card.css").read_text(encoding="utf-8")
    page = Element("html", lang="en")
    head, body = _add(page, "head"), _add(page, "body")
    _add(head, "meta", charset="utf-8")
    # The viewers in their frames inherit this policy.
    _add(head, "meta", http_equiv="Content-Security-Policy", content=content_policy(style))
    _add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "link", rel="icon", href="data:,")
    _add(head, "title", f"Report card of {card.name}")
    SubElement(head, "style").text = style

    _add(body, "p", "Branching Decision & Recovery, report card", class_="note")
    _add(body, "h1", card.name)
    _facts(body, [section.agent for section in card.sections if section.agent])
    for warning in card.warnings:
        _add(body, "p", warning, class_="warning")
    _summary(body, card.sections)
    _add(body, "p", _METHOD, class_="note")
    for tier, sections in itertools.groupby(card.sections, lambda section: section.tier):
        _add(body, "h2", f"Tier {tier}")
        side_by_side = _add(body, "div", class_="splits")
        for section in sections:
            _section(_add(side_by_side, "section"), section)
    _episodes(body, card.sections)
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    named = {name.strip("_").replace("_", "-"): value for name, value in attributes.items()}
    child = SubElement(parent, tag, named)
    child.text = printable(text)
    return child


def _facts(parent: Element, sweeps: Sequence[Entry]) -> None:
    first, entries = sweeps[0], sweeps[0]["results"]
    fingerprint = next(filter(None, (sweep["secret_fingerprint"] for sweep in sweeps)), None)
    verified = sum(entry["verified"] for sweep in sweeps for entry in sweep["results"])
    facts = {
        "Episodes": f"{first['episodes']:,} of each tier and split, with {first['observation']} "
        f"observations and seed {first['seed']}. The Verifier replayed {verified:,} in all.",
        "Seal": _SEALS[entries[0]["sealed"]],
        "Training": " ".join(dict.fromkeys(_TRAINING[entry["training"]] for entry in entries)),
        "Versions": f"bdr_jax {__version__}, rules {first['rules_version']}, generator "
        f"{first['generator_version']}.",
        **({"Secret": f"The fingerprint is {fingerprint}."} if fingerprint else {}),
    }
    listing = _add(parent, "dl")
    for name, fact in facts.items():
        _add(listing, "dt", name)
        _add(listing, "dd", fact)


def _table(parent: Element, heads: Sequence[str]) -> Element:
    table = _add(_add(parent, "div", class_="scrolls"), "table")
    row = _add(table, "tr")
    for text in heads:
        _add(row, "th", text, scope="col")
    return table


def _summary(parent: Element, sections: Sequence[Section]) -> None:
    _add(parent, "h2", "Summary")
    table = _table(
        parent, ["Tier, split", "0 to 100%", "Success", "Score", "Best baseline", "Lead"]
    )
    for section in sections:
        entries = section.agent["results"] if section.agent else []
        honest = [entry for entry in _baselines(section) if entry["agent"] != "oracle"]
        best = max(honest, key=lambda entry: (entry["success_rate"], entry["score"]), default=None)
        place = f"{section.tier}, {section.split}"
        for entry in entries:
            row = _row(table, place if len(entries) == 1 else f"{place}: {entry['agent']}", entry)
            _add(row, "td", f"{_label(best)}, {best['success_rate']:.1%}" if best else "")
            _lead(row, section.leads[best["agent"]] if best else None)
        if not entries:
            row = _add(table, "tr")
            _add(row, "th", place, scope="row")
            _add(row, "td", "not scored", class_="note")


def _section(parent: Element, section: Section) -> None:
    _add(parent, "h3", f"Split {section.split}")
    if section.agent is None:
        _add(parent, "p", f"Not scored: {section.refusal}")
        return
    ours = section.agent["results"]
    table = _table(parent, ["Agent", "0 to 100%", "Success", "Score", "Lead over it"])
    ranked = sorted([*ours, *_baselines(section)], key=lambda e: (-e["success_rate"], -e["score"]))
    for entry in ranked:
        is_ours = any(entry is own for own in ours)
        name = "this agent" if is_ours and len(ours) == 1 else _label(entry)
        row = _row(table, name, entry, "ours" if is_ours else "theirs")
        _lead(row, None if is_ours else section.leads[entry["agent"]])

    causes = sum((Counter(entry["failure_modes"]) for entry in ours), Counter[str]())
    if not causes:
        _add(parent, "p", "It lost no episode.")
        return
    table = _table(parent, ["In its lost episodes, it", "Share of losses", "Episodes"])
    for cause, count in causes.most_common():
        row = _add(table, "tr", class_="cause")
        _add(row, "th", _CAUSES[cause], scope="row", title=cause)
        _bar(row, count / causes.total())
        _add(row, "td", f"{count:,}")


def _baselines(section: Section) -> list[Entry]:
    return section.ladder["results"] if section.ladder else []


def _label(entry: Entry) -> str:
    if entry["agent"] == "oracle":
        return "oracle (sees all)"
    return entry["agent"] + (" (privileged)" if entry["training"] == "privileged" else "")


def _row(table: Element, name: str, entry: Entry, kind: str = "summed") -> Element:
    row = _add(table, "tr", class_=kind)
    _add(row, "th", name, scope="row")
    _bar(row, entry["success_rate"], entry["success_interval"])
    _figure(row, f"{entry['success_rate']:.1%}", entry["success_interval"], ".1f", 100)
    _figure(row, f"{entry['score']:.2f}", entry["score_interval"], ".2f", 1)
    return row


def _lead(row: Element, lead: Entry | None) -> None:
    if lead is None:
        _add(row, "td")
        return
    cell = _figure(row, f"{100 * lead['mean']:+.1f}", lead["interval"], "+.1f", 100)
    if lead["interval"] and lead["interval"][0] * lead["interval"][1] > 0:
        cell.set("class", "clear")


def _figure(row: Element, text: str, ends: Any, style: str, scale: int) -> Element:
    cell = _add(row, "td", text)
    _add(cell, "small", " to ".join(f"{scale * end:{style}}" for end in ends or ()))
    return cell


def _bar(row: Element, share: float, ends: Sequence[float] = ()) -> None:
    picture = _add(_add(row, "td", class_="bar"), "svg", aria_hidden="true")
    _add(picture, "rect", width=f"{share:.2%}", height="100%")
    if ends:
        low, high = (f"{end:.2%}" for end in ends)
        _add(picture, "line", x1=low, x2=high, y1="50%", y2="50%")
        for end in (low, high):
            _add(picture, "line", x1=end, x2=end, y1="20%", y2="80%")


def _episodes(parent: Element, sections: Sequence[Section]) -> None:
    _add(parent, "h2", "Episodes")
    examples = [(section, example) for section in sections for example in section.examples]
    if any(section.split == "hidden" for section in sections):
        _add(parent, "p", "None is of the hidden split, since it would give its scenario away.")
    elif not examples:
        _add(parent, "p", "There is no episode to show.")
    for number, (section, (episode, cause, trajectory)) in enumerate(examples):
        ending = f"lost: it {_CAUSES[cause]}" if cause else "won"
        title = f"{section.tier}, {section.split}, episode {episode}, {ending}"
        details = _add(parent, "details", **({} if number else {"open": ""}))
        _add(details, "summary", title)
        details.append(view(trajectory, tick=len(trajectory.actions), truth=True)._frame(title))
