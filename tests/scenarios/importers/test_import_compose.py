"""Docker Compose, and the host names in variables and commands."""

import pytest

import bdr_jax
from bdr_jax import InputError
from bdr_jax.scenarios.importers.hosts import hosts_in_command, hosts_in_variable
from bdr_jax.scenarios.importers.variables import interpolated
from import_samples import PASSWORD, SHOP, arrows, imported, report, sample, saved

BASE = sample("compose.yaml")


@pytest.mark.parametrize(
    ("services", "gained", "lost"),
    [
        ("{web: {depends_on: [cache]}}", {"web>cache"}, set()),
        ("{web: {depends_on: []}}", set(), set()),
        ("{web: null}", set(), set()),
        ("{web: {depends_on: !override [cache]}}", {"web>cache"}, {"web>api"}),
        ("{web: {depends_on: !reset []}}", set(), {"web>api"}),
        ("{web: {depends_on: {api: !reset null, db: {}}}}", {"web>db"}, {"web>api"}),
        ("{api: !override {image: other}}", set(), {"api>db", "api>cache"}),
        ("{worker: !reset null}", set(), {"worker>db"}),
        ("{debug: {profiles: [tools], depends_on: [DB, debug]}}", {"debug>db"}, set()),
    ],
)
def test_a_later_file_overrides_an_earlier_one(services, gained, lost, tmp_path):
    for contents in ([BASE, f"services: {services}"], [f"{BASE}---\nservices: {services}"]):
        assert arrows(imported(tmp_path, *contents).edges) == (SHOP | gained) - lost


def test_extends_follows_chains_within_and_across_files(tmp_path):
    saved(tmp_path, "common/root.yaml", "services: {root: {depends_on: [db]}}")
    common = "services: {app: {extends: {file: root.yaml, service: root}, links: [cache]}}"
    saved(tmp_path, "common/base.yaml", common)
    text = """
        services:
          api: {extends: {file: common/base.yaml, service: app}}
          admin: {extends: api, depends_on: [api]}
          lone: {extends: {service: api}, depends_on: !override [admin], links: !reset []}
          db:
          cache:
    """
    system = imported(tmp_path, text)
    assert system.components == ("admin", "api", "cache", "db", "lone")
    inherited = {"api>db", "api>cache", "admin>db", "admin>cache"}
    assert arrows(system.edges) == inherited | {"admin>api", "lone>admin"}
    assert len(system.read) == 3


def test_an_included_project_has_its_own_folder_and_variables(tmp_path):
    saved(tmp_path, ".env", "STORE=db")
    saved(tmp_path, "shop/.env", "STORE=cache\nNEXT=api")
    saved(tmp_path, "shop/data.yaml", "services: {db: {}, cache: {}}")
    saved(tmp_path, "shop/a.yaml", "include: [data.yaml]\nservices: {api: {depends_on: [$STORE]}}")
    saved(tmp_path, "shop/b.yaml", "services: {web: {depends_on: ['${NEXT}']}}")
    text = f"""
        include:
          - path: [shop/a.yaml, shop/b.yaml]
          - shop/data.yaml
          - https://{PASSWORD}@git.invalid/shop.git
    """
    system = imported(tmp_path, text)
    assert arrows(system.edges) == {"api>db", "web>api"}
    assert "never fetched" in system.dropped[0]
    assert PASSWORD not in report(system)


def test_services_may_stand_at_the_top_as_in_the_first_format(tmp_path):
    text = "a:\n  image: x\n  links: [b]\nb: {build: .}\nc: {image: x}\n1.10: {image: x}"
    system = imported(tmp_path, text)
    assert (system.components, system.edges) == (("1.10", "a", "b", "c"), (("a", "b"),))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["services: {a: {extends: b}, b: {extends: a}}"], "extends runs in a loop"),
        (["include: [1.yaml]", "include: [0.yaml]"], "include runs in a loop"),
        ([f"include: [{n + 1}.yaml]" for n in range(40)], "nested over 32 deep"),
        (["include: [gone.yaml]"], r"include\[0\]: the file .*gone.yaml does not exist"),
        (["services: {a: {extends: b}}"], "no service to extend by the name 'b'"),
        (["services: [a, b]"], "services: expected a mapping, got a list"),
        (["services: {a: {links: [[b]]}}"], r"services.a.links\[0\]: expected text, got a list"),
    ],
)
def test_a_broken_project_gets_its_cause(files, message, tmp_path):
    paths = [saved(tmp_path, f"{number}.yaml", text) for number, text in enumerate(files)]
    with pytest.raises(InputError, match=message):
        bdr_jax.import_system(paths[0])


