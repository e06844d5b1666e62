"""The oldest dependencies that pyproject.toml allows can be installed together, and do the main job."""

import io
import json
import subprocess
import tomllib
from datetime import datetime

import pyarrow.parquet as pq
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.extras import outcomes
from tests.services import Cli
from tests.services.forked import ForkServer
from tests.services.installations import OLDEST_PYTHON, minimum_python, uv
from tests.services.jobs import Job, jsonl
from tests.services.programs import ROOT
from tests.services.topics import Topics
from tests.writers import WRITERS

pytestmark = pytest.mark.long

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LABELLED = [
    {"id": at, "text": text, "label": label}
    for at, (label, text) in enumerate([("spam", "win the prizes"), ("ham", "meeting notes 会议")] * 60)
]
PYTHON = """
from stream_nb import Classifier

with Classifier() as nb:
    nb.learn_many(["win a prize", "meeting notes"], ["spam", "ham"])
    print(nb.explain("prize").label, nb.tag_many(["notes"])[0].label)
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return minimum_python(tmp_path_factory.mktemp("minimums") / "env")


@pytest.fixture(scope="module")
def fork_server(python):
    return ForkServer(python)


@pytest.fixture
def cli(tmp_path, python, fork_server):
    with Cli(tmp_path, python, fork_server.launch) as runner:
        yield runner


def test_each_dependency_is_installed_at_its_declared_minimum(python, tmp_path):
    listed = json.loads(uv("pip", "list", "--format", "json", "--python", python[0], cwd=tmp_path))
    installed = {package["name"]: Version(package["version"]) for package in listed}
    declared = {}
    for requirement in map(Requirement, PROJECT["dependencies"]):
        (minimum,) = (bound.version for bound in requirement.specifier if bound.operator in (">=", "=="))
        declared[canonicalize_name(requirement.name)] = Version(minimum)
    assert {name: installed[name] for name in declared} == declared
    assert PROJECT["requires-python"] == f">={OLDEST_PYTHON}"


def test_files_are_learned_tagged_and_evaluated(cli, tmp_path):
    rows = [f"{r['id']},<p>{r['text']}</p>,{r['label']},4 Dec 2026,1.5\n" for r in LABELLED]
    (tmp_path / "a.csv").write_text("id,text,label,ts,amount\n" + "".join(rows), "utf-8")
    features = "--html", "--stem", "english", "--stop-words", "en", "--ngrams", 2, "--numeric-field", "amount"
    assert json.loads(cli.run("learn", "a.csv", *features, "--json").stdout)["learned"] == len(LABELLED)
    assert "ham" in cli.run("tag", "--text", "会议", "--explain", "--output-format", "table").stdout
    assert cli.run("tag", "a.csv", "--output-format", "csv").stdout.count("\n") == len(LABELLED) + 1
    (tmp_path / "b.csv").write_text("text,label,amount\nwin prizes now,spam,1.5\nnew notes,ham,1.5\n")
    assert json.loads(cli.run("evaluate", "b.csv", "--report", "r.html", "--json").stdout)["accuracy"] == 1
    cli.run("export", "a.snapshot")
    cli.run("import", "a.snapshot", "--model", "copy")
    cli.run("verify", "--model", "copy")
    assert "drift" in cli.run("demo").stdout.lower()


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_binary_files_are_learned_and_parquet_is_written(cli, tmp_path, kind):
    records = [record | {"ts": datetime(2026, 12, 4), "amount": 1.5} for record in LABELLED]
    (tmp_path / "a").write_bytes(WRITERS[kind](records))
    assert json.loads(cli.run("learn", "a", "--json").stdout)["learned"] == len(LABELLED)
    tag = cli.command("tag", "a", "--explain", "--keep-input", "--output-format", "parquet")
    output = subprocess.run(tag, cwd=tmp_path, capture_output=True, check=True).stdout
    assert pq.read_table(io.BytesIO(output))["label"].to_pylist() == [one["label"] for one in LABELLED]


def test_python_learns_and_tags(cli):
    assert cli.run_python(PYTHON) == "spam ham\n"


def test_python_tags_an_arrow_frame(python, tmp_path):
    assert outcomes(python, ["arrow"], tmp_path) == {"arrow": "spam"}


def test_the_estimators_work_with_the_oldest_scikit_learn_and_river(tmp_path):
    """In an installation of its own, since these two need more than the oldest SciPy."""
    extras = ["river", "sklearn"]
    python = minimum_python(tmp_path / "env", extras)
    listed = json.loads(uv("pip", "list", "--format", "json", "--python", python[0], cwd=tmp_path))
    installed = {package["name"]: Version(package["version"]) for package in listed}
    for extra in extras:
        (requirement,) = map(Requirement, PROJECT["optional-dependencies"][extra])
        assert [installed[requirement.name]] == [Version(bound.version) for bound in requirement.specifier]
    assert outcomes(python, extras, tmp_path) == dict.fromkeys(extras, "spam")


def test_the_server_learns_tags_and_exports_metrics(cli):
    server = Job(cli, "serve")
    assert server.request("/v1/models/m/learn", LABELLED).json()["learned"] == len(LABELLED)
    assert server.request("/v1/models/m/tag?highlight=true", {"text": "prizes"}).json()["label"] == "spam"
    assert server.request("/v1/models/m/tag", {"text": 5}).status_code == 422
    for path in ("/", "/docs", "/openapi.json", "/v1/models/m?top=3", "/v1/models/m/drift"):
        server.request(path).raise_for_status()
    assert server.total("predictions_total") == 1


def test_the_workers_learn_and_tag_on_kafka_and_redis(cli, brokers, redis_url, model_name):
    with Topics(brokers) as topics:
        topic = topics.create()
        source = "--brokers", brokers, "--topic", topic
        for at, codec in enumerate(("gzip", "snappy", "lz4", "zstd")):
            option = f"compression_type={codec}"
            cli.run("publish", "-", *source, "--kafka-option", option, input=jsonl(LABELLED[at::4]))
        options = *source, "--store", redis_url, "--model", model_name
        for role, more in (("learn", ()), ("tag", ("--output-topic", f"{topic}.out", "--exactly-once"))):
            worker = Job(cli, f"worker {role}", *options, *more)
            worker.process.wait_for(
                lambda job=worker: job.total("records_total") == len(LABELLED), "the records"
            )
            assert worker.process.stop() == 0
        tagged = sorted(
            (prediction["id"], prediction["label"]) for prediction in topics.values(f"{topic}.out")
        )
    assert tagged == [(record["id"], record["label"]) for record in LABELLED]
