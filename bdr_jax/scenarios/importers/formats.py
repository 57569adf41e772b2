"""Parses a file, and tells its format from what is in it."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.files import parse_json_values, read_text
from bdr_jax.scenarios.importers.graph import Notes, spelling
from bdr_jax.scenarios.importers.nodes import MAX_TEXT_BYTES, Node, roots, yaml_documents

MAX_JSON_BYTES = 2 * 2**30  # A million spans, with their attributes.
MANIFESTS = {
    "compose": "Docker Compose",
    "kubernetes": "Kubernetes manifests",
    "backstage": "a Backstage catalog",
    "dot": "DOT",
    "csv": "CSV",
}
TRACES = {
    "jaeger": "Jaeger traces",
    "jaeger-dependencies": "Jaeger dependencies",
    "otlp": "OTLP traces",
    "zipkin": "Zipkin traces",
}
FORMATS = MANIFESTS | TRACES

_SIGNS = {
    "json": re.compile(r"""\A\s*+(\{\s*+["}]|\[\s*+[\[{\]])"""),
    "dot": re.compile(
        r"\A(\s|(//|#).*|/\*(?s:.*?)\*/)*+(strict\s+)?(di)?graph\b[^{,;\n]*+\s*\{", re.I
    ),
    "yaml": re.compile(r"""^[ -]*+["']?(services|include|apiVersion|image)["']?:""", re.I | re.M),
}
_SUFFIXES = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".yaml", ".yml"), "yaml"),
    **dict.fromkeys((".dot", ".gv"), "dot"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
}
_SNIFFED = 2**16
_BULK_OF_A_SPAN = ("annotations", "attributes", "events", "links", "logs", "status", "tags")


@dataclass(frozen=True)
class Source:
    path: Path
    format: str
    text: str  # Of DOT and CSV.
    documents: list[Node]  # Of YAML and JSON.


def source_at(path: Path, chosen_format: str | None) -> Source:
    text, place = read_text(path, MAX_JSON_BYTES), str(path)
    if not text or text.isspace():
        raise InputError(f"{place}: it is empty")
    if "\0" in text[:_SNIFFED]:
        raise InputError(f"{place}: it is not a text file; unpack it, or save it as text")
    syntax = _syntax(text[:_SNIFFED], path, chosen_format)
    if syntax != "json" and len(text) > MAX_TEXT_BYTES:
        raise InputError(f"{place}: the file is over {MAX_TEXT_BYTES >> 20} MB, and is not JSON")
    if syntax in ("dot", "csv"):
        return Source(path, syntax, text, [])
    if syntax == "json":
        documents = roots(parse_json_values(text, place, _without_bulk), place)
    else:
        documents = yaml_documents(text, place)
    if not documents:
        raise InputError(f"{place}: it is empty")
    return Source(path, chosen_format or _format_of(documents, place), "", documents)


def records(document: Node) -> list[Node]:
    """The objects of a document, out of the lists and envelopes that APIs put around them."""
    found, waiting = [], [document]
    while waiting:
        node = waiting.pop()
        envelope = _envelope(node)
        if envelope or node.is_list:
            waiting += reversed(list((node[envelope] if envelope else node).each()))
        elif node.value is not None:
            found.append(node)
    return found


class Key(NamedTuple):
    """In lower case."""

    kind: str
    namespace: str
    name: str


def objects_of_kinds(
    kinds: Collection[str], sources: list[Source], notes: Notes
) -> dict[Key, Node]:
    """Kubernetes and Backstage identify their objects in the same way."""
    objects: dict[Key, Node] = {}
    others: Counter[str] = Counter()
    for record in (r for source in sources for each in source.documents for r in records(each)):
        kind, metadata = record["kind"].text(), record["metadata"]
        if not kind:
            raise InputError(f"{record}: the field kind is missing")
        # Knative has a Service of its own.
        if spelling(kind) not in kinds or "knative" in record["apiVersion"].text():
            others[kind] += 1
            continue
        namespace, name = metadata["namespace"].text() or "default", metadata["name"].name()
        key = Key(*map(spelling, (kind, namespace, name)))
        if objects.get(key, record).value != record.value:
            heading = "these are defined again, and only the last definition counts"
            notes.warnings.add(heading, f"{kind} {name}")
        objects[key] = record
    notes.dropped.add("objects of other kinds", *(f"{n} {kind}" for kind, n in others.items()))
    return objects


def _envelope(node: Node) -> str | None:
    if not node.is_mapping or "traceId" in node.value:  # Spares a million spans the search.
        return None
    if node.has("kind"):
        return "items" if node.has("items") else None
    return next(filter(node.has, ("data", "items", "result", "trace")), None)


def _syntax(start: str, path: Path, chosen_format: str | None) -> str:
    """The suffix counts only if the content gives no sign, so that the right parser complains."""
    if chosen_format in ("dot", "csv"):
        return chosen_format
    by_suffix = _SUFFIXES.get(path.suffix.lower(), "csv")
    syntax = next((name for name, sign in _SIGNS.items() if sign.search(start)), by_suffix)
    if chosen_format and syntax in ("dot", "csv"):
        return "json" if chosen_format in TRACES else "yaml"
    return syntax


def _without_bulk(members: dict[str, Any]) -> dict[str, Any]:
    """Dropped while parsing, these never fill the memory."""
    if "traceId" in members or "spanID" in members:
        for field in _BULK_OF_A_SPAN:
            members.pop(field, None)
    return members


def _format_of(documents: list[Node], place: str) -> str:
    for document in documents:
        if document.has("scenarios") or document.has("scenario_id"):
            raise InputError(f"{place}: this is a scenario file already; pass it to --tier")
        if document.has("services") or document.has("include"):
            return "compose"
        if found := next(filter(None, map(_format_of_record, records(document))), None):
            return found
    if not any(map(records, documents)):
        raise InputError(f"{place}: it lists nothing")
    raise InputError(
        f"{place}: cannot tell its format, since it has none of the fields services, kind, "
        f"resourceSpans, spans, traceId and parent; the formats are {', '.join(FORMATS)}"
    )


def _format_of_record(record: Node) -> str | None:
    if not record.is_mapping:
        return None
    if record.has("resourceSpans") or record.has("batches"):
        return "otlp"
    if record.has("spans"):
        return "jaeger"
    if record.has("traceId") or record.has("localEndpoint"):
        return "zipkin"
    if record.has("parent") or record.has("child"):
        return "jaeger-dependencies"
    if record.has("kind") and (record.has("apiVersion") or record.has("metadata")):
        version = record["apiVersion"].text().lower()
        is_entity = "backstage.io" in version or record["kind"].text().lower() == "component"
        return "backstage" if is_entity and "kustomize" not in version else "kubernetes"
    is_override = any(map(record.has, ("configs", "networks", "secrets", "volumes")))
    return "compose" if is_override or is_first_compose_format(record) else None


def is_first_compose_format(document: Node) -> bool:
    """Its services are at the top."""
    return not (document.has("services") or document.has("include")) and any(
        service.has("image") or service.has("build")
        for name, service in document.items()
        if not name.startswith("x-")
    )
