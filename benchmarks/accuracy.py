"""Test accuracy with default settings, beside the peers' defaults and a batch SVM.

Vowpal Wabbit and the self-training runs get the training set shuffled, since many are sorted by label.
"""

import numpy as np
from river import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.measure import accuracy, labelled, shuffled, table, texts
from benchmarks.peers import River, VowpalWabbit
from stream_nb import Classifier
from stream_nb.core.settings import Choices
from stream_nb.engine.engine import Engine
from stream_nb.evaluation.runs import Examiner, numbered, progressive
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.learner import Learner
from stream_nb.model.creation import create_model
from stream_nb.store import open_store
from stream_nb.tuning.refit import Refitter
from tests.datasets import load
from tests.models import own_scoring, storing, tokenize

SETS = (
    "sms_spam", "ag_news", "banking77", "20news", "waimai_10k", "thucnews_titles",
    "reuters", "sib200_hin_Deva", "sib200_tha_Thai",
)  # fmt: skip
STREAMS, SPAN = ("spamassassin", "elec2"), 1000
SEED_LABELS, THRESHOLD, TRIALS = 200, 0.9, 3


def items(records):
    return list(map(RecordParser().parse, records))


def on_all(store, test, layer):
    """`evaluate` would leave out the test records that are also among those learned. The others keep them."""
    engine = Engine(store, own_scoring(layer=layer))
    examiner = Examiner(engine.scorer, engine.options.limits, None)
    examiner.test(list(numbered(items(test))))
    return examiner.board.summary()


def ours(train, test):
    """What `learn` and then `evaluate` do, with the layer and without."""
    with open_store(None) as store:
        create_model(store, Choices.of({}))
        Learner(store).learn(items(train))
        Refitter(store).tune()
        blended, bayes = (on_all(store, test, layer) for layer in (None, "off"))
    share_ok = blended["statuses"]["ok"]["documents"] / len(test)
    others = blended["calibration_error"], share_ok, bayes["accuracy"]
    return f"**{blended['accuracy']:.3f}**", *(f"{figure:.3f}" for figure in others)


def compared(name):
    train, test = labelled(name, "train"), labelled(name, "test")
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
    for span in (None, SPAN):
        figures = progressive(numbered(items(records)), storing({"forget_after": span})).summary()
        row.append(f"{figures['accuracy']:.3f}")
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


HEADER = ["Set", "stream_nb", "Calibration error", "Share `ok`", "`--layer off`"]


def text_sets():
    peers = ["scikit-learn", River.name, VowpalWabbit.name, "SVM"]
    of_fields = ["`adult`", *ours(load("adult", "train"), load("adult", "test")), *[""] * len(peers)]
    table("Test accuracy", HEADER + peers, [*map(compared, SETS), of_fields])


def answered_in_folds(records):
    """Each record's confidence and whether it was right, under a model of the other four fifths."""
    for fold in range(5):
        with Classifier() as nb:
            nb.learn_many(record for at, record in enumerate(records) if at % 5 != fold)
            answers = zip(nb.tag_many(texts(records[fold::5])), records[fold::5], strict=True)
            yield from ((one.confidence, one.label == record["label"]) for one, record in answers)


def calibration_error(confidences, right):
    gaps = np.bincount(np.minimum(confidences * 15, 14).astype(int), confidences - right)
    return np.abs(gaps).sum() / len(right)


def error_by_chance(confidences, dice):
    """Even answers that are right exactly as often as they claim show some."""
    draws = (dice.random(len(confidences)) < confidences for _ in range(1000))
    return np.mean([calibration_error(confidences, right) for right in draws])


def calibration():
    rows, dice = [], np.random.default_rng(0)
    for name in SETS[-2:]:
        records, tested = labelled(name, "train") + labelled(name, "test"), len(labelled(name, "test"))
        draws = [np.array(list(answered_in_folds(shuffled(records, seed)))).T for seed in range(TRIALS)]
        errors = [calibration_error(*draw) for draw in draws]
        by_chance = (error_by_chance(draws[0][0][:size], dice) for size in (len(records), tested))
        figures = np.mean(errors), max(errors), *by_chance
        rows.append([f"`{name}`", f"{len(records):,}", *(f"{one:.3f}" for one in figures)])
    header = ["Set", "Records", "Error", "The worst draw", "By chance alone", "The same on the test set"]
    table(f"Calibration error over five folds, mean of {TRIALS} draws", header, rows)


def streams():
    header = ["Stream", "Never forgetting", f"`--forget-after {SPAN}`", River.name]
    table("Progressive accuracy in time order", header, map(streamed, STREAMS))


def self_training():
    header = ["Set", f"{SEED_LABELS} labels", "After self-training", "Automatic labels", "Share right"]
    table(f"Self-training at {THRESHOLD}, mean of {TRIALS} orders", header, map(self_trained, SETS[:3]))
