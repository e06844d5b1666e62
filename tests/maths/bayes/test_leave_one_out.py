from itertools import cycle, product

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax

from stream_nb import Classifier
from stream_nb.core.records import Record
from stream_nb.core.settings import Choices
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.learner import Learner
from stream_nb.lifecycle.prune import prune
from stream_nb.maths.bayes.counts import Variant
from stream_nb.model.creation import create_model
from stream_nb.model.state import read_model
from stream_nb.scoring.scorer import Scorer
from stream_nb.store import open_store
from stream_nb.tuning.held_out import hold_out
from tests.ledger_oracle import Ledger
from tests.models import LIKELIHOODS, made_up, own_scoring
from tests.oracles import Document, posterior

VARIANTS = [
    {"likelihood": likelihood, "weighting": weighting, "unknown": unknown, "alpha": 0.3}
    for likelihood, weighting, unknown in product(
        LIKELIHOODS, ("count", "binary", "tfidf"), ("ignore", "token")
    )
    if likelihood != "bernoulli" or weighting == "count"
]


def assert_same_in_any_order(sample, variant, expected, tolerance=1e-9):
    """`expected` holds the label and probabilities of each record that has a known feature."""
    joint, length = sample.score(Variant(**variant))
    found = np.column_stack([sample.classes, log_softmax(joint, axis=1)])[length > 0]
    wanted = np.array([["abc".index(label), *np.log([p[c] for c in "abc"])] for label, p in expected])
    assert len(found) == len(wanted) > 80
    distances = np.abs(found[:, None] - wanted).max(axis=2)
    assert distances[linear_sum_assignment(distances)].max() < tolerance, variant


@pytest.mark.slow
@pytest.mark.parametrize(("fields", "weights"), list(product([False, True], [[None], [1, 2, 5, 1000, 3]])))
def test_leaving_a_record_out_equals_retracting_it(fields, weights):
    records = list(map(RecordParser().parse, made_up(100, seed=fields, words=300, fields=fields)))
    for record, weight in zip(records, cycle(weights)):
        record.weight = weight
    variants = VARIANTS[::3] if fields else VARIANTS
    with open_store(None) as store:
        create_model(store, Choices.of({"likelihood": "multinomial"}))
        learner, scorers = Learner(store), [Scorer(store, own_scoring(variant)) for variant in variants]
        learner.learn(records)
        sample, expected = hold_out(store, read_model(store)), [[] for _ in variants]
        for record in records:
            learner.learn([Record(id=record.id, retract=True)])
            for scorer, answers in zip(scorers, expected, strict=True):
                if (
                    prediction := scorer.tag_words(record) or scorer.tag([record]).predictions[0]
                ).status == "ok":
                    answers.append((record.label, prediction.probabilities))
            learner.learn([record])
    for variant, answers in zip(variants, expected, strict=True):
        assert_same_in_any_order(sample, variant, answers, 1e-6 if fields else 1e-9)


def test_a_record_takes_off_only_the_counts_that_pruning_left_it(tmp_path):
    url, ledger = f"sqlite:///{tmp_path}/store.db", Ledger()
    early, late = made_up(60, words=100), made_up(45, seed=1, words=100)
    with Classifier(url, likelihood="multinomial") as nb, open_store(url) as store:
        nb.learn_many(early)
        assert prune(store, min_count=3)["removed"] > 20
        nb.learn_many(late)
        sample = hold_out(store, read_model(store))
    list(map(ledger.take, early))
    ledger.prune(3)
    list(map(ledger.take, late))
    documents = ledger.documents()
    for variant in VARIANTS[::3]:
        expected = []
        for at, query in enumerate(map(Document.of, early + late)):
            others = documents[:at] + documents[at + 1 :]
            if any(word in other.words for other in others for word in query.words):
                expected.append((query.label, posterior(others, query, **variant)))
        assert_same_in_any_order(sample, variant, expected)
