"""For every kind of term, explanations and held-out scores agree with the score that is served."""

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from stream_nb import Classifier
from stream_nb.core.batch import Batch
from stream_nb.formats.parsing import RecordParser
from stream_nb.maths.layer.features import features_of
from stream_nb.model.layer_notes import named_layer, read_layer
from stream_nb.model.state import read_model
from stream_nb.scoring.explain import _Splitter
from stream_nb.scoring.scorer import Scorer
from stream_nb.store import open_store
from stream_nb.tuning.blending import HeldVectors
from stream_nb.tuning.held_out import hold_out
from stream_nb.tuning.tuner import held_scores
from tests.sentence_models import on_topics, write_model

ORDERS = ["w1 w2 w3", "w3 w2 w1", "w2 w1 w3", "w1 w3 w2", "w2 w3 w1"]
PRIOR = {"prior": "a=0.6"}
MODELS = {
    "calibrated": ({"likelihood": "complement", "calibrate": True, **PRIOR}, {"bayes"}),
    "aode": ({"likelihood": "aode", "field_pairs": True, "calibrate": True}, {"bayes", "pairs"}),
    "layer": (PRIOR, {"bayes", "layer", "frozen"}),
    "embeddings": ({"layer": "off", **PRIOR}, {"bayes", "prior", "embeddings"}),
    "everything": (PRIOR, {"bayes", "prior", "embeddings", "layer", "frozen"}),
}


def records(count, seed, labels="abcd"):
    """Word order gives the layer something to find, and an exclusive-or of two fields does so for `aode`."""
    rng, made = random.Random(seed), on_topics(count, seed=seed, labels=labels)
    for record in made:
        topic, bit = "abcde".index(record["label"]), rng.randrange(2)
        order = ORDERS[topic if rng.random() < 0.8 else rng.randrange(5)]
        record["text"] = " ".join([*record["text"].split()[:2], order, order])
        record["categorical"] = {"p": str(bit), "q": str((bit + topic) % 2)}
        record["numeric"] = {"n": rng.gauss(topic, 3)}
    return made


@pytest.fixture(params=MODELS)
def taught(request, tmp_path):
    options, terms = MODELS[request.param]
    if "embeddings" in terms:
        options = options | {"embeddings": write_model(tmp_path / "sentences")}
    url = f"sqlite:///{tmp_path}/store.db"
    with Classifier(url, **options) as nb, open_store(url) as store:
        nb.learn_many(records(240, 1))
        nb.tune(freeze=True)
        batch = Batch.of(list(map(RecordParser().parse, records(2, 2))))
        assert Scorer(store).each_step(batch, lambda view, lookup: set(view.score(lookup).terms)) == [terms]
        yield nb, store


def test_these_models_have_every_kind_of_term():
    """The explanations below are of a model with a young class too."""
    assert {"young_words", "young_prior", "young_meaning"}.union(
        *(terms for _, terms in MODELS.values())
    ) == {name for name in vars(_Splitter) if not name.startswith("_")}


def test_an_explanation_accounts_for_the_whole_served_gap(taught):
    nb, _ = taught
    nb.tune(freeze=True, validation=records(120, 3))
    nb.learn_many(records(20, 4, labels="e"))  # a young class
    answers = nb.tag_many([*records(60, 5, labels="abcde"), "s4 s9", "unheard", ""], explain=True)
    assert any("e" in (one.label, one.explanation["runner_up"]) for one in answers)
    for one in answers:
        why = one.explanation
        assert why["gap"] == pytest.approx(math.log(one.confidence / one.probabilities[why["runner_up"]]))
        parts = why["prior"] + sum(part["weight"] for part in why["features"])
        assert parts == pytest.approx(why["gap"], abs=1e-9)


def test_a_held_out_record_gets_what_it_was_served_before_it_was_learned(taught):
    nb, store = taught
    for record in records(4, 6):
        nb.tune(freeze=True)
        served = nb.predict_proba([record])[0]
        nb.learn(record)
        held = hold_out(store, read_model(store), first=[record["id"].encode()])
        meta, trial = held.model.meta, None
        if stored := named_layer(meta):  # it never saw the record, as the layer of a fold would not have
            trial = as_a_fold(read_layer(store, stored), held)
        found = held_scores(held, meta.settings, meta.tuning, trial)
        assert found.keys[0] == record["id"].encode()
        # Without a layer, the one variance of all sentence vectors is not worked out anew for each record.
        tolerance = 0.02 if meta.embeddings and not trial else 1e-5
        assert np.log(found.probabilities[0]) == pytest.approx(np.log(served), rel=tolerance, abs=1e-9)


def as_a_fold(layer, held):
    first = held.places[:1]
    names, values, _ = features_of(held.bags(first), layer.grams)
    return SimpleNamespace(
        places=first,
        strengths=layer.strengths,
        linear_scores=layer.weights.product(values, names),
        gaussians=layer.gaussians,
        gaussian_scores=layer.gaussians and HeldVectors(held)._left_out(first, layer.gaussians.shape),
    )
