"""A refit runs in one process at a time, and whatever becomes of it, a whole layer stays in force."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_nb import Classifier
from stream_nb.lifecycle.snapshot import export_snapshot, import_snapshot
from stream_nb.lifecycle.verify import verify
from stream_nb.model import layer_notes
from stream_nb.model.state import read_model
from stream_nb.store import open_store
from stream_nb.tuning import refit, tuner
from stream_nb.tuning.held_out import MIN_SAMPLE
from stream_nb.tuning.refit import Refitter
from tests.engine.test_upkeep import Gate
from tests.models import in_word_order, stored_table

TRAIN, MORE, TEST = in_word_order(300), in_word_order(300, seed=1), in_word_order(20, seed=2)

KILLED_AT = """
import os, signal, sys
from stream_nb import Classifier
from stream_nb.tuning import refit

url, model, when = sys.argv[1:]
refit.SECONDS, real = 0.5, refit.write_layer

def fatal(*arguments):
    if when == "after":
        real(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

refit.write_layer = fatal
Classifier(url, model).tune()
"""


def stored(store):
    return read_model(store).meta.tuning.layer.stored


def layer_keys(store):
    return {key for key in stored_table(store, "notes") if key.startswith(layer_notes.PREFIX)}


@pytest.fixture
def blended(connect):
    nb = connect()
    nb.learn_many(TRAIN)
    return nb


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_killed_refit_leaves_the_last_layer_and_the_next_clears_up(blended, connect, store, when):
    blended.learn_many(MORE[:20])
    last, answers = stored(store), blended.predict_proba(TEST)
    killed = subprocess.run([sys.executable, "-c", KILLED_AT, store.url, store.model, when], timeout=120)
    assert killed.returncode == -9
    assert stored(store) == last
    assert connect().predict_proba(TEST) == pytest.approx(answers)
    assert blended.tune()["layer"]["records"] == 320
    assert layer_keys(store) == {layer_notes.INDEX, *layer_notes.part_keys(stored(store))}


@pytest.mark.usefixtures("refits_aside")
def test_one_process_refits_while_the_others_learn_and_tag(blended, connect, store, monkeypatch):
    gate, other = Gate(monkeypatch, tuner, "tune"), connect()
    with ThreadPoolExecutor(1) as pool:
        refitting = pool.submit(blended.tune)
        assert gate.reached.wait(60)
        for start in range(0, 300, 50):
            assert other.learn_many(MORE[start : start + 50])["learned"] == 50
        Refitter(store).tune_if(Refitter.is_tuning_due, wait=False)
        assert (other.tag(TEST[0]).status, gate.calls) == ("ok", 1)
        gate.opened.set()
        refitting.result()


@pytest.mark.usefixtures("refits_aside")
def test_a_single_label_never_waits_for_the_refit_that_it_makes_due(connect, store, monkeypatch):
    gate = Gate(monkeypatch, tuner, "tune")
    with Classifier(store.url, store.model) as nb:
        nb.learn_many(TRAIN[: MIN_SAMPLE - 1])
        assert nb.learn(TRAIN[MIN_SAMPLE - 1])["learned"] == 1
        assert gate.reached.wait(60)
        assert nb.learn(TRAIN[MIN_SAMPLE])["learned"] == 1
        gate.opened.set()
    assert read_model(store).meta.tuning.documents >= MIN_SAMPLE


def test_a_refit_that_froze_past_its_lease_never_replaces_a_later_one(blended, connect, store, monkeypatch):
    monkeypatch.setattr(refit, "SECONDS", 0.3)
    real, fitted, woken = tuner.tune, threading.Event(), threading.Event()

    def freezing(*arguments):
        monkeypatch.setattr(tuner, "tune", real)
        result = real(*arguments[:3])
        fitted.set()
        assert woken.wait(60)
        return result

    monkeypatch.setattr(tuner, "tune", freezing)
    with ThreadPoolExecutor(1) as pool:
        frozen = pool.submit(blended.tune)
        assert fitted.wait(60)
        monkeypatch.setattr(refit, "SECONDS", 15)
        connect().learn_many(MORE)
        woken.set()
        assert frozen.result()["layer"]["records"] == 600


def test_a_scorer_that_has_yet_to_load_a_layer_finds_the_one_that_replaced_it(blended, connect):
    slow = connect(max_staleness=60)
    assert slow.classes == ["a", "b", "c"]
    slow._engine.scorer._fetcher.rows([b"m0", b"m1"])  # so that tagging needs no other read
    blended.learn_many(MORE)
    assert slow.predict_proba(["m0 m1"]) == pytest.approx(blended.predict_proba(["m0 m1"]))


def test_a_snapshot_carries_the_layer(blended, store, tmp_path):
    export_snapshot(store, tmp_path / "model.snb")
    with open_store(f"sqlite:///{tmp_path}/copy.db") as copy:
        import_snapshot(copy, tmp_path / "model.snb")
        assert stored(copy) == stored(store)
    with Classifier(f"sqlite:///{tmp_path}/copy.db") as restored:
        assert restored.predict_proba(TEST) == pytest.approx(blended.predict_proba(TEST))


@pytest.mark.parametrize("damage", [b"", b"PK not a layer"], ids=["missing", "overwritten"])
def test_a_damaged_layer_is_reported_and_bayes_answers_until_the_next_refit(
    blended, connect, store, caplog, damage
):
    answers = blended.predict_proba(TEST)
    (key,) = layer_notes.part_keys(stored(store))
    store.put(read_model(store).head.cursor.generation, "notes", {key: damage})
    assert verify(store) == ["The layer cannot be read. 'stream-nb tune' makes it anew."]
    assert connect().predict_proba(TEST) == pytest.approx(connect(layer="off").predict_proba(TEST))
    assert "Bayes answers alone" in caplog.text
    blended.tune()
    assert (verify(store), connect().predict_proba(TEST)) == ([], pytest.approx(answers))
