"""Testing and then learning each record, from an empty model, while classes arrive along the way.

It also draws docs/streaming.svg.
"""

import random
from pathlib import Path

import numpy as np

from benchmarks.first_labels import DRAWS, plain
from benchmarks.measure import table
from benchmarks.peers import River, VowpalWabbit
from stream_nb import Classifier

SETS = "ag_news", "banking77", "20news", "thucnews_titles", "reuters", "sms_spam"
RECORDS, SMOOTHING = 2000, 200
COLOURS = {"stream_nb": "#2f56d0", River.name: "#d97a06", VowpalWabbit.name: "#16794c"}
_WIDTH, _HEIGHT, _MARGIN = 240, 140, 40


def stream(name, seed):
    """Half of the classes, and at least two, are there at once. The others arrive in the first two thirds."""
    records, found = plain(name, "train", seed), []
    classes = sorted({record["label"] for record in records})
    late = random.Random(seed).sample(classes, min(len(classes) // 2, len(classes) - 2))
    arrivals = {label: 2 / 3 * RECORDS * number / len(late) for number, label in enumerate(late, 1)}
    for record in records:
        if arrivals.get(record["label"], 0) <= len(found) < RECORDS:
            found.append(record)
    return found, classes


def ours(records):
    """Refits run in the background, as they do for any user."""
    with Classifier() as nb:
        for record in records:
            yield nb.tag(record["text"]).label == record["label"]
            nb.learn(record)


def theirs(peer, records):
    for record in records:
        yield peer.score([record["text"]])[0] == record["label"]
        peer.learn([record])


def panel(number, name, hits):
    left, top = (
        _MARGIN + number % 3 * (_WIDTH + _MARGIN),
        _MARGIN + 20 + number // 3 * (_HEIGHT + 1.5 * _MARGIN),
    )
    yield f'<g transform="translate({left} {top})"><text y="-8" font-weight="bold">{name}</text>'
    for share in (0, 0.5, 1):
        y = _HEIGHT * (1 - share)
        yield f'<path d="M0 {y}h{_WIDTH}" stroke="#ddd"/>'
        yield f'<text x="-4" y="{y + 4}" text-anchor="end">{share}</text>'
    yield f'<text x="{_WIDTH}" y="{_HEIGHT + 16}" text-anchor="end">{RECORDS:,} records</text>'
    for learner, right in hits.items():
        ends = range(50, len(right) + 1, 25)
        shares = (np.mean(right[max(0, end - SMOOTHING) : end]) for end in ends)
        points = (
            f"{_WIDTH * end / RECORDS:.0f},{_HEIGHT * (1 - y):.1f}"
            for end, y in zip(ends, shares, strict=True)
        )
        yield f'<polyline fill="none" stroke="{COLOURS[learner]}" stroke-width="2"'
        yield f'points="{" ".join(points)}"/>'
    yield "</g>"


def hits_of_all(records, classes):
    return [list(ours(records)), *(list(theirs(peer(classes), records)) for peer in (River, VowpalWabbit))]


def main():
    results = {}
    for name in SETS:
        hits = np.mean([hits_of_all(*stream(name, seed)) for seed in range(DRAWS)], axis=0)
        results[name] = dict(zip(COLOURS, hits, strict=True))
    rows = [
        [f"`{name}`", *(f"{np.mean(one):.3f}" for one in hits.values())] for name, hits in results.items()
    ]
    table(f"Accuracy over a stream of {RECORDS:,} records, mean of {DRAWS} draws", ["Set", *COLOURS], rows)
    legend = (
        f'<tspan dx="14" fill="{colour}" font-weight="bold">{name}</tspan>'
        for name, colour in COLOURS.items()
    )
    parts = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 430" style="font: 12px sans-serif">',
        '<rect width="860" height="430" fill="white"/>',
        f'<text x="{_MARGIN}" y="22">Accuracy over the last {SMOOTHING} records:{"".join(legend)}</text>',
        *(part for number, pair in enumerate(results.items()) for part in panel(number, *pair)),
        "</svg>\n",
    )
    (Path(__file__).parents[1] / "docs/streaming.svg").write_text("\n".join(parts), "utf-8")
