"""What `suggest` and `audit` are worth, with default settings. Run by `accuracy`."""

import random
import statistics

from benchmarks.measure import accuracy, labelled, shuffled, table, texts
from stream_nb import Classifier

SETS = ("sms_spam", "ag_news", "banking77", "20news", "waimai_10k", "thucnews_titles", "reuters")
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


def choosing(name):
    train, test = labelled(name, "train"), labelled(name, "test")
    orders = [shuffled(train, seed) for seed in range(TRIALS)]
    plain, chosen = ([way(order, test) for order in orders] for way in (by_chance, by_suggestion))
    gain = 100 * (statistics.fmean(chosen) - statistics.fmean(plain))
    return [f"`{name}`", spread(plain), spread(chosen), f"{gain:+.1f}"]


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


def auditing(name):
    train = labelled(name, "train")
    return [f"`{name}`", f"{len(train):,}", spread([flips_found(train, seed) for seed in range(TRIALS)])]


def spread(figures):
    return f"{statistics.fmean(figures):.3f} ({min(figures):.3f} to {max(figures):.3f})"


def suggest():
    title = f"Test accuracy after {LABELS:,} labels in rounds of {PER_ROUND}: mean and range of {TRIALS} runs"
    table(title, ["Set", "At random", "By `suggest`", "Gain in points"], map(choosing, SETS))


def audit():
    title = f"With {FLIPPED:.0%} of labels flipped: mean and range of {TRIALS} runs"
    table(title, ["Set", "Records", f"Flips among the top {TOP:.0%}"], map(auditing, SETS))
