"""What a model costs Redis in memory and time, and a command's memory as its file grows."""

import json
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.first_labels import plain
from benchmarks.measure import ROUNDS, SETS, Medians, ratio, redis_cpu, table
from benchmarks.throughput import without_the_refit
from stream_nb import Classifier
from tests.datasets import load
from tests.services import RedisServer

BATCHES = (1, 10, 100, 1000)
FILE_LINES = (57_000, 570_000)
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
            without_the_refit(nb, records := load(name, "train"))
        row_count = server.client.hlen(*server.client.keys("stream_nb:*:rows"))
        sizes = freed("rows") / row_count, freed("ledger", "human", "human_order") / len(records)
        rows.append([f"`{name}`", f"{row_count:,}", *(f"{size:,.0f}" for size in sizes)])
    table("Memory in Redis", ["Set", "Rows", "Bytes a row", "Bytes a ledger entry"], rows)


def redis_time(server):
    """The scorer has the whole vocabulary in its cache, until a commit changes some rows."""

    def microseconds(call, batch):
        before = redis_cpu(server.client)
        call(batch)
        return 1e6 * (redis_cpu(server.client) - before) / len(batch)

    train, rows, random = plain("ag_news", "train"), [], np.random.default_rng(0)
    server.client.flushall()
    with Classifier(server.url, max_staleness=0) as nb:
        nb.learn_many(train)
        nb.tune(freeze=True)
        nb.tag_many(train)
        for size in BATCHES:
            figures = Medians()
            for _ in range(3 * ROUNDS):
                messages, feedback = ([train[i] for i in random.choice(len(train), size)] for _ in range(2))
                nb.tag_many(messages)
                figures.add("idle", microseconds(nb.tag_many, messages))
                figures.add("learn", microseconds(nb.learn_many, feedback))
                figures.add("live", microseconds(nb.tag_many, messages))
            rows.append([f"{size:,}", *(f"{figures[name]:,.1f}" for name in ("learn", "idle", "live"))])
    header = ["Batch", "Learning", "Tagging, model unchanged", "Tagging, after as many were learned"]
    table("Redis's CPU for an `ag_news` message, in µs", header, rows)


def file_growth(server):
    server.client.flushall()
    with tempfile.TemporaryDirectory() as folder:
        for lines in FILE_LINES:
            with Path(folder, f"{lines}.jsonl").open("w", encoding="utf-8") as file:
                for number, record in enumerate(islice(cycle(plain("ag_news", "train")), lines)):
                    print(json.dumps({"id": str(number), **record}), file=file)

        def measured(command):
            small, large = (
                peak_megabytes(
                    [command, f"{lines}.jsonl", "--model", f"m{lines}", "--store", server.url], folder
                )
                for lines in FILE_LINES
            )
            return [f"`{command}`", f"{small:.0f}", f"{large:.0f}", ratio(large, small)]

        header = ["Command", *(f"{lines:,} records" for lines in FILE_LINES), "Growth"]
        table("A command's peak memory, in MB", header, map(measured, ("learn", "tag")))


def peak_megabytes(arguments, folder):
    """Through a small parent, since a child's peak starts from the size of the process that forked it."""
    parent = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output([sys.executable, "-c", parent, *COMMAND, *arguments], cwd=folder)
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    with RedisServer() as server:
        for part in (redis_memory, redis_time, file_growth):
            part(server)
