"""The graph of a Docker Compose project."""

from collections.abc import Iterator

from bdr_jax.scenarios.importers.compose_files import Project, Setting, Tree
from bdr_jax.scenarios.importers.formats import Source
from bdr_jax.scenarios.importers.graph import Graph, Notes, Spellings, grouped, tidy
from bdr_jax.scenarios.importers.hosts import (
    SERVICE_NAME_VARIABLES,
    Host,
    hosts_in_command,
    hosts_in_variable,
)


def read_compose(sources: list[Source], notes: Notes, infer_edges: bool) -> Graph:
    project = Project(notes)
    services = {name: tree for name, tree in project.services(sources).items() if tree is not None}
    graph, declared = Graph(set(services)), Spellings(services)
    for name, service in services.items():
        for setting in _settings(service, "depends_on", "links"):
            if dependency := declared.find(tidy(setting.text.partition(":")[0])):
                graph.add(name, dependency)
            else:
                edge = f"{name} -> {setting.shown}"
                notes.dropped.add("dependencies on services that are not in the files", edge)
        if service.get("external_links"):
            notes.dropped.add("the external_links of", name)
        if service.get("profiles"):
            notes.inferred.add("services that count although they have a profile", name)

    by_host = grouped(
        (host.lower(), name) for name, tree in services.items() for host in _host_names(name, tree)
    )
    graph.aliases.update({host: set(names) for host, names in by_host.items()})
    for name, service in services.items():
        for variable in _settings(service.get("environment") or {}, *SERVICE_NAME_VARIABLES):
            graph.aliases[variable.text].add(name)
        if infer_edges:
            _infer_edges(graph, name, service, by_host, project, notes)
        elif any(_shared_containers(service)):
            heading = "network_mode and volumes_from, which count only with --infer-edges"
            notes.dropped.add(heading, name)
    return graph


def _infer_edges(
    graph: Graph,
    name: str,
    service: Tree,
    by_host: dict[str, set[str]],
    project: Project,
    notes: Notes,
) -> None:
    links = (link.text.lower().partition(":") for link in _settings(service, "links"))
    linked = {alias: target for target, _, alias in links}
    for source, host in _mentioned_hosts(service, project):
        dependencies = by_host.get(linked.get(host.name, host.name), ())
        for dependency in dependencies:
            graph.infer(name, dependency, source)
        if not dependencies and host.is_remote_address:
            notes.dropped.add("hosts that are not in the files, named by", f"{source} of {name}")


def _mentioned_hosts(service: Tree, project: Project) -> Iterator[tuple[str, Host]]:
    """Each with the variable or the field that has it."""
    variables: dict[str, str] = {}
    for file in _settings(service, "env_file"):
        variables |= project.env_file(file)
    environment = service.get("environment") or {}
    variables |= {variable: value.text for variable, value in environment.items() if value}
    for variable, value in variables.items():
        yield from ((variable, host) for host in hosts_in_variable(variable, value))
    for field in ("entrypoint", "command"):
        for line in _settings(service, field):
            yield from ((f"the {field}", host) for host in hosts_in_command(line.text))
    yield from _shared_containers(service)


def _shared_containers(service: Tree) -> Iterator[tuple[str, Host]]:
    for field in ("network_mode", "volumes_from"):
        for setting in _settings(service, field):
            first, _, rest = setting.text.lower().partition(":")
            if first in ("service", "container"):
                yield field, Host(rest.partition(":")[0], True)
            elif field == "volumes_from":
                yield field, Host(first, True)


def _host_names(name: str, service: Tree) -> list[str]:
    others = _settings(service, "container_name", "hostname", "networks")
    return [name, *(setting.text for setting in others if setting.text)]


def _settings(tree: Tree, *fields: str) -> Iterator[Setting]:
    for field in fields:
        value = tree.get(field)
        if isinstance(value, dict):
            yield from _settings(value, *value)
        elif value is not None:
            yield value
