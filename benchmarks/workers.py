"""The Kafka workers on ag_news, with Redis behind them, on loopback.

Throughput: one worker drains a topic of four partitions, in turns with a bare kafka-python
loop that has the same fetch and garbage collector settings. The clock runs from the
assignment of partitions to the last commit.

Freshness: feedback flows at 1,000 messages/s, and some of it carries a word never seen before.
The clock runs from its `send` to the first prediction that knows the word.
"""

import itertools
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer

from benchmarks.measure import ROUNDS, table
from stream_nb import Classifier
from stream_nb.kafka.worker import collect_garbage_rarely
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from tests import datasets
from tests.services import Cli, Process, kafka_service, redis_service
from tests.services.topics import Topics, send

PARTITIONS = 4
RATE = 1_000
PROBE_EVERY = 20  # of the feedback messages
BURST = 10  # sending one at a time would take most of a core
ASK_SECONDS = 0.01
STARTED, FINISHED = "Reading partitions", "Finished"


class _Announce(ConsumerRebalanceListener):
    def on_partitions_revoked(self, revoked: object) -> None:
        pass

    def on_partitions_assigned(self, assigned: object) -> None:
        print(STARTED, flush=True)


def bare_loop(brokers: str, topic: str, group: str, count: int, output: str | None) -> None:
    """Only reads; or with an `output` also writes each message there, and commits once that is confirmed."""
    shared = {"bootstrap_servers": brokers, "metrics_enabled": False}
    producer = output and KafkaProducer(**shared, batch_size=2**18)
    consumer = KafkaConsumer(
        **shared,
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
        max_poll_records=10_000,
        fetch_max_bytes=16 * 2**20,
        max_partition_fetch_bytes=4 * 2**20,
    )
    collect_garbage_rarely()
    consumer.subscribe([topic], listener=_Announce())
    while count > 0:
        for messages in consumer.poll(1000).values():
            count -= len(messages)
            for message in messages if producer else ():
                producer.send(output, message.value, message.key)
        if producer:
            producer.flush()
            consumer.commit()
    print(FINISHED, flush=True)


def until(process: Process, condition: Callable[[], object]) -> float:
    """The moment at which `condition` came true, to about 10 ms."""
    deadline = time.perf_counter() + 900
    while True:
        running = process.running
        if condition():
            return time.perf_counter()
        if not running or time.perf_counter() > deadline:
            raise RuntimeError(f"A run did not finish:\n{process.output[-2000:]}")
        time.sleep(0.01)


