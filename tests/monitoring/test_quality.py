"""Live quality and new words, through a real learner, scorer and store."""

import numpy as np
import pytest
from scipy.stats import binomtest

from stream_nb.core.records import Record
from stream_nb.core.settings import Choices
from stream_nb.engine.engine import Engine
from stream_nb.lifecycle.configure import configure_model
from stream_nb.lifecycle.erase import erase
from stream_nb.lifecycle.revert import revert
from stream_nb.lifecycle.selection import Selection
from stream_nb.monitoring import DriftOptions, Monitoring, reset_baseline
from stream_nb.monitoring.replay import Replay
from stream_nb.review.suggest import Wanted
from stream_nb.store import open_store
from tests.monitoring.rig import HAM, SPAM, Rig, usual

DOUBTFUL = "lunch prize noon"
ADD_A_ROW = """
import sys, msgspec
from stream_nb.monitoring.tracks import Feedback, Traffic
for kind, note, row in zip((Traffic, Feedback), sys.argv[1:], [("ham", 3, 0), ("ham", "spam")]):
    track = msgspec.json.decode(note, type=kind)
    track.add([row], 0)
    print(msgspec.json.encode(track).decode())
"""


@pytest.fixture
def store(store_url, model_name):
    with open_store(store_url, model_name) as store:
        yield store


def labels(count, name, wrong_in_ten=1):
    """Messages that the model calls ham."""
    return [Record(HAM, "spam" if n % 10 < wrong_in_ten else "ham", id=f"{name}{n}") for n in range(count)]


def configure(rig, **options):
    configure_model(rig.store, Choices.of(options))
    rig.scorer.refresh()


def test_accuracy_comes_with_its_count_its_interval_and_whether_it_is_a_sample(store):
    rig = Rig(store)
    assert rig.monitor.report()["quality"]["interval"] is None
    rig.learn(labels(100, "a"))
    assert not rig.monitor.report()["quality"]["sampled"]
    rig.learn(labels(800, "b"))
    quality = rig.monitor.report()["quality"]
    assert (quality["judged"], quality["accuracy"], quality["sampled"]) == (500, 0.9, True)
    assert quality["interval"] == pytest.approx(list(binomtest(450, 500).proportion_ci(method="wilson")))
    assert quality["classes"]["ham"] == {"precision": 0.9, "recall": 1, "support": 450}


@pytest.mark.parametrize("await_labels", [None, "1h"])
def test_statuses_are_counted_and_ok_answers_are_judged_apart(store, await_labels):
    rig = Rig(store)
    configure(rig, min_confidence=0.8, await_labels=await_labels)
    texts = [HAM] * 4 + [DOUBTFUL] * 3 + ["zebra"]
    tagged = rig.tag([Record(text, id=n) for n, text in enumerate(texts)])
    truths = ["ham"] * 3 + ["spam"] * 5
    rig.learn([Record(text, truth, id=n) for n, (text, truth) in enumerate(zip(texts, truths, strict=True))])
    report, metrics = rig.monitor.report(), rig.metrics()
    assert report["statuses"] == {"ok": 4 / 8, "low_confidence": 3 / 8, "no_evidence": 1 / 8}
    assert [metrics["statuses_total", s] for s in ("ok", "low_confidence", "unfamiliar")] == [4, 3, 0]
    assert report["quality"]["ok"] == {"judged": 4, "precision": 0.75}
    assert (metrics["ok_judged", "labelled"], metrics["ok_precision", "labelled"]) == (4, 0.75)
    confidence = pytest.approx(np.mean([p.confidence for p in tagged.predictions]), abs=1e-4)
    assert report["quality"]["estimated_accuracy"] == metrics["estimated_accuracy"] == confidence


def test_the_random_sample_is_judged_apart_from_other_labels_and_by_its_newest_answers(store):
    rig = Rig(store)
    configure(rig, min_confidence=0.8, await_labels="1h")
    drawn = labels(20, "old", 10) + labels(40, "new") + [Record(DOUBTFUL, "other", id=n) for n in range(10)]
    rig.tag([Record(record.text, id=record.id) for record in drawn])
    Engine(store).suggest_awaiting(Wanted(70, random_share=1))
    complaints = labels(40, "complaint", 10)
    rig.tag([Record(record.text, id=record.id) for record in complaints])
    assert ("ok_precision", "sample") not in Rig(store).metrics()

    rig.learn(drawn + complaints)
    rig.monitor.sync()
    metrics = Rig(store, "learn", drift_window=40).metrics()
    assert (metrics["ok_judged", "sample"], metrics["ok_precision", "sample"]) == (40, 0.9)
    bound = binomtest(36, 40, alternative="less").proportion_ci(0.99).high
    assert metrics["ok_precision_upper_bound", "sample"] == pytest.approx(bound)
    assert (metrics["sample_accuracy"], metrics["ok_precision", "labelled"]) == (27 / 40, 0.36)


