"""Everything that a program could use in a release is still there. Each list is read from that release."""

import json
from pathlib import Path

import pytest

from stream_nb import Classifier
from tests.services import wait_until
from tests.services.jobs import Job, jsonl
from tests.services.programs import ROOT
from tests.services.topics import Topics

LABELLED = [
    {"id": at, "text": f"{words} number{at}", "label": label}
    for at, (label, words) in enumerate([("spam", "win a prize"), ("ham", "meeting notes")] * 40)
]
# The release names the keywords that a call takes when it is given another.
KEYWORDS = """
import json
from stream_nb import Classifier

def keywords(call):
    try:
        call(no_such_keyword=1)
    except TypeError as error:
        return str(error).partition("Choose from: ")[2].rstrip(".").split(", ")

nb = Classifier()
calls = Classifier, nb.configure, nb.learn, nb.tag, nb.explain
print(json.dumps({call.__name__: keywords(call) for call in calls}))
"""
# Some routes are not in its OpenAPI document, so the release's own application is asked.
ROUTES = """
import json
from stream_nb.store import open_store
from stream_nb.web.app import create_app
from stream_nb.web.service import Service

with open_store(None) as store, Service(store, {}) as service:
    routes = create_app(service, None).routes
print(json.dumps([[method, route.path] for route in routes for method in getattr(route, "methods", ())]))
"""


def key_paths(value, path=""):
    """The path of every key in a JSON value."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    if isinstance(value, dict):
        return {
            found for key in value for found in (f"{path}.{key}", *key_paths(value[key], f"{path}.{key}"))
        }
    return set()


def series(*jobs):
    """Each sample's type, name and labels, with their values."""
    families = [family for job in jobs for family in job.metrics()]
    return {(f.type, sample.name, *sorted(sample.labels.items())) for f in families for sample in f.samples}


