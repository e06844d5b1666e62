"""The life cycle's commands on a large ledger, and a switch under workers."""

import tempfile
import time
from itertools import cycle, islice

from benchmarks.footprint import peak_megabytes
from benchmarks.measure import WATCH_HOLDS, forget_holds, longest_hold, table
from stream_nb import Classifier
from tests.datasets import load
from tests.kafka.load import Load
from tests.kafka.rig import Rig
from tests.services import Cli, KafkaBroker, RedisServer
from tests.services.topics import Topics

RECORDS = 100_000
PROVENANCE = ("agent", "customer")
# In this order. `erase` clears the change log, so `promote` compares every entry; `rollback` follows the log.
COMMANDS = (
    ("records",),
    ("rebuild", "--ngrams", "2"),
    ("revert", "--where", "agent=agent7", "--yes"),
    ("erase", "--where", "customer=customer8", "--yes"),
    ("promote",),
    ("rollback",),
)


def records(count):
    """`ag_news` over and over. An agent has labelled one record in 100, and a customer sent one in 1,000."""
    for number, record in enumerate(islice(cycle(load("ag_news", "train")), count)):
        origin = {"agent": f"agent{number % 100}", "customer": f"customer{number % 1000}"}
        yield {"id": str(number), "text": record["text"], "label": record["label"], **origin}


def commands(server, count):
    """By command: seconds, peak megabytes and the longest hold of Redis."""
    server.client.flushall()
    with Classifier(server.url, meta_field=PROVENANCE, remember="all", await_labels="1h") as nb:
        nb.learn_many(records(count))
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for command in COMMANDS:
            forget_holds(server.client)
            started = time.perf_counter()
            peak = peak_megabytes([*command, "--store", server.url], folder)
            figures[command[0]] = time.perf_counter() - started, peak, longest_hold(server.client)
    return figures


def switches_under_workers(server):
    """On the model and the candidate that `commands` leaves."""
    with Classifier(server.url) as nb:
        info = nb.info()
    with KafkaBroker() as broker, Topics(broker.address) as topics, Cli() as cli:
        rig, names = Rig(cli, topics, server.url, info["model"]), ("messages", "messages.out", "feedback")
        for name in names:
            topics.create(2, name)
        learners = [rig.start("learn", "feedback") for _ in range(2)]
        rig.start("tag", "messages", "--exactly-once").until_ready()
        for learner in learners:
            learner.until_it_has_one_partition()

        def measured(*command):
            with Load(rig, *names, list(info["classes"]), "".join(command)) as traffic:
                forget_holds(server.client)
                if command:
                    process = cli.start(*command, "--store", server.url)
                    assert process.wait(3600) == 0, process.output
                for _ in range(3):
                    traffic.until_more_is_labelled()
            name = f"`{command[0]}`" if command else "Nothing"
            return [name, f"{traffic.longest_gap:.2f}", f"{longest_hold(server.client):.0f}"]

        header = ["During", "Longest gap between answers, s", "Longest hold of Redis, ms"]
        rows = [measured(), measured("promote"), measured("rollback")]
        table("A tagger beside two learners, with a message about every 20 ms", header, rows)


def main():
    with RedisServer(**WATCH_HOLDS) as server:
        rows = (
            [f"`{name}`", f"{seconds:.1f}", f"{peak:.0f}", f"{hold:.0f}"]
            for name, (seconds, peak, hold) in commands(server, RECORDS).items()
        )
        header = ["Command", "Seconds", "Peak MB", "Longest hold of Redis, ms"]
        table(f"On a ledger of {RECORDS:,} `ag_news` records", header, rows)
        switches_under_workers(server)
