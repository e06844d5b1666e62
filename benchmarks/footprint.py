"""What a model costs Redis in memory and time, and what stays flat as models and files grow."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.commands import write_records
from benchmarks.measure import Medians, ratio, redis_cpu, seconds, table
from stream_nb import Classifier
from stream_nb.core.settings import LIKELIHOODS
from tests.services import RedisServer

VOCABULARIES = (200_000, 2_000_000)
BATCHES = (10, 100, 1000, 10_000)
FILE_LINES = (57_000, 570_000)
COMMAND = (sys.executable, "-m", "stream_nb")


def redis_memory(server, plan):
    """The fall in `used_memory` when those keys are deleted."""

    def freed(*tables):
        keys = [key for name in tables for key in server.client.keys(f"stream_nb:*:{name}")]
        before = server.client.info("memory")["used_memory"]
        server.client.delete(*keys)
        return before - server.client.info("memory")["used_memory"]

    rows = []
    for name in plan.sets:
        server.client.flushall()
        with Classifier(server.url) as nb:
            nb.learn_many(plan.load(name, "train"))
            info = nb.info()
        per_token = freed("rows") / info["vocabulary"]
        per_entry = freed("ledger", "human", "human_order") / info["documents"]
        rows.append([f"`{name}`", f"{per_token:,.0f}", f"{per_entry:,.0f}"])
    table("Redis memory", ["Set", "Bytes a token", "Bytes a ledger entry"], rows)


def redis_time(server, plan):
    """The scorer has the whole vocabulary in its cache, until a commit changes some rows."""

    def microseconds(call, batch):
        before = redis_cpu(server.client)
        call(batch)
        return 1e6 * (redis_cpu(server.client) - before) / len(batch)

    train = [{"text": record["text"], "label": record["label"]} for record in plan.load("ag_news", "train")]
    rows, random = [], np.random.default_rng(0)
    for size in map(plan.size, BATCHES):
        server.client.flushall()
        figures, options = Medians(), {"max_staleness": 0, "likelihood": "multinomial"}
        with Classifier(server.url, **options) as nb:
            nb.learn_many(train)
            for _ in range(3 * plan.rounds):
                messages, feedback = ([train[i] for i in random.choice(len(train), size)] for _ in range(2))
                nb.tag_many(train)
                figures.add("idle", microseconds(nb.tag_many, messages))
                figures.add("learn", microseconds(nb.learn_many, feedback))
                figures.add("live", microseconds(nb.tag_many, messages))
        rows.append([f"{size:,}", *(f"{figures[name]:.2f}" for name in ("learn", "idle", "live"))])
    header = ["Batch", "Learning", "Tagging, model unchanged", "Tagging, after as many were learned"]
    table("Redis CPU per `ag_news` message, µs", header, rows)


def vocabulary_growth(server, plan):
    train, texts = plan.load("ag_news", "train"), [record["text"] for record in plan.load("ag_news", "test")]
    server.client.flushall()
    labels = sorted({record["label"] for record in train})
    sizes = [plan.size(size) for size in VOCABULARIES]
    for size in sizes:
        with Classifier(server.url, f"v{size}") as nb:
            nb.learn_many(train)
            words = [f"filler{n}" for n in range(size - nb.info()["vocabulary"])]
            starts = range(0, len(words), 100)
            nb.learn_many(
                {"tokens": words[at : at + 100], "label": labels[at // 100 % len(labels)]} for at in starts
            )

    def compared(likelihood):
        figures = Medians()
        for size in sizes * plan.rounds:
            with Classifier(server.url, f"v{size}", likelihood=likelihood) as nb:
                for cache in ("cold", "warm"):
                    figures.add((cache, size), 1e6 * seconds(nb.tag_many, texts) / len(texts))
        for size in sizes:
            with Classifier(server.url, f"v{size}", likelihood=likelihood) as nb:
                tracemalloc.start()
                nb.tag_many(texts)
                figures.add(("memory", size), tracemalloc.get_traced_memory()[1] / 1e6)
                tracemalloc.stop()
        pairs = ([figures[name, size] for size in sizes] for name in ("cold", "warm", "memory"))
        return [
            f"`{likelihood}`",
            *(f"{small:.1f} → {large:.1f} ({large / small:.2f}×)" for small, large in pairs),
        ]

    header = ["Likelihood", "µs a message, cold", "µs a message, warm", "Scorer's peak memory, MB"]
    of_words = [name for name in LIKELIHOODS if name != "aode"]  # that one scores words as multinomial does
    table("From {:,} to {:,} tokens".format(*sizes), header, map(compared, of_words))


def file_growth(plan):
    sizes = [plan.size(lines) for lines in FILE_LINES]
    with RedisServer() as server, tempfile.TemporaryDirectory() as folder:
        for lines in sizes:
            write_records(Path(folder, f"{lines}.jsonl"), lines)

        def measured(command, store):
            options = ["--store", store, "--likelihood", "multinomial"]
            small, large = (
                peak_megabytes([command, f"{lines}.jsonl", "--model", f"m{lines}", *options], folder)
                for lines in sizes
            )
            return [
                f"`{command}`",
                store.partition(":")[0],
                f"{small:.0f}",
                f"{large:.0f}",
                ratio(large, small),
            ]

        runs = [(command, store) for store in (server.url, "sqlite:///s.db") for command in ("learn", "tag")]
        header = ["Command", "Store", *(f"{lines:,} records" for lines in sizes), "Growth"]
        table("Peak memory, MB", header, (measured(*run) for run in runs))


def peak_megabytes(arguments, folder):
    """Through a small parent, since a child's peak starts from the size of the process that forked it."""
    parent = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = subprocess.check_output([sys.executable, "-c", parent, *COMMAND, *arguments], cwd=folder)
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def start_up(plan):
    figures = Medians()
    for _ in range(3 * plan.rounds):
        figures.add("help", seconds(subprocess.check_output, [*COMMAND, "--help"]))
    print(f"\n`stream-nb --help` takes {figures['help']:.2f} s on {os.cpu_count()} cores.")


def main(plan):
    with RedisServer() as server:
        for part in (redis_memory, redis_time, vocabulary_growth):
            part(server, plan)
    start_up(plan)
