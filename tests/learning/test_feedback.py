"""Duplicates, corrections, retractions, labels and limits."""

import pytest

from stream_nb import Classifier, InvalidRecord
from stream_nb.core.records import Record
from stream_nb.formats.parsing import RecordParser
from stream_nb.learning.learner import Allowance, Judge, Learner
from stream_nb.lifecycle.prune import prune
from stream_nb.scoring.scorer import Scorer
from tests.models import (
    assert_batch_fit,
    class_sizes,
    keep_up,
    lettered,
    made_up,
    stored_counts,
    stored_table,
    tally,
)


def refusal(call, *arguments, **keywords):
    with pytest.raises(InvalidRecord) as raised:
        call(*arguments, **keywords)
    return raised.value.reason


def test_spam_then_ham_three_times_is_one_ham_document(nb, store):
    tallies = [nb.learn("win now", label, id=7) for label in ("spam", "ham", "ham", "ham")]
    assert tallies == [tally(learned=1), tally(corrected=1), tally(duplicates=1), tally(duplicates=1)]
    assert_batch_fit(store, [{"text": "win now", "label": "ham"}])


def test_an_id_and_a_label_are_enough_to_relabel(nb, store):
    content = {"text": "win now", "numeric": {"x": 1.5}, "categorical": {"via": "sms"}}
    nb.learn({**content, "label": "spam", "id": 7})
    assert nb.learn(label="ham", id="7") == tally(corrected=1)
    assert_batch_fit(store, [{**content, "label": "ham"}])
    assert nb.learn("other words", "ham", id=7) == tally(corrected=1)
    assert_batch_fit(store, [{"text": "other words", "label": "ham"}])
    assert nb.info()["fields"] == {"numeric": [], "categorical": []}


def test_learning_and_retracting_leaves_everything_as_it_was(nb, store):
    nb.learn_many(records := made_up(20, fields=True))
    rows, before = stored_table(store, "rows"), nb.tag_many(records)
    nb.learn("w0 w1 fresh", "new", id="x", numeric={"amount": 1e12, "y": 0.1}, categorical={"channel": "fax"})
    assert nb.retract("x") == tally(retracted=1)
    assert nb.retract("x") == tally(duplicates=1)
    assert_batch_fit(store, records)
    assert stored_table(store, "rows") == rows
    assert [p.probabilities for p in nb.tag_many(records)] == [p.probabilities for p in before]


def test_feedback_for_an_unknown_id_is_rejected_and_changes_nothing(nb):
    nb.learn("win", "spam", id=1)
    version = nb.info()["version"]
    assert refusal(nb.retract, 2) == refusal(nb.learn, label="new", id=2) == "unknown_id"
    assert refusal(nb.learn, retract=True) == "missing_id"
    assert refusal(nb.learn, "win") == refusal(nb.learn, "win", " ") == "missing_label"
    assert refusal(nb.learn, label="spam") == "missing_content"
    assert nb.info()["version"] == version


AUTO, SPAM, HAM, GONE = {"label_source": "auto"}, {"label": "spam"}, {"label": "ham"}, {"retract": True}
ORDERS = {
    "an older record stays retracted": ([SPAM | {"ts": 10}, GONE | {"ts": 30}, SPAM | {"ts": 20}], None),
    "a newer record comes back": ([SPAM | {"ts": 10}, GONE | {"ts": 30}, HAM | {"ts": 40}], "ham"),
    "an older retraction is too late": ([SPAM | {"ts": 20}, GONE | {"ts": 10}], "spam"),
    "the later ts wins": ([HAM | {"ts": 20}, SPAM | {"ts": 10}], "ham"),
    "on equal ts the later commit wins": ([HAM | {"ts": 20}, SPAM | {"ts": 20}], "spam"),
    "a duplicate renews the ts": ([HAM | {"ts": 10}, HAM | {"ts": 30}, SPAM | {"ts": 20}], "ham"),
    "a dated correction beats an undated original": ([HAM, SPAM | {"ts": "2020-01-01"}], "spam"),
    "an undated correction is after the past": ([SPAM, HAM, SPAM | {"ts": "2020-01-01"}], "ham"),
    "an undated duplicate does not date the original": ([HAM, HAM, SPAM | {"ts": "2020-01-01"}], "spam"),
    "undated is before the future": ([HAM | {"ts": "2999-01-01"}, SPAM], "ham"),
    "auto never replaces human": ([HAM | {"ts": 10}, SPAM | AUTO | {"ts": 20}], "ham"),
    "auto never retracts human": ([HAM, GONE | AUTO], "ham"),
    "auto never revives what a human retracted": ([HAM | AUTO, GONE, HAM | AUTO], None),
    "human replaces a later auto": ([SPAM | AUTO | {"ts": 20}, HAM | {"ts": 10}], "ham"),
    "a confirmed auto label is human": ([HAM | AUTO, HAM, SPAM | AUTO], "ham"),
    "auto replaces auto": ([HAM | AUTO, SPAM | AUTO], "spam"),
}


