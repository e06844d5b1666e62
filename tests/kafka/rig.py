"""What the worker tests share: workers as processes, and a plain count to compare their work with."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, build_opener

from kafka.errors import KafkaError
from prometheus_client.parser import text_string_to_metric_families

from stream_nb import Classifier
from stream_nb.core.errors import StoreUnavailable, UnknownModel
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.store.row_format import decode_row
from stream_nb.text.keys import PARTS, WHOLES, namespace, readable
from tests.models import ALL
from tests.services import Cli, Process, free_port, wait_until
from tests.services.topics import Topics

# A member that died is replaced in seconds.
QUICK = ("--kafka-option", "session_timeout_ms=3000", "--kafka-option", "heartbeat_interval_ms=300")
TRAINING = [
    {"id": "s", "text": "win prize now", "label": "spam"},
    {"id": "h", "text": "meeting notes today", "label": "ham"},
]


def records(count: int, start: int = 0) -> list[dict]:
    """Records without ids: the ledger would hide one that was read twice."""
    return [
        {"text": f"word{n} shared shared group{n % 7}", "label": "ab"[n % 2]}
        for n in range(start, start + count)
    ]


def batch_fit(labelled: Iterable[dict], bigrams: bool = False) -> tuple[Counter, Counter, Counter]:
    """Documents by label; occurrences and documents by (label, word). Texts are words between spaces."""
    documents, occurrences, presences = Counter(), Counter(), Counter()
    for record in labelled:
        words = record["text"].split()
        words += list(map(" ".join, pairwise(words))) if bigrams else []
        cells = [(record["label"], word) for word in words]
        documents[record["label"]] += 1
        occurrences.update(cells)
        presences.update(set(cells))
    return documents, occurrences, presences


def stored_counts(url: str, name: str) -> tuple[Counter, Counter, Counter]:
    """A resting model's rows, in the form of `batch_fit`."""
    occurrences, presences = Counter(), Counter()
    with open_store(url, name) as store:
        model = read_model(store)
        labels = {class_id: [*model.labels, ALL][column] for class_id, column in model.columns.items()}
        for rows in store.scan("rows"):
            for key, row in rows.items():
                numbers = decode_row(row)[1:] if namespace(key) not in (PARTS, WHOLES) else ()
                for at in range(0, len(numbers), 3):
                    cell = labels.get(numbers[at]), readable(key)  # None: a class that came during the scan
                    occurrences[cell], presences[cell] = numbers[at + 1 : at + 3]
    documents = Counter(dict(zip(model.labels, model.documents.tolist(), strict=True)))
    documents.update({ALL: model.records} if model.settings.multi_label else {})
    return documents, occurrences, presences


def documents(url: str, name: str) -> int | None:
    """None while there is no such model, or no store."""
    try:
        with open_store(url, name) as store:
            return int(read_model(store).documents.sum())
    except (UnknownModel, StoreUnavailable):
        return None


class Watched:
    """A worker's process, with its probes and metrics."""

    def __init__(self, process: Process, port: int) -> None:
        self.process = process
        self._port = port

    def get(self, path: str) -> tuple[int, str]:
        try:
            with build_opener(ProxyHandler({})).open(
                f"http://127.0.0.1:{self._port}{path}", timeout=10
            ) as reply:
                return reply.status, reply.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()
        except (URLError, ConnectionError):
            return 0, ""

    def metric(self, name: str, **labels: str) -> float | None:
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for sample in family.samples:
                if sample.name == f"stream_nb_{name}" and labels.items() <= sample.labels.items():
                    return sample.value
        return None

    def records(self) -> float:
        """How many it has dealt with, whatever became of them."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return sum(s.value for f in families for s in f.samples if s.name == "stream_nb_records_total")

    def until_ready(self) -> None:
        self.process.wait_for(lambda: self.get("/readyz")[0] == 200, "readiness")

    def until_it_has_one_partition(self) -> None:
        self.process.wait_for(lambda: re.search(r"partitions \[\d\] ", self.process.output), "one partition")

    def until_not_ready(self, reason: str) -> None:
        def refuses() -> bool:
            status, text = self.get("/readyz")
            return status == 503 and reason in text

        self.process.wait_for(refuses, f"a failing probe that says {reason!r}")

    def until_metric(self, value: float, name: str, **labels: str) -> None:
        self.process.wait_for(lambda: self.metric(name, **labels) == value, f"{name}{labels} to be {value}")


class Rig:
    def __init__(self, cli: Cli, topics: Topics, store: str, model: str) -> None:
        self.cli = cli
        self.topics = topics
        self.brokers = topics.brokers
        self.store = store
        self.model = model

    def arguments(self, role: str, topic: str, *more: object) -> list[object]:
        """A tagger writes to TOPIC.out."""
        where = ["--brokers", self.brokers, "--topic", topic, "--store", self.store, "--model", self.model]
        output = ["--output-topic", f"{topic}.out"] if role == "tag" else []
        return ["worker", role, *where, *output, *QUICK, *more]

    def start(self, role: str, topic: str, *more: object) -> Watched:
        port = free_port()
        arguments = self.arguments(role, topic, "--metrics-listen", f"127.0.0.1:{port}", *more)
        return Watched(self.cli.start(*arguments), port)

    def drain(self, role: str, topic: str, *more: object, code: int = 0, env: dict | None = None) -> str:
        """Run a worker until it has caught up, and return its log."""
        return self.cli.run(*self.arguments(role, topic, "--until-idle", 0, *more), code=code, env=env).stderr

    def train(self, labelled: Iterable[dict] = TRAINING, **options: object) -> None:
        with Classifier(self.store, model=self.model, **options) as classifier:
            classifier.learn_many(list(labelled))

    def until_documents(self, count: int, worker: Watched) -> None:
        worker.process.wait_for(lambda: documents(self.store, self.model) == count, f"{count} documents", 180)

    def counts(self) -> tuple[Counter, Counter, Counter]:
        return stored_counts(self.store, self.model)

    def until_output(self, topic: str, count: int, worker: Watched) -> list[dict]:
        def enough() -> list[dict]:
            found = self.topics.values(f"{topic}.out")
            return found if len(found) >= count else []

        worker.until_ready()
        return worker.process.wait_for(enough, f"{count} predictions")

    def lose_offsets(self, group: str) -> None:
        """Delete a group, as soon as its last member has left or timed out."""

        def deleted() -> bool:
            self.topics.admin.delete_groups([group])
            return not self.topics.group_offsets(group)

        wait_until(deleted, f"group {group} to be deleted", ignoring=KafkaError)

    def exactly_copied(self, topic: str, group: str) -> int:
        """The sum of those offsets of a tagger that the store has an exact copy of."""
        with open_store(self.store, self.model) as store:
            (entries,) = json.loads(store.note(f"kafka-offsets/{topic}/{group}"))["topics"].values()
        return sum(entry["offset"] for entry in entries.values() if entry["exact_in"])

    def dead_letters(self, topic: str) -> list[tuple[bytes | None, dict[str, bytes]]]:
        return [(message.value, dict(message.headers)) for message in self.topics.read(f"{topic}.dlq")]


def jsonl(objects: Iterable[dict]) -> str:
    return "".join(json.dumps(obj) + "\n" for obj in objects)
