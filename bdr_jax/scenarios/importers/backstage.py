"""The graph of a Backstage catalog."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from bdr_jax.errors import InputError
from bdr_jax.scenarios.importers.formats import Key, Source, objects_of_kinds
from bdr_jax.scenarios.importers.graph import Graph, Notes, spelling, tidy
from bdr_jax.scenarios.importers.nodes import Node

_KINDS = ("component", "resource")


def read_backstage(sources: list[Source], notes: Notes, infer_edges: bool) -> Graph:
    entities = objects_of_kinds(_KINDS, sources, notes)
    names = _component_names(entities)
    graph = Graph(set(names.values()))

    def related(key: Key, field: str) -> Iterator[str]:
        for reference in entities[key]["spec"][field].each():
            found = [names[each] for each in _keys(reference, key, _KINDS) if each in names]
            if len(found) > 1:
                raise InputError(f"{reference}: it could be either; write component: or resource:")
            if not found:
                heading = "references to what is no Component or Resource in the files"
                notes.dropped.add(heading, f"{names[key]} -> {_written(reference)}")
            yield from found

    providers = defaultdict(list)
    for key, name in names.items():
        graph.aliases[key.name].add(name)
        for dependency in related(key, "dependsOn"):
            graph.add(name, dependency)
        for api in _apis(entities[key]["spec"]["providesApis"], key):
            providers[api].append(name)
    for key, name in names.items():
        spec = entities[key]["spec"]
        if infer_edges:
            for dependant in related(key, "dependencyOf"):
                graph.infer(dependant, name, "dependencyOf")
            for api in _apis(spec["consumesApis"], key):
                for provider in providers[api]:
                    graph.infer(name, provider, "consumesApis")
        elif spec["dependencyOf"].value or spec["consumesApis"].value:
            heading = "dependencyOf and consumesApis, which count only with --infer-edges"
            notes.dropped.add(heading, name)
    return graph


def _component_names(entities: dict[Key, Node]) -> dict[Key, str]:
    """A name that several entities share is written as a full reference."""
    uses = Counter(name for _, _, name in entities)
    return {
        key: entity["metadata"]["name"].name() if uses[key.name] == 1 else "{}:{}/{}".format(*key)
        for key, entity in entities.items()
    }


def _apis(references: Node, holder: Key) -> list[Key]:
    return [key for reference in references.each() for key in _keys(reference, holder, ("api",))]


def _written(reference: Node) -> str:
    """As `[kind:][namespace/]name`. YAML makes a mapping of `- component: db`."""
    if not reference.is_mapping:
        return reference.text()
    if not reference.has("name"):
        return " ".join(f"{kind}:{name.text()}" for kind, name in reference.items())
    kind, namespace, name = (reference[part].text() for part in ("kind", "namespace", "name"))
    return f"{kind}:{namespace}/{name}"


def _keys(reference: Node, holder: Key, default_kinds: tuple[str, ...]) -> list[Key]:
    kind, _, rest = spelling(_written(reference)).rpartition(":")
    namespace, _, name = rest.rpartition("/")
    kinds = (kind.strip(),) if kind else default_kinds
    return [Key(each, namespace.strip() or holder.namespace, tidy(name)) for each in kinds]
