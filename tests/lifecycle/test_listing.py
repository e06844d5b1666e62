import pytest

from stream_nb.core.errors import WrongValue
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.lifecycle.selection import Selection
from stream_nb.model.history import KEPT
from tests.models import made_up

TICKETS = [
    {"id": 1, "text": "Card charged twice", "label": "billing", "agent": "ann", "ts": "2026-03-01"},
    {"id": "b", "text": "我要退款 now", "label": "billing", "agent": 7, "ts": "2026-03-02"},
    {
        "id": "c",
        "text": "cards are lost",
        "label": "fraud",
        "agent": "ann",
        "customer": "x",
        "ts": "2026-03-03",
    },
]


def ids(records):
    return [record["id"] for record in records]


def test_a_record_shows_its_label_provenance_history_and_tokens(nb, listed):
    nb.learn_many(TICKETS)
    nb.learn({"id": 1, "label": "fraud", "agent": "bob", "ts": "2026-03-05T10:00+01:00"})
    earlier = {"label": "billing", "label_source": "human", "ts": "2026-03-01T00:00:00+00:00"}
    assert listed(id="1.0") == [
        {
            "id": "1",
            "label": "fraud",
            "label_source": "human",
            "ts": "2026-03-05T09:00:00+00:00",
            "meta": {"agent": "bob"},
            "history": [earlier | {"meta": {"agent": "ann"}, "reverted": False}],
            "tokens": ["card", "charged", "twice"],
        }
    ]


@pytest.mark.parametrize("keep_text", [False, True])
@pytest.mark.parametrize(
    ("selectors", "expected"),
    [
        ({}, ["c", "b", "1"]),
        ({"id": ["b", 1, "nobody"]}, ["b", "1"]),
        ({"label": "BILLING"}, ["b", "1"]),
        ({"where": "agent=ann"}, ["c", "1"]),
        ({"where": {"agent": 7.0}}, ["b"]),
        ({"where": ["agent=ann", "customer=x"]}, ["c"]),
        ({"since": "2026-03-02", "until": "2026-03-03"}, ["b"]),
        ({"since": "1s"}, []),
        ({"contains": "CARD"}, ["1"]),
        ({"contains": "charged twice"}, ["1"]),
        ({"contains": "退款"}, ["b"]),
        ({"contains": "cards", "label": "billing"}, []),
        ({"contains": ".*"}, []),
    ],
)
def test_selectors(nb, listed, keep_text, selectors, expected):
    nb.configure(keep_text=keep_text)
    nb.learn_many(TICKETS)
    assert ids(listed(**selectors)) == expected


@pytest.mark.parametrize(
    "selectors",
    [{"id": []}, {"id": " "}, {"where": "agent"}, {"where": "agent="}, {"where": {}}, {"since": "soon"},
     {"since": "1h", "until": "2h"}, {"contains": ""}, {"label": ""}, {"until": ""}],
)  # fmt: skip
def test_a_selector_that_means_nothing_is_refused_by_name(selectors):
    with pytest.raises(WrongValue, match=next(iter(selectors))):
        Selection.of(selectors)


def test_all_content_comes_back_as_it_can_be_learned_again(connect, listed):
    nb = connect(keep_text=True, ngrams=2, weight_field="weight")
    content = {"text": "Hi <there>", "tokens": ["a b"], "counts": {"c": 2}, "numeric": {"n": 1.5}}
    content |= {"categorical": {"k=v": "x y"}, "weight": 3}
    nb.learn(content | {"label": 5})
    (record,) = listed()
    assert record.items() >= (content | {"id": None, "label": 5}).items()


def test_each_record_comes_once_and_the_newest_first(nb, listed):
    records = made_up(1500)
    nb.learn_many(record | {"label_source": "auto"} for record in records[:300])
    nb.learn_many(records[200:])
    nb.retract(records[0]["id"])
    assert sorted(ids(listed())) == sorted(ids(records[1:]))
    assert ids(listed(limit=700)) == ids(records[:-701:-1])


def test_history_is_bounded_keeps_the_first_label_and_follows_a_rename(nb, store, listed):
    nb.learn_many({"id": 1, "text": "hi", "label": f"l{number % 12}"} for number in range(36))
    merge_labels(store, "l11", "last")
    nb.learn(id=1, label="l10")
    labels = [one["label"] for one in listed()[0]["history"]]
    assert (len(labels), labels[:3], labels[-1]) == (KEPT, ["last", "l10", "l9"], "l0")


def test_awaiting_messages_are_listed_until_a_person_labels_them(nb, listed):
    nb.configure(keep_text=True)
    nb.learn_many(TICKETS)
    nb.tag_many([{"id": f"m{n}", "text": f"charged {n}", "customer": f"c{n}"} for n in range(3)])
    nb.learn({"id": "m0", "label": "fraud", "agent": "bob"})
    assert ids(listed(awaiting=True, limit=5)) == ["m2", "m1"]
    (message,) = listed(awaiting=True, where="customer=c1")
    assert (message["text"], message["label"], message["label_source"]) == ("charged 1", "billing", "auto")
    assert [(r["text"], r["meta"]) for r in listed(id="m0")] == [
        ("charged 0", {"customer": "c0", "agent": "bob"})
    ]