def test_edges_are_inferred_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setenv("QUEUE", "db")
    saved(tmp_path, ".env", f"HOST=primary\nURL=postgres://api:{PASSWORD}@${{HOST}}/shop")
    saved(tmp_path, "api.env", "SEARCH=http://search.internal:9200\nCACHE_HOST=web")
    text = """
        services:
          web: {command: [serve, --api-url, "http://shop_api:80"], links: ["cache:redis"]}
          api:
            container_name: shop_api
            env_file: [api.env, {path: absent.env, required: false}]
            environment: [URL, CACHE_HOST=cache, "BROKER=${QUEUE:-queue}:5672"]
          db: {hostname: primary, environment: {POSTGRES_USER: api, POSTGRES_DB: web}}
          search: {networks: {back: {aliases: [search.internal]}}}
          proxy: {network_mode: "service:web", volumes_from: ["api:ro"]}
          cache:
          queue: {environment: {HOOK: "https://pay.invalid/"}}
    """
    assert arrows(imported(tmp_path, text).edges) == {"web>cache"}
    system = imported(tmp_path, text, infer_edges=True)
    of_api = {"api>db", "api>cache", "api>queue", "api>search"}
    assert arrows(system.edges) == of_api | {"web>cache", "web>api", "proxy>web", "proxy>api"}
    assert "api -> db, from URL" in system.inferred
    assert "HOOK of queue" in report(system)
    assert not [word for word in (PASSWORD, "primary", "pay.invalid") if word in report(system)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$A-${A}.$$A", "a-a.$A"),
        ("${EMPTY:-x}|${EMPTY-x}|${UNSET-x}", "x||x"),
        ("${EMPTY:+x}|${EMPTY+x}|${UNSET+x}", "|x|"),
        ("${UNSET:-${ALSO:-$A}}:80", "a:80"),
        ("${A:-{b}}c", "ac"),
        ("${UNSET:?set it}${A?set it}", "a"),
        ("5$ }", "5$ }"),
    ],
)
def test_variables_expand_as_in_compose(text, expected):
    assert interpolated(text, {"A": "a", "EMPTY": ""}, "here") == expected


def test_an_env_file_keeps_single_quotes_literal_and_reports_a_broken_line(tmp_path):
    saved(tmp_path, ".env", "export A=db\n\nnot a setting\nB='$A'\nC=\"$A\"")
    override = "services: {web: {depends_on: [$B]}, cache: {depends_on: [$C]}}"
    system = imported(tmp_path, BASE, override, {"volumes": {"data": None}})
    assert arrows(system.edges) == SHOP | {"cache>db"}
    assert "line 3 of" in system.dropped[0]


def test_variables_cannot_explode(tmp_path):
    saved(tmp_path, ".env", "A0=xx\n" + "".join(f"A{n + 1}=$A{n}$A{n}\n" for n in range(60)))
    with pytest.raises(InputError, match="variables expand to over"):
        imported(tmp_path, BASE)
    with pytest.raises(InputError, match="nested over"):
        interpolated("${A:-" * 5000, {}, "here")


@pytest.mark.parametrize(
    ("variable", "value", "hosts"),
    [
        ("URL", "jdbc:postgresql://DB:5432/shop?user=web", ["db"]),
        ("URL", "amqp://user:p@ss/word@queue", ["queue"]),
        ("URL", "mongodb://user:pass@one:27017,two:27017/shop", ["one", "two"]),
        ("DSN", "user:pass@tcp(db:3306)/shop", ["db"]),
        ("CONNECTION", "Server=db;Database=shop;User=web", ["db"]),
        ("JAVA_OPTS", "-Xmx1g -Ddb.host=db -jar web", ["db"]),
        ("TARGET", "dns:///cart:7070", ["cart"]),
        ("BACKENDS", "one, two", ["one", "two"]),
        ("DB_HOSTNAME", "db", ["db"]),
        ("GREETING", "welcome to the web shop", []),
        ("DATA", "db/files", []),
        ("OTEL_SERVICE_NAME", "web", []),
        ("DB_PASSWORD", "db", []),
        ("CORS_ORIGINS", "http://web", []),
    ],
)
def test_a_variable_s_hosts_are_found(variable, value, hosts):
    assert [host.name for host in hosts_in_variable(variable, value)] == hosts


@pytest.mark.parametrize(
    ("command", "hosts"),
    [
        ("wait-for db:5432 -- worker start", ["db"]),
        ("until nc -z db 5432; do sleep 1; done", ["db"]),
        ("worker --redis-host=cache --name=web -h db", ["cache", "db"]),
        ("minio server data", []),
    ],
)
def test_a_command_s_hosts_are_found(command, hosts):
    assert [host.name for host in hosts_in_command(command)] == hosts
