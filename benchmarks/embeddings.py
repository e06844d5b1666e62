"""What a sentence model adds: with all labels, with few, and for new classes.

It downloads all-MiniLM-L6-v2 from Hugging Face, 90 MB.
"""

from collections import Counter
from contextlib import contextmanager
from itertools import islice
from unittest import mock

import numpy as np

from benchmarks.measure import accuracy, shuffled, table
from stream_nb import Classifier
from stream_nb.text.embeddings.encoder import Encoder
from tests.datasets import load

MODEL, SET = "Xenova/all-MiniLM-L6-v2", "banking77"
SETTINGS = {
    "`--embeddings`": {"embeddings": MODEL},
    "No embeddings": {},
}
DRAWS, NEW_CLASSES, EXAMPLES, CORRECTIONS, BINS = 3, 7, 5, 100, 10


@contextmanager
def embedding_each_text_once():
    """A vector does not depend on its batch, so this changes nothing but the time."""
    embed, known = Encoder.embed, {}

    def remembered(encoder, some):
        new = [text for text in some if text not in known]
        known.update(zip(new, embed(encoder, new), strict=True))
        return [known[text] for text in some]

    with mock.patch.object(Encoder, "embed", remembered):
        yield


def first_of_each_class(records, count):
    seen = Counter()
    return [r for r in records if seen.update([r["label"]]) or seen[r["label"]] <= count]


def share_right(nb, records):
    return accuracy([prediction.label for prediction in nb.tag_many(records, top=1)], records)


def accuracy_and_calibration_error(nb, records):
    shares = nb.predict_proba(records)
    hits = np.array(nb.classes)[shares.argmax(axis=1)] == [record["label"] for record in records]
    confidence = shares.max(axis=1)
    gaps = np.bincount(np.minimum(confidence * BINS, BINS - 1).astype(int), confidence - hits)
    return hits.mean(), np.abs(gaps).sum() / len(records)


def turned_by_one_correction(nb, records):
    """The share of wrong answers that are right once their own label has been learned."""
    answers, turned = nb.tag_many(records, top=1), []
    wrong = (r for r, answer in zip(records, answers, strict=True) if answer.label != r["label"])
    for record in islice(wrong, CORRECTIONS):
        nb.learn(record["text"], record["label"], id="correction")
        turned.append(nb.tag(record["text"]).label == record["label"])
        nb.retract("correction")
    return np.mean(turned)


def all_labels(options):
    test = shuffled(load(SET, "test"))
    with Classifier(**options) as nb:
        nb.learn_many(load(SET, "train"))
        return *accuracy_and_calibration_error(nb, test), turned_by_one_correction(nb, test)


def few_labels(options, count, seed):
    with Classifier(**options) as nb:
        nb.learn_many(first_of_each_class(shuffled(load(SET, "train"), seed), count))
        return accuracy_and_calibration_error(nb, load(SET, "test"))


def new_classes(options, seed):
    """Their recall before any refit, and by how much they change the accuracy on the others."""
    train, test = shuffled(load(SET, "train"), seed), load(SET, "test")
    new = shuffled(sorted({record["label"] for record in train}), seed)[:NEW_CLASSES]
    theirs, others = ([r for r in test if (r["label"] in new) == is_new] for is_new in (True, False))
    with Classifier(**options) as nb:
        nb.learn_many([record for record in train if record["label"] not in new])
        tuning, before = nb.info()["tuning"], share_right(nb, others)
        nb.learn_many(first_of_each_class([r for r in train if r["label"] in new], EXAMPLES))
        figures = share_right(nb, theirs), share_right(nb, others) - before
        assert nb.info()["tuning"] == tuning, "there has been a refit"
    return figures


def measured(options):
    def mean(measure, *arguments):
        return np.mean([measure(options, *arguments, seed) for seed in range(DRAWS)], axis=0)

    figures = *all_labels(options), *mean(few_labels, 10), *mean(few_labels, 1), *mean(new_classes)
    return [f"{figure:.3f}" for figure in figures]


def main():
    measures = [
        "All labels: accuracy",
        "All labels: calibration error",
        "All labels: one correction turns the answer",
        "Ten a class: accuracy",
        "Ten a class: calibration error",
        "One a class, untuned: accuracy",
        "One a class, untuned: calibration error",
        f"{NEW_CLASSES} new classes with {EXAMPLES} examples each, before any refit: recall",
        "What that does to the accuracy on the other classes",
    ]
    with embedding_each_text_once():
        columns = [measured(options) for options in SETTINGS.values()]
    title = f"`{SET}` with {MODEL}; few labels and new classes are means of {DRAWS} draws"
    table(title, ["Measure", *SETTINGS], zip(measures, *columns, strict=True))
