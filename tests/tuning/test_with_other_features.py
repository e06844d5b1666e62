"""Thresholds beside rebuilds, snapshots, erasing and the review loop."""

import pytest

from stream_nb import Classifier
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.store import open_store
from tests.tuning.traffic import messages, outcome

TEST, HARDER = messages(1000, "test"), messages(1500, "harder", clarity=0.3)


def test_a_promoted_model_has_thresholds_for_a_target_that_was_set_after_its_rebuild(taught):
    nb = taught()
    nb.rebuild(ngrams=2)
    nb.configure(target_precision=0.9, unfamiliar=0.05)
    nb.promote()
    told = nb.info()
    assert told["decisions"]["met"] and told["unfamiliar"]["threshold"] > 0
    assert outcome(nb, TEST)[0] > 0.87


def test_a_validation_stays_with_the_model_that_it_scored(taught):
    nb = taught(target_precision=0.85)
    nb.tune(validation=HARDER)
    nb.rebuild(ngrams=2)
    nb.promote()
    assert (nb.info()["decisions"]["source"], nb.info()["tuning"]["validation"]) == ("held_out", None)
    nb.tune(validation=TEST)
    nb.rollback()
    nb.configure(target_precision=0.8)
    assert (nb.info()["decisions"]["source"], nb.info()["decisions"]["records"]) == ("validation", 1500)


def test_a_snapshot_keeps_thresholds_and_validation(taught, store, tmp_path):
    nb, url = taught(target_precision=0.85, unfamiliar=0.1), f"sqlite:///{tmp_path}/copy.db"
    nb.tune(validation=HARDER)
    export_snapshot(store, tmp_path / "snapshot")
    with open_store(url, "copy") as other:
        import_snapshot(other, tmp_path / "snapshot")
    with Classifier(url, "copy") as copy:
        assert outcome(copy, TEST) == outcome(nb, TEST)
        for each in nb, copy:
            each.configure(target_precision=0.8)
        assert copy.info()["decisions"] == nb.info()["decisions"]
        assert copy.info()["decisions"]["source"] == "validation"


def test_erasing_keeps_the_thresholds(taught):
    nb = taught(target_precision=0.85)
    nb.tune(validation=HARDER)
    before = nb.info()["decisions"]
    assert nb.erase(id="train-1")["erased"] == 1
    assert nb.info()["decisions"] == before


def test_labels_on_suggested_draws_bring_the_precision_back(taught):
    """The model is large beside the sample, so that learning the sample hardly moves its confidences."""
    nb = taught(messages(8000, "train"), target_precision=0.8, await_labels="1d")
    nb.tune(freeze=True)
    assert outcome(nb, HARDER)[0] < 0.74
    served = {one["id"]: one for one in messages(1000, "served", clarity=0.3)}
    nb.tag_many(served.values())
    drawn = nb.suggest(limit=1000, random_share=1)
    nb.learn_many({"id": one["id"], "label": served[one["id"]]["label"]} for one in drawn)
    assert nb.info()["decisions"]["source"] == "sample"
    assert outcome(nb, HARDER)[0] == pytest.approx(0.81, abs=0.04)
