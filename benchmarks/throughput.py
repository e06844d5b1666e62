"""Messages per second of wall time from raw text, with the ledger on, beside the peers."""

import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import (
    WATCH_HOLDS,
    Medians,
    forget_holds,
    longest_hold,
    ratio,
    redis_cpu,
    seconds,
    table,
)
from benchmarks.peers import NativeVowpalWabbit, RedisMulti, River, ScikitLearn, VowpalWabbit
from stream_nb import Classifier
from tests.services import Cli, RedisServer, released_python

PEERS = (ScikitLearn, VowpalWabbit, River)
PASSES = 5  # of the training set, in the long stream
FEW = 500  # messages for what is slow: MULTI, and River's scoring
OURS, SQLITE, RELEASE = "stream_nb", "stream_nb, SQLite", "The release"
VW, NATIVE = VowpalWabbit.name, NativeVowpalWabbit.name

LEARN_A_FILE = """
import json, sys, stream_nb
with open(sys.argv[2]) as file, stream_nb.Classifier(sys.argv[1], likelihood="multinomial") as nb:
    nb.learn_many(json.load(file))
"""


def inputs(name, plan):
    """The training records, a long stream of them under new ids, the test texts, and the labels."""
    train, texts = plan.load(name, "train"), [record["text"] for record in plan.load(name, "test")]
    stream = [{**record, "id": f"{again}/{record['id']}"} for again in range(PASSES) for record in train]
    return train, stream, texts, sorted({record["label"] for record in train})


def against_vowpal_wabbit(name, plan, server, folder):
    train, stream, texts, labels = inputs(name, plan)
    figures = Medians()

    def learn(measure, nb, records):
        before = redis_cpu(server.client)
        figures.rate((measure, OURS), nb.learn_many, records)
        figures.add((f"{measure} cpu", OURS), 1e6 * (redis_cpu(server.client) - before) / len(records))

    for number in range(plan.rounds):
        server.client.flushall()
        forget_holds(server.client)
        with Classifier(server.url, likelihood="multinomial") as nb:
            learn("learn", nb, train)
            figures.rate(("cold", OURS), nb.predict_proba, texts)
            figures.rate(("score", OURS), nb.predict_proba, texts)
            figures.rate(("tag", OURS), nb.tag_many, texts)
        with Classifier(server.url, "long", likelihood="multinomial") as nb:
            learn("stream", nb, stream)
        figures.add("hold", longest_hold(server.client))
        with Classifier(f"sqlite:///{folder}/{name}{number}.db", likelihood="multinomial") as nb:
            figures.rate(("learn", SQLITE), nb.learn_many, train)
        peer = VowpalWabbit(labels)
        figures.rate(("learn", VW), peer.learn, train)
        figures.rate(("score", VW), peer.score, texts)
        figures.rate(("stream", VW), VowpalWabbit(labels).learn, stream)
    figures.add(("learn cpu", RELEASE), released_redis_cpu(train, server, Path(folder, "train.json")))
    return figures


def released_redis_cpu(records, server, file):
    """µs a message. Once is enough: the release is slow, and CPU time varies little."""
    file.write_text(json.dumps(records))
    server.client.flushall()
    release = Cli(python=released_python())
    before = redis_cpu(server.client)
    release.run_python(LEARN_A_FILE, server.url, file)
    return 1e6 * (redis_cpu(server.client) - before) / len(records)


class Columns:
    """Rows of a table that has a column for each data set."""

    def __init__(self, results):
        self._results = results

    def show(self, title, unit, rows):
        table(title, [unit, *(f"`{name}`" for name in self._results)], rows)

    def row(self, title, cell):
        return [title, *map(cell, self._results.values())]

    def figures(self, measure, name, title=None, digits=0):
        return self.row(title or name, lambda figures: f"{figures[measure, name]:,.{digits}f}")

    def ratios(self, title, ours, *theirs):
        return self.row(f"**{title}**", lambda f: ratio(f[ours], max(f[name] for name in theirs)))


