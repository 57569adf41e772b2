"""The graph of Kubernetes manifests: a workload depends on those behind the Services it names."""

import base64
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from bdr_jax.scenarios.importers.formats import Key, Source, objects_of_kinds
from bdr_jax.scenarios.importers.graph import Graph, Notes
from bdr_jax.scenarios.importers.hosts import (
    SERVICE_NAME_VARIABLES,
    hosts_in_command,
    hosts_in_variable,
)
from bdr_jax.scenarios.importers.nodes import Node

_WORKLOADS = ("deployment", "statefulset")
_STORES = {"configmap": "configMap", "secret": "secret"}  # With how references to them start.
_REFERENCE = re.compile(r"\$\(([\w.-]+)\)")
_LONGEST_REFERENCED = 1000  # No address is longer, and values that double must not explode.


Objects = dict[Key, Node]
Services = dict[tuple[str, str], set[str]]  # By name and namespace, the components behind each.


def read_kubernetes(sources: list[Source], notes: Notes, infer_edges: bool) -> Graph:
    objects = objects_of_kinds((*_WORKLOADS, *_STORES, "service"), sources, notes)
    names = _component_names([key for key in objects if key.kind in _WORKLOADS])
    graph, services = Graph(set(names.values())), _services(objects, names, notes)
    for (service, namespace), components in services.items():
        graph.aliases[service] |= components
        graph.aliases[f"{service}.{namespace}"] |= components

    for key, name in names.items():
        labels = _labels(objects[key])
        for alias in {key.name, labels.get("app"), labels.get("app.kubernetes.io/name")} - {None}:
            graph.aliases[f"{alias}"].add(name)
            graph.aliases[f"{alias}.{key.namespace}"].add(name)
        pod = objects[key]["spec"]["template"]["spec"]
        containers = [*pod["initContainers"].each(), *pod["containers"].each()]
        settings = [(each, _variables(each, key.namespace, objects, notes)) for each in containers]
        for _, variables in settings:
            _add_edges(graph, name, variables, key.namespace, services, notes)
        for container, variables in settings if infer_edges else ():
            words = [word.text() for part in ("command", "args") for word in container[part].each()]
            for host in hosts_in_command(_expanded(" ".join(words), variables)):
                for dependency in _behind(host.name, key.namespace, services):
                    graph.infer(name, dependency, "the command")
    return graph


def _add_edges(
    graph: Graph,
    name: str,
    variables: dict[str, str],
    namespace: str,
    services: Services,
    notes: Notes,
) -> None:
    for variable, value in variables.items():
        if variable in SERVICE_NAME_VARIABLES:
            graph.aliases[value].add(name)
        for host in hosts_in_variable(variable, value):
            dependencies = _behind(host.name, namespace, services)
            for dependency in dependencies:
                graph.add(name, dependency)
            if not dependencies and host.is_remote_address:
                heading = "hosts that are not in the files, named by"
                notes.dropped.add(heading, f"{variable} of {name}")


def _component_names(workloads: list[Key]) -> dict[Key, str]:
    """A name gains its namespace, and then its kind, only if another workload shares it."""
    names = {key: key.name for key in workloads}
    for part in ("namespace", "kind"):
        uses = Counter(names.values())
        for key, name in names.items():
            names[key] = f"{name}.{getattr(key, part)}" if uses[name] > 1 else name
    return names


def _labels(workload: Node) -> dict[str, str]:
    return _texts(workload["spec"]["template"]["metadata"]["labels"])


def _texts(mapping: Node) -> dict[str, str]:
    return {key: value.text() for key, value in mapping.items()}


def _services(objects: Objects, names: dict[Key, str], notes: Notes) -> Services:
    labelled = defaultdict(set)
    for key, name in names.items():
        for label in _labels(objects[key]).items():
            labelled[key.namespace, label].add(name)
    services = {}
    for key in (key for key in objects if key.kind == "service"):
        selector = _texts(objects[key]["spec"]["selector"])
        matches = [labelled[key.namespace, label] for label in selector.items()]
        services[key.name, key.namespace] = set.intersection(*matches) if matches else set()
        if not services[key.name, key.namespace]:
            notes.dropped.add("Services that select no Deployment or StatefulSet", key.name)
    return services


def _behind(host: str, namespace: str, services: Services) -> set[str]:
    """The host is `[POD.]SERVICE[.NAMESPACE[.svc[.CLUSTER]]]`."""
    parts = host.split(".")
    is_full = "svc" in parts[2:]
    parts = parts[: parts.index("svc", 2)] if is_full else parts
    readings = [parts, parts[1:]] if re.search(r"-\d+$", parts[0]) else [parts]
    for reading in filter(None, readings):
        service, *rest = reading
        stated = ".".join(rest) or namespace
        # Manifests that state no namespace are applied to any.
        if is_full and namespace == "default" and all(stated != known for _, known in services):
            stated = namespace
        if (service, stated) in services:
            return services[service, stated]
    return set()


def _variables(container: Node, namespace: str, objects: Objects, notes: Notes) -> dict[str, str]:
    def stored(holder: Node, suffix: str) -> Iterator[tuple[Node, dict[str, str]]]:
        for kind, start in _STORES.items():
            if (reference := holder[start + suffix]).value:
                key = Key(kind, namespace, reference["name"].text().lower())
                if key in objects:
                    yield reference, _stored_values(objects[key], is_secret=kind == "secret")
                else:
                    notes.dropped.add("ConfigMaps and Secrets that are not in the files", key.name)

    variables: dict[str, str] = {}
    for source in container["envFrom"].each():
        for _, values in stored(source, "Ref"):
            variables |= {source["prefix"].text() + key: value for key, value in values.items()}
    for entry in container["env"].each():
        value = _expanded(entry["value"].text(), variables)
        for reference, values in stored(entry["valueFrom"], "KeyRef"):
            value = values.get(reference["key"].text(), "")
        if entry["valueFrom"]["fieldRef"]["fieldPath"].text() == "metadata.namespace":
            value = namespace
        variables[entry["name"].text()] = value
    return variables


def _stored_values(store: Node, is_secret: bool) -> dict[str, str]:
    values = _texts(store["data"])
    if is_secret:
        values = {key: _decoded(value) for key, value in values.items()}
    return values | _texts(store["stringData"])


def _decoded(value: str) -> str:
    try:
        return base64.b64decode(value).decode()
    except ValueError:  # A key in binary, or a placeholder, names no host.
        return ""


def _expanded(text: str, variables: dict[str, str]) -> str:
    return _REFERENCE.sub(lambda found: variables.get(found[1], "")[:_LONGEST_REFERENCED], text)
