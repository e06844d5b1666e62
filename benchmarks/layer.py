"""What the linear layer costs in scoring and in refits. Run by `accuracy`."""

import multiprocessing
import re
import time
from itertools import count, pairwise
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.measure import (
    SETS,
    WATCH_HOLDS,
    Medians,
    forget_holds,
    longest_hold,
    ratio,
    seconds,
    table,
    texts,
)
from benchmarks.peers import VowpalWabbit
from stream_nb import Classifier
from stream_nb.text.v2.tokenizer import tokenize
from tests.datasets import load
from tests.services import RedisServer

ROUNDS, LARGE = 3, 1_000_000


def words_and_pairs(text):
    words = tokenize(text)
    return [*words, *map(" ".join, pairwise(words))]


def timed(name, server):
    train, test, figures = load(name, "train"), texts(load(name, "test")), Medians()
    labels = [record["label"] for record in train]
    peer = VowpalWabbit(sorted(set(labels)))
    peer.learn(train)
    with Classifier(server.url, name) as nb:
        nb.learn_many(train)
        for _ in range(ROUNDS):
            figures.add("refit", seconds(nb.tune))
            svm = make_pipeline(TfidfVectorizer(analyzer=words_and_pairs, sublinear_tf=True), LinearSVC())
            figures.add("svm", seconds(svm.fit, texts(train), labels))
            nb.predict_proba(test)
            figures.rate("ours", nb.predict_proba, test)
            figures.rate("peer", peer.score, test)
        size = nb.info()["tuning"]["layer"]["bytes"]
    return [
        f"`{name}`",
        *(f"{figures[who]:,.0f}" for who in ("ours", "peer")),
        ratio(figures["ours"], figures["peer"]),
        *(f"{figures[who]:.1f}" for who in ("refit", "svm")),
        ratio(figures["refit"], figures["svm"]),
        f"{size / 1e6:.1f}",
    ]


def speed():
    header = ["Set", "Scored/s", VowpalWabbit.name, "Ratio", "Refit, s", "SVM, s", "Ratio", "Layer, MB"]
    with RedisServer() as server:
        table("With the layer", header, (timed(name, server) for name in SETS))


def refit_beside_feedback(url, results):
    """In a process of its own, so that its peak memory is the refit's."""
    with Classifier(url, max_staleness=0) as learner, Classifier(url, max_staleness=0) as tagger:
        before, delays, began = tagger.info()["tuning"], [], time.perf_counter()
        for number in count():  # the first label starts the refit that is due, on a thread of this process
            started, word = time.perf_counter(), f"probe{number}"
            learner.learn(word, tagger.classes[0])
            assert tagger.tag(word).oov_rate == 0
            delays.append(1000 * (time.perf_counter() - started))
            if number % 20 == 0 and tagger.info()["tuning"] != before:
                break
            time.sleep(0.02)
    # On Linux. `ru_maxrss` would be that of the parent, which holds the data sets.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    results.put((time.perf_counter() - began, peak, *np.percentile(delays, [50, 99])))


def refitted_under_load(name, records, server):
    train, spawn = load(name, "train"), multiprocessing.get_context("spawn")
    server.client.flushall()
    with Classifier(server.url) as nb:
        engine = nb._engine  # `learn_many` would refit at its end
        for start in range(0, records, 10_000):
            some = (train[n % len(train)] | {"id": n} for n in range(start, min(start + 10_000, records)))
            engine.learn(engine.feedback.parse_many(list(some)))
    forget_holds(server.client)
    results = spawn.Queue()
    (process := spawn.Process(target=refit_beside_feedback, args=(server.url, results))).start()
    figures = results.get(timeout=900)
    process.join()
    return [f"`{name}`", f"{records:,}", *(f"{x:,.0f}" for x in (*figures, longest_hold(server.client)))]


def during_refit():
    header = ["Set", "Ledger", "Refit, s", "Peak MB", "Feedback p50, ms", "p99", "Longest hold of Redis, ms"]
    cases = ("banking77", 10_000), ("20news", 11_000), ("ag_news", LARGE)
    with RedisServer(**WATCH_HOLDS) as server:
        rows = (refitted_under_load(name, records, server) for name, records in cases)
        table("A refit in the process that also learns and tags", header, rows)