def main(plan):
    with RedisServer(**WATCH_HOLDS) as server, tempfile.TemporaryDirectory() as folder:
        sets = Columns({name: against_vowpal_wabbit(name, plan, server, folder) for name in plan.sets})

    def beside_peer(measure, title):
        yield sets.figures(measure, OURS, title)
        yield sets.figures(measure, VW)
        yield sets.ratios(f"Against {VW}", (measure, OURS), (measure, VW))

    sets.show(
        "Learning a new `multinomial` model in one pass",
        "Messages/s",
        [
            *beside_peer("learn", f"{OURS}, Redis"),
            sets.figures("learn", SQLITE),
            sets.ratios("SQLite against Redis", ("learn", SQLITE), ("learn", OURS)),
        ],
    )
    sets.show(f"Learning {PASSES} passes with new ids", "Messages/s", beside_peer("stream", f"{OURS}, Redis"))
    sets.show(
        "Scoring",
        "Messages/s",
        [
            *beside_peer("score", "`predict_proba`, warm"),
            sets.figures("cold", OURS, "`predict_proba`, first call"),
            sets.figures("tag", OURS, "`tag_many`, warm"),
        ],
    )
    sets.show(
        "The load on Redis",
        "",
        [
            sets.figures("learn cpu", OURS, "CPU µs a learned message, one pass", digits=1),
            sets.figures("learn cpu", RELEASE, digits=1),
            sets.ratios("Against the release", ("learn cpu", OURS), ("learn cpu", RELEASE)),
            sets.figures("stream cpu", OURS, f"CPU µs a learned message, {PASSES} passes", digits=1),
            sets.row("**Longest hold in any round, ms**", lambda f: f"**{f.highest('hold'):.0f}**"),
        ],
    )


def against_all(name, plan, server):
    train, stream, texts, labels = inputs(name, plan)
    figures, native = Medians(), NativeVowpalWabbit(labels, stream)
    for _ in range(plan.rounds):
        server.client.flushall()
        with Classifier(server.url) as nb:
            figures.rate(("learn", OURS), nb.learn_many, train)
            nb.tag_many(texts)
            figures.rate(("batch", OURS), nb.tag_many, texts)
            one_by_one(nb.tag, texts)
            figures.rate(("one", OURS), partial(one_by_one, nb.tag), texts)
        for peer in PEERS:
            model = peer(labels)
            figures.rate(("learn", peer.name), model.learn, train)
            figures.rate(("batch", peer.name), model.score, texts[:FEW] if peer is River else texts)
        figures.rate(("learn", RedisMulti.name), RedisMulti(server.url).learn, train[:FEW])
        figures.add(("learn", NATIVE), len(stream) / seconds(native.run, testonly=False))
        figures.add(("batch", NATIVE), len(stream) / seconds(native.run, testonly=True))
    return figures


def one_by_one(tag, texts):
    for text in texts:
        tag(text)


def all_peers(plan):
    with RedisServer() as server:
        sets = Columns({name: against_all(name, plan, server) for name in plan.sets})

    def beside_peers(measure):
        yield from (sets.figures(measure, name) for name in (OURS, *(peer.name for peer in PEERS)))
        yield sets.ratios("Against the fastest peer", (measure, OURS), *((measure, p.name) for p in PEERS))
        yield sets.figures(measure, NATIVE)

    sets.show(
        "Learning a new model in one pass, with default settings and so with tuning",
        "Messages/s",
        [*beside_peers("learn"), sets.figures("learn", RedisMulti.name)],
    )
    sets.show(
        "`tag_many` with a warm cache",
        "Messages/s",
        [
            *beside_peers("batch"),
            sets.figures("one", OURS, f"{OURS}, one at a time"),
            sets.ratios("One at a time, against River", ("one", OURS), ("batch", River.name)),
        ],
    )
