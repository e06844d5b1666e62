"""One table of cases gives the same results through files, Python, HTTP and Kafka, on both stores."""

from collections import Counter

import pytest

from stream_nb import Classifier
from stream_nb.store import open_store
from tests.entrances.conftest import Contradicted
from tests.models import assert_batch_fit, class_sizes, stored_counts, tally

# Each record in order, and what becomes of it: an outcome, or the reason for its reject.
FEEDBACK = [
    ({"id": 101, "text": "lunch", "label": 1}, "learned"),
    ({"id": "101.0", "text": "offer offer prize", "label": "1.0"}, "corrected"),
    ({"id": "7.0", "text": "offer prize", "label": "0"}, "learned"),
    ({"id": "1.1", "text": "meeting project", "label": "0.0"}, "learned"),
    ({"id": 7, "label": "1"}, "corrected"),
    ({"id": "1.10", "text": "meeting meeting project", "label": 0}, "learned"),
    ({"id": "1.10", "text": "meeting meeting project", "label": 0}, "duplicates"),
    ({"id": "1.1", "label": 1, "ts": "2020-01-01"}, "corrected"),
    ({"id": "1.1", "label": 0}, "corrected"),
    ({"id": "1.1", "label": 1, "ts": "2021-01-01"}, "duplicates"),
    ({"id": "1.1", "label": 1, "label_source": "auto"}, "duplicates"),
    ({"id": "gone", "text": "typo", "label": "other"}, "learned"),
    ({"id": "gone", "retract": True}, "retracted"),
    ({"id": "never", "retract": True}, "unknown_id"),
    ({"text": "hello"}, "missing_label"),
    ({"label": 1}, "missing_content"),
    ({"text": "hello", "label": ["a", "b"]}, "invalid_field"),
    ({"text": "hello", "label": 1, "ts": "yesterday"}, "invalid_field"),
    ({"text": "hello", "label": 1, "ts": "1" * 200_000 + "x"}, "invalid_field"),
    ({"text": "hello", "label": 1, "numeric": {"n": "1" * 200_000 + "x"}}, "invalid_field"),
    ({"text": "hello", "label": 1, "label_source": "bot"}, "invalid_field"),
    ({"text": "hello", "label": "x" * 21}, "max_label_length"),
]
IN_FORCE = [
    {"text": "offer offer prize", "label": "spam"},
    {"text": "offer prize", "label": "spam"},
    {"text": "meeting project", "label": "ham"},
    {"text": "meeting meeting project", "label": "ham"},
]
# Each message, its status, and the probability of spam or the reason for its reject.
MESSAGES = [
    ({"id": "a", "text": "prize offer"}, "ok", 12 / 13),
    ({"text": "prize offer", "ts": "yesterday"}, "ok", 12 / 13),
    ({"text": "prize offer", "label": ["a", "b"]}, "ok", 12 / 13),
    ({"text": "prize offer", "label": "x" * 500}, "ok", 12 / 13),
    ({"text": "prize offer", "label_source": "bot", "retract": "perhaps"}, "ok", 12 / 13),
    ({"tokens": ["prize", "offer"], "label": {}}, "ok", 12 / 13),
    ({"text": "prize"}, "low_confidence", 3 / 4),
    ({"text": "unheard"}, "no_evidence", 1 / 2),
    ({"text": ""}, "no_evidence", 1 / 2),
    ({"id": "b", "label": "spam"}, "rejected", "missing_content"),
    ({"id": "c", "text": 5}, "rejected", "invalid_field"),
]


@pytest.fixture
def store(store_url, model_name):
    with open_store(store_url, model_name) as opened:
        yield opened


def test_feedback_has_the_same_effect(entrance, store):
    learned = entrance.learn([record for record, _ in FEEDBACK], max_label_length=20, remember=500)

    results = [result for _, result in FEEDBACK]
    reasons = [result for result in results if result not in tally()]
    assert learned.reasons == reasons
    assert learned.tally == tally(**Counter(r for r in results if r in tally()), rejected=len(reasons))
    with Classifier(store.url, store.model) as made:
        assert made.info()["settings"]["remember"] == 500
        assert made.tag("prize").label == 1
        assert made.tag("meeting").label == "0"
        assert class_sizes(made.info()) == {"1": 2, "0": 2}
    assert stored_counts(store) == {
        "offer": {1: (3, 2)},
        "prize": {1: (2, 2)},
        "meeting": {"0": (3, 2)},
        "project": {"0": (2, 2)},
    }

    assert "The label '1' for id '1.1' was outranked: it is dated 2021-01-01" in learned.said
    assert "was outranked: it is automatic" in learned.said
    options = {
        "Python": ("(max_label_length)", "(label_field)"),
        "HTTP": ("(--max-label-length)", 'no label."'),
    }
    for wording in options.get(type(entrance).__name__, ("(--max-label-length)", "(--label-field)")):
        assert wording in learned.said


