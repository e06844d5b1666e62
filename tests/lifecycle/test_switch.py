import threading

import pytest

from stream_nb.core.errors import StreamNBError, UnknownModel
from stream_nb.core.records import Record
from stream_nb.core.settings import Choices
from stream_nb.learning.learner import Learner
from stream_nb.lifecycle.follower import Follower
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.rebuild import rebuild
from stream_nb.lifecycle.switch import promote, rollback
from stream_nb.lifecycle.verify import verify
from stream_nb.monitoring.describe import describe
from tests.lifecycle.test_rebuild import counts_of_a_new_model
from tests.models import Watched, assert_batch_fit, class_sizes, made_up, stored_counts
from tests.monitoring.rig import Rig, usual

BIGRAMS = Choices.of({"ngrams": 2})


def change_in_every_way(nb, store, records, seed):
    """Returns the records that are then in force."""
    new = f"d{seed}"
    more, (first, second, third, *rest) = made_up(20, seed=seed, labels=["a", "b", new]), records
    reworded = third | {"text": f"other words {seed}"}
    nb.learn_many([*more, {"id": first["id"], "retract": True}, {"id": second["id"], "label": new}, reworded])
    renamed = {new: "a", "c" * seed: "c" * (seed + 1)}  # a merge, and a rename
    for old, label in renamed.items():
        merge_labels(store, old, label)
    in_force = [*rest, second | {"label": new}, reworded, *more]
    return [record | {"label": renamed.get(record["label"], record["label"])} for record in in_force]


@pytest.mark.parametrize("log_reaches", [True, False])
def test_no_feedback_is_lost_either_way(nb, store, tmp_path, log_reaches):
    nb.learn_many(records := made_up(40))
    rebuild(store, BIGRAMS)
    versions = []
    for seed, switch in ((1, promote), (2, rollback)):
        records = change_in_every_way(nb, store, records, seed)
        nb.configure(min_confidence=seed / 10)
        log_reaches or store.scrub()
        versions += [nb.info()["version"], switch(store)["version"]]
        assert (verify(store), nb.info()["settings"]["min_confidence"]) == ([], seed / 10)
        if switch is promote:
            assert stored_counts(store) == counts_of_a_new_model(tmp_path, records, ngrams=2)
    assert_batch_fit(store, records)
    assert versions == sorted(set(versions))


def test_a_running_process_follows_whatever_features_it_was_started_with(connect, store):
    nb = connect(ngrams=1)
    nb.learn_many(["not good", "good not"], ["bad", "fine"])
    assert nb.tag("not good").confidence == pytest.approx(0.5)
    rebuild(store, BIGRAMS)
    promote(store)
    nb.learn("so so", "fine")
    assert (nb.tag("not good").label, "so so" in stored_counts(store)) == ("bad", True)


def test_a_message_that_was_tagged_before_a_switch_is_learned_with_the_new_features(nb, store):
    nb.learn_many(made_up(10))
    rebuild(store, BIGRAMS)
    nb.tag_many([{"id": "early", "text": "x y"}, {"id": "earliest", "text": "p q"}])
    promote(store)
    nb.learn(id="early", label="a")
    assert "x y" in stored_counts(store)
    nb.tag("y z", id="late")
    rollback(store)
    nb.learn_many([{"id": "late", "label": "a"}, {"id": "earliest", "label": "a"}])
    assert_batch_fit(store, [*made_up(10), *({"text": text, "label": "a"} for text in ("x y", "y z", "p q"))])


def test_it_switches_under_learners_that_never_rest(nb, connect, store):
    nb.learn_many(records := made_up(300))
    stop = threading.Event()

    def learn(classifier, seed):
        while not stop.is_set():
            some = [
                {"text": one["text"], "label": one["label"]} for one in made_up(3, seed=seed + len(records))
            ]
            classifier.learn_many(some)
            records.extend(some)

    threads = [threading.Thread(target=learn, args=(connect(), seed)) for seed in (1, 2)]
    for thread in threads:
        thread.start()
    try:
        rebuild(store, BIGRAMS)
        promote(store)
        rollback(store)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert len(records) > 300
    assert_batch_fit(store, records)