@pytest.mark.parametrize("together", [False, True], ids=["singly", "in one batch"])
@pytest.mark.parametrize("rule", ORDERS)
def test_which_feedback_for_an_id_wins(nb, store, rule, together):
    feedback, winner = ORDERS[rule]
    records = [{"id": 7, "text": "win", **fields} for fields in feedback]
    for batch in [records] if together else [[record] for record in records]:
        nb.learn_many(batch)
    assert_batch_fit(store, [{"text": "win", "label": winner}] if winner else [])


@pytest.mark.parametrize("await_labels", [None, "1h"])
def test_a_confident_mistake_is_learned_and_counted_as_a_miss(nb, store, await_labels):
    nb.configure(await_labels=await_labels)
    nb.learn_many(records := [{"text": "lunch " * 9, "label": "ham"}, {"text": "win " * 9, "label": "spam"}])
    assert nb.tag("lunch lunch lunch lunch", id=7).probabilities["ham"] > 0.999
    learner = Learner(store, judge=Judge(Scorer(store).guess_with_status, Allowance()))
    outcome = learner.learn([Record("lunch lunch lunch lunch", "spam", 7), Record("win", "ham", auto=True)])
    assert (outcome.tally.learned, outcome.verdicts) == (2, [("ham", "spam")])
    assert_batch_fit(
        store, [*records, {"text": "lunch " * 4, "label": "spam"}, {"text": "win", "label": "ham"}]
    )


def test_a_new_label_is_a_new_class_for_a_running_scorer(nb, connect):
    nb.learn_many(["win", "lunch"], ["spam", "ham"])
    assert nb.tag("invoice").status == "no_evidence"
    connect().learn("invoice", "billing")
    assert nb.tag("invoice").label == "billing"


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ([7, "7", "007"], {7: 2, "007": 1}),
        (["Spam", " SPAM ", "ham"], {"Spam": 2, "ham": 1}),
        ([True, "true", False], {True: 2, False: 1}),
        ([0, 0, 1], {0: 2, 1: 1}),
        ([True, 1, 1], {1: 2, "true": 1}),
    ],
)
@pytest.mark.parametrize("together", [False, True], ids=["singly", "in one batch"])
def test_labels_match_as_text_and_come_back_as_first_given(nb, labels, classes, together):
    for batch in [labels] if together else [[label] for label in labels]:
        nb.learn_many(["word"] * len(batch), batch)
    shares = nb.tag("").probabilities
    assert repr({label: round(3 * share) for label, share in shares.items()}) == repr(classes)


def test_odd_labels_ids_and_field_names_are_kept_as_they_are(nb, store):
    names = ["a:b", "{x}", 'say "hi"', "$1", "two\nlines", "documents:1:", "a\0b", "ÿ", "%d"]
    records = [
        {"label": name, "id": name, "tokens": [name], "categorical": {name: name}, "numeric": {name: at}}
        for at, name in enumerate(names)
    ]
    nb.learn_many(records)
    assert_batch_fit(store, records)
    assert [nb.tag(tokens=[name]).label for name in names] == names
    assert nb.info()["fields"] == {"numeric": sorted(names), "categorical": sorted(names)}
    assert nb.learn_many({"id": name, "retract": True} for name in names) == tally(retracted=len(names))
    assert_batch_fit(store, [])


def test_empty_text_counts_toward_the_prior_only(nb):
    nb.learn_many(["win", "lunch", "", " ... "], ["spam", "ham", "ham", "ham"])
    assert nb.info()["classes"] == {
        "ham": {"documents": 3, "tokens": 1},
        "spam": {"documents": 1, "tokens": 1},
    }


def test_the_largest_counts_stay_exact(nb, store):
    records = [{"id": n, "label": "a", "counts": {"big": 10**9 - n % 2, "one": 1}} for n in range(12)]
    nb.learn_many(records)
    nb.retract(1)
    assert_batch_fit(store, records[:1] + records[2:])
    assert nb.info()["classes"]["a"]["tokens"] == 11 * 10**9 + 6