class Bench:
    def __init__(self, cli: Cli, topics: Topics, store: str) -> None:
        self.cli, self.topics, self.store = cli, topics, store
        self._names = (f"run{number}" for number in itertools.count())

    def worker(self, role: str, topic: str, model: str, *more: str) -> Process:
        where = ("--brokers", self.topics.brokers, "--topic", topic, "--store", self.store, "--model", model)
        return self.cli.start("worker", role, *where, *more)

    def bare_seconds(self, role: str, topic: str, count: int) -> float:
        output = self.topics.create(PARTITIONS) if role == "tag" else None
        arguments = self.topics.brokers, topic, next(self._names), count, output
        code = f"from benchmarks.workers import bare_loop; bare_loop{arguments!r}"
        with Process([sys.executable, "-c", code], cwd=Path(__file__).parents[1]) as loop:
            return _seconds(loop, lambda: FINISHED in loop.output)

    def learner_seconds(self, topic: str, count: int) -> float:
        model = next(self._names)
        with self.worker("learn", topic, model) as worker, open_store(self.store, model) as store:
            seconds = _seconds(worker, lambda: read_model(store).documents.sum() == count)
            worker.kill()
            store.drop()
        return seconds

    def tagger_seconds(self, topic: str, count: int) -> float:
        group, output = next(self._names), self.topics.create(PARTITIONS)
        with self.worker("tag", topic, "trained", "--group", group, "--output-topic", output) as worker:
            return _seconds(worker, lambda: sum(self.topics.group_offsets(group).values()) == count)

    def delays(self, train: Sequence[dict], seconds: float, through_tagger: bool) -> list[float]:
        """Seconds from each probe's `send` to a changed prediction, on a freshly trained model."""
        model, feedback = next(self._names), self.topics.create(PARTITIONS)
        self.train(model)
        with self.worker("learn", feedback, model) as learner:
            until(learner, lambda: STARTED in learner.output)
            probes = Probes(int(seconds * RATE) // PROBE_EVERY)
            watch = self._watch_tagger if through_tagger else self._watch_classifier
            with ThreadPoolExecutor(1) as pool, self.topics.producer() as producer:
                watching = pool.submit(watch, model, probes)
                probes.watched.wait(60)
                probes.feed(producer, feedback, train)
                watching.result()
        return probes.delays

    def train(self, model: str) -> None:
        file = datasets.path("ag_news.train.jsonl.gz")
        self.cli.run("learn", file, "--store", self.store, "--model", model)

    def _watch_classifier(self, model: str, probes: "Probes") -> None:
        with Classifier(self.store, model=model, max_staleness=0) as classifier:
            while probes.are_open():
                for prediction in classifier.tag_many(probes.questions()):
                    probes.answer(prediction.id, prediction.status)
                time.sleep(ASK_SECONDS)

    def _watch_tagger(self, model: str, probes: "Probes") -> None:
        questions, answers = self.topics.create(), self.topics.create()
        with (
            self.worker("tag", questions, model, "--output-topic", answers) as tagger,
            self.topics.producer() as producer,
            KafkaConsumer(bootstrap_servers=self.topics.brokers, auto_offset_reset="earliest") as consumer,
        ):
            consumer.assign(list(self.topics.ends(answers)))
            send(producer, questions, {"text": "warm up"})
            until(tagger, lambda: consumer.poll(100))
            due = 0.0
            while probes.are_open():
                if time.perf_counter() >= due:
                    due = time.perf_counter() + ASK_SECONDS
                    for question in probes.questions():
                        send(producer, questions, question)
                for message in itertools.chain(*consumer.poll(ASK_SECONDS * 1000).values()):
                    prediction = msgspec.json.decode(message.value)
                    probes.answer(prediction["id"], prediction["status"])


class Probes:
    """Words that one feedback message each brings. Until that is learned, the word gives `no_evidence`."""

    def __init__(self, count: int) -> None:
        self.delays: list[float] = []
        self.watched = threading.Event()
        self._count = count
        self._sent: dict[str, float] = {}

    def feed(self, producer: KafkaProducer, topic: str, train: Sequence[dict]) -> None:
        producer.partitions_for(topic)
        began = time.perf_counter()
        for number in range(self._count * PROBE_EVERY):
            record = train[number % len(train)] | {"id": f"live-{number}"}
            if number % BURST == 0:
                time.sleep(max(0.0, began + number / RATE - time.perf_counter()))
            if number % PROBE_EVERY == 0:
                record["text"] += f" probe{number}"
                self._sent[f"probe{number}"] = time.perf_counter()
            send(producer, topic, record)

    def are_open(self) -> bool:
        self.watched.set()
        if time.perf_counter() - min(dict(self._sent).values(), default=float("inf")) > 30:
            raise RuntimeError("Some feedback changed no prediction in 30 seconds.")
        return len(self.delays) < self._count

    def questions(self) -> list[dict]:
        """About the oldest few, so that asking does not itself become the load when learning stalls."""
        return [{"id": word, "text": word} for word in list(self._sent)[:25]]

    def answer(self, word: str, status: str) -> None:
        if status != "no_evidence" and word in self._sent:
            self.delays.append(time.perf_counter() - self._sent.pop(word))


def _seconds(process: Process, finished: Callable[[], object]) -> float:
    began = until(process, lambda: STARTED in process.output)
    return until(process, finished) - began


def stream(role: str, count: int) -> Iterator[dict]:
    """The set is repeated under new ids, so the ledger takes every message for a new record."""
    part, fields = ("train", ("text", "label")) if role == "learn" else ("test", ("text",))
    for number, record in zip(range(count), itertools.cycle(datasets.load("ag_news", part))):
        yield {"id": f"m{number}", **{field: record[field] for field in fields}}


def throughput(bench: Bench, role: str, messages: int = 100_000) -> list[str]:
    topic = bench.topics.create(PARTITIONS)
    bench.topics.send(topic, stream(role, messages))
    ours = bench.learner_seconds if role == "learn" else bench.tagger_seconds
    runs = [(ours(topic, messages), bench.bare_seconds(role, topic, messages)) for _ in range(ROUNDS)]
    worker, bare = (messages / statistics.median(times) for times in zip(*runs, strict=True))
    return [f"`{role}`", f"{worker:,.0f}", f"{bare:,.0f}", f"{worker / bare:.0%}"]


def freshness(bench: Bench, seconds: float = 10.0) -> Iterator[list[str]]:
    train = datasets.load("ag_news", "train")
    for name, through_tagger in (("By a `Classifier`", False), ("On a tagger's output topic", True)):
        delays = bench.delays(train, seconds, through_tagger)
        yield [name, *(f"{1000 * delay:.0f}" for delay in np.percentile(delays, [50, 99]))]


def main() -> None:
    with redis_service() as store, kafka_service() as brokers, Topics(brokers) as topics, Cli() as cli:
        (bench := Bench(cli, topics, store)).train("trained")
        rows = (throughput(bench, role) for role in ("learn", "tag"))
        table("Draining 100,000 `ag_news` messages", ["Messages/s", "Worker", "Bare loop", "Ratio"], rows)
        title = f"From publishing feedback to a changed prediction, at {RATE:,} labels a second"
        table(title, ["Seen", "p50 ms", "p99 ms"], freshness(bench))
