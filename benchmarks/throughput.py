"""Messages per second of wall time from raw text, beside the peers, with default settings and Redis."""

from functools import partial

from benchmarks.measure import Medians, seconds, table
from benchmarks.peers import NativeVowpalWabbit, RedisMulti, River, ScikitLearn, VowpalWabbit
from stream_nb import Classifier
from tests.datasets import load
from tests.services import RedisServer

SETS = ("ag_news", "banking77", "20news", "thucnews_titles")
PEERS = (ScikitLearn, VowpalWabbit, River)
ROUNDS = 5
PASSES = 5  # of the training set, in the long stream
FEW = 500  # messages for what is slow: MULTI, and River's scoring
OURS, NATIVE = "stream_nb", NativeVowpalWabbit.name


def measure(name, server):
    train, texts = load(name, "train"), [record["text"] for record in load(name, "test")]
    stream = [{**record, "id": f"{again}/{record['id']}"} for again in range(PASSES) for record in train]
    labels, figures = sorted({record["label"] for record in train}), Medians()
    native, longest = NativeVowpalWabbit(labels, stream), 0.0
    for _ in range(ROUNDS):
        server.client.flushall()
        server.client.slowlog_reset()
        with Classifier(server.url) as nb:
            figures.rate(("learn", OURS), nb.learn_many, train)
            figures.rate(("cold", OURS), nb.tag_many, texts)
            figures.rate(("batch", OURS), nb.tag_many, texts)
            one_by_one(nb.tag, texts)
            figures.rate(("one", OURS), partial(one_by_one, nb.tag), texts)
        with Classifier(server.url, "long") as nb:
            figures.rate(("stream", OURS), nb.learn_many, stream)
        longest = max([longest, *script_milliseconds(server.client)])
        for peer in PEERS:
            model = peer(labels)
            figures.rate(("learn", peer.name), model.learn, train)
            figures.rate(("batch", peer.name), model.score, texts[:FEW] if peer is River else texts)
            figures.rate(("stream", peer.name), peer(labels).learn, train if peer is River else stream)
        figures.rate(("learn", RedisMulti.name), RedisMulti(server.url).learn, train[:FEW])
        figures.add(("learn", NATIVE), len(stream) / seconds(native.run, testonly=False))
        figures.add(("batch", NATIVE), len(stream) / seconds(native.run, testonly=True))
    return figures, longest


def one_by_one(tag, texts):
    for text in texts:
        tag(text)


def script_milliseconds(client):
    entries = client.slowlog_get(-1)
    return [entry["duration"] / 1000 for entry in entries if entry["command"].upper().startswith(b"EVAL")]


def main():
    with RedisServer(slowlog_log_slower_than=5000, slowlog_max_len=10_000) as server:
        results, holds = zip(*(measure(name, server) for name in SETS), strict=True)

    def rates(title, measure, name):
        return [title, *(f"{figures[measure, name]:,.0f}" for figures in results)]

    def ratios(title, ours, theirs, peers):
        found = (f[ours, OURS] / max(f[theirs, peer.name] for peer in peers) for f in results)
        return [f"**{title}**", *(f"**{ratio:.2f}×**" for ratio in found)]

    def beside_peers(measure):
        yield rates(OURS, measure, OURS)
        yield from (rates(peer.name, measure, peer.name) for peer in PEERS)
        yield ratios("Against the fastest peer", measure, measure, PEERS)

    header = ["Messages/s", *(f"`{name}`" for name in SETS)]
    table(
        "Learning a new model in one pass, tuning included",
        header,
        [*beside_peers("learn"), *(rates(name, "learn", name) for name in (RedisMulti.name, NATIVE))],
    )
    table(f"Learning {PASSES} passes with new ids (River: one)", header, beside_peers("stream"))
    table(
        "Scoring with a warm cache",
        header,
        [
            *beside_peers("batch"),
            rates(NATIVE, "batch", NATIVE),
            rates(f"{OURS}, cold cache", "cold", OURS),
            rates(f"{OURS}, one at a time", "one", OURS),
            ratios("One at a time, against River", "one", "batch", [River]),
        ],
    )
    table("The longest script in all those runs", ["", *header[1:]], [["ms", *(f"{x:.0f}" for x in holds)]])
