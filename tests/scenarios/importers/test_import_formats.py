"""What is particular to Kubernetes, Backstage, traces, DOT and CSV."""

import base64
import json

import pytest

from bdr_jax import InputError
from import_samples import SHOP, arrows, calls, imported, report, sample

SPARE = calls("x>y", "y>z", "z>w")  # Enough components to play.


def kube(kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def workload(name, namespace=None, labels=None, init=None, **container):
    pod = {"containers": [container], "initContainers": init}
    template = {"metadata": {"labels": labels or {"app": name}}, "spec": pod}
    return kube("Deployment", name, namespace, spec={"template": template})


def service(name, namespace=None, **selector):
    return kube("Service", name, namespace, spec={"selector": selector or {"app": name}})


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def listing(*items):
    return {"apiVersion": "v1", "kind": "List", "items": items}


@pytest.mark.parametrize(
    ("host", "targets"),
    [
        ("db", {"db.shop"}),
        ("db.bank:5432", {"db.bank"}),
        ("db.bank.svc.cluster.local.", {"db.bank"}),
        ("db-0.db.bank.svc", {"db.bank"}),
        ("db-0.db", {"db.shop"}),
        ("reviews", {"reviews-v1", "reviews-v2"}),
        ("newest", {"reviews-v2"}),
        ("reviews.bank", set()),
        ("db.example.invalid", set()),
        ("reviews-v1", set()),
    ],
)
def test_a_host_is_a_service_as_the_cluster_resolves_it(host, targets, tmp_path):
    objects = listing(
        workload("web", "shop", env=variables(PEER=host)),
        *(make("db", space) for make in (workload, service) for space in ("shop", "bank")),
        *(workload(f"reviews-{v}", "shop", {"app": "reviews", "v": v}) for v in ("v1", "v2")),
        service("reviews", "shop"),
        service("newest", "shop", app="reviews", v="v2"),
    )
    assert arrows(imported(tmp_path, objects).edges) == {f"web>{name}" for name in targets}


def test_variables_come_from_config_maps_secrets_and_init_containers(tmp_path):
    env = [
        {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "keys", "key": "used"}}},
        {"name": "C", "valueFrom": {"secretKeyRef": {"name": "login", "key": "url"}}},
        *variables(PART_NAME="d", D="http://$(PART_NAME).anywhere.svc:80"),
    ]
    sources = [{"configMapRef": {"name": "all"}}, {"secretRef": {"name": "absent"}}]
    init = [{"env": variables(E="e:1"), "command": ["sh", "-c", "nc -z f 80"]}]
    web = workload("web", init=init, env=env, envFrom=sources)
    others = listing(
        *(make(name) for make in (workload, service) for name in "abcdefg"),
        kube("ConfigMap", "all", data={"A": "a:80"}),
        kube("ConfigMap", "keys", data={"used": "b", "unused": "g:80"}),
        kube("Secret", "login", data={"url": base64.b64encode(b"db://u:p@c").decode(), "k": "?a"}),
        kube("DaemonSet", "logs"),
    )
    system = imported(tmp_path, web, others)
    assert arrows(system.edges) == {f"web>{name}" for name in "abcde"}
    assert [line.split(": ")[1] for line in system.dropped] == ["1 DaemonSet", "absent"]
    inferred = imported(tmp_path, web, others, infer_edges=True).inferred
    assert inferred == ("web -> f, from the command",)


def test_traces_know_workloads_by_their_services(tmp_path):
    objects = listing(
        workload("page-v1", "shop", {"app": "page"}, env=variables(URL="http://newest")),
        *(workload(f"reviews-{v}", "shop", {"app": "reviews", "v": v}) for v in ("v1", "v2")),
        workload("stars", "shop"),
        service("newest", "shop", v="v2"),
        service("ratings", "shop", app="stars"),
    )
    system = imported(tmp_path, objects, calls("page.shop>reviews.shop", "reviews.shop>Ratings"))
    assert arrows(system.undocumented_edges) == {"reviews-v1>stars", "reviews-v2>stars"}