@pytest.mark.parametrize(
    ("stored", "own", "exported"),
    [
        ({}, None, None),
        ({"target_precision": 0.9}, None, 0.9),
        ({"target_precision": 0.9, "await_labels": "1h"}, 0.99, 0.99),
        ({}, 0.99, None),
    ],
)
def test_the_target_is_exported_where_it_can_be_checked(store, stored, own, exported):
    rig = Rig(store, monitoring=Monitoring("tag", scoring=Choices.of({"target_precision": own})))
    configure(rig, **stored)
    rig.monitor.sync()
    assert rig.metrics().get("target_precision") == exported


@pytest.mark.parametrize(
    ("remedy", "judged"), [("correct", 500), ("retract", 300), ("revert", 300), ("erase", 300)]
)
def test_the_error_rate_and_its_alarm_fall_once_wrong_labels_are_mended_by_any_process(store, remedy, judged):
    rig, wrong = Rig(store, "learn"), labels(200, "wrong", 10)
    rig.learn(labels(1500, "a"))
    rig.learn(wrong)
    error = rig.monitor.report()["error"]
    assert (error["state"], error["rate"]) == ("drift", 0.46)

    ids = [record.id for record in wrong]
    if remedy in ("revert", "erase"):
        (revert if remedy == "revert" else erase)(store, Selection.of({"id": ids}))
    else:
        mended = labels(200, "wrong") if remedy == "correct" else [Record(id=i, retract=True) for i in ids]
        Rig(store).learner.learn(mended)  # as from a file, which no monitor sees
    if remedy == "erase":
        assert b"d3Jvbm" not in store.note("drift.feedback")  # "wrong" in Base64
    restarted = Rig(store, "learn")
    assert restarted.metrics()["drift_active", "error"] == 0
    error = rig.monitor.report()["error"]
    assert (error["state"], error["rate"], error["messages"]) == ("stable", 0.1, judged)


def test_an_alarm_ends_when_every_label_in_its_window_is_reverted(store):
    rig = Rig(store, drift_window=50)
    rig.learn(labels(150, "a"))
    rig.learn([Record(HAM, "nonsense")] * 50)
    assert rig.monitor.report()["error"]["state"] == "drift"
    revert(store, Selection.of({"label": "nonsense"}))
    assert rig.monitor.report()["error"]["state"] == "insufficient_data"


def test_a_reset_keeps_live_quality_but_takes_its_reference_from_what_follows(store):
    rig = Rig(store, drift_window=100)
    rig.tag(usual(300))
    rig.learn(labels(300, "a", 3))
    before = rig.monitor.report()
    reset_baseline(store)
    after = rig.monitor.report()
    assert (after["quality"], after["statuses"]) == (before["quality"], {"ok": 1.0})
    assert [after[signal]["reference_messages"] for signal in ("class_ratio", "error")] == [0, 0]
    rig.tag(usual(130))
    progress = rig.monitor.report()["class_ratio"]
    assert [progress[key] for key in ("messages", "reference_messages", "baseline")] == [100, 30, 1000]
    rig.learn(labels(200, "b"))
    error = rig.monitor.report()["error"]
    assert (error["state"], error["reference_messages"], error["reference"]) == ("stable", 100, 0.1)


def with_footer(count, wave=""):
    return [f"{HAM} {'sent from phone' * (n % 3 == 0)} {wave * (n % 5 == 0)}" for n in range(count)]


@pytest.mark.parametrize("synced", [True, False])
def test_new_words_are_those_that_rose_over_the_baseline(store, synced):
    rig = Rig(store, drift_window=150)
    for texts in [with_footer(75)] * 10 + [with_footer(150, "crypto")]:
        rig.tag(texts)
        if synced:
            rig.monitor.sync()
    assert rig.monitor.report()["oov"]["new_words"] == [{"word": "crypto", "share": 0.2, "reference": 0}]
    rig.tag([f"{HAM} phone"] * 150)
    (phone,) = rig.monitor.report()["oov"]["new_words"]
    assert phone == {"word": "phone", "share": 1, "reference": pytest.approx(1 / 3, abs=0.03)}


def test_over_files_too_new_words_are_those_that_rose(store):
    rig = Rig(store)
    replay = Replay([rig.tag(with_footer(300))], DriftOptions(150))
    words = replay.test(rig.tag(with_footer(150, "crypto")))["oov"]["new_words"]
    assert [entry["word"] for entry in words] == ["crypto"]


def test_erase_removes_the_baselines_words_too(store):
    rig = Rig(store, drift_window=30)
    rig.tag([f"{SPAM} secret"] * 100)
    rig.tag([SPAM] * 30)
    rig.learn([Record("secret", "spam", id=1)])
    assert not rig.monitor.report()["oov"]["new_words"] and b"secret" in store.note("drift.traffic")
    erase(store, Selection.of({"id": "1"}))
    assert b"secret" not in store.note("drift.traffic")
