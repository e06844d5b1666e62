"""Every likelihood against an outside implementation on public data, before and after retractions."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.preprocessing import OrdinalEncoder

from tests import datasets
from tests.models import tokenize


def some(name, part, count):
    records = datasets.load(name, part)
    return records[:: len(records) // count][:count]


def labels_of(records):
    return [record["label"] for record in records]


def before_and_after_retractions(nb, train, also=()):
    """Yields the records in force. Of more than two classes, one goes altogether."""
    nb.learn_many([*train, *also])
    yield [*train, *also]
    doomed = train[0]["label"] if len(set(labels_of(train))) > 2 else None
    kept = [record for at, record in enumerate(train) if at % 3 and record["label"] != doomed]
    gone = {record["id"] for record in [*train, *also]} - {record["id"] for record in kept}
    nb.learn_many({"id": record_id, "retract": True} for record_id in sorted(gone))
    yield kept


def assert_matches(nb, test, classes, expected, tolerance=1e-9):
    predictions = nb.tag_many(test)
    found = np.array([[prediction.probabilities[label] for label in classes] for prediction in predictions])
    informed = np.array([prediction.status == "ok" for prediction in predictions])
    assert informed.mean() > 0.9
    assert np.abs(found - expected)[informed].max() < tolerance
    # Most probabilities are next to 0 or 1, where only their logarithms tell a difference.
    visible = informed[:, None] & (expected > 1e-200)
    assert np.abs(np.log(found[visible] / expected[visible])).max() < tolerance


def count_words(train, test):
    vectorizer = CountVectorizer(analyzer=lambda record: tokenize(record["text"]))
    return vectorizer.fit_transform(train), vectorizer.transform(test)


@pytest.mark.parametrize("name", ["sms_spam", "ag_news", "banking77", "waimai_10k"])
def test_word_likelihoods_match_scikit_learn(nb, connect, name):
    test = some(name, "test", 120)
    for train in before_and_after_retractions(nb, some(name, "train", 700)):
        (counts, asked), labels = count_words(train, test), labels_of(train)
        idf = TfidfTransformer(norm=None).fit(counts)
        shares = np.arange(1, len(set(labels)) + 1) / sum(range(len(set(labels)) + 1))
        given = dict(zip(sorted(set(labels)), shares, strict=True))
        for options, oracle, learned, query in [
            ({}, MultinomialNB(), counts, asked),
            ({"alpha": 0.01, "prior": "uniform"}, MultinomialNB(alpha=0.01, fit_prior=False), counts, asked),
            ({"prior": given}, MultinomialNB(class_prior=shares), counts, asked),
            ({"weighting": "binary"}, MultinomialNB(), counts.sign(), asked.sign()),
            ({"weighting": "tfidf"}, MultinomialNB(), counts, idf.transform(asked)),
            ({"likelihood": "complement"}, ComplementNB(), counts, asked),
            (
                {"likelihood": "complement", "weighting": "binary"},
                ComplementNB(),
                counts.sign(),
                asked.sign(),
            ),
            ({"likelihood": "bernoulli"}, BernoulliNB(), counts, asked),
            ({"likelihood": "bernoulli", "alpha": 0.1}, BernoulliNB(alpha=0.1), counts, asked),
        ]:
            expected = oracle.fit(learned, labels).predict_proba(query)
            assert_matches(connect(**options), test, oracle.classes_, expected)


def test_the_unknown_token_is_one_more_word_that_no_class_has_seen(nb, connect):
    test = some("ag_news", "test", 120)
    for train in before_and_after_retractions(nb, some("ag_news", "train", 300)):
        counts, asked = (matrix.toarray() for matrix in count_words(train, test))
        unknown = np.array([len(tokenize(record["text"])) for record in test]) - asked.sum(axis=1)
        counts, asked = np.pad(counts, [(0, 0), (0, 1)]), np.column_stack([asked, unknown])
        assert [prediction.oov_rate for prediction in nb.tag_many(test)] == list(unknown / asked.sum(axis=1))
        for likelihood, oracle in [("multinomial", MultinomialNB()), ("bernoulli", BernoulliNB())]:
            expected = oracle.fit(counts, labels_of(train)).predict_proba(asked)
            assert_matches(connect(likelihood=likelihood, unknown="token"), test, oracle.classes_, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["waimai_10k", "thucnews_titles"])
def test_the_snownlp_likelihood_matches_snownlp(connect, name):
    from snownlp.classification.bayes import Bayes  # takes seconds to load

    nb, test = connect(likelihood="snownlp"), some(name, "test", 200)
    for train in before_and_after_retractions(nb, some(name, "train", 1200)):
        oracle = Bayes()
        oracle.train([(tokenize(record["text"]), record["label"]) for record in train])
        pairs = [pair for pair in zip(test, nb.tag_many(test), strict=True) if pair[1].status == "ok"]
        assert len(pairs) > 150
        for record, prediction in pairs:
            label, share = oracle.classify(tokenize(record["text"]))
            assert prediction.probabilities[label] == pytest.approx(share, abs=1e-9)
            assert prediction.confidence == pytest.approx(share, abs=1e-9)


def only(records, *names):
    return [{name: record[name] for name in ("id", "label", *names)} for record in records]


def table(records, group):
    return [[value for _, value in sorted(record[group].items())] for record in records]


def gaussian(train, test):
    oracle = GaussianNB().fit(table(train, "numeric"), labels_of(train))
    return oracle.predict_joint_log_proba(table(test, "numeric")), oracle


def categorical(train, test):
    encoder = OrdinalEncoder().fit(table(train, "categorical"))
    oracle = CategoricalNB().fit(encoder.transform(table(train, "categorical")), labels_of(train))
    return oracle.predict_joint_log_proba(encoder.transform(table(test, "categorical"))), oracle


def with_known_values(train, test):
    known = {pair for record in train for pair in record["categorical"].items()}
    return [record for record in test if known.issuperset(record["categorical"].items())]


def complete_adults(part, count):
    return [record for record in some("adult", part, count) if len(record["categorical"]) == 8]


@pytest.mark.parametrize(("name", "parts"), [("adult", ("train", "test")), ("elec2", ("all", "all"))])
def test_numeric_fields_match_gaussian_nb_even_after_an_outlier_is_retracted(nb, name, parts):
    records, test = only(some(name, parts[0], 1000), "numeric"), only(some(name, parts[1], 150), "numeric")
    outlier = records[0] | {"id": "outlier", "numeric": dict.fromkeys(records[0]["numeric"], 1e12)}
    for train in before_and_after_retractions(nb, records, [outlier]):
        joint, oracle = gaussian(train, test)
        assert_matches(nb, test, oracle.classes_, softmax(joint, axis=1), 1e-6)


def test_categorical_fields_match_categorical_nb(nb):
    for train in before_and_after_retractions(nb, only(complete_adults("train", 1000), "categorical")):
        test = with_known_values(train, only(complete_adults("test", 150), "categorical"))
        joint, oracle = categorical(train, test)
        assert_matches(nb, test, oracle.classes_, softmax(joint, axis=1))


def test_a_mixed_record_adds_its_log_likelihoods_and_the_prior_once(nb, connect):
    def mixed(part, count):
        pairs = zip(complete_adults(part, count), some("sms_spam", part, count), strict=False)
        return [adult | {"text": message["text"]} for adult, message in pairs]

    for train in before_and_after_retractions(nb, mixed("train", 700)):
        test = with_known_values(train, mixed("test", 120))
        (numbers, _), (values, fitted) = gaussian(train, test), categorical(train, test)
        (counts, asked), prior = count_words(train, test), fitted.class_log_prior_
        for likelihood, oracle, priors in [
            ("multinomial", MultinomialNB(), 3),
            ("bernoulli", BernoulliNB(), 3),
            ("complement", ComplementNB(), 2),
        ]:
            words = oracle.fit(counts, labels_of(train)).predict_joint_log_proba(asked)
            expected = softmax(words + numbers + values - (priors - 1) * prior, axis=1)
            assert_matches(connect(likelihood=likelihood), test, oracle.classes_, expected, 1e-6)


def test_weights_match_scikit_learns_sample_weight(nb, connect):
    def mixed(part, count):
        pairs = zip(complete_adults(part, count), some("sms_spam", part, count), strict=False)
        return [adult | {"text": message["text"]} for adult, message in pairs]

    records = [r | {"n": (1, 2, 1, 17, 1000, 3, 250)[at % 7]} for at, r in enumerate(mixed("train", 700))]
    for train in before_and_after_retractions(connect(weight_field="n"), records):
        test, labels = with_known_values(train, mixed("test", 120)), labels_of(train)
        words, encoder = count_words(train, test), OrdinalEncoder().fit(table(train, "categorical"))
        values = [encoder.transform(table(part, "categorical")) for part in (train, test)]
        numbers = [table(part, "numeric") for part in (train, test)]
        for part, likelihood, oracle, (learned, asked) in [
            ("text", "multinomial", MultinomialNB(), words),
            ("text", "complement", ComplementNB(), words),
            ("text", "bernoulli", BernoulliNB(), words),
            ("categorical", "multinomial", CategoricalNB(), values),
            ("numeric", "multinomial", GaussianNB(), numbers),
        ]:
            oracle.fit(learned, labels, sample_weight=[record["n"] for record in train])
            expected = oracle.predict_proba(asked)
            assert_matches(connect(likelihood=likelihood), only(test, part), oracle.classes_, expected)
