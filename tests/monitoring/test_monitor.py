import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sklearn.metrics import precision_recall_fscore_support

from stream_nb.core.errors import InvalidRecord, StoreUnavailable, StreamNBError, UnknownModel
from stream_nb.core.records import Record
from stream_nb.core.settings import Choices
from stream_nb.engine.engine import Engine
from stream_nb.lifecycle.configure import configure_model
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.model.creation import create_model
from stream_nb.monitoring import Monitoring, process, reset_baseline
from stream_nb.monitoring.catalogue import COUNTERS, GAUGES, HISTOGRAMS
from stream_nb.monitoring.drift_windows import Traffic
from stream_nb.review.suggest import Wanted
from stream_nb.scoring.scorer import Scorer
from stream_nb.store import open_store
from tests.monitoring.rig import HAM, SPAM, Rig, usual
from tests.services import RedisServer, program, wait_until


@pytest.fixture
def store(store_url, model_name):
    with open_store(store_url, model_name) as store:
        yield store


def drifted(store):
    rig = Rig(store, "tag", drift_window=100)
    rig.tag(usual(1100))
    rig.tag([f"{SPAM} crypto"] * 100)
    rig.monitor.sync()
    return rig


def test_tagging_is_counted_and_gauges_cover_the_last_window(store):
    rig = Rig(store, "tag", drift_window=4)
    rig.tag([SPAM] * 6)
    rig.tag([HAM, InvalidRecord("bad_json", "Oh: no."), "lunch zebra zebra", "noon"])
    rig.monitor.skipped(2)
    rig.monitor.rejected("bad_json")
    rig.monitor.lag(17)
    expected = {
        ("predictions_total", "spam"): 6,
        ("predictions_total", "ham"): 3,
        ("rejected_total", "bad_json"): 2,
        ("records_total", "tagged"): 9,
        ("records_total", "rejected"): 2,
        ("records_total", "skipped"): 2,
        "tokens_total": 25,
        "oov_tokens_total": 2,
        "oov_rate": 2 / 10,
        ("class_ratio", "ham", "predicted"): 0.75,
        ("class_ratio", "spam", "reference"): 1.0,
        ("class_ratio", "ham", "trained"): 0.5,
        ("tag_duration_seconds_bucket", "0.01"): 0,
        ("tag_duration_seconds_bucket", "0.025"): 2,
        "vocabulary_size": 6,
        "model_version": rig.scorer.model.version,
        "cache_misses_total": rig.scorer.cache.misses,
        "consumer_lag": 17,
        "store_up": 1,
    }
    for _ in ("before sharing", "after"):
        assert {key: rig.metrics()[key] for key in expected} == expected
        rig.monitor.sync()


def test_live_quality_equals_scikit_learns_and_leaves_out_automatic_labels(store):
    rig = Rig(store, "learn")
    pairs = [("ham", "ham")] * 5 + [("ham", "spam")] * 2 + [("spam", "spam")] * 3 + [("spam", "new")]
    records = [Record(HAM if predicted == "ham" else SPAM, actual) for predicted, actual in pairs]
    rig.learn([*records, Record(HAM, "spam", auto=True), Record(id="never", retract=True)])
    rig.monitor.sync()
    metrics = rig.metrics()
    predicted, actual = zip(*pairs, strict=True)
    precision, recall, *_ = precision_recall_fscore_support(actual, predicted, labels=["ham", "spam"])
    assert [metrics["live_precision", label] for label in ("ham", "spam")] == pytest.approx(precision)
    assert [metrics["live_recall", label] for label in ("ham", "spam", "new")] == pytest.approx([*recall, 0])
    assert ("live_precision", "new") not in metrics
    assert metrics["live_accuracy"] == 8 / 11
    assert metrics["verdicts_total", "ham", "false_positive"] == 2
    assert metrics["learned_total", "spam"] == 6
    assert metrics["class_ratio", "spam", "labelled"] == 0.5
    assert metrics["rejected_total", "unknown_id"] == 1
    assert metrics["last_commit_timestamp_seconds"] == pytest.approx(time.time(), abs=600)
    assert 0 <= metrics["ledger_oldest_age_seconds"] < 600


def test_the_api_reports_what_workers_saw(store):
    drifted(store)
    learner = Rig(store, "learn", drift_window=50)
    learner.learn([Record(HAM, "ham")] * 150)
    learner.learn([Record(HAM, "spam")] * 50)
    learner.monitor.sync()
    report = Rig(store, "serve").monitor.report()
    assert [report[signal]["state"] for signal in ("class_ratio", "oov", "error")] == ["drift"] * 3
    assert report["oov"]["new_words"][0]["word"] == "crypto"
    assert (report["oov"]["window"], report["quality"]["accuracy"]) == (100, 0)


