"""`tag` has a path of its own for one message of words. It must answer like `tag_many`."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import Classifier
from tests.models import LIKELIHOODS, assert_same_prediction, made_up, seeded
from tests.oracles import Document, posterior

TEXTS = st.lists(st.sampled_from(["w0", "w1", "w2", "w7", "w30", "new", "newer", "rare"]), max_size=7).map(
    " ".join
)
PRIORS = [None, "learned", "uniform", {"a": 0.7, "b": 0.2, "c": 0.1}]
QUERIES = ["w0 w1 w1 w5", "w2 new new newer w2 w9", "new newer", "", "w0", "w3 " * 200]


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_both_paths_equal_the_textbook_under_every_setting(likelihood):
    records = made_up(40, fields=True)
    documents = list(map(Document.of, records))
    with Classifier(likelihood=likelihood, alpha=0.4) as nb:
        nb.learn_many(records)
        for weighting, prior, unknown in product(("count", "binary", "tfidf"), PRIORS, ("ignore", "token")):
            nb.configure(weighting=weighting, prior=prior or "auto", unknown=unknown)
            queries = [{"text": text} for text in QUERIES] + made_up(4, seed=1, words=90, fields=True)
            for query, many in zip(queries, nb.tag_many(queries), strict=True):
                assert_same_prediction(nb.tag(query), many)
                expected = posterior(
                    documents, Document.of(query), likelihood, weighting, 0.4, prior, unknown
                )
                assert many.probabilities == pytest.approx(expected, abs=1e-9), (weighting, prior, unknown)


@pytest.mark.parametrize("likelihood", ["auto", *LIKELIHOODS])
@seeded(25)
@given(
    options=st.fixed_dictionaries(
        {
            "weighting": st.sampled_from([None, "count", "binary", "tfidf"]),
            "prior": st.sampled_from(PRIORS),
            "unknown": st.sampled_from(["ignore", "token"]),
            "calibrate": st.booleans(),
            "min_confidence": st.sampled_from([0, 0.6123]),
            "cache_size": st.sampled_from([1, 5, 1000]),
            "max_staleness": st.sampled_from([0, 1000]),
        }
    ),
    steps=st.lists(st.tuples(TEXTS, st.sampled_from([None, None, "a", "b", "d"])), min_size=3, max_size=8),
)
def test_one_message_is_tagged_like_a_batch_while_the_model_learns(likelihood, options, steps):
    with Classifier(likelihood=likelihood, **options) as nb:
        nb.learn_many(made_up(120))
        assert (nb.info()["scoring"]["temperature"] != 1) == options["calibrate"]
        for text, label in steps:
            if label:
                nb.learn(text, label, id="the same")
            first, again = nb.tag(text, id=3), nb.tag(text, id=3)
            (many,) = nb.tag_many([{"text": text, "id": 3}])
            assert_same_prediction(first, many)
            assert_same_prediction(again, many)