def test_messages_get_the_same_answers(entrance, store):
    with Classifier(store.url, store.model, likelihood="complement") as teacher:
        teacher.learn_many(IN_FORCE)
    answers = entrance.tag([m for m, *_ in MESSAGES], likelihood="multinomial", min_confidence=0.8)

    for answer, (message, status, result) in zip(answers, MESSAGES, strict=True):
        assert (answer["id"], answer["status"]) == (message.get("id"), status)
        if status == "rejected":
            assert answer["error"].startswith(f"{result}: ")
        else:
            assert answer["probabilities"]["spam"] == pytest.approx(result)


def test_options_that_contradict_the_model_are_refused(entrance, store):
    with Classifier(store.url, store.model, ngrams=1) as teacher:
        teacher.learn_many(IN_FORCE)
    with pytest.raises(Contradicted, match="has ngrams=1, not 2"):
        entrance.learn([{"text": "more", "label": "spam"}], ngrams=2)
    assert_batch_fit(store, IN_FORCE)


def test_the_ledger_is_trimmed_as_records_arrive(entrance, store):
    entrance.learn([{"text": "old", "label": "other"}, *IN_FORCE], forget_after=4)
    assert_batch_fit(store, IN_FORCE)


WEIGHTED = [
    ({"id": 1, "text": "offer prize", "label": "spam", "times": 3}, "learned"),
    ({"id": 1, "text": "offer prize", "label": "spam", "times": "3.0"}, "duplicates"),
    ({"id": 1, "label": "spam", "times": 1000}, "corrected"),
    ({"id": 1, "label": "ham"}, "corrected"),
    ({"id": 2, "text": "offer offer", "label": "spam", "times": 5.0}, "learned"),
    ({"id": 2, "text": "offer offer", "label": "spam", "weight": 80}, "corrected"),
    ({"id": 3, "text": "lunch", "label": "ham", "times": 9}, "learned"),
    ({"id": 3, "retract": True}, "retracted"),
    ({"text": "prize", "label": "spam", "times": "2"}, "learned"),
    ({"text": "lunch", "label": "ham", "times": None}, "learned"),
    *(
        ({"text": "x", "label": "ham", "times": bad}, "rejected")
        for bad in (0, -1, 1001, 2.5, True, "a", [2])
    ),
    ({"counts": {"x": 10**6 + 1}, "label": "ham", "times": 1000}, "rejected"),
]


def test_weights_have_the_same_effect(entrance, store):
    learned = entrance.learn([record for record, _ in WEIGHTED], weight_field="times")

    assert learned.tally == tally(**Counter(result for _, result in WEIGHTED))
    assert set(learned.reasons) == {"invalid_field"}
    assert "times must be a whole number from 1 to 1,000, not 2.5" in learned.said
    in_force = [
        ("offer prize", "ham", 1000),
        ("offer offer", "spam", 1),
        ("prize", "spam", 2),
        ("lunch", "ham", 1),
    ]
    assert_batch_fit(store, [{"text": text, "label": label, "weight": n} for text, label, n in in_force])
    (answer,) = entrance.tag([{"text": "lunch", "times": "heavy"}], weight_field="times")
    assert answer["label"] == "ham"


def test_aode_learns_an_exclusive_or(entrance):
    cases = [({"a": a, "b": b}, "same" if a == b else "other") for a in "01" for b in "01"]
    records = [{"categorical": values, "label": label} for values, label in cases]
    entrance.learn(records * 10, field_pairs=True, likelihood="aode")
    answers = entrance.tag([{"categorical": values} for values, _ in cases], likelihood="aode")
    assert [answer["label"] for answer in answers] == [label for _, label in cases]
    assert [answer["confidence"] for answer in answers] == pytest.approx([11 / 12] * 4, abs=1e-4)
