"""From files to a system, and from a system to a scenario file."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bdr_jax.core.config import LIMITS, Config
from bdr_jax.core.tables import MAX_COMPONENTS
from bdr_jax.errors import InputError
from bdr_jax.files import is_yaml, within, yaml_text
from bdr_jax.limits import OneOf, check_count, check_kind
from bdr_jax.outputs import check_apart, check_writable, write_text
from bdr_jax.printing import printable
from bdr_jax.scenarios.importers import joining
from bdr_jax.scenarios.importers.backstage import read_backstage
from bdr_jax.scenarios.importers.compose import read_compose
from bdr_jax.scenarios.importers.dot import read_dot
from bdr_jax.scenarios.importers.formats import FORMATS, TRACES, Source, source_at
from bdr_jax.scenarios.importers.graph import Edge, Graph, Notes, counted, grouped, listed, spelling
from bdr_jax.scenarios.importers.kubernetes import read_kubernetes
from bdr_jax.scenarios.importers.tables import read_table
from bdr_jax.scenarios.importers.traces import read_traces

# The files of one of these formats refer to each other, and hold more than they declare.
_PROJECTS = {"compose": read_compose, "kubernetes": read_kubernetes, "backstage": read_backstage}
_LONGEST_ID = 64


@dataclass(frozen=True)
class ImportedSystem:
    """A system's graph, with a report in lines of text. An edge `(a, b)` says that a depends on b.

    `edges` has every edge, and `undocumented_edges` those of them that only the traces showed.
    """

    components: tuple[str, ...]
    edges: tuple[Edge, ...]
    undocumented_edges: tuple[Edge, ...]
    read: tuple[str, ...]
    dropped: tuple[str, ...]
    inferred: tuple[str, ...]
    warnings: tuple[str, ...]
    _files: tuple[Path, ...] = field(repr=False)

    def save(self, path: str | Path, *, tier: str = "hard", overwrite: bool = False) -> None:
        """Writes a scenario file with no faults, whose id is the file's name without its suffix."""
        from bdr_jax.scenarios.files.export import document, to_text
        from bdr_jax.scenarios.files.fitting import fitted

        path = Path(path)
        Config.for_tier(tier)
        for file in self._files:
            check_apart({"the scenario file": path}, {"a file that is imported": file})
        check_writable(path, overwrite)
        name = printable(path.stem).replace("#", "_")[:_LONGEST_ID].strip() or "system"
        entry = {"scenario_id": name, "title": name, "tier": tier.lower()}
        with within("the game cannot play this system: "):
            data = document([fitted(entry | {"components": self._listing()})])
        write_text(path, yaml_text(data) if is_yaml(path) else to_text(data), overwrite)

    def _listing(self) -> list[dict[str, Any]]:
        undocumented = grouped(self.undocumented_edges)
        documented = grouped(set(self.edges) - set(self.undocumented_edges))
        return [
            {"name": name, "depends_on": sorted(documented.get(name, ()))}
            | (
                {"undocumented_depends_on": sorted(undocumented[name])}
                if name in undocumented
                else {}
            )
            for name in self.components
        ]


def import_system(
    paths: str | Path | Iterable[str | Path],
    *,
    format: str | None = None,
    infer_edges: bool = False,
    root: str | None = None,
    depth: int | None = None,
) -> ImportedSystem:
    """Reads one system from its manifests, its traces or both; see `docs/importing.md`.

    Each file's format is told from its content, unless `format` names that of all. `infer_edges`
    adds the edges that manifests imply but do not declare. `root` keeps only that service and what
    it depends on, within `depth` steps if that is given.
    """
    files = _checked_paths(paths)
    if format is not None:
        format = OneOf(tuple(FORMATS), "format").check("format", str(format).lower())
    if depth is not None:
        depth = check_count("depth", depth)
        if root is None:
            raise InputError("depth: it counts the steps from a root; name one with --root")

    sources = [source_at(file, format) for file in files]
    notes = Notes({each.path: f"{each.path} as {FORMATS[each.format]}" for each in sources})
    graph = _graph_of(sources, notes, infer_edges)
    if root is not None:
        graph = joining.cut_down(graph, str(root), depth, notes)
    _check_size(graph, listed(list(map(str, files))), root, notes)
    joining.limit_undocumented(graph, notes)
    can_infer = not infer_edges and any(source.format in _PROJECTS for source in sources)
    _warn(graph, can_infer, notes)

    edges = [f"{a} -> {b}, from {source}" for (a, b), source in sorted(graph.inferred.items())]
    return ImportedSystem(
        components=tuple(sorted(graph.names)),
        edges=tuple(sorted(graph.edges)),
        undocumented_edges=tuple(sorted(graph.undocumented)),
        read=tuple(notes.files.values()),
        dropped=tuple(notes.dropped.lines()),
        inferred=(*notes.inferred.lines(), *edges),
        warnings=tuple(notes.warnings.lines()),
        _files=tuple(file.absolute() for file in notes.files),
    )


def _checked_paths(paths: Any) -> list[Path]:
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    check_kind("paths", given, Iterable, "a path or a list of paths")
    given = list(given)
    if not given:
        raise InputError("paths: name at least one file")
    for path in given:
        check_kind("paths", path, str | os.PathLike, "a path")
    return list(dict.fromkeys(map(Path, given)))


def _graph_of(sources: list[Source], notes: Notes, infer_edges: bool) -> Graph:
    manifests = []
    for name, read in _PROJECTS.items():
        if project := [source for source in sources if source.format == name]:
            manifests.append(read(project, notes, infer_edges))
    manifests += [read_dot(source) for source in sources if source.format == "dot"]
    manifests += [read_table(source, notes) for source in sources if source.format == "csv"]
    traced = [source for source in sources if source.format in TRACES]
    if not manifests:
        return read_traces(traced, notes)
    graph = joining.united(manifests, notes)
    if traced:
        joining.add_calls(graph, read_traces(traced, notes), notes)
    return graph


def _check_size(graph: Graph, place: str, root: str | None, notes: Notes) -> None:
    least, size = LIMITS["num_components"].least, len(graph.names)
    counts = f"{counted(size, 'component')} and {counted(len(graph.edges), 'edge')}"
    has = f"{place}: {'the system' if root is None else f'the part under {root}'} has {counts}"
    if size < least:
        dropped = "".join(f"; dropped {line}" for line in notes.dropped.lines()[:3])
        raise InputError(f"{has}, which is too small: the game needs {least} components{dropped}")
    if size > MAX_COMPONENTS:
        advice = "keep one service and what it depends on with --root SERVICE"
        cut_size, cut_root = joining.largest_root(graph, MAX_COMPONENTS)
        if cut_size >= least:
            advice += f" ({cut_root} gives {cut_size})"
        raise InputError(
            f"{has}, which is too large: the game takes {MAX_COMPONENTS} components; {advice}, "
            "and only the nearest of those with --depth STEPS"
        )


def _warn(graph: Graph, can_infer: bool, notes: Notes) -> None:
    for alike in grouped((spelling(name), name) for name in sorted(graph.names)).values():
        if len(alike) > 1:
            heading = "these look like one name, but count as different components"
            notes.warnings.add(heading, " and ".join(sorted(alike)))
    alone = len(graph.names.difference(*graph.edges))
    if 2 * alone > len(graph.names):
        remedy = (
            "pass --infer-edges, " * can_infer + "add traces, or add edges to the scenario file"
        )
        notes.warnings.add(
            f"the graph is too thin to be a puzzle, since {alone} of its {len(graph.names)} "
            "components have no edge and their faults cannot spread",
            remedy,
        )
