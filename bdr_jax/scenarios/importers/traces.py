"""The calls between services in Jaeger's, OpenTelemetry's and Zipkin's JSON."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bdr_jax.errors import InputError
from bdr_jax.scenarios.importers.formats import Source, records
from bdr_jax.scenarios.importers.graph import Graph, Notes, counted, with_one_spelling
from bdr_jax.scenarios.importers.nodes import Node


class Span(NamedTuple):
    key: str  # The trace's id and its own, since a span's id is unique only within its trace.
    parent: str  # The parent's key, or empty.
    service: str  # Empty if it has none.
    is_shared: bool = False  # Whether it is the server's half of a span that the client began.


def read_traces(sources: list[Source], notes: Notes) -> Graph:
    """The files are read as one, since a span's parent may have been written to another."""
    graph = Graph()
    spans: list[Span] = []
    for source in sources:
        found = (record for document in source.documents for record in records(document))
        if source.format == "jaeger-dependencies":
            for link in found:
                calls = link["callCount"].value
                times = calls if type(calls) is int and calls > 0 else 1
                graph.add(link["parent"].name(), link["child"].name(), times)
        else:
            before = len(spans)
            spans += (span for record in found for span in _READERS[source.format](record))
            notes.files[source.path] += f", {counted(len(spans) - before, 'span')}"
    _add_calls(graph, spans, notes)
    return with_one_spelling(graph, notes)


def _add_calls(graph: Graph, spans: list[Span], notes: Notes) -> None:
    owners: dict[str, str] = {}
    servers: dict[str, str] = {}
    server_halves = {(span.key, span.service) for span in spans if span.is_shared}
    for span in spans:
        if span.service:
            (servers if span.is_shared else owners)[span.key] = span.service

    def caller(span: Span) -> str | None:
        if span.is_shared and span.key in owners:
            return owners[span.key]
        owner = owners.get(span.parent)
        if owner == span.service or (span.parent, span.service) in server_halves:
            return span.service
        return servers.get(span.parent, owner)  # The children of a shared span are the server's.

    calls = Counter((caller(span), span.service, bool(span.parent)) for span in spans)
    nameless = orphans = 0
    for (dependant, service, has_parent), times in calls.items():
        if service:
            graph.add(dependant or service, service, times)
        nameless += times * (not service)
        orphans += times * bool(service and has_parent and not dependant)
    if nameless:
        notes.dropped.add("spans that name no service", f"{nameless:,}")
    if orphans:
        notes.dropped.add("links to a parent span that is not in the files", f"{orphans:,}")


def _id(node: Node) -> str:
    """Ids are hexadecimal, and some exporters pad them, or write 0 for none."""
    return node.text().lower().lstrip("0")


def _span(trace: str, own: Node, parent: str, service: str, is_shared: bool = False) -> Span:
    if own.value is None:
        raise InputError(f"{own}: this field is required")
    return Span(f"{trace}/{_id(own)}", parent and f"{trace}/{parent}", service, is_shared)


def _service(name: Node) -> str:
    return name.name() if name.text() else ""


def _jaeger_spans(trace: Node) -> Iterator[Span]:
    services = {key: _service(each["serviceName"]) for key, each in trace["processes"].items()}
    for span in trace["spans"].each():
        trace_id = _id(span["traceID"]) or _id(trace["traceID"])
        parents = [
            (reference["refType"].text().upper() != "CHILD_OF", _id(reference["spanID"]))
            for reference in span["references"].each()
            if _id(reference["traceID"]) in (trace_id, "")
        ]
        # As for Jaeger, FOLLOWS_FROM names the parent only if no CHILD_OF does.
        parent = min(parents, key=lambda each: each[0])[1] if parents else _id(span["parentSpanID"])
        service = services.get(span["processID"].text()) or _service(span["process"]["serviceName"])
        yield _span(trace_id, span["spanID"], parent, service)


def _otlp_spans(export: Node) -> Iterator[Span]:
    """`batches` is Tempo's word, and `instrumentationLibrarySpans` that of OTLP before 1.0."""
    for batch in (*export["resourceSpans"].each(), *export["batches"].each()):
        service = ""
        for attribute in batch["resource"]["attributes"].each():
            if attribute["key"].text().lower() == "service.name":
                service = _service(attribute["value"]["stringValue"])
        for scope in (*batch["scopeSpans"].each(), *batch["instrumentationLibrarySpans"].each()):
            for span in scope["spans"].each():
                parent = _id(span["parentSpanId"])
                yield _span(_id(span["traceId"]), span["spanId"], parent, service)


def _zipkin_spans(span: Node) -> Iterator[Span]:
    service = _service(span["localEndpoint"]["serviceName"]).lower()  # As Zipkin stores it.
    if not service and span.has("binaryAnnotations"):
        raise InputError(f"{span}: this is Zipkin's v1 format; export it from /api/v2")
    # Not every tracer marks the server's half. One that has no other half follows its parent.
    is_shared = span["kind"].text().upper() == "SERVER" or span["shared"].text().lower() == "true"
    yield _span(_id(span["traceId"]), span["id"], _id(span["parentId"]), service, is_shared)


_READERS: dict[str, Callable[[Node], Iterator[Span]]] = {
    "jaeger": _jaeger_spans,
    "otlp": _otlp_spans,
    "zipkin": _zipkin_spans,
}
