"""What the benchmarks share: stopwatches, medians and Markdown tables."""

import gc
import random
import statistics
import time
from collections import defaultdict

from tests import datasets

SETS = ("ag_news", "banking77", "20news", "thucnews_titles")
ROUNDS = 3  # behind each median
# Settings of a RedisServer under which `longest_hold` sees whatever takes a millisecond or more.
WATCH_HOLDS = {"slowlog_log_slower_than": 1000, "slowlog_max_len": 100_000, "latency_monitor_threshold": 1}


def labelled(name, part):
    """A set's records. Of those that have a list of labels, only the ones with a single label."""
    records = datasets.load(name, part)
    if "labels" not in records[0]:
        return records
    return [record | {"label": record["labels"][0]} for record in records if len(record["labels"]) == 1]


def texts(records):
    return [record["text"] for record in records]


def accuracy(answers, records):
    return statistics.fmean(
        answer == record["label"] for answer, record in zip(answers, records, strict=True)
    )


def shuffled(records, seed=0):
    return random.Random(seed).sample(records, len(records))


def seconds(call, *arguments, **keywords):
    gc.collect()
    started = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - started


def redis_cpu(client):
    """Seconds that the server has used so far."""
    used = client.info("cpu")
    return used["used_cpu_user"] + used["used_cpu_sys"]


def forget_holds(client):
    client.slowlog_reset()
    client.execute_command("LATENCY RESET")


def longest_hold(client):
    """Milliseconds for which one command, script or transaction kept all other clients waiting.

    The slow log has a transaction's commands but not its EXEC, so the latency monitor is read as well.
    """
    logged = [entry["duration"] / 1000 for entry in client.slowlog_get(-1)]
    events = client.execute_command("LATENCY LATEST")
    return max([0, *logged, *(event[3] for event in events if event[0] == "command")])


class Medians:
    """Figures by name, taken in rounds so that a slow spell of the machine hits all of them alike."""

    def __init__(self):
        self._figures = defaultdict(list)

    def add(self, name, figure):
        self._figures[name].append(figure)

    def rate(self, name, call, items):
        self.add(name, len(items) / seconds(call, items))

    def __getitem__(self, name):
        return statistics.median(self._figures[name])

    def highest(self, name):
        return max(self._figures[name])


def ratio(ours, theirs):
    return f"**{ours / theirs:.2f}×**"


def table(title, header, rows):
    print(f"\n{title}:\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
