"""What every reader gives: a graph of names, and notes on how it came about."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from bdr_jax.errors import InputError
from bdr_jax.printing import is_printable

Edge = tuple[str, str]  # The first depends on the second.

_MOST_LISTED = 20
_LONGEST_LISTED = 300


@dataclass
class Graph:
    names: set[str] = field(default_factory=set)
    edges: Counter[Edge] = field(default_factory=Counter)  # With how often each was seen.
    inferred: dict[Edge, str] = field(default_factory=dict)  # With what each was inferred from.
    undocumented: set[Edge] = field(default_factory=set)
    # Other names by which traces may know some of the components.
    aliases: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def add(self, dependant: str, dependency: str, times: int = 1) -> None:
        self.names.update((dependant, dependency))
        if dependant != dependency:
            self.edges[dependant, dependency] += times

    def infer(self, dependant: str, dependency: str, source: str) -> None:
        """Call it after the declared edges are in, so that none of those counts as inferred."""
        if dependant != dependency and (dependant, dependency) not in self.edges:
            self.add(dependant, dependency)
            self.inferred[dependant, dependency] = source


class Remarks:
    """Items under headings, so that a thousand of a kind make one line."""

    def __init__(self) -> None:
        self._items: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def add(self, heading: str, *items: str) -> None:
        if items:
            self._items[heading].update(dict.fromkeys(items))

    def lines(self) -> list[str]:
        return [f"{heading}: {listed(items)}" for heading, items in self._items.items()]


@dataclass
class Notes:
    files: dict[Path, str] = field(default_factory=dict)  # Each that was read, with its line.
    dropped: Remarks = field(default_factory=Remarks)
    inferred: Remarks = field(default_factory=Remarks)
    warnings: Remarks = field(default_factory=Remarks)


class Spellings:
    """Finds a declared name as it was written, or else by its `spelling`."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._alike = grouped((spelling(name), name) for name in self._names)

    def find(self, name: str) -> str | None:
        if name in self._names:
            return name
        alike = self._alike.get(spelling(name), ())
        return next(iter(alike)) if len(alike) == 1 else None

    def is_ambiguous(self, name: str) -> bool:
        return name not in self._names and len(self._alike.get(spelling(name), ())) > 1


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    groups: dict[str, set[str]] = {}
    for key, member in pairs:
        groups.setdefault(key, set()).add(member)
    return groups


def with_one_spelling(graph: Graph, notes: Notes) -> Graph:
    """For formats that declare no names, where a slip would add a component.

    The commonest spelling wins. Two letter cases that are equally common both stay, since real
    systems do have such pairs.
    """
    uses = Counter(name for edge in graph.edges for name in edge)
    usual = {}
    for alike in grouped((spelling(name), name) for name in sorted(graph.names)).values():
        _, _, best = min((-uses[name], len(name), name) for name in alike)
        for name in sorted(alike):
            is_rival = uses[name] == uses[best] and name.casefold() == best.casefold()
            usual[name] = name if is_rival else best
            if usual[name] != name:
                notes.inferred.add("the same name", f"{name} = {best}")
    respelled = Graph(set(usual.values()))
    for (dependant, dependency), times in graph.edges.items():
        respelled.add(usual[dependant], usual[dependency], times)
    return respelled


@lru_cache(maxsize=4096)
def spelling(name: str) -> str:
    """The same in any letter case, in full-width letters and with a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same for `dependsOn`, `Depends On` and `depends_on`."""
    return re.sub(r"[\s_-]", "", spelling(name))


@lru_cache(maxsize=4096)
def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def checked_name(name: str, place: object) -> str:
    name = tidy(name)
    if not name or not is_printable(name):
        fault = "has a control character" if name else "is missing or empty"
        raise InputError(f"{place}: the name {fault}")
    return name


def listed(items: Collection[str]) -> str:
    shown = [item[:_LONGEST_LISTED] for item in list(items)[:_MOST_LISTED]]
    more = len(items) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