@pytest.mark.parametrize("store_url", ["redis"], indirect=True)
def test_a_commit_that_is_sent_again_after_a_switch_counts_once(nb, store):
    nb.learn_many(made_up(10))
    rebuild(store, Choices())

    class LosingAReply(Watched):
        def apply(self, commit, *rest):
            store.apply(commit)
            promote(store)
            return store.apply(commit)

    Learner(LosingAReply(store)).learn([Record("once", "a")])
    assert stored_counts(store)["once"] == {"a": (1, 1)}


def test_records_that_were_forgotten_or_left_the_ledger_meanwhile_are_so_in_both(connect, store):
    nb, records = connect(forget_after=30), made_up(90)
    nb.learn_many(records[:30])
    rebuild(store, Choices())
    nb.learn_many(records[30:70])
    store.scrub()
    promote(store)
    assert_batch_fit(store, records[40:70])
    nb.configure(forget_after="off", remember=30)
    nb.learn_many(records[70:])
    store.scrub()
    rollback(store)
    assert_batch_fit(store, records[40:])


def test_feedback_that_came_and_left_the_ledger_unseen_stops_a_switch_unless_partial(nb, store):
    nb.configure(remember=10)
    nb.learn_many(made_up(10))
    rebuild(store, BIGRAMS)
    nb.learn_many(made_up(25, seed=1))
    for _ in range(2):
        with pytest.raises(StreamNBError, match=r"15 records .* --partial"):
            promote(store)
    promote(store, partial=True)
    assert (describe(store)["documents"], verify(store)) == (20, [])


def test_rolling_back_a_balanced_model_counts_each_record_once_again(nb, store):
    records = made_up(30, labels="aab")
    nb.learn_many(records)
    rebuild(store, Choices(), "under")
    promote(store)
    assert len(set(class_sizes(nb.info()).values())) == 1
    nb.learn_many({"id": record["id"], "label": "c"} for record in records[:10])
    assert class_sizes(nb.info())["c"] == 10
    rollback(store)
    assert_batch_fit(store, [*(record | {"label": "c"} for record in records[:10]), *records[10:]])


def test_drift_takes_a_new_baseline_and_keeps_its_options(store):
    rig = Rig(store, drift_window=50)
    rig.tag(usual(600))
    assert rig.monitor.report()["class_ratio"]["reference_messages"] == 500
    rebuild(store, BIGRAMS)
    rig.tag(usual(100))
    promote(store)
    for monitor in (rig.monitor, Rig(store).monitor):
        report = monitor.report()["class_ratio"]
        assert (report["reference_messages"], report["messages"], report["window"]) == (0, 0, 50)


def test_running_either_again_changes_nothing_and_says_why(nb, store):
    nb.learn_many(made_up(10))
    rebuild(store, BIGRAMS)
    for switch, missing, ngrams in ((promote, "no candidate", 2), (rollback, "no previous model", 1)):
        switch(store)
        with pytest.raises(UnknownModel, match=missing):
            switch(store)
        assert nb.info()["settings"]["ngrams"] == ngrams


def test_of_two_processes_that_catch_one_candidate_up_the_earlier_stops(nb, store):
    nb.learn_many(made_up(10))
    rebuild(store, BIGRAMS)
    earlier, later = (Follower(store, store.in_role("candidate"), partial=False) for _ in range(2))
    nb.learn("more", "a")
    with pytest.raises(StreamNBError, match="Another process"):
        earlier.catch_up()
    later.catch_up()
    assert later.target.records == 11


@pytest.mark.parametrize("is_corrected", [True, False])
def test_it_says_so_if_a_corrected_record_left_the_ledger_before_it_could_be_copied(nb, store, is_corrected):
    nb.configure(remember=10)
    nb.learn_many(made_up(10))
    rebuild(store, BIGRAMS)
    if is_corrected:
        nb.learn(id="0-0", label="a" if made_up(1)[0]["label"] != "a" else "b")
    nb.learn_many(made_up(5, seed=1))
    assert ["late correction" in notice for notice in promote(store)["notices"]] == [True] * is_corrected
