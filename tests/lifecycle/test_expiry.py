"""--remember, --forget-after and --await-labels."""

import random

import pytest

from stream_nb import InvalidRecord, SettingsMismatch
from stream_nb.core.records import Record
from stream_nb.core.settings import Choices
from stream_nb.learning.learner import Allowance, Judge, Learner
from stream_nb.lifecycle.configure import configure_model
from stream_nb.lifecycle.expiry import Expiry
from stream_nb.lifecycle.follower import Follower
from stream_nb.model import ledger
from stream_nb.model.state import read_model
from stream_nb.scoring.scorer import Scorer
from tests import models
from tests.models import Watched, assert_batch_fit, keep_up, made_up, stored_table, tally
from tests.services import wait_until

nb = models.nb

HOUR = 3600 * 10**6


def ids_in(store, table="ledger"):
    return {key.decode() for key in stored_table(store, table)}


def ids_of(records):
    return {record["id"] for record in records}


@pytest.mark.parametrize("batch", [7, 260, 2500])
def test_forgetting_by_count_leaves_a_fit_on_the_last_records(nb, store, batch):
    nb.configure(forget_after=(span := 3 * batch // 2))
    records = made_up(3 * batch, words=5000, fields=batch < 2500)
    for stop in range(batch, len(records) + 1, batch):
        nb.learn_many(records[stop - batch : stop])
        assert ids_in(store) == ids_of(records[:stop][-span:])
    assert_batch_fit(store, records[-span:])


def test_a_long_run_of_new_texts_is_forgotten_in_order(nb, store):
    nb.configure(forget_after=2100)
    nb.learn_many(records := made_up(14_000, length=2))
    assert ids_in(store) == ids_of(records[-2100:])


def test_under_forgetting_nothing_that_is_stored_keeps_growing(nb, store):
    def sizes():
        return {
            name: len(stored_table(store, name)) for name in ("rows", "ledger", "human", "counters", "state")
        }

    nb.configure(forget_after=10)
    seen = []
    for turn in range(30):
        fields = {"label": f"c{turn}", "numeric": {f"n{turn}": 1}, "categorical": {f"f{turn}": "x"}}
        nb.learn_many({"text": f"w{turn}x{n}", **fields} for n in range(5))
        seen.append((sizes(), len(Learner(store).model.meta.classes)))
    assert seen[-1] == seen[5]


def test_forgetting_by_age_runs_from_the_first_commit_and_takes_the_corrected_record(nb, store):
    nb.configure(forget_after="1h")
    nb.learn("old", "a", id=1, ts="2999-01-01")
    nb.learn("guessed", "a", id=2, label_source="auto")
    between = store.read({}).now
    nb.learn("young", "b", id=3)
    nb.learn("corrected", "b", id=1, ts="2999-01-02")
    nb.learn(label="b", id=2)
    Expiry(store).expire(between + HOUR // 2)
    assert nb.info()["documents"] == 3
    assert 0 < nb.info()["ledger"]["oldest_age_seconds"] < 3600
    Expiry(store).expire(between + HOUR)
    assert_batch_fit(store, [{"text": "young", "label": "b"}])
    Expiry(store).expire(between + 2 * HOUR)
    assert nb.info()["ledger"] == {"human": 0, "auto": 0, "evicted": 0, "oldest_age_seconds": None}


def test_an_idle_classifier_forgets_too(nb, connect, store):
    nb.learn_many(["win", "lunch"], ["spam", "ham"])
    configure_model(store, Choices.of({"forget_after": "1h"}))
    idle = connect()
    assert idle.tag("win").label == "spam"
    configure_model(store, Choices.of({"forget_after": "1ms"}))
    wait_until(lambda: read_model(store).documents.sum() == 0, "the records to be forgotten")


def test_two_learners_do_not_both_expire_the_same_surplus(nb, store):
    nb.learn_many(records := made_up(10))
    watched = Watched(store)
    watched.before_commit = Expiry(store).expire
    configure_model(store, Choices.of({"forget_after": 6}))
    Expiry(watched).expire()
    assert_batch_fit(store, records[4:])


def test_a_record_corrected_while_it_expires_leaves_no_trace(nb, store):
    nb.configure(forget_after="1h")
    nb.learn("old", "a", id=1)
    watched = Watched(store)
    watched.before_commit = lambda: nb.learn("corrected", "b", id=1)
    Expiry(watched).expire(store.read({}).now + HOUR)
    assert_batch_fit(store, [])


@pytest.mark.parametrize("remember", [5, "1h"])
def test_a_record_that_left_the_ledger_stays_learned_but_is_no_longer_known(nb, store, remember):
    nb.configure(remember=remember)
    nb.learn_many((records := made_up(12))[:7])
    between = store.read({}).now
    nb.learn_many(records[7:])
    Expiry(store).expire(between + HOUR)
    assert (ids_in(store), nb.info()["ledger"]["evicted"]) == (ids_of(records[7:]), 7)
    assert_batch_fit(store, records)
    with pytest.raises(InvalidRecord, match="left the ledger"):
        nb.retract(records[0]["id"])
    assert nb.learn_many([records[0], records[-1]]) == tally(learned=1, duplicates=1)
    with pytest.raises(SettingsMismatch, match="cannot forget"):
        nb.configure(forget_after=3)


def test_remember_all_keeps_everything(nb, store):
    nb.configure(remember="all")
    nb.learn_many(records := made_up(5))
    Expiry(store).expire(store.read({}).now + 10**6 * HOUR)
    assert ids_in(store) == ids_of(records)


def test_forgetting_can_start_later_and_is_not_cut_short_by_remember(nb, store):
    nb.learn_many(records := made_up(12))
    nb.configure(forget_after=8, remember=3)
    assert_batch_fit(store, records[4:])


@pytest.mark.parametrize("option", ["remember", "forget_after"])
def test_automatic_labels_cannot_push_human_ones_out(nb, store, option):
    nb.configure(**{option: 5})
    nb.learn_many(human := made_up(5))
    nb.learn_many(auto := [record | {"label_source": "auto"} for record in made_up(40, seed=1)])
    assert ids_in(store) == ids_of(human + auto[-5:])


def test_a_confirmed_automatic_label_is_not_pushed_out_by_automatic_ones(nb, store):
    nb.configure(forget_after=3)
    nb.learn("guessed", "a", id="x", label_source="auto")
    nb.learn(label="b", id="x")
    nb.learn_many(auto := [record | {"label_source": "auto"} for record in made_up(9)])
    assert_batch_fit(store, [{"text": "guessed", "label": "b"}, *auto[-3:]])


WAYS = {
    "tag": lambda nb, record: nb.tag(record),
    "tag_many": lambda nb, record: nb.tag_many(["no id", record]),
    "explain": lambda nb, record: nb.explain(record),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("trained", [False, True])
def test_after_any_way_of_tagging_an_id_and_a_label_are_enough(nb, connect, store, way, trained):
    nb.learn_many(records := made_up(10 * trained))
    tagger = connect()
    tagger.tag("w0 w1")  # warm, from before the setting
    nb.configure(await_labels="1h")
    version = nb.info()["version"]
    messages = [{"id": 7, "text": "w0 w1"}, {"id": 8, "counts": {"w0": 2}, "numeric": {"x": 1.5}}]
    for message in messages:
        WAYS[way](tagger, message)
    assert (nb.info()["version"], ids_in(store, "awaiting")) == (version, {"7", "8"})
    assert nb.learn_many([{"id": "7", "label": "z"}, {"id": 8, "label": "z"}]) == tally(learned=2)
    assert_batch_fit(store, [*records, *(message | {"label": "z"} for message in messages)])


def test_feedback_is_judged_by_what_was_served_not_by_the_present_model(nb, store):
    nb.configure(await_labels="1h")
    nb.learn_many(["win", "lunch"], ["spam", "ham"])
    assert nb.tag("win", id=7).label == "spam"
    nb.learn_many(["win"] * 9, ["ham"] * 9)
    learner = Learner(store, judge=Judge(Scorer(store).guess_with_status, Allowance()))
    assert learner.learn([Record(label="ham", id=7)]).verdicts == [("spam", "ham")]
    assert learner.learn([Record(label="ham", id=7)]).verdicts == []


def test_without_await_labels_tagging_keeps_nothing(nb, store):
    nb.learn_many(made_up(10))
    nb.tag("w0", id=7)
    assert nb.learn(label="a", id=7, errors="skip") == tally(rejected=1)
    assert not stored_table(store, "awaiting")


def test_awaiting_messages_leave_oldest_first_under_the_cap(nb, store):
    nb.configure(await_labels="1h", await_max_bytes=5200)
    for start in range(0, 60, 20):
        nb.tag_many({"id": n, "text": "word"} for n in reversed(range(start, start + 20)))
    kept = set(map(int, ids_in(store, "awaiting")))
    assert set(range(40, 60)) < kept == {*range(20, len(kept)), *range(40, 60)}
    assert len(kept) < 25


def test_an_awaiting_message_is_not_used_once_its_time_is_up(nb, store):
    nb.configure(await_labels="1h")
    reading, bag = store.read({}), Learner(store).model.featurizer.bag(Record("word"))
    held = {
        key: ledger.encode_awaiting(reading.now - age, ledger.Awaiting(None, bag))
        for key, age in {b"late": HOUR + 1, b"timely": HOUR // 2}.items()
    }
    store.hold(reading.head.cursor.generation, held, 0, 10**6)
    outcome = Learner(store).learn([Record(label="a", id="late"), Record(label="a", id="timely")])
    assert [(index, error.reason) for index, error in outcome.rejects] == [(0, "unknown_id")]
    keep_up(store)
    assert "late" not in ids_in(store, "awaiting")


def test_turning_await_labels_off_frees_the_messages_that_were_kept(nb, store):
    nb.configure(await_labels="1h")
    nb.tag_many({"id": n, "text": "private words"} for n in range(2500))
    nb.configure(await_labels="off")
    keep_up(store)
    assert len(stored_table(store, "awaiting")) == 0


def dated(store, order):
    """A record for each of the last 400 days, less an hour. Returns them newest first, and in that order."""
    now = store.read({}).now
    records = [one | {"ts": now - (24 * days + 23) * HOUR} for days, one in enumerate(made_up(400))]
    shuffled = random.Random(0).sample(records, len(records))
    return records, {"newest first": records, "oldest first": records[::-1], "shuffled": shuffled}[order]


@pytest.mark.parametrize("order", ["newest first", "oldest first", "shuffled"])
@pytest.mark.parametrize(
    ("span", "is_set_first"), [("180d", True), (180, True), ("180d", False), (180, False)]
)
def test_forgetting_goes_by_date_in_whatever_order_history_is_loaded(nb, store, order, span, is_set_first):
    newest_first, records = dated(store, order)
    if is_set_first:
        nb.configure(forget_after=span)
    for start in range(0, len(records), 150):
        nb.learn_many(records[start : start + 150])
    nb.configure(forget_after=span)
    assert_batch_fit(store, newest_first[:180])
    Expiry(store).expire(store.read({}).now + 30 * 24 * HOUR)
    assert_batch_fit(store, newest_first[: 150 if span == "180d" else 180])


@pytest.mark.parametrize("size", [1, 3])
def test_a_later_date_keeps_a_record_whatever_the_batches(nb, store, size):
    nb.configure(forget_after="2d")
    now = store.read({}).now
    records = [
        {"id": 1, "text": "hi", "label": label, "ts": now - hours * HOUR}
        for label, hours in [("a", 99), ("b", 40), ("b", 10)]
    ]
    for start in range(0, 3, size):
        nb.learn_many(records[start : start + size])
    Expiry(store).expire(now + 30 * HOUR)
    assert_batch_fit(store, records[-1:])
    Expiry(store).expire(now + 39 * HOUR)
    assert_batch_fit(store, [])


@pytest.mark.parametrize("span", ["180d", 180])
def test_the_previous_model_and_the_candidate_forget_what_the_model_does(nb, store, span):
    newest_first, records = dated(store, "shuffled")
    nb.learn_many(records)
    nb.rebuild()
    nb.promote()
    nb.rebuild()
    nb.configure(forget_after=span)
    for role in ("current", "previous", "candidate"):
        assert_batch_fit(store.in_role(role), newest_first[:180])
    nb.configure(forget_after="off")
    nb.learn(late := {"text": "late", "label": "a"})
    nb.rollback()
    assert_batch_fit(store, [*newest_first[:180], late])


def test_a_generation_that_is_being_caught_up_forgets_afterwards(nb, store):
    newest_first, records = dated(store, "shuffled")
    nb.learn_many(records)
    nb.rebuild()
    configure_model(store, Choices.of({"forget_after": "180d"}))
    expiry, candidate = Expiry(store), store.in_role("candidate")
    with Follower(store, candidate, partial=False):
        expiry.expire()
        assert_batch_fit(candidate, records)
    expiry.expire()
    assert_batch_fit(candidate, newest_first[:180])
