"""Makes one graph of several, and cuts one down."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import product

from bdr_jax.core.config import LIMITS
from bdr_jax.errors import InputError
from bdr_jax.limits import advice
from bdr_jax.scenarios.importers.graph import Graph, Notes, Spellings, folded, grouped

_MOST_ROOTS_TRIED = 1000


def united(graphs: list[Graph], notes: Notes) -> Graph:
    whole, *others = graphs
    for other in others:
        known = grouped((folded(name), name) for name in whole.names - other.names)
        same = {}
        for name in sorted(other.names):
            alike = () if name in whole.names else known.get(folded(name), ())
            same[name] = next(iter(alike)) if len(alike) == 1 else name
            if same[name] != name:
                notes.inferred.add("the same name", f"{name} = {same[name]}")
        whole.names.update(same.values())
        for (dependant, dependency), times in other.edges.items():
            edge = same[dependant], same[dependency]
            if source := other.inferred.get((dependant, dependency)):
                whole.infer(*edge, source)
            else:
                whole.add(*edge, times)
                whole.inferred.pop(edge, None)
        for alias, names in other.aliases.items():
            whole.aliases[alias].update(same[name] for name in names)
    return whole


def add_calls(manifest: Graph, traces: Graph, notes: Notes) -> None:
    """The calls that the manifest lacks become its undocumented edges."""
    components = _matches(manifest, traces, notes)
    documented, matched_calls = set(manifest.edges), 0
    for (caller, callee), times in traces.edges.items():
        edges = set(product(components[caller], components[callee]))
        matched_calls += bool(edges)
        # Of several workloads behind one name, the trace does not say which took part.
        if components[caller] != components[callee] and not edges & documented:
            for edge in edges:
                manifest.add(*edge, times)
    manifest.undocumented = set(manifest.edges) - documented
    if not matched_calls:
        notes.warnings.add("the traces add nothing", "no call joins two of the manifest's services")


def _matches(manifest: Graph, traces: Graph, notes: Notes) -> dict[str, set[str]]:
    """The components that each traced service stands for, by the strictest rule that finds any."""
    own = [(name, name) for name in manifest.names]
    aliases = [(alias, name) for alias, names in manifest.aliases.items() for name in names]
    rules: list[tuple[Callable[[str], str], list[tuple[str, str]]]] = [
        (str, own),
        (folded, own),
        (folded, aliases),
        (_stem, own + aliases),
    ]
    indexes = [(key, grouped((key(alias), name) for alias, name in pairs)) for key, pairs in rules]
    matches = {}
    for service in sorted(traces.names):
        found = (index[key(service)] for key, index in indexes if key(service) in index)
        matches[service] = next(found, set())
        if not matches[service]:
            notes.dropped.add("traced services that match nothing, with their calls", service)
        elif matches[service] != {service}:
            pair = f"{service} = {' + '.join(sorted(matches[service]))}"
            notes.inferred.add("traced services under other names", pair)
    untraced = manifest.names.difference(*matches.values())
    notes.inferred.add("components that count although no trace has them", *sorted(untraced))
    return matches


def _stem(name: str) -> str:
    """`cart` for `CartService` and for `cart.shop.svc.cluster.local`."""
    name = re.sub(r"\.[^.]+\.svc(\..*)?$", "", folded(name))
    return re.sub(r"(?<=.)(service|svc)$", "", name)


def limit_undocumented(graph: Graph, notes: Notes) -> None:
    """The rarest calls stay undocumented. The rest are documented, so the graph stays true."""
    most = LIMITS["max_undocumented_edges"].most
    rarest = sorted(graph.undocumented, key=lambda edge: (graph.edges[edge], edge))
    graph.undocumented = set(rarest[:most])
    notes.warnings.add(
        f"the game takes at most {most} undocumented edges, so the more frequent are documented",
        *(" -> ".join(edge) for edge in rarest[most:]),
    )


def cut_down(graph: Graph, root: str, depth: int | None, notes: Notes) -> Graph:
    """To `root` and what it depends on, within `depth` steps."""
    name = Spellings(graph.names).find(root)
    if name is None:
        raise InputError(f"root: unknown service {root!r}; {advice(root, sorted(graph.names))}")
    kept = _reached(grouped(graph.edges), name, depth or len(graph.names), len(graph.names))
    within = f" within {depth} steps" if depth else ""
    notes.dropped.add(f"what {name} does not depend on{within}", *sorted(graph.names - kept))
    edges = Counter({edge: n for edge, n in graph.edges.items() if kept.issuperset(edge)})
    inferred = {edge: source for edge, source in graph.inferred.items() if edge in edges}
    return Graph(kept, edges, inferred, graph.undocumented & set(edges))


def largest_root(graph: Graph, most: int) -> tuple[int, str]:
    """The size and the root of a large cut with at most `most` components; 0 if none is found."""
    needs = grouped(graph.edges)
    roots = sorted(needs, key=lambda name: (-len(needs[name]), name))[:_MOST_ROOTS_TRIED]
    cuts = ((len(_reached(needs, root, most, most)), root) for root in roots)
    return max((cut for cut in cuts if cut[0] <= most), default=(0, ""))


def _reached(needs: dict[str, set[str]], root: str, depth: int, most: int) -> set[str]:
    """It stops early once it has more than `most`."""
    steps, waiting = {root: 0}, [root]
    for name in waiting:
        for need in needs.get(name, ()) if steps[name] < depth else ():
            if need not in steps:
                steps[need] = steps[name] + 1
                waiting.append(need)
            if len(steps) > most:
                return set(steps)
    return set(steps)
