"""Makes one set of services of Compose files, through overrides, `extends` and `include`."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bdr_jax.errors import InputError
from bdr_jax.files import read_text
from bdr_jax.scenarios.importers.formats import Source, is_first_compose_format
from bdr_jax.scenarios.importers.graph import Notes, checked_name, tidy
from bdr_jax.scenarios.importers.nodes import MAX_TEXT_BYTES, Node, yaml_documents
from bdr_jax.scenarios.importers.variables import MAX_DEPTH, env_file_values, interpolated

_REMOTE = re.compile(r"[A-Za-z][\w+.-]+://|[\w.-]+@[\w.-]+:|github\.com/|//|\\\\")

# Mappings all the way down to a `Setting`, or to None for what was reset. Lists are mappings too,
# keyed by what makes an item unique, so that one rule merges everything.
Tree = dict[str, Any]


class Replacement(dict[str, Any]):
    """A mapping under `!override`, which takes the place of an earlier one."""


@dataclass(frozen=True)
class Scope:
    """What the paths and the variables of a file refer to."""

    folder: Path
    variables: Mapping[str, str]
    is_private: bool = False  # Whether a variable had a part in the folder's name.

    def setting(self, node: Node, written: str | None = None) -> "Setting":
        written = node.text() if written is None else written
        return Setting(interpolated(written, self.variables, node), "$" in written, node, self)


@dataclass(frozen=True)
class Setting:
    text: str
    has_variables: bool
    node: Node
    scope: Scope

    @property
    def shown(self) -> str:
        return f"the value at {self.node}" if self.has_variables else self.text

    @property
    def path(self) -> Path:
        return Path(os.path.normpath(self.scope.folder / self.text))

    @property
    def is_private(self) -> bool:
        return self.has_variables or self.scope.is_private

    @property
    def shown_path(self) -> str:
        return f"the file named at {self.node}" if self.is_private else str(self.path)


class Project:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._texts: dict[Path, str] = {}
        self._documents: dict[Path, list[Node]] = {}
        self._declared: dict[Node, dict[str, Node]] = {}
        self._included: dict[tuple[Path, ...], Tree] = {}
        self._trail: list[object] = []

    def services(self, sources: list[Source]) -> Tree:
        """As for Compose, paths and `.env` are those of the first file's folder."""
        scope = self._with_variables(Scope(sources[0].path.parent, {}), [])
        return self._merged([each for source in sources for each in source.documents], scope)

    def env_file(self, file: Setting) -> dict[str, str]:
        """Such files are seldom shared with the Compose file, so one may be missing."""
        if _REMOTE.match(file.text) or not os.path.isfile(file.path):
            self._notes.dropped.add("files of variables that are missing", file.shown_path)
            return {}
        text = self._text(file, "variables")
        return env_file_values(text, file.scope.variables, file.shown_path, self._notes)

    def _with_variables(self, scope: Scope, files: list[Setting]) -> Scope:
        default = scope.setting(Node(".env", "the project's .env"))
        values: dict[str, str] = {}
        for file in files or [default] * os.path.isfile(default.path):
            values |= self.env_file(file)
        return replace(scope, variables={**values, **scope.variables})

    def _merged(self, documents: list[Node], scope: Scope) -> Tree:
        services: Tree = {}
        for document in documents:
            for entry in document["include"].each():
                services = merged(services, self._include(entry, scope))
            own = Replacement() if document["services"].tag else {}
            for name, service in self._services_in(document).items():
                is_reset = service.tag == "!reset"
                own[name] = None if is_reset else self._extended(service, document, scope)
            services = dict(merged(services, own))
        return services

    def _include(self, entry: Node, scope: Scope) -> Tree:
        options = entry if entry.is_mapping else Node({}, "", entry)
        files = [scope.setting(n) for n in (entry["path"] if entry.is_mapping else entry).each()]
        files = list(filter(self._is_local, files))
        key = tuple(file.path for file in files)
        if files and key not in self._included:
            inner = Scope(files[0].path.parent, scope.variables, files[0].is_private)
            if (folder := scope.setting(options["project_directory"])).text:
                inner = Scope(folder.path, scope.variables, folder.is_private)
            inner = self._with_variables(
                inner, list(map(scope.setting, options["env_file"].each()))
            )
            with self._following(key, entry, "include"):
                documents = [document for file in files for document in self._parsed(file)]
                self._included[key] = self._merged(documents, inner)
        return self._included.get(key, {})

    def _extended(self, service: Node, document: Node, scope: Scope) -> Tree:
        own, extends = _service_tree(service, scope), service["extends"]
        if not extends.value:
            return own
        base = scope.setting(extends["service"] if extends.is_mapping else extends)
        homes = [document]
        if extends.is_mapping and (file := scope.setting(extends["file"])).text:
            if not self._is_local(file):
                return own
            homes = self._parsed(file)
            scope = Scope(file.path.parent, scope.variables, file.is_private)
        for home in reversed(homes):
            if found := self._services_in(home).get(tidy(base.text)):
                with self._following(found, extends, "extends"):
                    return type(own)(merged(self._extended(found, home, scope), dict(own)))
        raise InputError(f"{extends}: there is no service to extend by the name {base.shown!r}")

    def _services_in(self, document: Node) -> dict[str, Node]:
        if document not in self._declared:
            at_top = is_first_compose_format(document)
            self._declared[document] = {
                checked_name(name, service): service
                for name, service in (document if at_top else document["services"]).items()
                if not at_top or (service.is_mapping and not name.startswith("x-"))
            }
        return self._declared[document]

    @contextmanager
    def _following(self, target: object, place: Node, field: str) -> Iterator[None]:
        if target in self._trail:
            raise InputError(f"{place}: {field} runs in a loop")
        if len(self._trail) == MAX_DEPTH:
            raise InputError(f"{place}: include and extends are nested over {MAX_DEPTH} deep")
        self._trail.append(target)
        yield
        self._trail.pop()

    def _is_local(self, file: Setting) -> bool:
        if _REMOTE.match(file.text):  # Only its place is shown, since a URL may hold a token.
            self._notes.dropped.add("remote files, which are never fetched", str(file.node))
        return not _REMOTE.match(file.text)

    def _parsed(self, file: Setting) -> list[Node]:
        if file.path not in self._documents:
            if not os.path.isfile(file.path):
                named = "" if file.is_private else f" {file.path}"
                raise InputError(f"{file.node}: the file{named} does not exist")
            text = self._text(file, "Docker Compose")
            self._documents[file.path] = yaml_documents(text, file.shown_path)
        return self._documents[file.path]

    def _text(self, file: Setting, content: str) -> str:
        if file.path not in self._texts:
            self._texts[file.path] = read_text(file.path, MAX_TEXT_BYTES, file.shown_path)
            self._notes.files.setdefault(file.path, f"{file.shown_path} as {content}")
        return self._texts[file.path]