def test_a_malformed_message_is_set_aside(nb, store):
    messages = [b'{"text": "win", "label": "spam"}', b'{"text": ', b'{"text": "lunch", "label": "ham"}']
    parser = RecordParser()
    outcome = Learner(store).learn(parser.parse_many(parser.decode_many(messages)))
    assert outcome.tally.to_dict() == tally(learned=2, rejected=1)
    assert [(index, error.reason) for index, error in outcome.rejects] == [(1, "invalid_json")]
    assert outcome.labels == {"spam": 1, "ham": 1}


def test_starting_or_reconnecting_changes_nothing(nb, connect, store):
    nb.learn_many(records := made_up(10))
    version = nb.info()["version"]
    store.close()
    keep_up(store)
    assert connect(ngrams=1).learn_many([]) == tally()
    assert nb.info()["version"] == version
    assert_batch_fit(store, records)


def test_pruning_or_dropping_a_model_leaves_its_neighbours_alone(nb, store):
    nb.learn_many(records := made_up(10))
    for name in (store.model[:-1], store.model + "2", store.model + ".rows"):
        with Classifier(store.url, name) as other:
            other.learn_many(records)
        assert prune(store.sibling(name), min_count=100)["vocabulary"] == 0
        assert store.sibling(name).drop()
    assert_batch_fit(store, records)


def test_only_allowed_labels_are_learned(nb, connect):
    connect().configure(allowed_labels="Spam, ham,7")
    assert nb.learn_many(["a", "b", "c", "d"], ["SPAM", "spma", 7, "ham"], errors="skip")["learned"] == 3
    nb.learn("e", "ham", id=1)
    assert refusal(nb.learn, label="hma", id=1) == "label_not_allowed"
    assert class_sizes(nb.info()) == {"7": 1, "SPAM": 1, "ham": 2}
    connect().configure(allowed_labels="any")
    assert nb.learn(label="hma", id=1) == tally(corrected=1)


def words(count):
    return [f"w{lettered(number)}" for number in range(count)]


LIMITS = {
    "max_record_bytes": (2**20, lambda n: [{"text": "x" * n}]),
    "max_record_bytes in UTF-8": (2**20, lambda n: [{"text": "é" * 1000 + " " * (n - 2000)}]),
    "max_features": (50_000, lambda n: [{"text": " ".join(words(n) * 2)}]),
    "max_label_length": (128, lambda n: [{"text": "a", "label": "é" * n}]),
    "max_id_length": (512, lambda n: [{"text": "a", "id": "i" * n}]),
    "max_classes": (1000, lambda n: [{"text": "a", "label": label} for label in words(n)]),
    "max_fields": (
        1000,
        lambda n: [
            {"numeric": dict.fromkeys(words(600), 1)},
            {"categorical": dict.fromkeys(words(n - 600), 1)},
        ],
    ),
}


@pytest.mark.parametrize("case", LIMITS)
def test_each_limit_admits_its_default_and_refuses_one_more_by_name(connect, store, case):
    name, (limit, make) = case.split()[0], LIMITS[case]
    nb = connect(likelihood="multinomial")
    with pytest.raises(InvalidRecord, match=rf"\({name}\)\.") as raised:
        nb.learn_many({"label": "a"} | record for record in make(limit + 1))
    assert (raised.value.reason, stored_counts(store)) == (name, {})
    assert nb.learn_many({"label": "a"} | record for record in make(limit))["learned"] == len(make(limit))


def test_a_limit_is_a_setting_and_retracting_makes_room(connect):
    nb = connect(max_classes=2, max_fields=1, max_features=3)
    nb.learn("aa bb cc cc", "x", id=1)
    nb.learn("a", "y", id=2, numeric={"first": 1})
    assert refusal(nb.learn, "a", "z") == "max_classes"
    assert refusal(nb.learn, "a", "x", categorical={"second": 1}) == "max_fields"
    assert refusal(nb.learn, "a b", "x", counts={"c": 1, "d": 1}) == "max_features"
    assert nb.tag("aa bb cc dd ee").status == "ok"
    nb.retract(2)
    assert nb.learn("a", "z", categorical={"second": 1}) == tally(learned=1)


def test_a_rejected_record_takes_no_room_from_the_next(connect):
    nb = connect(max_classes=1, max_fields=1, max_features=2)
    records = [
        {"label": "too wide", "text": "aa bb cc", "numeric": {"first": 1}},
        {"label": "no content", "id": 5},
        {"label": "x", "text": "a"},
        {"label": "one too many", "numeric": {"second": 1}},
        {"label": "x", "numeric": {"third": 1}},
    ]
    assert nb.learn_many(records, errors="skip") == tally(learned=2, rejected=3)
    assert (class_sizes(nb.info()), nb.info()["fields"]["numeric"]) == ({"x": 2}, ["third"])
