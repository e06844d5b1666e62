import pytest
from msgspec.structs import replace
from sklearn import metrics
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

from stream_nb.core.errors import InvalidSetting
from stream_nb.core.records import Record
from stream_nb.core.settings import Choices
from stream_nb.demo import tickets
from stream_nb.evaluation.runs import holdout, numbered, progressive
from stream_nb.learning.learner import Learner
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.model.creation import create_model
from stream_nb.monitoring.describe import describe
from stream_nb.store import open_store
from tests import datasets
from tests.models import own_scoring, storing, tokenize

TEXTBOOK = {"likelihood": "multinomial"}


def oracle(train, test):
    """The classes, and a row of their probabilities for each record of `test`, by scikit-learn."""
    vectorizer = CountVectorizer(analyzer=tokenize)
    model = MultinomialNB().fit(vectorizer.fit_transform(r.text for r in train), [r.label for r in train])
    rows = model.predict_proba(vectorizer.transform(r.text for r in test))
    return model.classes_, rows


@pytest.fixture
def store():
    with open_store(None) as store:
        create_model(store, Choices.of({"await_labels": "1h"}))
        yield store


def test_holdout_equals_scikit_learn_on_real_data_and_changes_nothing(store):
    train, test = (
        [Record(r["text"], r["label"], r["id"]) for r in datasets.load("sms_spam", part)]
        for part in ("train", "test")
    )
    known = {tuple(tokenize(record.text)) for record in train}
    test = [record for record in test if tuple(tokenize(record.text)) not in known]
    Learner(store).learn(train)
    version = describe(store)["version"]
    summary = holdout(store, numbered(test), own_scoring(TEXTBOOK)).summary()

    classes, rows = oracle(train, test)
    truth, predicted = [record.label for record in test], classes[rows.argmax(1)]
    assert summary["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert summary["macro_f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert summary["log_loss"] == pytest.approx(metrics.log_loss(truth, rows))
    assert describe(store)["version"] == version
    assert Learner(store).learn([Record(id=test[0].id, label="ham")]).tally.rejected == 1


def test_labels_are_matched_as_the_model_matches_them(store):
    Learner(store).learn([Record("a a", "Old"), Record("b b", 7), Record("c c", True)])
    merge_labels(store, "old", "New")
    test = [Record("a", "OLD"), Record("a", "new"), Record("b", "7"), Record("c", "TRUE"), Record("b", "007")]
    summary = holdout(store, numbered(test), own_scoring(TEXTBOOK)).summary()
    assert {name: c["recall"] for name, c in summary["classes"].items()} == {
        "007": 0,
        "7": 1,
        "New": 1,
        "true": 1,
    }
    assert summary["unseen_labels"] == {"007": 1}


def test_only_human_labels_with_content_count_as_truth(store):
    Learner(store).learn([Record("a a", "x"), Record("b b", "y")])
    test = [
        Record("a", "x"),
        Record("a", "y", auto=True),
        Record(id=1, label="y"),
        Record(id=1, retract=True),
    ]
    rejects = []
    board = holdout(
        store,
        numbered([*test, Record("a")]),
        own_scoring(),
        lambda case, e: rejects.append((case.line, e.field)),
    )
    summary = board.summary()
    assert (summary["documents"], summary["accuracy"], summary["skipped"]) == (1, 1, 3)
    assert (rejects, summary["rejected"]) == ([(5, "label")], 1)


def test_column_of_unique_values_does_not_become_endless_classes(store):
    Learner(store).learn([Record("a a", "x"), Record("b b", "y")])
    summary = holdout(
        store, numbered(Record("a", i) for i in range(50)), own_scoring({"max_classes": 10})
    ).summary()
    assert (len(summary["classes"]), summary["rejected"]) == (10, 41)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("delay", "step", "window"), [(0, None, None), (5, 1, None), (3, 8, None), (0, 1, 20)]
)
def test_progressive_equals_refitting_before_each_record(delay, step, window):
    records = tickets.load("history")[:64]
    options = TEXTBOOK | {"forget_after": window}
    summary = progressive(numbered(records), storing(options), delay=delay, step=step).summary()

    hits, losses = 0, []
    for index, record in enumerate(records):
        known = records[: max(index - index % (step or 1) - delay, 0)][-(window or len(records)) :]
        if len({r.label for r in known}) > 1:
            classes, [row] = oracle(known, [record])
            hits += classes[row.round(12).argmax()] == record.label
            losses.append(metrics.log_loss([1], [row[classes == record.label].sum()], labels=[0, 1]))
    assert (summary["documents"], summary["accuracy"]) == (64, hits / 64)
    assert summary["log_loss"] == pytest.approx(sum(losses) / len(losses))


@pytest.mark.slow
def test_default_step_grows_with_the_model_and_loses_no_record():
    # The model stays in doubt about a new word until a step that holds it has been learned.
    records = [Record("a", "x"), Record("b", "y")] * 505 + [Record("new", "x")] * 4
    summary = progressive(numbered(records), storing(TEXTBOOK)).summary()
    assert (summary["documents"], summary["statuses"]["no_evidence"]["documents"]) == (1014, 2)


def test_progressive_applies_feedback_that_it_does_not_test():
    feedback = [Record("a", "x", 1, auto=True), Record("b", "y", 2, auto=True), Record(id=1, label="z")]
    summary = progressive(numbered([*feedback, Record("a", "z")]), storing(TEXTBOOK)).summary()
    assert (summary["documents"], summary["accuracy"], summary["skipped"]) == (1, 1, 3)


def test_label_that_is_not_allowed_is_rejected_and_not_tested():
    records = [Record("a", "x"), Record("b", "Y"), Record("a", "typo"), Record("a", "x")]
    summary = progressive(numbered(records), storing({"allowed_labels": "x,y"})).summary()
    assert (summary["documents"], summary["rejected"], list(summary["classes"])) == (3, 1, ["Y", "x"])


def test_scratch_model_tunes_itself_and_the_replay_is_repeatable():
    records = [Record(r["text"], r["label"]) for r in datasets.load("ag_news", "test")[:1000]]
    tuned, again, plain = (
        progressive(numbered(records), storing(options), step=50).summary() for options in ({}, {}, TEXTBOOK)
    )
    assert tuned["log_loss"] < 0.8 * plain["log_loss"]
    assert tuned["log_loss"] == pytest.approx(again["log_loss"])


DAY = 86_400 * 10**6


def test_forgetting_by_age_goes_by_the_records_dates():
    records = tickets.load("history")[:64]
    dated = [replace(record, ts=(15_000 + at) * DAY) for at, record in enumerate(records)]
    by_age, by_count, never = (
        progressive(numbered(dated), storing(TEXTBOOK | {"forget_after": span})).summary()
        for span in ("492h", 20, None)  # twenty days and a half
    )
    assert by_age == by_count != never


def test_a_pause_in_the_history_makes_the_model_forget_and_an_undated_record_ages_like_the_one_before():
    records = [Record("a", "x", ts=DAY), Record("b", "y"), Record("b", "y", ts=2 * DAY)]
    records += [Record("b", "y", ts=50 * DAY), Record("a", "x"), Record("a", "x")]
    options = storing(TEXTBOOK | {"forget_after": "30d"})
    statuses = progressive(numbered(records), options).summary()["statuses"]
    assert {name: one["documents"] for name, one in statuses.items()} == {"ok": 2, "untrained": 4}
    with pytest.raises(InvalidSetting, match="at line 1, has no date"):
        progressive(numbered(records[1:]), options)