def entity(kind, name, namespace=None, **spec):
    return kube(kind, name, namespace, spec=spec) | {"apiVersion": "backstage.io/v1alpha1"}


def test_backstage_references_take_every_form(tmp_path):
    needs = ["Component:API", "resource:data/api", {"kind": "Resource", "name": "db"}, "system:x"]
    catalog = [
        entity("Component", "web", dependsOn=needs, consumesApis=["pay"]),
        entity("Component", "api", dependsOn=["db"]),
        entity("Component", "bank", providesApis=["api:default/pay"]),
        entity("Resource", "api", "data"),
        entity("Resource", "db", dependencyOf=["component:bank"]),
        entity("API", "pay"),
    ]
    system = imported(tmp_path, {"items": catalog})
    api, store = "component:default/api", "resource:data/api"
    assert arrows(system.edges) == {f"web>{api}", f"web>{store}", "web>db", f"{api}>db"}
    assert "web -> system:x" in report(system)
    more = set(imported(tmp_path, catalog, infer_edges=True).edges) - set(system.edges)
    assert arrows(more) == {"web>bank", "bank>db"}


def span(own, parent, name, trace="1", **fields):
    endpoint = {"serviceName": name}
    return {"traceId": trace, "id": own, "parentId": parent, "localEndpoint": endpoint, **fields}


@pytest.mark.parametrize("mark", [{"shared": True}, {"kind": "SERVER"}])
@pytest.mark.parametrize("order", [1, -1])
def test_a_shared_span_is_called_by_its_other_half(mark, order, tmp_path):
    spans = [
        span("a", None, "web"),
        span("b", "a", "proxy"),
        span("b", "a", "api", **mark),
        span("c", "b", "db"),
        span("d", "b", "proxy"),
        span("e", "a", "cache", **mark),
    ]
    system = imported(tmp_path, spans[::order])
    assert arrows(system.edges) == {"web>proxy", "proxy>api", "api>db", "web>cache"}


def test_a_parent_is_sought_in_its_trace_and_in_every_file(tmp_path):
    first = [span("0A", None, "web"), span("b", "a", "lost", trace="2"), span("f", "a", "")]
    system = imported(tmp_path, first, [span("b", "a", "api"), span("c", "b", "WEB")], SPARE)
    assert arrows(system.edges) == {"web>api", "api>web", "x>y", "y>z", "z>w"}
    assert [line.split(": ")[1] for line in system.dropped] == ["1", "1"]
    assert "lost" in system.components


def test_jaeger_prefers_child_of_to_follows_from(tmp_path):
    def jaeger_span(name, **references):
        links = [{"refType": kind, "spanID": own} for kind, own in references.items()]
        return {"spanID": name, "process": {"serviceName": name}, "references": links}

    spans = [
        jaeger_span("a"),
        jaeger_span("b", FOLLOWS_FROM="a"),
        jaeger_span("c", FOLLOWS_FROM="a", CHILD_OF="b"),
        jaeger_span("d"),
    ]
    assert arrows(imported(tmp_path, {"traceID": "1", "spans": spans}).edges) == {"a>b", "b>c"}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda batches: {"resource_spans": batches},
        lambda batches: {"batches": batches},
        lambda batches: {"result": {"resourceSpans": batches}},
    ],
)
def test_otlp_is_read_as_its_stores_give_it(wrap, tmp_path):
    batches = [json.loads(line)["resourceSpans"][0] for line in sample("otlp.jsonl").splitlines()]
    assert arrows(imported(tmp_path, wrap(batches)).edges) == SHOP


