"""What the vectors do to answers: before a refit, with the layer, and for classes that it lacks."""

import numpy as np
import pytest

from stream_nb import Classifier
from stream_nb.core import bounds
from stream_nb.maths.layer.gaussians import Centres, Gaussians, Shape
from tests.models import assert_same_prediction
from tests.sentence_models import on_topics

SYNONYMS = on_topics(100, seed=7, letter="s")
MESSAGES = [*on_topics(20, seed=8, labels="abcde"), *SYNONYMS[:3], {"tokens": ["w1", "w6"]}]


def share_right(nb, records):
    return np.mean([p.label == r["label"] for p, r in zip(nb.tag_many(records), records, strict=True)])


@pytest.mark.parametrize(("count", "layer"), [(20, "auto"), (200, "auto"), (200, "off")])
def test_a_text_of_unknown_words_has_evidence(connect, folder, count, layer):
    nb = connect(embeddings=folder, layer=layer)
    nb.learn_many(on_topics(count))
    assert {prediction.status for prediction in nb.tag_many(SYNONYMS)} == {"ok"}
    assert share_right(nb, SYNONYMS) > 0.65


def test_a_named_likelihood_stays_the_textbook_model(folder):
    with Classifier(likelihood="multinomial") as plain, Classifier(embeddings=folder) as nb:
        nb.configure(likelihood="multinomial")
        plain.learn_many(records := on_topics(200))
        nb.learn_many(records)
        assert nb.predict_proba(MESSAGES) == pytest.approx(plain.predict_proba(MESSAGES), abs=1e-12)


@pytest.mark.parametrize("options", [{}, {"layer": "off"}, {"prior": "a=0.7"}], ids=str)
def test_explanations_add_up_and_single_equals_batch(connect, folder, options, monkeypatch):
    nb = connect(embeddings=folder, **options)
    nb.learn_many(on_topics(400))
    assert nb.info()["tuning"]["layer"]["in_use"] == ("layer" not in options)
    nb.tune(freeze=True)
    nb.learn_many(newcomers := on_topics(5, seed=1, labels="e"))
    assert share_right(nb, [record for record in MESSAGES if record.get("label") == "e"] + newcomers) > 0.6
    together = nb.tag_many(MESSAGES, explain=True)
    for message, prediction in zip(MESSAGES, together, strict=True):
        explanation, (first, second, *_) = prediction.explanation, prediction.probabilities.values()
        assert [part["kind"] for part in explanation["features"]].count("embedding") == ("text" in message)
        assert explanation["gap"] == pytest.approx(np.log(first / second))
        assert explanation["remainder"] == pytest.approx(0, abs=1e-6)
        assert_same_prediction(nb.tag(message), prediction)
    monkeypatch.setattr(bounds, "CELLS_PER_STEP", 50)  # too few for the rows of even one vector
    for found, expected in zip(connect(**options).tag_many(MESSAGES), together, strict=True):
        assert_same_prediction(found, expected)


def test_a_retraction_is_exact_at_once_for_a_later_record_and_after_a_refit_for_any(connect, folder):
    nb, records = connect(embeddings=folder), on_topics(300)
    nb.learn_many(records)
    before = nb.predict_proba(MESSAGES)
    nb.learn("s1 s6", "a", id="wrong")
    assert np.abs(nb.predict_proba(MESSAGES) - before).max() > 1e-3
    nb.retract("wrong")
    assert nb.predict_proba(MESSAGES) == pytest.approx(before, abs=1e-12)
    nb.retract(records[0]["id"])
    nb.tune()
    with Classifier(embeddings=folder) as fresh:
        fresh.learn_many(records[:0:-1])
        assert nb.predict_proba(MESSAGES) == pytest.approx(fresh.predict_proba(MESSAGES), abs=1e-9)


def test_leaving_a_vector_out_equals_taking_it_off_the_mean():
    vectors, weights = np.random.default_rng(0).normal(size=(4, 3)), np.array([3.0, 1, 2, 1])
    shape = Shape(np.diag([1.0, 2, 3]), 2.5)

    def gaussians(own):
        means = np.array([np.average(vectors[own], 0, weights[own]), vectors[3]])
        return Gaussians(Centres(means, np.array([weights[own].sum(), 1])), shape)

    left_out = gaussians([0, 1, 2]).left_out(vectors[:1], np.array([0]), weights[:1])
    assert left_out == pytest.approx(gaussians([1, 2]).scores(vectors[:1]))