def test_the_release_is_not_the_working_tree_even_where_pythonpath_leads_there(released, cli, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    where = "import stream_nb; print(stream_nb.__file__, end='')"
    assert Path(cli.run_python(where)).resolve() == ROOT / "stream_nb/__init__.py"
    assert Path(released.run_python(where)).is_relative_to(Path(released.python[0]).parents[1])


def test_every_command_option_and_export_is_still_there(released, cli):
    source = Path(__file__).with_name("surface.py").read_text()
    old, new = (set(json.loads(version.run_python(source))) for version in (released, cli))
    assert old >= {"stream-nb worker tag --exactly-once is a switch", "Classifier.info() has top=0"}
    assert sorted(old - new) == []


def test_every_python_keyword_is_still_taken(released):
    keywords = json.loads(released.run_python(KEYWORDS))
    assert "stop_words" in keywords["Classifier"]
    for name in keywords.pop("Classifier"):
        Classifier(**{name: None}).close()
    with Classifier() as nb:
        for method, names in keywords.items():
            record = [] if method == "configure" else [LABELLED[0]]
            getattr(nb, method)(*record, **dict.fromkeys(names))


def test_every_command_still_prints_its_json_keys(release, released, cli, tmp_path):
    (tmp_path / "a.jsonl").write_text(jsonl(LABELLED))
    later = "records", "revert --id 0 --yes --json", "erase --id 1 --yes --json", "rebuild --ngrams 2 --json"
    later += "compare b.jsonl --json", "promote --json", "rollback --json", "suggest b.jsonl"
    (tmp_path / "b.jsonl").write_text(
        jsonl(
            {"id": f"new{at}", "text": f"{one['text']} notes", "label": one["label"]}
            for at, one in enumerate(LABELLED)
        )
    )
    for command in (
        "create --json",
        "learn a.jsonl --json",
        "tag a.jsonl --explain --keep-input --output-format json",
        "evaluate b.jsonl --json",
        "drift a.jsonl --reference a.jsonl --drift-window 40 --json",
        *(later if release != "1.0" else ()),
        "merge-labels spam junk --json",
        "prune --min-count 2 --json",
        "export {}.snapshot --json",
        "import {}.snapshot --replace --json",
        *(f"{name} --json" for name in ("tune", "info", "models", "verify", "reset-baseline", "drop --yes")),
    ):
        old, new = (
            version.run(*command.format(name).split(), "--store", f"sqlite:///{name}.db").stdout
            for name, version in (("old", released), ("new", cli))
        )
        old, new = (key_paths(json.JSONDecoder().raw_decode(printed)[0]) for printed in (old, new))
        assert old and sorted(old - new) == [], command


@pytest.fixture
def servers(released, cli):
    """The released server and today's, each with a store of its own, after the same traffic."""
    started = []
    for name, version in (("old", released), ("new", cli)):
        server = Job(version, "serve", "--store", f"sqlite:///{name}.db", "--drift-window", 30)
        server.request("/v1/models/m/learn", LABELLED[:40]).raise_for_status()
        server.request("/v1/models/m/learn", [*LABELLED[40:], {"text": "no label"}]).raise_for_status()
        server.request("/v1/models/m/tag", LABELLED).raise_for_status()
        started.append(server)
    return started


@pytest.mark.parametrize("release", ["1.0"])
def test_every_route_still_answers_with_its_keys_and_takes_its_parameters(released, servers):
    routes = json.loads(released.run_python(ROUTES))
    assert ["GET", "/docs"] in routes and ["POST", "/v1/models/{model}/tag"] in routes
    documents = [server.request("/openapi.json").json()["paths"] for server in servers]
    for method, path in routes:
        was, now = (paths.get(path, {}).get(method.lower(), {}) for paths in documents)
        names = {parameter["name"] for parameter in was.get("parameters", ()) if parameter["in"] == "query"}
        assert names <= {parameter["name"] for parameter in now.get("parameters", ())}, path
        body = LABELLED[0] if "requestBody" in was else None
        # Every released parameter is a number or a switch, so 1 suits them all.
        for query in ("", *(f"?{name}=1" for name in names)):
            url = path.format(model="m") + query
            old, new = (server.request(url, body, method).raise_for_status() for server in servers)
            assert new.headers["content-type"] == old.headers["content-type"], url
            if path.startswith("/v1"):
                assert sorted(key_paths(old.json()) - key_paths(new.json())) == [], url


@pytest.mark.parametrize("release", ["1.1"])
def test_every_later_route_still_answers_with_its_keys_and_takes_its_parameters(servers):
    was, now = (server.request("/openapi.json").json()["paths"] for server in servers)
    for path, methods in was.items():
        for method, operation in methods.items():
            old, new = (
                {one["name"] for one in it.get("parameters", ())} for it in (operation, now[path][method])
            )
            assert old <= new, path
    for method, route, body in (
        ("GET", "", None),
        ("GET", "/records", None),
        ("POST", "/revert", {"id": [0]}),
        ("POST", "/erase", {"id": [1]}),
        ("POST", "/rebuild", {"ngrams": 2}),
        *(("POST", f"/{name}", None) for name in ("compare", "promote", "rollback")),
    ):
        old, new = (one.request(f"/v1/models/m{route}", body, method).raise_for_status() for one in servers)
        assert sorted(key_paths(old.json()) - key_paths(new.json())) == [], route


def test_every_metric_is_still_exported_with_its_labels(release, released, cli, servers, brokers):
    with Topics(brokers) as topics:
        topic = topics.create()
        topics.send(topic, [*LABELLED, b"not JSON"])
    jobs = {"serve": servers}
    for role, more in (("learn", ()), ("tag", ("--output-topic", f"{topic}.out"))):
        where = "--brokers", brokers, "--topic", topic, "--model", "m", *more
        jobs[role] = [
            Job(
                version,
                f"worker {role}",
                *where,
                "--store",
                f"sqlite:///{name}.db",
                "--group",
                topic + name + role,
            )
            for name, version in (("old", released), ("new", cli))
        ]
        for worker in jobs[role]:
            wait_until(
                lambda worker=worker: worker.total("records_total") == len(LABELLED) + 1, "the records"
            )

    def unused():
        families = [family for old, _ in jobs.values() for family in old.metrics()]
        return {family.name for family in families} - {family.name for family in families if family.samples}

    if release == "1.0":  # some later metrics need options that these jobs do not have
        wait_until(lambda: not unused(), "a sample of every released metric")
    for name, (old, new) in jobs.items():
        expected = series(old)
        try:
            wait_until(lambda new=new, expected=expected: expected <= series(new), timeout=20)
        except TimeoutError:
            pytest.fail(f"{name} no longer exports {sorted(expected - series(new))}")