def test_an_alarm_outlives_a_restart_and_a_reset_ends_it_for_running_workers(store):
    first, version = drifted(store), Scorer(store).refresh().version
    second = Rig(store, "tag")
    second.tag([SPAM])
    assert second.metrics()["drift_active", "class_ratio"] == 1

    assert sorted(reset_baseline(store)) == ["class_ratio", "oov"]
    for rig in (first, second):
        rig.monitor.sync()
        assert rig.metrics()["drift_active", "class_ratio"] == 0
    second.tag([SPAM] * 300)
    report = second.monitor.report()["class_ratio"]
    assert (report["state"], report["reference"], report["window"]) == ("stable", {"spam": 1.0}, 100)
    assert Scorer(store).refresh().version == version


def test_threads_and_workers_lose_no_message(store):
    rigs = [Rig(store, "tag", drift_window=50, drift_baseline=100_000) for _ in range(2)]

    def work(rig):
        for _ in range(20):
            rig.tag(usual(10))
            rig.monitor.sync()
            rig.metrics()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, rigs * 2))
    report = rigs[0].monitor.report()["class_ratio"]
    assert (report["messages"], report["reference_messages"]) == (50, 750)
    assert [rig.metrics()["records_total", "tagged"] for rig in rigs] == [400, 400]


def test_a_merged_class_takes_its_series_along_and_raises_no_alarm(store):
    rig = Rig(store, drift_window=100)
    rig.tag(usual(1100))
    rig.learn([Record(SPAM, "spam")])
    rig.monitor.sync()
    merge_labels(store, "spam", "junk")
    rig.tag(usual(100))
    rig.monitor.sync()
    metrics = rig.metrics()
    assert not [key for key in metrics if key[1] == "spam"]
    assert metrics["class_ratio", "junk", "reference"] == 0.1
    assert metrics["drift_active", "class_ratio"] == 0


def test_a_dropped_model_leaves_no_class_and_no_alarm(store):
    rig = drifted(store)
    store.drop()
    rig.monitor.sync()
    assert not [
        key for key in rig.metrics() if key[0] in ("predictions_total", "class_ratio", "drift_active")
    ]
    assert rig.monitor.store_up
    with pytest.raises(UnknownModel):
        rig.monitor.report()


def test_an_untrained_model_gives_no_class_and_no_window(store):
    create_model(store, Choices.of({}))
    monitor, scorer = Monitoring("serve").watch(store), Scorer(store)
    monitor.tagged(scorer.tag([Record(HAM)]), 0, scorer)
    report = monitor.report()["class_ratio"]
    assert (report["state"], report["messages"], report["predicted"]) == ("insufficient_data", 0, {})


@pytest.mark.parametrize("note", [b"\xff", b'{"format": 2}'])
def test_an_unreadable_note_is_left_alone_until_a_reset(store, note, caplog):
    rig = Rig(store, "tag")
    store.swap_note("drift.traffic", None, note)
    for _ in range(2):
        rig.tag([HAM])
        rig.monitor.sync()
    assert (store.note("drift.traffic"), caplog.text.count("reset-baseline")) == (note, 1)
    assert rig.metrics()["store_up"] == 1
    with pytest.raises(StreamNBError, match="reset-baseline"):
        rig.monitor.report()
    reset_baseline(store)
    assert rig.monitor.report()["class_ratio"]["messages"] == 2


def test_an_outage_shows_and_loses_nothing():
    with RedisServer() as server, open_store(server.url, "m") as store:
        rig = drifted(store)
        tagged = rig.scorer.tag([Record(HAM)] * 30)
        server.client.save()
        server.kill()
        rig.monitor.tagged(tagged, 0, rig.scorer)
        rig.monitor.sync()
        assert (rig.metrics()["store_up"], rig.metrics()["drift_active", "oov"]) == (0, 1)
        with pytest.raises(StoreUnavailable):
            rig.monitor.report()
        server.start()
        with rig.monitoring:
            wait_until(lambda: rig.monitor.store_up)
        assert Rig(store).monitor.report()["class_ratio"]["predicted"] == {"ham": 0.3, "spam": 0.7}


def test_a_full_redis_is_up_and_its_drift_can_be_read():
    with RedisServer() as server, open_store(server.url, "m") as store:
        rig = Rig(store, drift_window=100)
        server.client.config_set("maxmemory", 1)
        rig.tag(usual(1100) + [SPAM] * 100)
        rig.monitor.sync()
        assert rig.monitor.store_up
        assert rig.monitor.report()["class_ratio"]["state"] == "drift"


