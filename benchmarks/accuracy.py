"""Test accuracy with default settings, beside the peers' defaults and a batch SVM.

    python -m benchmarks.accuracy

Vowpal Wabbit and the self-training runs get the training set shuffled, since many are sorted by label.
"""

import random

import numpy as np
from river import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.measure import table
from benchmarks.peers import River, VowpalWabbit
from stream_nb import Classifier
from stream_nb.evaluation.runs import holdout, numbered, progressive
from stream_nb.features.unicode2 import tokenize
from stream_nb.learning.learner import Learner
from stream_nb.maintenance.upkeep import Upkeep
from stream_nb.model.lifecycle import create_model
from stream_nb.parsing import RecordParser
from stream_nb.settings import Choices
from stream_nb.store import open_store
from tests.datasets import load
from tests.models import own_scoring, storing

SETS = (
    "sms_spam", "ag_news", "banking77", "20news",
    "waimai_10k", "thucnews_titles", "sib200_hin_Deva", "sib200_tha_Thai",
)  # fmt: skip
STREAMS = {"spamassassin": (1000, 3000), "elec2": (1000, 5000)}
SEED_LABELS, THRESHOLD, TRIALS = 200, 0.9, 3


def items(records):
    return list(map(RecordParser().parse, records))


def texts(records):
    return [record["text"] for record in records]


def accuracy(answers, records):
    return np.mean([answer == record["label"] for answer, record in zip(answers, records, strict=True)])


def shuffled(records, seed=0):
    return random.Random(seed).sample(records, len(records))


def ours(train, test):
    """What `learn` and then `evaluate` do."""
    with open_store(None) as store:
        create_model(store, Choices.of({}))
        learner = Learner(store)
        learner.learn(items(train))
        tuning = Upkeep(store).tune()
        figures = holdout(store, numbered(items(test)), own_scoring({})).summary()
    chosen = f"{tuning['likelihood']}, {tuning['weighting']}, α {tuning['alpha']:g}"
    return f"{figures['accuracy']:.3f}", f"{figures['calibration_error']:.3f}", chosen


def compared(name):
    train, test = load(name, "train"), load(name, "test")
    truth = [record["label"] for record in train]

    def batch(*steps):
        return make_pipeline(*steps).fit(texts(train), truth).predict(texts(test))

    def online(peer):
        model = peer(sorted(set(truth)))
        model.learn(shuffled(train))
        return model.score(texts(test))

    answers = (
        batch(CountVectorizer(), MultinomialNB()),
        online(River),
        online(VowpalWabbit),
        batch(TfidfVectorizer(analyzer=tokenize, sublinear_tf=True), LinearSVC(random_state=0)),
    )
    return [f"`{name}`", *ours(train, test), *(f"{accuracy(found, test):.3f}" for found in answers)]


def streamed(name):
    records = load(name, "all")
    row = [f"`{name}`"]
    for span in (None, *STREAMS[name]):
        figures = progressive(numbered(items(records)), storing({"forget_after": span})).summary()
        row.append(f"{figures['accuracy']:.3f}" + (f" ({span:,})" if span else ""))
    return [*row, f"{river_progressive(records):.3f}"]


def river_progressive(records):
    answers, words, numbers = [], River([]), naive_bayes.GaussianNB()
    for record in records:
        if "text" in record:
            answers += words.score([record["text"]])
            words.learn([record])
        else:
            answers.append(numbers.predict_one(record["numeric"]))
            numbers.learn_one(record["numeric"], record["label"])
    return accuracy(answers, records)


def self_trained(name):
    """As a tagger with `--self-train` and a learner do it, in batches of 500."""
    test, figures = load(name, "test"), []
    for seed in range(TRIALS):
        train, added = shuffled(load(name, "train"), seed), []
        with Classifier() as nb:
            nb.learn_many(train[:SEED_LABELS])
            before = accuracy([prediction.label for prediction in nb.tag_many(test)], test)
            for start in range(SEED_LABELS, len(train), 500):
                batch = train[start : start + 500]
                sure = [
                    (record, prediction.label)
                    for record, prediction in zip(batch, nb.tag_many(texts(batch)), strict=True)
                    if prediction.status == "ok" and prediction.confidence >= THRESHOLD
                ]
                nb.learn_many({**record, "label": label, "label_source": "auto"} for record, label in sure)
                added += [record["label"] == label for record, label in sure]
            after = accuracy([prediction.label for prediction in nb.tag_many(test)], test)
        figures.append((before, after, len(added), sum(added)))
    before, after, added, right = np.mean(figures, axis=0)
    return [f"`{name}`", f"{before:.3f}", f"{after:.3f}", f"{added:,.0f}", f"{right / max(added, 1):.3f}"]


def main():
    header = ["Set", "stream_nb", "Calibration error", "Tuned to"]
    peers = ["scikit-learn", River.name, VowpalWabbit.name, "SVM"]
    table("Test accuracy", header + peers, map(compared, SETS))
    table(
        "Numeric and categorical fields",
        header,
        [["`adult`", *ours(*(load("adult", p) for p in ("train", "test")))]],
    )
    header = ["Stream", "Never forgetting", "`--forget-after`", "`--forget-after`", River.name]
    table("Progressive accuracy in time order", header, map(streamed, STREAMS))
    header = ["Set", f"{SEED_LABELS} labels", "After self-training", "Automatic labels", "Share right"]
    table(f"Self-training at {THRESHOLD}, mean of {TRIALS} orders", header, map(self_trained, SETS[:6]))


if __name__ == "__main__":
    main()
