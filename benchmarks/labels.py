"""Several labels a message: accuracy beside a batch SVM, new labels, and promised precision."""

import random
from statistics import fmean

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks.measure import table, texts
from stream_nb import Classifier
from tests.datasets import load
from tests.models import tokenize

JOINED = "banking77", "ag_news", "thucnews_titles"
NOISE = 0.1


def reuters(part):
    return [{"text": one["text"], "label": one["labels"]} for one in load("reuters", part)]


def joined(name, part, count, noise=0.0, seed=0, classes=None):
    """Messages of one to three short texts. A quarter of the classes give no label, and the rest are unequal.

    With `noise`, that share of the labels is left out, and that share of the records gets a random one.
    """
    draw, labels = random.Random(f"{part}{seed}"), sorted({one["label"] for one in load(name, "train")})
    labels = random.Random(seed).sample(labels, classes or len(labels))
    named, pools = labels[: len(labels) - len(labels) // 4], {label: [] for label in labels}
    for one in load(name, part):
        pools.get(one["label"], []).append(one["text"][:200])
    for pool in pools.values():
        draw.shuffle(pool)
    records, weights = [], [(1 + at % 20) ** -0.8 for at in range(len(labels))]
    while len(records) < count and any(pools.values()):
        topics = dict.fromkeys(draw.choices(labels, weights, k=draw.choice([1, 1, 2, 2, 3])))
        if topics := [label for label in topics if pools[label]]:
            given = {label for label in topics if label in named and draw.random() >= noise}
            given |= {draw.choice(named)} if draw.random() < noise else set()
            records.append({"text": " ".join(pools[label].pop() for label in topics), "label": sorted(given)})
    return records


def f1(found, records):
    """Micro and macro, the latter over the labels that the records have or get."""
    truth = [one["label"] for one in records]
    indicator = MultiLabelBinarizer().fit([*truth, *found]).transform
    return [f1_score(indicator(truth), indicator(found), average=how) for how in ("micro", "macro")]


def chosen(nb, records):
    return [one.labels for one in nb.tag_many(texts(records), top=1)]


def precision(found, records):
    return fmean(
        label in one["label"] for labels, one in zip(found, records, strict=True) for label in labels
    )


def by_svm(train, test):
    binarizer = MultiLabelBinarizer()
    svm = make_pipeline(
        TfidfVectorizer(analyzer=tokenize, sublinear_tf=True), OneVsRestClassifier(LinearSVC())
    )
    svm.fit(texts(train), binarizer.fit_transform(one["label"] for one in train))
    return binarizer.inverse_transform(svm.predict(texts(test)))


def accuracy_rows():
    sets = {"`reuters`, all stories": (reuters("train"), reuters("test"))}
    for name in JOINED:
        for count in 100, 3000:
            sets[f"`{name}`, joined, {count:,}"] = (
                joined(name, "train", count, NOISE),
                joined(name, "test", 900),
            )
    for title, (train, test) in sets.items():
        with Classifier(multi_label=True) as nb:
            nb.learn_many(train)
            ours, svm = f1(chosen(nb, test), test), f1(by_svm(train, test), test)
            nb.configure(target_precision=0.95)
            sure = chosen(nb, test)
        promised = f"{precision(sure, test):.3f}" if any(sure) else "none chosen"
        yield [title, "**{:.3f}**, {:.3f}".format(*ours), "{:.3f}, {:.3f}".format(*svm), promised]


def with_a_new_label(name, seed):
    """Its recall and precision from 5 and 15 records, without a refit."""
    train, test = joined(name, "train", 2500, seed=seed), joined(name, "test", 900, seed=seed)
    new = random.Random(seed).choice([label for one in test for label in one["label"]])
    having = [one for one in train if new in one["label"]]
    with Classifier(multi_label=True) as nb:
        nb.learn_many(one for one in train if new not in one["label"])
        nb.tune(freeze=True)
        for start, stop in (0, 5), (5, 15):
            nb.learn_many(having[start:stop])
            is_said, is_true = np.array(
                [(new in a, new in b["label"]) for a, b in zip(chosen(nb, test), test, strict=True)]
            ).T
            yield is_said[is_true].mean(), is_true[is_said].mean() if is_said.any() else 0


def main():
    header = ["Set", "Micro- and macro-F1", "The SVM's", "Precision for a target of 0.95"]
    table("Several labels a message", header, accuracy_rows())
    figures = {
        name: np.mean([list(with_a_new_label(name, seed)) for seed in range(3)], axis=0) for name in JOINED
    }
    rows = [
        [f"`{name}`, joined", *("{:.2f}, {:.2f}".format(*pair) for pair in found)]
        for name, found in figures.items()
    ]
    table("Recall and precision of a new label", ["Set", "From 5 records", "From 15"], rows)
