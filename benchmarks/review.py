"""What `suggest` and `audit` are worth, with default settings."""

import random
import statistics

from benchmarks.measure import accuracy, labelled, shuffled, table, texts
from stream_nb import Classifier

SETS = ("sms_spam", "ag_news", "banking77", "waimai_10k")
POOL = 5000  # records to choose from, or to audit
LABELS, PER_ROUND, TRIALS = 1500, 100, 3
FLIPPED, TOP = 0.05, 0.01


def tested(nb, test):
    nb.tune()
    return accuracy([prediction.label for prediction in nb.tag_many(texts(test), top=1)], test)


def by_chance(train, test):
    with Classifier() as nb:
        nb.learn_many(train[:LABELS])
        return tested(nb, test)


def by_suggestion(train, test):
    """It starts from an empty model, and the random share counts towards the labels."""
    pool = [{"id": at, "text": record["text"]} for at, record in enumerate(train)]
    with Classifier() as nb:
        for _ in range(LABELS // PER_ROUND):
            chosen = nb.suggest(pool, limit=PER_ROUND)
            nb.learn_many(one | {"label": train[one["id"]]["label"]} for one in chosen)
        return tested(nb, test)


def flips_found(train, seed):
    """The share of the audit's top records whose label was changed to another class, picked evenly."""
    chance, classes = random.Random(seed), sorted({record["label"] for record in train})
    records = [{"id": at, "text": one["text"], "label": one["label"]} for at, one in enumerate(train)]
    flipped = set(chance.sample(range(len(records)), round(FLIPPED * len(records))))
    for at in sorted(flipped):
        records[at]["label"] = chance.choice([label for label in classes if label != train[at]["label"]])
    top = round(TOP * len(records))
    with Classifier() as nb:
        nb.learn_many(records)
        return sum(int(one["id"]) in flipped for one in nb.audit(limit=top)) / top


def measured(name):
    train, test = labelled(name, "train"), labelled(name, "test")
    pools = [shuffled(train, seed)[:POOL] for seed in range(TRIALS)]
    figures = [(by_chance(pool, test), by_suggestion(pool, test), flips_found(pool, 0)) for pool in pools]
    return [f"`{name}`", *(f"{statistics.fmean(column):.3f}" for column in zip(*figures, strict=True))]


def main():
    header = ["Set", "Random labels", "Suggested labels", "Changed labels in the audit's list"]
    table(f"The mean of {TRIALS} draws of up to {POOL:,} records", header, map(measured, SETS))
