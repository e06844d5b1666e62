"""Tenants and targets, through files, Python, HTTP and Kafka, on both stores."""

import json
import uuid

import pytest

from stream_nb import Classifier
from tests.kafka.rig import batch_fit, stored_counts
from tests.models import each_label, tally

FEEDBACK = [
    {"id": 1, "workspace": "Ab3X", "text": "alpha refund", "label": "billing"},
    {"id": 1, "workspace": "aB3x", "text": "beta parcel", "label": "delivery"},
    {"id": 2, "workspace": "Ab3X", "text": "alpha login", "label": "billing"},
    {"id": 2, "workspace": "aB3x", "text": "beta broken", "label": "returns"},
    {"id": 2, "workspace": "Ab3X", "label": "account"},
    {"id": 3, "workspace": 7, "text": "gamma", "label": "sales"},
    {"id": 3, "workspace": "aB3x", "label": "sales"},
    {"id": 4, "text": "nobody", "label": "sales"},
    {"id": 5, "workspace": " ", "text": "nobody", "label": "sales"},
    {"id": 6, "workspace": ["a", "b"], "text": "two", "label": "sales"},
]
TARGETS = {"target": "team", "multi_target": "tags"}
ANSWERS = [
    {"id": 1, "workspace": "a", "text": "refund card", "team": "billing", "tags": ["money", "card"]},
    {"id": 2, "workspace": "a", "text": "login fails", "team": "account"},
    {"id": 3, "workspace": "a", "text": "thanks", "tags": []},
    {"id": 4, "workspace": "a", "text": "typo", "team": "billing", "tags": ["money"]},
    {"id": 1, "workspace": "a", "remove_labels": ["card"]},
    {"id": 4, "workspace": "a", "retract": True},
    {"id": 5, "workspace": "a", "text": "no answer"},
]


@pytest.fixture
def prefix():
    return f"w{uuid.uuid4().hex[:8]}"


@pytest.fixture
def model_name(prefix):
    return prefix + "-{workspace}"


def counted(learned):
    return {name: number for name, number in learned.tally.items() if name != "skipped" or number}


def lessons(*pairs):
    return [{"text": text, "label": label} for text, label in pairs]


def test_each_record_goes_to_its_own_tenant(entrance, store_url, prefix):
    learned = entrance.learn(FEEDBACK, keep_text=True)
    assert counted(learned) == tally(learned=5, corrected=1, rejected=4)
    assert sorted(learned.reasons) == ["invalid_field", "missing_tenant", "missing_tenant", "unknown_id"]
    for tenant, own in {
        "Ab3X": lessons(("alpha refund", "billing"), ("alpha login", "account")),
        "aB3x": lessons(("beta parcel", "delivery"), ("beta broken", "returns")),
        "7": lessons(("gamma", "sales")),
    }.items():
        assert stored_counts(store_url, f"{prefix}-{tenant}") == batch_fit(own)
    with Classifier(store_url, f"{prefix}-7") as one:
        assert one.info()["settings"]["keep_text"] is True
        assert len(one.models(f"{prefix}-*")) == 3

    asked = [{"workspace": name, "text": "refund parcel"} for name in ("aB3x", "new", "Ab3X", 7, None)]
    assert [
        (one["model"], one["label"], one["status"]) for one in entrance.tag(asked, likelihood="multinomial")
    ] == [
        (f"{prefix}-aB3x", "delivery", "ok"),
        (f"{prefix}-new", None, "untrained"),
        (f"{prefix}-Ab3X", "billing", "ok"),
        (f"{prefix}-7", None, "untrained"),
        (prefix + "-{workspace}", None, "rejected"),
    ]


def test_targets_learn_what_is_answered_and_answer_together(entrance, store_url, prefix):
    learned = entrance.learn(ANSWERS, likelihood="multinomial", **TARGETS)
    assert counted(learned) == tally(learned=6, corrected=1, retracted=2, rejected=1)
    assert learned.reasons == ["missing_label"]
    teams = lessons(("refund card", "billing"), ("login fails", "account"))
    assert stored_counts(store_url, f"{prefix}-a.team") == batch_fit(teams)
    tags = each_label(lessons(("refund card", ["money"]), ("thanks", [])))
    assert stored_counts(store_url, f"{prefix}-a.tags") == batch_fit(tags)

    known, new = entrance.tag([{"id": "7", "workspace": name, "text": "refund"} for name in "ab"], **TARGETS)
    assert (known["id"], known["model"], list(known["targets"])) == ("7", f"{prefix}-a", ["team", "tags"])
    assert (known["targets"]["team"]["label"], known["targets"]["tags"]["labels"]) == ("billing", ["money"])
    assert [one["status"] for one in (new, *new["targets"].values())] == ["untrained"] * 3


def test_a_tenant_that_has_left_is_not_learned_again(entrance, store_url, prefix):
    entrance.learn(ANSWERS[:2], **TARGETS)
    with Classifier(store_url, f"{prefix}-a") as tenant:
        tenant.drop(forever=True)
        learned = entrance.learn([*ANSWERS[:2], ANSWERS[0] | {"workspace": "b"}], **TARGETS)
        assert counted(learned) == tally(learned=2) | {"skipped": 2}
        assert [one["model"] for one in tenant.models(f"{prefix}-*")] == [
            f"{prefix}-b.tags",
            f"{prefix}-b.team",
        ]
    with Classifier(store_url, f"{prefix}-a.team") as team:
        team.create()
    assert counted(entrance.learn(ANSWERS[:2], **TARGETS)) == tally(learned=3)


def test_nothing_of_one_tenant_shows_in_another(entrance, store_url, prefix, tmp_path):
    marks = {"Ab3X": "zzqone", "aB3x": "zzqtwo", "Ab3X.x": "zzqthree", "Ab3X@previous": "zzqfour"}
    feedback = [
        {
            "id": f"{mark}id{n}",
            "workspace": name,
            "text": f"shared {mark}word{n}",
            "label": f"{mark}label{n % 2}",
        }
        for n in range(4)
        for name, mark in marks.items()
    ]
    assert counted(entrance.learn(feedback, keep_text=True)) == tally(learned=16)
    answers = entrance.tag([{"workspace": name, "text": "shared"} for name in marks])
    for mark, answer in zip(marks.values(), answers, strict=True):
        with Classifier(store_url, answer["model"]) as own, Classifier() as copy:
            own.export(tmp_path / f"{mark}.snapshot")
            copy.import_(tmp_path / f"{mark}.snapshot")
            seen = [
                (one.info(top=50), list(one.records()), one.explain("shared").to_dict())
                for one in (own, copy)
            ]
        shown = json.dumps([answer, seen])
        assert [other for other in marks.values() if other in shown] == [mark]
