"""What a model costs Redis in memory and time, and what stays flat as models and files grow."""

import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.measure import Medians, seconds, table
from benchmarks.throughput import SETS
from stream_nb import Classifier
from stream_nb.settings import LIKELIHOODS
from tests.datasets import load
from tests.services import RedisServer

ROUNDS = 5
VOCABULARIES = (200_000, 2_000_000)
BATCHES = (10, 100, 1000, 10_000)
COPIES = (3, 30)
COMMAND = (sys.executable, "-m", "stream_nb")


def redis_memory(server):
    """The fall in `used_memory` when those keys are deleted."""

    def freed(*tables):
        keys = [key for name in tables for key in server.client.keys(f"stream_nb:*:{name}")]
        before = server.client.info("memory")["used_memory"]
        server.client.delete(*keys)
        return before - server.client.info("memory")["used_memory"]

    rows = []
    for name in SETS:
        server.client.flushall()
        with Classifier(server.url) as nb:
            nb.learn_many(load(name, "train"))
            info = nb.info()
        per_token = freed("rows") / info["vocabulary"]
        per_entry = freed("ledger", "human", "human_order") / info["documents"]
        rows.append([f"`{name}`", f"{per_token:,.0f}", f"{per_entry:,.0f}"])
    table("Redis memory", ["Set", "Bytes a token", "Bytes a ledger entry"], rows)


def redis_time(server):
    """The scorer has the whole vocabulary in its cache, until a commit changes some rows."""

    def microseconds(call, batch):
        before = server.client.info("cpu")
        call(batch)
        after = server.client.info("cpu")
        return (
            1e6 * sum(after[name] - before[name] for name in ("used_cpu_user", "used_cpu_sys")) / len(batch)
        )

    train = [{"text": record["text"], "label": record["label"]} for record in load("ag_news", "train")]
    rows, random = [], np.random.default_rng(0)
    for size in BATCHES:
        server.client.flushall()
        figures, options = Medians(), {"max_staleness": 0, "likelihood": "multinomial"}
        with Classifier(server.url, **options) as nb:
            nb.learn_many(train)
            for _ in range(3 * ROUNDS):
                messages, feedback = ([train[i] for i in random.choice(len(train), size)] for _ in range(2))
                nb.tag_many(train)
                figures.add("idle", microseconds(nb.tag_many, messages))
                figures.add("learn", microseconds(nb.learn_many, feedback))
                figures.add("live", microseconds(nb.tag_many, messages))
        rows.append([f"{size:,}", *(f"{figures[name]:.2f}" for name in ("learn", "idle", "live"))])
    header = ["Batch", "Learning", "Tagging, model unchanged", "Tagging, after as many were learned"]
    table("Redis CPU per `ag_news` message, µs", header, rows)


def vocabulary_growth(server):
    train, texts = load("ag_news", "train"), [record["text"] for record in load("ag_news", "test")]
    server.client.flushall()
    for size in VOCABULARIES:
        with Classifier(server.url, f"v{size}") as nb:
            nb.learn_many(train)
            words = [f"filler{n}" for n in range(size - nb.info()["vocabulary"])]
            starts = range(0, len(words), 100)
            nb.learn_many(
                {"tokens": words[at : at + 100], "label": train[at % 997]["label"]} for at in starts
            )

    def compared(likelihood):
        figures = Medians()
        for size in VOCABULARIES * ROUNDS:
            with Classifier(server.url, f"v{size}", likelihood=likelihood) as nb:
                for cache in ("cold", "warm"):
                    figures.add((cache, size), 1e6 * seconds(nb.tag_many, texts) / len(texts))
        for size in VOCABULARIES:
            with Classifier(server.url, f"v{size}", likelihood=likelihood) as nb:
                tracemalloc.start()
                nb.tag_many(texts)
                figures.add(("memory", size), tracemalloc.get_traced_memory()[1] / 1e6)
                tracemalloc.stop()
        pairs = ([figures[name, size] for size in VOCABULARIES] for name in ("cold", "warm", "memory"))
        return [
            f"`{likelihood}`",
            *(f"{small:.1f} → {large:.1f} ({large / small:.2f}×)" for small, large in pairs),
        ]

    header = ["Likelihood", "µs a message, cold", "µs a message, warm", "Scorer's peak memory, MB"]
    table("From {:,} to {:,} tokens".format(*VOCABULARIES), header, map(compared, LIKELIHOODS))


def file_growth(server):
    records = load("ag_news", "train")
    lines = "".join(json.dumps({"text": r["text"], "label": r["label"]}) + "\n" for r in records)
    server.client.flushall()
    with tempfile.TemporaryDirectory() as folder:
        for copies in COPIES:
            Path(folder, f"{copies}.jsonl").write_text(lines * copies)

        def measured(command, store):
            row = [f"`{command}`", store.partition(":")[0]]
            for copies in COPIES:
                arguments = [command, f"{copies}.jsonl", "--store", store, "--model", f"m{copies}"]
                peaks = []
                took = seconds(lambda: peaks.append(peak_megabytes(arguments, folder)))  # noqa: B023
                row.append(f"{peaks[0]:.0f} MB, {copies * len(records) / took:,.0f}/s")
            return row

        runs = [(command, store) for store in (server.url, "sqlite:///s.db") for command in ("learn", "tag")]
        header = ["Command", "Store", *(f"{copies * len(records):,} records" for copies in COPIES)]
        table("Peak memory and records a second, start-up included", header, (measured(*run) for run in runs))


def peak_megabytes(arguments, folder):
    """Through a small parent, since a child's peak starts from the size of the process that forked it."""
    parent = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output([sys.executable, "-c", parent, *COMMAND, *arguments], cwd=folder)
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def start_up():
    figures = Medians()
    for _ in range(3 * ROUNDS):
        figures.add("help", seconds(subprocess.check_output, [*COMMAND, "--help"]))
    print(f"\n`stream-nb --help` takes {figures['help']:.2f} s on {os.cpu_count()} cores.")


def main():
    with RedisServer() as server:
        for part in (redis_memory, redis_time, vocabulary_growth, file_growth):
            part(server)
    start_up()
