"""Writers that share a model: two bulk loads against one, and one-record commits beside a bulk load.

Each writer is a process. The model is frozen, so that no refit is timed.
"""

import itertools
import multiprocessing
import time

import numpy as np

from benchmarks.measure import ratio, table
from stream_nb import Classifier
from tests import datasets
from tests.services import RedisServer

_FORK = multiprocessing.get_context("fork")
_RECORDS = 100_000


def _load(url, records, ready, results):
    with Classifier(url) as classifier:
        classifier.info()
        ready.wait()
        began = time.monotonic()
        classifier.learn_many(records)
        results.put((began, time.monotonic()))


def _trickle(url, records, ready, loaded, results):
    """One-record commits, back to back, for as long as the load runs."""
    with Classifier(url) as classifier:
        classifier.info()
        ready.wait()
        waits = []
        for record in itertools.takewhile(
            lambda _: not (waits and loaded.is_set()), itertools.cycle(records)
        ):
            began = time.monotonic()
            classifier.learn(record["text"], record["label"])
            waits.append(1000 * (time.monotonic() - began))
        results.put(waits)


def _race(server, url, records, loaders, trickles=False):
    """Records a second over all loaders, and the milliseconds that each one-record commit took."""
    server.client.flushall()
    with Classifier(url) as classifier:
        classifier.learn_many({"text": one["text"], "label": one["label"]} for one in records[::500])
        classifier.tune(freeze=True)
    ready, loaded, spans, waits = (
        _FORK.Barrier(loaders + trickles),
        _FORK.Event(),
        _FORK.Queue(),
        _FORK.Queue(),
    )
    jobs = [(_load, (url, records[n::loaders], ready, spans)) for n in range(loaders)]
    jobs += [(_trickle, (url, records, ready, loaded, waits))] * trickles
    children = [_FORK.Process(target=job, args=arguments, daemon=True) for job, arguments in jobs]
    for child in children:
        child.start()
    times = [moment for _ in range(loaders) for moment in spans.get(timeout=600)]
    loaded.set()
    waited = waits.get(timeout=60) if trickles else []
    for child in children:
        child.join()
    return len(records) / (max(times) - min(times)), waited


def main():
    source = itertools.islice(itertools.cycle(datasets.load("ag_news", "train")), _RECORDS)
    records = [{"id": n, "text": record["text"], "label": record["label"]} for n, record in enumerate(source)]
    with RedisServer() as server:
        (one, _), (two, _) = (_race(server, server.url, records, loaders) for loaders in (1, 2))
        beside, waits = _race(server, server.url, records, 1, trickles=True)
    row = [f"{one:,.0f}", ratio(two, one), ratio(beside, one), f"{np.percentile(waits, 99):.0f}"]
    header = ["One learner, records/s", "Two learners", "One beside one-record commits", "Their p99, ms"]
    table(f"Loading {_RECORDS:,} `ag_news` records into one model", header, [row])
