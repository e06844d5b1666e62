"""The table of cases with sets of labels, through files, Python, HTTP and Kafka, on both stores."""

from collections import Counter

import pytest

from stream_nb import Classifier
from stream_nb.store import open_store
from tests.models import assert_batch_fit_of_sets, tally

FEEDBACK = [
    ({"id": 1, "text": "refund parcel", "label": ["billing", "Delivery"]}, "learned"),
    ({"id": 1, "text": "refund parcel", "label": ["delivery ", "BILLING", "billing"]}, "duplicates"),
    ({"id": 2, "text": "thanks", "label": []}, "learned"),
    ({"id": 3, "text": "refund refund", "label": "billing"}, "learned"),
    ({"id": 3, "label": ["account"]}, "corrected"),
    ({"id": 3, "add_labels": ["billing"], "ts": "2100-01-02"}, "corrected"),
    ({"id": 3, "add_labels": ["urgent"], "ts": "2100-01-01"}, "corrected"),
    ({"id": 3, "add_labels": ["urgent"], "ts": "2100-01-01"}, "duplicates"),
    ({"id": 3, "remove_labels": "account", "ts": "2100-01-03"}, "corrected"),
    ({"id": 3, "add_labels": ["account"], "label_source": "auto"}, "duplicates"),
    ({"id": 4, "text": "parcel late", "add_labels": ["delivery"]}, "learned"),
    ({"id": 4, "remove_labels": ["billing"]}, "duplicates"),
    ({"id": 5, "text": "typo", "label": '["other", "billing"]'}, "learned"),
    ({"id": 5, "retract": True}, "retracted"),
    ({"id": 5, "add_labels": ["billing"]}, "unknown_id"),
    ({"text": "no id", "add_labels": ["billing"]}, "missing_id"),
    ({"text": "hello"}, "missing_label"),
    ({"text": "hello", "label": None}, "missing_label"),
    ({"id": 1, "add_labels": ["a"], "remove_labels": ["A"]}, "invalid_field"),
    ({"text": "hello", "label": [{"a": 1}]}, "invalid_field"),
    ({"text": "hello", "label": ["a", "x" * 200]}, "max_label_length"),
]
IN_FORCE = [
    {"text": "refund parcel", "label": ["billing", "Delivery"]},
    {"text": "thanks", "label": []},
    {"text": "refund refund", "label": ["billing", "urgent"]},
    {"text": "parcel late", "label": ["Delivery"]},
]


def test_feedback_has_the_same_effect(entrance, store_url, model_name):
    learned = entrance.learn([record for record, _ in FEEDBACK], multi_label=True)
    reasons = [result for _, result in FEEDBACK if result not in tally()]
    assert learned.tally == tally(
        **Counter(result if result in tally() else "rejected" for _, result in FEEDBACK)
    )
    assert learned.reasons == reasons
    with open_store(store_url, model_name) as store:
        assert_batch_fit_of_sets(store, IN_FORCE)


def test_messages_get_the_same_labels(entrance, store_url, model_name):
    with Classifier(store_url, model_name, multi_label=True, likelihood="multinomial") as teacher:
        teacher.learn_many(IN_FORCE)
    texts = "refund parcel", "thanks", "late", "unheard", 5
    answers = entrance.tag([{"text": text} for text in texts], min_confidence="delivery=0.7")
    assert [(one["labels"], one["status"]) for one in answers] == [
        (["billing"], "low_confidence"),
        ([], "ok"),
        ([], "low_confidence"),
        ([], "no_evidence"),
        ([], "rejected"),
    ]
    # Among the 4 words of billing, refund has 3 and parcel 1. The rest has 3 words, one of them parcel.
    odds = (4 / 8) * (2 / 8) / ((1 / 7) * (2 / 7))
    assert answers[0]["label"] == "billing"
    assert answers[0]["probabilities"]["billing"] == pytest.approx(odds / (1 + odds))