@pytest.mark.parametrize(
    ("body", "edges"),
    [
        ("a -> {b, c} -> d", {"a>b", "a>c", "b>d", "c>d"}),
        ("a, b -> subgraph s {c -> d}", {"a>c", "a>d", "b>c", "b>d", "c>d"}),
        ('a:out:e -> "b":in; "c:1" -> "d" + "b"', {"a>b", "c:1>db"}),
        ('a -> a; a -> b [x="c -> d"; y=<<b>}</b>>] /* b -> c */ c d # c -> d\n', {"a>b"}),
        (
            'NODE [a=b] rankdir=LR nodes->"node"; my-api->"a \\"b\\""',
            {"nodes>node", 'my-api>a "b"'},
        ),
    ],
)
def test_dot_is_read_by_its_grammar(body, edges, tmp_path):
    assert arrows(imported(tmp_path, f"/* A */ strict DiGraph {{{body}}}").edges) == edges


EDGES = "web,api\napi,db\napi,cache\nworker,db\n"
MATRIX = "web,0,1,0,0,0\napi,0,0,2.5,x,\ndb,0,0,1,0,0\ncache,0,0.00,0,no,0\nworker,0,0,1e-3,0,0\n"
NAMES = "web,api,db,cache,worker\n"


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        "Calls, by service\n\n,,\nCaller Service , Callee Service\n"
        + EDGES
        + "Total,\nAs of May\n",
        "sep=;\nFROM;TO\n" + EDGES.replace(",", ";").replace("api;db", "API.;db"),
        "n\ttarget\tsource\n1,5\tapi\tweb\n1\tdb\tapi\n1\tcache\tapi\n1\tdb\tworker\n",
        '# service,depends on\nweb,api\napi,"db, cache"\nworker,db\ndb,\ncache,none\n',
        "," + NAMES + MATRIX,
        NAMES + MATRIX,
        "Shop\nservice," + NAMES.upper() + MATRIX + "Total,0,1,3,1,0\nAs of May\n",
        NAMES + "".join(line.partition(",")[2] + "\n" for line in MATRIX.splitlines()),
        ("," + NAMES + MATRIX).replace(",", ";").replace(".", ","),
        ",db,api,cache,owner\nweb,0,1,0,ann\napi,1,0,1,bo\ndb,0,0,0,\ncache,0,0,0,\nworker,1,0,0,",
    ],
)
def test_a_table_may_be_laid_out_in_many_ways(text, tmp_path):
    system = imported(tmp_path, text)
    assert (len(system.components), arrows(system.edges)) == (5, SHOP)


def test_two_letter_cases_that_are_equally_common_both_stay(tmp_path):
    system = imported(tmp_path, "from,to\n" + EDGES + "worker,Cache")
    assert arrows(system.edges) == SHOP | {"worker>Cache"}
    assert system.warnings[0].endswith("different components: Cache and cache")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("upstream,downstream\n" + EDGES, "needs a header such as source,target"),
        ("source,target,target\n" + EDGES, "line 1: two columns name the target"),
        ("source,target\n" + EDGES + "web,db,cache", "line 6: it has more cells"),
        ('source,target,note\nweb,db,"see\n' + EDGES, "line 2: a quote is not closed"),
        ("source,target\n" + EDGES + ",cache", "line 6: the name is missing"),
        ("," + NAMES + MATRIX.replace("2.5", "NaN"), "line 3: expected a number.* under db"),
        ("," + NAMES + MATRIX.replace("db", "bd"), "the column db has no row, and the row bd"),
        ("," + NAMES + MATRIX + "web,1,1,1,1,1", "line 7: web has a row already"),
        (",A,A,B\na,0,1,0\nb,0,0,1\nc,1,0,0", "cannot tell which row the column A stands for"),
        (",AB,C\nAb,0,1\nab,0,0\nc,1,0", "cannot tell which row the column AB stands for"),
        ("graph {a -- b}", "line 1: -- does not say which end"),
        ("digraph {\na -> ;}", "not valid DOT at line 2, column 6"),
        ("digraph {a -> b", "it ends before its last }"),
        ([{"traceId": "1", "id": "1", "binaryAnnotations": []}], "Zipkin's v1 format"),
        ([{"traceId": "1"}], r"\[0\].id: this field is required"),
    ],
)
def test_an_ambiguous_or_broken_file_gets_its_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, text)