def merged(earlier: Any, later: Any) -> Any:
    if type(later) is not dict or not isinstance(earlier, dict):
        return later
    return earlier | {key: merged(earlier.get(key), value) for key, value in later.items()}


def _service_tree(service: Node, scope: Scope) -> Tree:
    """Only the fields that can tell of a dependency."""
    tree = Replacement() if service.tag else {}
    for field, build in _FIELDS.items():
        if (node := service[field]).value is not None:
            tree[field] = _as_tagged(node, build, scope)
    return tree


def _as_tagged(node: Node, build: Callable[[Node, Scope], Any], scope: Scope) -> Any:
    if node.tag == "!reset":
        return None
    built = build(node, scope)
    return Replacement(built) if node.tag and isinstance(built, dict) else built


def _line(node: Node, scope: Scope) -> Setting:
    return scope.setting(node, " ".join(word.text() for word in node.each()))


def _items(node: Node, scope: Scope) -> Tree:
    return {setting.text: setting for setting in map(scope.setting, node.each())}


def _dependencies(node: Node, scope: Scope) -> Tree:
    if not node.is_mapping:
        return _items(node, scope)
    return {
        name: None if terms.tag == "!reset" else Setting(name, False, terms, scope)
        for name, terms in node.items()
    }


def _environment(node: Node, scope: Scope) -> Tree:
    """A variable with no value takes the project's."""
    if node.is_mapping:
        return {
            name: _as_tagged(value, _line, scope)
            if value.value is not None
            else Setting(scope.variables.get(name, ""), True, value, scope)
            for name, value in node.items()
        }
    tree = {}
    for item in node.each():
        name, is_given, value = scope.setting(item).text.partition("=")
        value = value if is_given else scope.variables.get(name, "")
        # A name that comes from a variable is that variable's value.
        written = item.text().partition("=")[0]
        tree[name if name == written else str(item)] = Setting(value, True, item, scope)
    return tree


def _env_files(node: Node, scope: Scope) -> Tree:
    files = (scope.setting(item["path"] if item.is_mapping else item) for item in node.each())
    return {str(file.path): file for file in files}


def _network_aliases(node: Node, scope: Scope) -> Tree:
    return {
        name: _as_tagged(network["aliases"], _items, scope)
        for name, network in (node.items() if node.is_mapping else ())
        if network.is_mapping
    }


_FIELDS: dict[str, Callable[[Node, Scope], Any]] = {
    "depends_on": _dependencies,
    "environment": _environment,
    "env_file": _env_files,
    "networks": _network_aliases,
    **dict.fromkeys(("links", "external_links", "volumes_from", "profiles"), _items),
    **dict.fromkeys(("command", "entrypoint", "container_name", "hostname", "network_mode"), _line),
}
