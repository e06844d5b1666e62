"""Batches from raw text, with default settings, beside Vowpal Wabbit. And raw mail beside bogofilter."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import (
    ROUNDS,
    SETS,
    WATCH_HOLDS,
    Medians,
    forget_holds,
    longest_hold,
    ratio,
    redis_cpu,
    seconds,
    table,
    texts,
)
from benchmarks.peers import VowpalWabbit
from stream_nb import Classifier
from tests.datasets import load
from tests.messages import raw_mails
from tests.services import Cli, RedisServer


def without_the_refit(nb, records):
    """What `learn_many` does before it refits."""
    nb._engine.learn(nb._engine.feedback.parse_many(records))


def measured(name, server, folder):
    train, test, figures = load(name, "train"), texts(load(name, "test")), Medians()
    for number in range(ROUNDS):
        server.client.flushall()
        forget_holds(server.client)
        with Classifier(server.url) as nb, Classifier(f"sqlite:///{folder}/{name}{number}.db") as embedded:
            before = redis_cpu(server.client)
            figures.rate("learn", partial(without_the_refit, nb), train)
            figures.add("cpu", 1e6 * (redis_cpu(server.client) - before) / len(train))
            figures.rate("sqlite", partial(without_the_refit, embedded), train)
        figures.rate(
            "peer learns", (peer := VowpalWabbit(sorted({one["label"] for one in train}))).learn, train
        )
        figures.add("hold", longest_hold(server.client))
    with Classifier(server.url) as nb:
        figures.add("refit", seconds(nb.tune))
        figures.rate("cold", nb.predict_proba, test)
        for _ in range(ROUNDS):
            figures.rate("score", nb.predict_proba, test)
            figures.rate("peer scores", peer.score, test)
            figures.rate("tag", nb.tag_many, test)
        figures.add("layer", nb.info()["tuning"]["layer"]["bytes"] / 1e6)
    figures.add("hold", longest_hold(server.client))
    return figures


def main():
    with RedisServer(**WATCH_HOLDS) as server, tempfile.TemporaryDirectory() as folder:
        results = [measured(name, server, folder) for name in SETS]

    def row(title, name, digits=0):
        return [title, *(f"{figures[name]:,.{digits}f}" for figures in results)]

    def against(ours, theirs):
        return ["**Ratio**", *(ratio(figures[ours], figures[theirs]) for figures in results)]

    sets = [f"`{name}`" for name in SETS]
    rows = [
        row("Into Redis, without the refit", "learn"),
        row(VowpalWabbit.name, "peer learns"),
        against("learn", "peer learns"),
        row("Into SQLite, without the refit", "sqlite"),
        row("The refit, in seconds", "refit", 1),
        row("The layer, in MB", "layer", 1),
        row("Redis's CPU, in µs a message", "cpu"),
        ["The longest hold of Redis, in ms", *(f"{figures.highest('hold'):.0f}" for figures in results)],
    ]
    table("Learning a new model", ["Messages/s", *sets], rows)
    rows = [
        row("`predict_proba`", "score"),
        row(VowpalWabbit.name, "peer scores"),
        against("score", "peer scores"),
        row("`predict_proba`, the first call", "cold"),
        row("`tag_many`", "tag"),
    ]
    table("Scoring with a warm cache", ["Messages/s", *sets], rows)


def mail():
    """Whole commands, with start-up and refit. Each side keeps its model in a file."""
    if not shutil.which("bogofilter"):
        raise SystemExit("Install bogofilter.")
    mails, run = raw_mails(), partial(subprocess.run, capture_output=True)
    with tempfile.TemporaryDirectory() as folder:
        for at, (label, raw) in enumerate(mails):
            (path := Path(folder, "mail", label, f"{at}.eml")).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(raw)
        files = {label: sorted(Path(folder, "mail", label).iterdir()) for label in ("ham", "spam")}

        def ours(*command):
            return seconds(run, Cli().command(*command, "--store", "sqlite:///m.db"), cwd=folder, check=True)

        def theirs(option, *labels):
            paths = [path for label in labels for path in files[label]]
            return seconds(run, ["bogofilter", "-C", "-d", folder, option, "-B", *paths])

        times = {
            "Learning": (
                ours("learn", "mail", "--label-from-folder"),
                theirs("-n", "ham") + theirs("-s", "spam"),
            ),
            "Tagging": (ours("tag", "mail"), theirs("-TT", "ham", "spam")),
        }
    rows = [
        [job, *(f"{len(mails) / one:,.0f}" for one in both), ratio(*both[::-1])]
        for job, both in times.items()
    ]
    table(
        "Whole commands on the raw `spamassassin` mails",
        ["Mails/s", "stream_nb", "bogofilter", "Ratio"],
        rows,
    )
