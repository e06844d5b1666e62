"""The estimator for scikit-learn."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from stream_nb import Classifier, InvalidRecord, InvalidSetting, StreamNBError
from stream_nb.sklearn import StreamNBClassifier
from tests.models import class_sizes, in_word_order, made_up

FRAME = pd.DataFrame(in_word_order(300))
TEXTS, LABELS = FRAME["text"].tolist(), FRAME["label"].tolist()


# No check is excused. scikit-learn itself leaves out those for several outputs or labels a row and for
# `class_weight`, which this estimator does not have. It skips the array API's unless SCIPY_ARRAY_API is set.
# The tag `poor_score` waives the accuracy on Gaussian blobs, which are no counts, as for MultinomialNB. The
# tag `categorical` has the checks give whole numbers.
@parametrize_with_checks([StreamNBClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_frame_of_counts_must_keep_its_columns():
    class Positive(StreamNBClassifier):  # this check ignores the tags that ask for counts
        def _learn(self, X, *rest, **named):
            return super()._learn(abs(X).round(), *rest, **named)

        def _scored(self, X):
            return super()._scored(abs(X).round())

    check_dataframe_column_names_consistency("Positive", Positive())


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.coo_array, pl.DataFrame])
@pytest.mark.parametrize("oracle", [MultinomialNB, ComplementNB, BernoulliNB])
def test_a_named_likelihood_on_counts_equals_scikit_learns(oracle, container):
    rng = np.random.default_rng(0)
    counts, tested = rng.poisson(0.5, (2, 120, 30))
    counts[:, :6] = counts[3] = 0  # columns that only the test rows use, and an empty row
    tested[0] *= 5000  # so that a probability is too small for a float
    tested[1] = 0
    labels, weights = rng.integers(3, size=120), rng.integers(4, size=120)
    expected = oracle(alpha=0.3).fit(counts, labels, weights)
    whole = StreamNBClassifier(likelihood=oracle.__name__.removesuffix("NB").lower(), alpha=0.3)
    stepwise = clone(whole)
    whole.fit(container(counts), labels, weights)
    for some in np.array_split(np.argsort(-labels), 4):  # so that classes arrive one by one
        stepwise.partial_fit(container(counts[some]), labels[some], sample_weight=weights[some])
    for fitted in (whole, stepwise):
        for method in ("predict_log_proba", "predict_proba", "predict"):
            found = getattr(fitted, method)(container(tested))
            np.testing.assert_allclose(found, getattr(expected, method)(tested), rtol=1e-9, atol=1e-9)


def test_on_texts_it_is_the_classifier_with_its_tuning_and_layer():
    fitted = StreamNBClassifier().fit(TEXTS, LABELS)
    assert fitted.classifier_.info()["tuning"]["layer"]["in_use"]
    with Classifier() as nb:
        nb.learn_many(TEXTS, LABELS)
        expected = nb.predict_proba(TEXTS)
    np.testing.assert_allclose(fitted.predict_proba(TEXTS), expected, atol=1e-12)
    np.testing.assert_allclose(fitted.fit(TEXTS, LABELS).predict_proba(TEXTS), expected, atol=1e-12)


def test_on_counts_it_tunes_too():
    counts = CountVectorizer().fit_transform(TEXTS)
    one, other = (StreamNBClassifier().fit(counts, LABELS) for _ in range(2))
    assert one.classifier_.info()["tuning"]["sample"] == len(TEXTS)
    np.testing.assert_allclose(one.predict_proba(counts), other.predict_proba(counts))


@pytest.mark.parametrize(
    "labels",
    [
        ["Spam", "spam", "SPAM "],
        ["1", "1.0", "１"],
        ["", " ", "spam #2"],
        ["x" * 200 + "a", "x" * 200 + "b", "\ud83d"],
        [3.0, -1.0, 2.0],
        [True, False, True],
        np.array([2**63 + 1, 2**63 + 2, 1], np.uint64),
        np.array([10, 9, 8], np.int8),
        pd.Series(["b", "B", "a"], dtype="category"),
        pd.Series([10, 9, 8], dtype="category"),
        pd.Series([10, 9, 8], dtype="Int64"),
        pd.Series([True, False, True], dtype="boolean"),
        pl.Series(["b", "B", "a"], dtype=pl.Categorical),
        pa.array([10, 9, 8]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_come_back_as_they_were_given(labels):
    texts, given = ["win win", "lunch lunch", "noon noon"], np.asarray(labels)
    fitted = StreamNBClassifier().fit(texts, labels)
    assert (fitted.predict(texts).tolist(), fitted.predict(texts).dtype) == (given.tolist(), given.dtype)
    assert fitted.classes_.tolist() == sorted(set(given.tolist()))
    assert fitted.classes_[fitted.predict_proba(texts).argmax(axis=1)].tolist() == given.tolist()


def test_a_prior_tells_apart_labels_that_differ_in_case():
    fitted = StreamNBClassifier(prior={"spam": 0.9, "Spam": 0.1}).fit(["a", "b"], ["Spam", "spam"])
    assert fitted.predict_proba(["unknown"]).round(6).tolist() == [[0.1, 0.9]]


@pytest.mark.parametrize(
    "held",
    [
        iter,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        lambda texts: np.array(texts, object)[:, None],
        lambda texts: pl.DataFrame({"body": texts}),
        lambda texts: pd.DataFrame({"text": texts, "id": 1, "label": "wrong", "retract": True}),
        lambda texts: [{"text": text, "id": 1} for text in texts],
    ],
)
def test_texts_come_in_any_container_and_every_row_counts(held):
    fitted = StreamNBClassifier().fit(held(["win", "win", "lunch"]), ["spam", "spam", "ham"], [1, 2, 1])
    assert class_sizes(fitted.classifier_.info()) == {"ham": 1, "spam": 3}
    assert fitted.predict(held(["lunch", "win"])).tolist() == ["ham", "spam"]


def test_a_frames_fields_are_named_by_options():
    frame = pd.json_normalize(made_up(60, fields=True))
    fields = {"numeric_field": "numeric.amount", "categorical_field": ["categorical.channel"]}
    fitted = StreamNBClassifier(**fields).fit(frame, frame["label"])
    with Classifier(**fields, no_ids=True) as nb:  # the ids would order the held-out records otherwise
        nb.learn_many(frame)
        assert nb.info()["fields"]["numeric"] == ["numeric.amount"]
        np.testing.assert_allclose(fitted.predict_proba(frame), nb.predict_proba(frame))


def test_it_works_in_pipelines_and_cross_validation():
    textbook = StreamNBClassifier(likelihood="multinomial")
    expected = cross_val_score(make_pipeline(CountVectorizer(), MultinomialNB()), TEXTS, LABELS, cv=3)
    for estimator, X in [
        (textbook, TEXTS),
        (make_pipeline(CountVectorizer(), textbook), TEXTS),
        (make_pipeline(make_column_transformer(("passthrough", ["text"])), textbook), FRAME),
    ]:
        assert cross_val_score(estimator, X, LABELS, cv=3, error_score="raise").tolist() == expected.tolist()


def test_tf_idf_values_are_refused_rather_than_taken_for_presence():
    fitted = StreamNBClassifier().fit(CountVectorizer().fit_transform(TEXTS), LABELS)
    values = TfidfVectorizer().fit_transform(TEXTS)
    for call in (clone(fitted).fit, fitted.partial_fit, fitted.score):
        with pytest.raises(InvalidSetting, match=r"whole number .* In place of TF-IDF values, give texts"):
            call(values, LABELS)
    assert fitted.classifier_.info()["records"] == len(TEXTS)


def test_a_matrix_of_measurements_is_learned_as_well_as_by_scikit_learns_gaussian_model():
    X, y = load_iris(return_X_y=True)
    X = X / 10  # so that rounding in either direction would leave nothing
    expected = cross_val_score(GaussianNB(), X, y, cv=2).mean()
    assert cross_val_score(StreamNBClassifier(), X, y, cv=2, error_score="raise").mean() > expected - 0.03
    with pytest.raises(InvalidSetting, match="A count is a whole number"):
        StreamNBClassifier(likelihood="multinomial").fit(X, y)


@pytest.mark.parametrize("id_field", ["id", ["desk", "id"]])
def test_with_an_id_field_rows_that_come_again_count_once(id_field):
    frame = pd.DataFrame({"desk": "a", "id": [1, 2, 3], "text": ["win", "lunch", "noon"]})
    fitted = StreamNBClassifier(id_field=id_field).fit(frame, ["spam", "ham", "ham"])
    fitted.partial_fit(frame, ["spam", "ham", "spam"])
    assert class_sizes(fitted.classifier_.info()) == {"ham": 1, "spam": 2}
    assert fitted.predict(["noon"]).tolist() == ["spam"]
    with pytest.raises(InvalidSetting, match="has no ids"):
        clone(fitted).fit([[1], [2]], ["a", "b"])


def test_it_reads_the_fields_that_a_stored_model_names(store_url, model_name):
    with Classifier(store_url, model_name, categorical_field="plan") as nb:
        nb.learn_many([{"plan": 1, "label": "sales"}])
        fitted = StreamNBClassifier(store_url, model_name).partial_fit(
            pd.DataFrame({"plan": [2]}), ["support"]
        )
    assert fitted.predict(pd.DataFrame({"plan": [2, 1]})).tolist() == ["support", "sales"]


@pytest.mark.slow
def test_a_search_runs_in_other_processes_and_its_result_is_saved(tmp_path):
    grid = {"ngrams": np.arange(1, 3), "alpha": np.array([0.1, 1.0])}
    estimator = StreamNBClassifier(likelihood="multinomial")
    search = GridSearchCV(estimator, grid, cv=2, n_jobs=2, error_score="raise").fit(TEXTS, LABELS)
    assert search.best_params_["ngrams"] == 2 and search.best_score_ > 0.85
    joblib.dump(search, tmp_path / "search.joblib")
    loaded = joblib.load(tmp_path / "search.joblib")
    assert loaded.predict_proba(TEXTS).tolist() == search.predict_proba(TEXTS).tolist()
    assert "new" in loaded.best_estimator_.partial_fit(["hello"], ["new"]).classes_
    assert "new" not in search.classes_
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(TEXTS)


def test_a_declared_class_without_records_has_no_probability():
    fitted = StreamNBClassifier().partial_fit(["win"], [5], classes=[9, 5, 1])
    assert (fitted.classes_.tolist(), fitted.predict_proba(["win"]).tolist()) == ([1, 5, 9], [[0, 1, 0]])


def test_fit_never_replaces_a_stored_model_and_partial_fit_adds_to_it(store_url, model_name):
    estimator = StreamNBClassifier(store_url, model_name, ngrams=2)
    with pytest.raises(InvalidRecord):
        estimator.fit(["win", None], ["spam", "ham"])  # which must not leave a model in the way
    estimator.fit(["win", "lunch"], ["spam", "ham"])
    for again in (estimator, clone(estimator)):
        with pytest.raises(StreamNBError, match=r"exists in .* fit would replace it"):
            again.fit(["other"], ["other"])
    later = clone(estimator).partial_fit(["invoice"], ["billing"])
    assert later.predict(["win", "invoice"]).tolist() == ["spam", "billing"]
    assert class_sizes(estimator.classifier_.info()) == {"billing": 1, "ham": 1, "spam": 1}
    assert later.classes_.tolist() == ["billing", "ham", "spam"]


def test_a_password_is_not_printed():
    url = "redis://ann:hunter2@localhost"
    pipeline = clone(make_pipeline(CountVectorizer(), StreamNBClassifier().set_params(store=url)))
    assert pipeline[-1].store == url and "redis://***@localhost" in repr(pipeline)
    assert "hunter2" not in repr(pipeline) + pipeline._repr_html_() + str(pipeline.get_params())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a", "b"], ["x", "y"], None, [0.5, 1]), "sample_weight takes whole numbers"),
        ((["a", "b"], ["x", "y"], None, [1001, 1]), "sample_weight takes whole numbers"),
        ((["a", "b"], ["x", np.nan]), "missing label or NaN, at index 1"),
        ((["a", "b"], pd.Series(["x", None])), "missing label or NaN, at index 1"),
        ((["a", "b"], ["x"]), "X has 2 rows, but y has 1"),
        ((["a", "b"], [1, 2]), "Mix of label input types"),
        (([[1], [2]], ["x", "y"]), "fitted on texts or records"),
        (("ab", ["x", "y"]), "Give a list"),
        ((pd.DataFrame({"subject": ["a"], "body": ["b"]}), ["x"]), "text_field"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(arguments, message):
    fitted = StreamNBClassifier().fit(["win", "lunch"], ["spam", "ham"])
    with pytest.raises(ValueError, match=message):
        fitted.partial_fit(*arguments)
    assert (fitted.classes_.tolist(), fitted.classifier_.info()["records"]) == (["ham", "spam"], 2)


def test_other_options_reach_the_model_and_wrong_ones_are_named():
    fitted = StreamNBClassifier(options={"forget_after": 2}).fit(["a", "b", "c"], [1, 2, 3])
    assert (fitted.classifier_.classes, fitted.classes_.tolist()) == ([2, 3], [1, 2, 3])
    with pytest.raises(InvalidSetting, match="ngrams takes"):
        StreamNBClassifier(ngrams=9).fit(["a"], [1])
    with pytest.raises(TypeError, match="'label_field'"):
        StreamNBClassifier(options={"label_field": "team"}).fit(["a"], [1])
