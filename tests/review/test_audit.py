import pytest

from stream_nb import Classifier
from stream_nb.tuning import held_out

WORDS = {"billing": "card invoice refund", "delivery": "parcel courier late"}


def sound(count):
    return [
        {"id": f"{label}{n}", "text": f"{words} w{n % 7}", "label": label}
        for n in range(count)
        for label, words in WORDS.items()
    ]


MISTAKES = [
    {"id": "gross", "text": WORDS["billing"], "label": "delivery"},
    {"id": "slight", "text": "parcel", "label": "billing"},
]


def test_wrong_labels_come_likeliest_first_with_what_the_model_would_say_without_them(nb):
    nb.learn_many(sound(10) + MISTAKES)
    gross, slight = nb.audit()
    assert [(one["id"], one["label"], one["suggested"]) for one in (gross, slight)] == [
        ("gross", "delivery", "billing"),
        ("slight", "billing", "delivery"),
    ]
    assert nb.audit(limit=1) == [gross]
    nb.retract("slight")
    assert slight["confidence"] == pytest.approx(nb.tag("parcel").confidence)


def test_every_step_of_a_ledger_is_audited(monkeypatch):
    monkeypatch.setattr(held_out, "MOST", 700)
    wrong = [{"id": f"{'bdx'[n % 3]}{n}", "text": WORDS["billing"], "label": "delivery"} for n in range(30)]
    with Classifier(likelihood="multinomial") as nb:
        nb.learn_many(sound(1200) + wrong)
        assert {one["id"] for one in nb.audit(limit=100)} == {one["id"] for one in wrong}


def test_automatic_labels_lone_records_and_an_untrained_model_give_nothing(nb):
    assert nb.audit() == []
    nb.learn_many([*sound(5), MISTAKES[0] | {"label_source": "auto"}, {"text": "card", "label": "lone"}])
    assert nb.audit() == []
