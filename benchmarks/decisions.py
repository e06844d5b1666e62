"""What --target-precision and --unfamiliar deliver, with otherwise default settings."""

import random
import shutil
from tempfile import TemporaryDirectory

import numpy as np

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


def promised(name):
    """A draw in which the target cannot be met answers nothing, and has no precision."""
    with TemporaryDirectory() as folder:
        taught = f"{folder}/taught.db"
        with Classifier(f"sqlite:///{taught}", target_precision=TARGET, await_labels="1d") as nb:
            nb.learn_many(load(name, "train"))
            row = [f"`{name}`", *shown(delivered(nb, load(name, "test")))]
        for turn in running_on, cut_short:
            figures = []
            for seed in range(DRAWS):
                copy = shutil.copy(taught, f"{folder}/{turn.__name__}-{seed}.db")
                with Classifier(f"sqlite:///{copy}") as nb:
                    figures.append(after_a_turn(nb, name, turn, seed))
            row.append("{0} → {2} ({3})".format(*shown(np.nanmean(figures, axis=0))))
    return row


def precision():
    header = ["Set", "Precision", "Share `ok`", "Best share", "Messages run on", "Messages cut short"]
    table(f"Under `--target-precision {TARGET}`", header, map(promised, SETS))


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


def without_a_quarter(seed):
    train, test = load("banking77", "train"), load("banking77", "test")
    labels = sorted({record["label"] for record in train})
    gone = set(shuffled(labels, seed)[: len(labels) // 4])
    others = [[record for record in test if record["label"] in gone]]
    others += [load(name, "test")[:1000] for name in STRANGERS]
    with Classifier(unfamiliar=SHARE) as nb:
        nb.learn_many(record for record in train if record["label"] not in gone)
        return caught(nb, [record for record in test if record["label"] not in gone], others)


def unfamiliar():
    cost, *shares = shown(np.mean([without_a_quarter(seed) for seed in range(DRAWS)], axis=0))
    kinds = "Of the left-out classes", *(f"From `{name}`" for name in STRANGERS)
    rows = [["Of the learned classes", cost, cost], *zip(kinds, shares[::2], shares[1::2], strict=True)]
    title = f"Shares flagged by a `banking77` model without a quarter of its classes, over {DRAWS} draws"
    table(title, ["Messages", f"`--unfamiliar {SHARE}`", "A confidence threshold of the same cost"], rows)
