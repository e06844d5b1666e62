"""Routed workers on ag_news, with Redis behind them, on loopback. It needs Linux, for a process's figures.

A tenant's share of the messages falls with its rank, and each has at least four. The same topic is drained
into one model and into the tenants', with default settings. The clock runs from the assignment of partitions
until the lag is gone. Idle CPU is measured once the refits and the sending of drift figures have ended.

Freshness: the largest tenant gets 200 labels a second, which keep it refitting. Quiet tenants get a label
with a word never seen before. The clock runs from its `send` to the first prediction that knows the word.
"""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.measure import ratio, table
from benchmarks.workers import PARTITIONS, STARTED, stream, until
from stream_nb import Classifier
from stream_nb.core.errors import UnknownModel
from stream_nb.store import open_store
from stream_nb.store.protocol import REGISTER
from tests.kafka.rig import Rig, Watched
from tests.services import Cli, kafka_service, redis_service
from tests.services.topics import Topics, send

ROUTE = "ws-{workspace}"
MESSAGES = 200_000
AT_REST = "Peak MB", "Idle, of a core", "Scrape, kB"
MARKS = str.maketrans("0123456789", ".,;:()[]-?")


def distinct(record: dict) -> dict:
    """The set is repeated, and a router tokenizes equal texts only once. These marks add no token."""
    return record | {"text": f"{record['text']} {record['id'][1:].translate(MARKS)}"}


def cpu_seconds(worker: Watched) -> float:
    fields = Path(f"/proc/{worker.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(worker: Watched) -> int:
    return (
        int(Path(f"/proc/{worker.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024
    )


def cpu_share(worker: Watched, seconds: float) -> float:
    before = cpu_seconds(worker)
    time.sleep(seconds)
    return (cpu_seconds(worker) - before) / seconds


def idle_share(worker: Watched) -> float:
    deadline = time.monotonic() + 600
    while cpu_share(worker, 5) > 0.035 and time.monotonic() < deadline:
        pass
    time.sleep(10)  # after which a worker looks at the topic and the store less often
    return cpu_share(worker, 12)


def learned(rig: Rig) -> int:
    with open_store(rig.store, REGISTER if rig.model == ROUTE else rig.model) as store:
        try:
            entries = [entry for some in store.scan("positions") for entry in some.items()]
        except UnknownModel:
            return 0
    return sum(
        int(offset)
        for name, offset in entries
        if name.startswith((b"route/", b"kafka/")) and offset.isdigit()
    )


def drained(rig: Rig, role: str, topic: str, count: int) -> tuple[Watched, float]:
    group = f"{role}-{rig.model}"
    worker = rig.start(role, topic, "--group", group, "--kafka-option", "session_timeout_ms=30000")
    began = until(worker.process, lambda: STARTED in worker.process.output)

    def is_done() -> bool:
        time.sleep(0.2)
        return count == (learned(rig) if role == "learn" else sum(rig.topics.group_offsets(group).values()))

    return worker, until(worker.process, is_done) - began


def delays(rig: Rig, topic: str, tenants: int, probes: int = 200) -> list[float]:
    found, busy = [], stream("learn", 10**9)
    with rig.topics.producer() as producer, Classifier(rig.store, ROUTE, max_staleness=0) as nb:
        for number in range(probes):
            for _ in range(20):
                record = next(busy)
                send(producer, topic, record | {"id": f"live-{record['id']}", "workspace": 0})
            word = "probe" + "".join(chr(ord("a") + int(digit)) for digit in str(number))
            probe = {"workspace": tenants // 20 + number % (tenants // 2), "text": word}
            nb.tag(probe)
            began = time.perf_counter()
            send(producer, topic, probe | {"id": word, "label": record["label"]})
            while nb.tag(probe).oov_rate != 0:
                time.sleep(0.005)
            found.append(time.perf_counter() - began)
            time.sleep(max(0.0, began + 0.1 - time.perf_counter()))
    return found


@contextmanager
def rigs() -> Iterator[list[Rig]]:
    """For one model, and for the route."""
    with redis_service() as store, kafka_service() as brokers, Topics(brokers) as topics, Cli() as cli:
        yield [Rig(cli, topics, store, model) for model in ("one", ROUTE)]


def backlog(topics: Topics, role: str, tenants: int) -> str:
    dice, owners = random.Random(1), [*range(tenants)] * 4
    owners += dice.choices(
        range(tenants), [1 / rank for rank in range(1, tenants + 1)], k=MESSAGES - len(owners)
    )
    dice.shuffle(owners)
    topic, records = topics.create(PARTITIONS), zip(stream(role, MESSAGES), owners, strict=True)
    topics.send(topic, (distinct(record) | {"workspace": owner} for record, owner in records))
    return topic


def at_rest(worker: Watched) -> list[object]:
    idle, scrape = idle_share(worker), len(worker.get("/metrics")[1])
    return [peak_megabytes(worker), f"{idle:.1%}", f"{scrape / 1000:.0f}"]


def main(tenants: int = 2000) -> None:
    rows = []
    with rigs() as (one, many):
        for role in ("learn", "tag"):
            topic = backlog(one.topics, role, tenants)
            worker, single = drained(one, role, topic, MESSAGES)
            worker.process.kill()
            if role == "learn":
                one.cli.run("tune", "--store", one.store, "--model", "one")
            worker, seconds = drained(many, role, topic, MESSAGES)
            rows.append([f"`{role}`", f"{MESSAGES / seconds:,.0f}", ratio(single, seconds), *at_rest(worker)])
            if role == "learn":
                fresh = np.percentile(delays(many, topic, tenants), [50, 99]) * 1000
            worker.process.kill()
    header = ["Worker", "Messages/s", "Against one model", *AT_REST]
    table(f"Draining {MESSAGES:,} `ag_news` messages of {tenants:,} tenants", header, rows)
    print(
        "\nA quiet tenant's label changes its prediction in {:.0f} ms, and in {:.0f} ms at p99.".format(
            *fresh
        )
    )


def ten_times_as_many(tenants: int = 20_000) -> None:
    rows = []
    with rigs() as (_, many):
        for role in ("learn", "tag"):
            worker, _ = drained(many, role, backlog(many.topics, role, tenants), MESSAGES)
            rows.append([f"`{role}`", *at_rest(worker)])
            worker.process.kill()
    table(f"The same with {tenants:,} tenants", ["Worker", *AT_REST], rows)
