"""The classifier for River."""

import pickle
from itertools import islice

import numpy as np
import pytest
from river import checks, compose, datasets, evaluate, feature_extraction, metrics, naive_bayes, preprocessing

from stream_nb import Classifier, InvalidRecord, InvalidSetting
from stream_nb.river import StreamNBClassifier
from tests.models import class_sizes, made_up

RECORDS = made_up(130)
STREAM = [(one["text"], one["label"]) for one in RECORDS]
# It cannot see into SQLite, so it would pass without showing anything. The ledger does grow, to `remember`.
DOES_NOT_APPLY = {"check_bounded_memory_growth"}
CHECKS = [
    check for check in checks.yield_checks(StreamNBClassifier()) if check.__name__ not in DOES_NOT_APPLY
]


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_rivers_own_checks(check):
    dataset = getattr(check, "keywords", {}).get("dataset")
    # Tuning starts at 100 examples, and only the check that compares two models is worth taking that far.
    size = 105 if check.__name__ == "check_shuffle_features_no_impact" else 35
    check(StreamNBClassifier(), **({} if dataset is None else {"dataset": islice(dataset, size)}))


def test_progressive_validation_equals_the_projects_own():
    score = evaluate.progressive_val_score(STREAM, StreamNBClassifier(), metrics.Accuracy())
    with Classifier() as nb:
        own = nb.evaluate(*zip(*STREAM, strict=True), progressive=True)
    # Until there are two classes, River counts the one class as an answer, and `evaluate` has none.
    labels = [label for _, label in STREAM]
    repeats = next(at for at, label in enumerate(labels) if label != labels[0]) - 1
    assert score.cm.total_true_positives == round(own["accuracy"] * len(STREAM)) + repeats


def test_behind_a_bag_of_words_it_learns_what_it_would_from_the_texts():
    direct = StreamNBClassifier(likelihood="multinomial")
    counted = feature_extraction.BagOfWords() | direct.clone()
    named = compose.Renamer({"text": "body"}) | direct.clone({"text_field": "body"})
    for record in [*RECORDS[:60], {"text": "text tokens counts", "label": "a"}]:
        text, label = record["text"], record["label"]
        expected = pytest.approx(direct.predict_proba_one(text))
        assert counted.predict_proba_one(text) == expected and named.predict_proba_one(record) == expected
        for model, x in ((direct, text), (counted, text), (named, record)):
            model.learn_one(x, label)
    assert class_sizes(counted[-1].classifier.info()) == class_sizes(direct.classifier.info())


def test_measurements_are_learned_as_well_as_by_rivers_gaussian_model():
    def accuracy(model):
        pipeline = preprocessing.StandardScaler() | model
        return evaluate.progressive_val_score(
            datasets.Phishing().take(150), pipeline, metrics.Accuracy()
        ).get()

    assert accuracy(StreamNBClassifier()) > accuracy(naive_bayes.GaussianNB()) - 0.03


@pytest.mark.parametrize(
    ("numbers", "numeric", "tokens"),
    [("auto", ["size"], 2), ("measurements", ["size", "win"], 0), ("counts", [], 5)],
)
def test_a_features_type_says_what_it_is(numbers, numeric, tokens):
    model = StreamNBClassifier(numbers=numbers)
    model.learn_one({"win": np.int64(2), "size": 3.0, "via": "chat", 7: True, "a": None, "b": np.nan}, "spam")
    info = model.classifier.info()
    assert info["fields"] == {"numeric": numeric, "categorical": ["7", "via"]}
    assert info["classes"]["spam"]["tokens"] == tokens


def test_labels_come_back_as_they_were_given_also_from_a_pickle():
    model, labels = StreamNBClassifier(), ["Spam", "spam", 0.5, 2.0, "2", True, ("a", 1), ""]
    assert (model.predict_one("w0"), model.predict_proba_one("w0")) == (None, {})
    for at, label in enumerate(labels):
        model.learn_one({"text": f"w{at}", "id": "the same"}, label, w=2)
        model.learn_one(f"w{at}", "never", w=0)
        assert model.predict_one(f"w{at}") is label
    copy = pickle.loads(pickle.dumps(model))
    assert repr([copy.predict_one(f"w{at}") for at in range(len(labels))]) == repr(labels)
    assert set(class_sizes(copy.classifier.info()).values()) == {2}


def test_a_stored_model_is_shared_with_other_entrances(store_url, model_name):
    model = StreamNBClassifier(store_url, model_name)
    assert model.predict_one("win") is None
    with Classifier(store_url, model_name) as nb:
        nb.learn("lunch", "ham")
        model.learn_one("win", "spam")
        assert (nb.tag("win").label, model.predict_one("lunch")) == ("spam", "ham")


def test_mistakes_are_named_and_a_password_is_not_printed():
    model = StreamNBClassifier(max_fields=2)
    with pytest.raises(InvalidRecord, match="BagOfWords"):
        (feature_extraction.TFIDF() | model).learn_one("one two three", "a")
    with pytest.raises(InvalidSetting, match="In place of TF-IDF values"):
        (feature_extraction.TFIDF() | StreamNBClassifier(numbers="counts")).learn_one("one two", "a")
    with pytest.raises(InvalidRecord, match="no label"):
        model.learn_one("win", np.nan)
    with pytest.raises(InvalidSetting, match="w takes whole numbers"):
        model.learn_one("win", "a", w=0.5)
    with pytest.raises(InvalidSetting, match="alpha takes"):
        StreamNBClassifier(alpha=-1)
    remote = StreamNBClassifier("redis://:hunter2@localhost").clone()
    assert "hunter2" in remote.store and "hunter2" not in repr(remote) + remote._repr_html_()
