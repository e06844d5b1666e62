"""What --target-precision and --unfamiliar deliver, with otherwise default settings. Run by `accuracy`.

python -m benchmarks.accuracy precision harder-traffic unfamiliar unfamiliar-embeddings
"""

import random
import shutil
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.embeddings import MODEL, embedding_each_text_once
from benchmarks.measure import shuffled, table, texts
from stream_nb import Classifier
from tests.datasets import load

SETS = ("banking77", "ag_news", "waimai_10k", "thucnews_titles")
TARGET, SHARE, DRAWS = 0.95, 0.05, 3
STRANGERS = ("sms_spam", "ag_news")
MIXED, SAMPLE = 0.25, 1000  # the share of messages that run on, and the labels on the random sample


def answers(nb, records):
    """Each record's confidence, whether it was right, and its status."""
    found = nb.tag_many(texts(records), top=1)
    right = [one.label == record["label"] for one, record in zip(found, records, strict=True)]
    return (
        np.array([one.confidence for one in found]),
        np.array(right),
        np.array([one.status for one in found]),
    )


def delivered(nb, records):
    """The precision and share of `ok` answers, and the share that the best threshold in hindsight answers."""
    confidences, right, statuses = answers(nb, records)
    precisions = np.cumsum(right[np.argsort(-confidences)]) / np.arange(1, len(right) + 1)
    best = (np.flatnonzero(precisions >= TARGET).max(initial=-1) + 1) / len(right)
    is_ok = statuses == "ok"
    return right[is_ok].mean() if is_ok.any() else np.nan, is_ok.mean(), best


def shown(figures):
    return ["none" if np.isnan(figure) else f"{figure:.3f}" for figure in figures]


def promised(name):
    with Classifier(target_precision=TARGET) as nb:
        nb.learn_many(load(name, "train"))
        told = nb.info()["decisions"]
        figures = told["expected_precision"], told["share_answered"], *delivered(nb, load(name, "test"))
    return [f"`{name}`", *shown(figures), len(told["by_class"])]


def precision():
    header = ["Set", "Expected precision", "Expected share", "Precision", "Share", "Best share", "Stricter"]
    table(f"--target-precision {TARGET}, on test sets", header, map(promised, SETS))


def running_on(records, seed):
    """Traffic that misleads: some messages go on with another one, whatever that is about."""
    draw = random.Random(seed)
    return [
        record["text"] + (f" {draw.choice(records)['text']}" if draw.random() < MIXED else "")
        for record in records
    ]


def cut_short(records, seed):
    """Traffic that says less: the first half of each message."""
    return [record["text"][: (len(record["text"]) + 1) // 2] for record in records]


def after_a_turn(nb, name, turn, seed):
    """People label a random sample of one half of the traffic. The other half measures."""
    test = shuffled(load(name, "test"), seed)
    traffic = [
        {"id": f"served-{at}", "text": text, "label": test[at]["label"]}
        for at, text in enumerate(turn(test, seed))
    ]
    served, later = traffic[::2], traffic[1::2]
    truth, before = {record["id"]: record["label"] for record in served}, delivered(nb, later)
    nb.tag_many(served, top=1)
    drawn = nb.suggest(limit=SAMPLE, random_share=1)
    nb.learn_many({"id": record["id"], "label": truth[record["id"]]} for record in drawn)
    return *before[:2], *delivered(nb, later)


def recovered(name):
    """A draw in which the target cannot be met answers nothing. It has a share of 0, and no precision."""
    with TemporaryDirectory() as folder:
        taught = f"{folder}/taught.db"
        with Classifier(f"sqlite:///{taught}", target_precision=TARGET, await_labels="1d") as nb:
            nb.learn_many(load(name, "train"))
        for turn in running_on, cut_short:
            figures = []
            for seed in range(DRAWS):
                copy = shutil.copy(taught, f"{folder}/{turn.__name__}-{seed}.db")
                with Classifier(f"sqlite:///{copy}") as nb:
                    figures.append(after_a_turn(nb, name, turn, seed))
            draws = ", ".join(shown(row[2] for row in figures))
            yield [f"`{name}`", turn.__name__.replace("_", " "), *shown(np.nanmean(figures, axis=0)), draws]


def harder_traffic():
    header = ["Set", "Traffic", "Precision before", "Its share", "Precision", "Share", "Best share", "Draws"]
    title = f"--target-precision {TARGET} after {SAMPLE:,} random labels on harder traffic, mean of {DRAWS}"
    table(title, header, (row for name in SETS for row in recovered(name)))


def caught(nb, ordinary, others):
    """The cost, and for each of `others` the share that is flagged, beside a threshold that costs as much.

    A message without a known word is not `ok` either way, and counts for both.
    """
    confidences, _, statuses = answers(nb, ordinary)
    cost = np.mean(statuses == "unfamiliar")
    threshold, figures = np.quantile(confidences[statuses != "no_evidence"], cost), [cost]
    for records in others:
        confidences, _, statuses = answers(nb, records)
        figures += [
            np.mean(statuses != "ok"),
            np.mean((confidences < threshold) | (statuses == "no_evidence")),
        ]
    return figures


def without_a_quarter(seed, settings):
    train, test = load("banking77", "train"), load("banking77", "test")
    labels = sorted({record["label"] for record in train})
    gone = set(shuffled(labels, seed)[: len(labels) // 4])
    others = [[record for record in test if record["label"] in gone]]
    others += [load(name, "test")[:1000] for name in STRANGERS]
    with Classifier(unfamiliar=SHARE, **settings) as nb:
        nb.learn_many(record for record in train if record["label"] not in gone)
        return caught(nb, [record for record in test if record["label"] not in gone], others)


def unfamiliar(**settings):
    kinds = "Left-out classes", *(f"`{name}`" for name in STRANGERS)
    header = ["Draw", "Cost", *(column for kind in kinds for column in (kind, "by confidence"))]
    figures = [without_a_quarter(seed, settings) for seed in range(DRAWS)]
    rows = [[seed, *shown(row)] for seed, row in enumerate(figures)] + [["Mean", *shown(np.mean(figures, 0))]]
    table(
        f"--unfamiliar {SHARE} on `banking77` without a quarter of its classes {settings or ''}", header, rows
    )


def unfamiliar_with_embeddings():
    with embedding_each_text_once():
        unfamiliar(embeddings=MODEL)
