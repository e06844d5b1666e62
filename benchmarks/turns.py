"""Writers that share a model: two bulk loads against one, and one-record commits beside a bulk load.

    python -m benchmarks.turns [--rounds 3] [--scale 1]

Each writer is a process. Figures at a scale under 1 only show that the benchmark runs.
"""

import argparse
import itertools
import multiprocessing
import time
from contextlib import ExitStack

import numpy as np

from benchmarks.measure import WATCH_HOLDS, Medians, Plan, forget_holds, longest_hold, ratio, table
from stream_nb import Classifier
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.prune import prune
from stream_nb.store import open_store
from tests import datasets
from tests.services import RedisServer
from tests.services.relay import Relay

_FORK = multiprocessing.get_context("fork")
_RECORDS = 200_000
_CLASSES = 1000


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
    with Classifier(url, likelihood="multinomial") as classifier:
        classifier.learn_many([{"text": record["text"], "label": record["label"]} for record in records[:10]])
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


def _shared_model(plan, server, delay):
    source = itertools.islice(itertools.cycle(datasets.load("ag_news", "train")), plan.size(_RECORDS))
    records = [{"id": n, "text": record["text"], "label": record["label"]} for n, record in enumerate(source)]
    rates, waits = Medians(), []
    with ExitStack() as stack:
        port = stack.enter_context(Relay(server.port, delay / 1000)).port if delay else server.port
        url = f"redis://127.0.0.1:{port}"
        for _ in range(plan.rounds):
            rates.add("one", _race(server, url, records, 1)[0])
            rates.add("two", _race(server, url, records, 2)[0])
            rate, waited = _race(server, url, records, 1, trickles=True)
            rates.add("beside", rate)
            waits += waited
    shares = [ratio(rates[name], rates["one"]) for name in ("two", "beside")]
    return [
        f"{delay} ms",
        f"{rates['one']:,.0f}",
        *shares,
        *(f"{ms:.0f}" for ms in np.percentile(waits, [99, 100])),
    ]


def _wide_model(plan, server):
    """Each step on a model whose classes all share 300 words and 20 numeric fields, and its longest hold."""
    text = " ".join(f"w{number}" for number in range(300))
    records = [
        {"text": text, "label": f"c{n}", "numeric": {f"f{f}": n + f / 7 for f in range(20)}}
        for n in range(max(3, plan.size(_CLASSES)))
    ]
    server.client.flushall()
    with (
        Classifier(server.url, likelihood="multinomial") as learner,
        Classifier(server.url) as tagger,
        open_store(server.url) as store,
    ):
        steps = {
            "Learn a record of each class": lambda: learner.learn_many(records),
            "Tag, in a new process": lambda: tagger.tag(text),
            "Learn one record, and tag": lambda: (learner.learn_many(records[:1]), tagger.tag("w0")),
            "`merge-labels`": lambda: merge_labels(store, "c1", "c2"),
            "`prune --keep 10`": lambda: prune(store, keep=10),
        }
        for name, step in steps.items():
            forget_holds(server.client)
            began = time.monotonic()
            step()
            yield name, f"{time.monotonic() - began:.2f}", f"{longest_hold(server.client):.0f}"


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=Plan.rounds, help="runs behind each median")
    parser.add_argument(
        "--scale", type=float, default=Plan.scale, help="share of each input, for a trial run"
    )
    given = parser.parse_args(arguments)
    plan = Plan(rounds=given.rounds, scale=given.scale)
    with RedisServer(**WATCH_HOLDS) as server:
        table(
            f"Loading {plan.size(_RECORDS):,} `ag_news` records into one model",
            [
                "Delay to Redis",
                "One learner, records/s",
                "Two learners",
                "One, beside one-record commits",
                "Those commits, p99 ms",
                "Longest, ms",
            ],
            (_shared_model(plan, server, delay) for delay in (0, 2)),
        )
        title = f"A model of {max(3, plan.size(_CLASSES)):,} classes"
        table(title, ["Step", "Seconds", "Longest hold of Redis, ms"], _wide_model(plan, server))


if __name__ == "__main__":
    main(None)
