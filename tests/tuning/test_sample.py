import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from stream_nb import Classifier
from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Variant
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.tuning import held_out
from stream_nb.tuning.held_out import hold_out
from stream_nb.tuning.sample import draw_sample
from tests.models import lettered, made_up


def drawn(store, records):
    model = read_model(store)
    sample = draw_sample(store, model, records)
    labels = [model.labels[model.columns[class_id]] for (class_id,) in sample.class_ids]
    return [(label, bag.keys.split()) for label, bag in zip(labels, sample.bags, strict=True)], sample.fair


@pytest.mark.parametrize("named", [True, False])
def test_the_sample_depends_on_the_ledgers_content_and_not_on_its_history(nb, store, tmp_path, named):
    records = [record | {"id": record["id"] if named else None} for record in made_up(900, words=9, length=3)]
    nb.learn_many(records)
    with Classifier(url := f"sqlite:///{tmp_path}/other.db") as other, open_store(url) as others:
        other.learn("gone again", "z", id="x")
        for start in range(6):
            other.learn_many(random.Random(0).sample(records, 900)[start::6])
        other.retract("x")
        assert drawn(others, 100) == drawn(store, 100)


def test_counted_records_without_ids_are_tuned_whatever_the_order_of_their_tokens():
    def tuning(step):
        with Classifier() as nb:
            nb.learn_many(
                {"counts": Counter(one["text"].split()[::step]), "label": one["label"]}
                for one in made_up(200)
            )
            return nb.info()["tuning"]

    forwards, backwards = tuning(1), tuning(-1)
    assert forwards["sample"] == 200 and forwards["log_loss"] == pytest.approx(backwards["log_loss"])


def test_copies_of_one_record_get_their_share_and_a_rare_class_is_kept_whole(nb, store):
    nb.learn_many(["same"] * 2000 + [f"w{n}" for n in range(2010)], ["a"] * 2000 + ["b"] * 2000 + ["c"] * 10)
    records, fair = drawn(store, 300)
    labels = Counter(label for label, _ in records)
    assert (fair, labels["c"], labels["a"] + labels["b"] <= 300) == (300, 10, True)
    assert 120 < labels["a"] < 180


@pytest.mark.parametrize(("multi_label", "by_chance"), [(False, 1 / 2), (True, 2 / 3)])
def test_copies_beyond_the_sample_do_not_give_a_held_out_record_away(monkeypatch, multi_label, by_chance):
    """The labels are random, so only copies could tell them. Always giving both has an F1 of two thirds."""
    dice = random.Random(0)
    texts = [" ".join(f"w{lettered(dice.randrange(600))}" for _ in range(12)) for _ in range(400)]
    labels = [dice.choice("ab") for _ in texts]
    monkeypatch.setattr(bounds, "LAYER_RECORDS", 500)
    with Classifier(multi_label=multi_label) as nb:
        nb.learn_many(texts * 8, labels * 8)
        assert nb.tune()["accuracy"] < by_chance + 0.1


def test_held_out_scores_are_the_same_in_many_small_parts(nb, store, monkeypatch):
    nb.learn_many(made_up(150, fields=True))
    whole = hold_out(store, read_model(store)).score(Variant())
    monkeypatch.setattr(bounds, "CELLS_PER_STEP", 200)
    monkeypatch.setattr(held_out, "_CELLS", 1000)
    for found, expected in zip(hold_out(store, read_model(store)).score(Variant()), whole, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.slow
def test_long_records_in_a_thousand_classes_are_tuned_in_bounded_memory():
    dice = random.Random(0)
    texts = [" ".join(f"w{dice.randrange(30_000)}" for _ in range(400)) for _ in range(200)]
    with Classifier(likelihood="multinomial") as nb:
        nb.learn_many([*texts, *(f"w{n}" for n in range(900))], [*range(100), *range(1000)])
        tracemalloc.start()
        try:
            nb.configure(calibrate=True)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert nb.info()["tuning"]["sample"] >= 100
    assert peak < 400e6  # one array over all their words and classes would take 640 MB