def test_series_grow_with_classes_and_not_with_their_square():
    def series(classes):
        rig = Rig(open_store(None, "m"))
        rig.learn([Record(f"word{label}", label) for label in range(classes)])
        rig.learn([Record(f"word{other}", label) for label in range(classes) for other in range(classes)])
        return len(rig.metrics())

    assert series(20) - series(10) <= 10 * 11


def test_every_metric_is_exported_documented_and_well_named_for_several_models(tmp_path):
    with open_store(f"sqlite:///{tmp_path}/store.db", "one") as store:
        first = Rig(store)
        second = Rig(store.sibling("two"), monitoring=first.monitoring)
        awkward = 'a:{"$x"}\nb\\'
        first.learn([Record("odd", awkward), Record(HAM, "ham"), Record("seven", 7), Record("yes", True)])
        first.tag(["odd", "seven", "yes", InvalidRecord("bad_json", "")])
        configure_model(store, Choices.of({"await_labels": "1h"}))
        first.scorer.refresh()
        first.tag([Record(HAM, id="drawn")])
        Engine(store).suggest_awaiting(Wanted(1, random_share=1))
        first.learn([Record(HAM, "ham", id="drawn")])
        configure_model(store, Choices.of({"target_precision": 0.9}))
        first.monitor.lag(0)
        wait_until(lambda: first.monitor.sync() or "sample_accuracy" in first.metrics())
        metrics = first.metrics()
        assert [metrics["predictions_total", label] for label in (awkward, "7", "true")] == [1, 1, 1]
        assert second.metrics()["records_total", "tagged"] == 0

        names = {key if isinstance(key, str) else key[0] for key in metrics}
        fleet = Monitoring("serve", is_routed=True)
        fleet.count_unrouted(["missing_tenant"], untrained=1)
        names |= {one.name.removeprefix("stream_nb_") for family in fleet.collect() for one in family.samples}
        assert names >= {*COUNTERS, *GAUGES, *(f"{name}_count" for name in HISTOGRAMS)}
        manual = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text()
        assert not [name for name in (*COUNTERS, *GAUGES, *HISTOGRAMS) if f"`{name}`" not in manual]
        subprocess.run([program("promtool"), "check", "metrics"], input=first.monitoring.render(), check=True)

        first.monitoring.forget("two")
        assert not second.metrics()


def test_of_very_many_new_words_only_the_commonest_are_spelled_out(store):
    rare = " ".join(f"rare{number}" for number in range(500))
    tagged = Rig(store).tag([f"{rare} jackpot", "jackpot bonus", "jackpot bonus"])
    assert tagged.new_words(2) == dict(tagged.new_words().most_common(2)) == {"jackpot": 3, "bonus": 2}


def test_ids_that_come_with_unrelated_text_are_counted(store):
    rig = Rig(store, "learn")
    assert rig.metrics()["reused_ids_total"] == 0
    engine = Engine(store, stream=True)
    for text in ("card charged twice", "parcel never came", "parcel never came at all"):
        rig.monitor.learned(engine.learn([Record(text, "ham", "t-1")]), 0, engine.model)
    assert rig.metrics()["reused_ids_total"] == 1


def test_a_closed_models_traffic_reaches_the_store_once_and_its_counts_stay_in_the_totals(store, monkeypatch):
    monkeypatch.setattr(process, "_MOST_LEAVING", 2)
    fleet = Monitoring("tag", is_routed=True)
    rigs = [Rig(store.sibling(f"{store.model}-{name}"), monitoring=fleet) for name in "abc"]

    def shared():
        return [len(json.loads(rig.store.note(Traffic.NOTE) or "{}").get("window", ())) for rig in rigs]

    def totals():
        found = [one for family in fleet.collect() for one in family.samples if "_fleet_" in one.name]
        return [sum(one.value for one in found if word in one.labels.values()) for word in ("tagged", "open")]

    for rig in rigs:
        rig.tag(usual(5))
        fleet.retire(rig.store.model)
    assert (shared(), totals()) == ([5, 0, 0], [15, 0])

    assert fleet.watch(rigs[1].store) is rigs[1].monitor
    rigs[1].tag(usual(2))
    for _ in rigs:
        fleet.sync_round()
    assert (shared(), totals()) == ([5, 7, 5], [17, 1])
    assert fleet.watch(rigs[2].store) is not rigs[2].monitor
