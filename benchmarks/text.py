"""Version 2 of the tokenizer against version 1: the accuracy of plain multinomial Bayes."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from benchmarks.measure import table
from stream_nb.core.settings import Settings
from stream_nb.text.featurizer import Featurizer

SETS = (
    *("20news", "ag_news", "banking77", "reuters", "sms_spam", "spamassassin"),
    *("thucnews_titles", "waimai_10k", "sib200_hin_Deva", "sib200_tha_Thai"),
)


def labelled(plan, name, part):
    """Some Reuters stories have several topics. Those with one are used."""
    records = ((r["text"], r.get("labels") or [r["label"]]) for r in plan.load(name, part))
    return [(text, labels[0]) for text, labels in records if len(labels) == 1]


def right_answers(counts, labels, tests):
    """For each mask of test records in turn, whether a model of the other records gets them right."""
    right = []
    for test in tests:
        known = counts[:, np.flatnonzero(counts[~test].getnnz(axis=0))]
        right.append(MultinomialNB().fit(known[~test], labels[~test]).predict(known[test]) == labels[test])
    return np.concatenate(right)


def accuracy_rows(plan, name, html):
    if name == "spamassassin":  # in order of time, and with no test part of its own
        records = labelled(plan, name, "all")
        at = np.arange(len(records))
        splits = {", later half": [at >= len(at) // 2], ", five folds": [at % 5 == n for n in range(5)]}
    else:
        train = labelled(plan, name, "train")
        records = train + labelled(plan, name, "test")
        splits = {"": [np.arange(len(records)) >= len(train)]}
    texts, labels = zip(*records, strict=True)
    featurizers = (Featurizer(Settings(html=html, tokenizer_version=version)) for version in (1, 3))
    counts = [CountVectorizer(analyzer=featurizer.tokens).fit_transform(texts) for featurizer in featurizers]
    for split, tests in splits.items():
        old, new = (right_answers(matrix, np.array(labels), tests) for matrix in counts)
        title = f"`{name}`{split}{', `--html`' if html else ''}"
        yield title, f"{old.mean():.4f}", f"{new.mean():.4f}", (new & ~old).sum(), (old & ~new).sum()


def accuracy(plan):
    cases = [*((name, False) for name in SETS), ("spamassassin", True)]
    table(
        "Accuracy of multinomial Bayes by tokenizer version",
        ["Set", "Version 1", "Version 3", "Answers mended", "Answers spoiled"],
        (row for case in cases for row in accuracy_rows(plan, *case)),
    )
