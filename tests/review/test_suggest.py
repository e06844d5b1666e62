"""`suggest` on records from outside the store."""

import tracemalloc

import numpy as np
import pytest

from stream_nb import Classifier
from stream_nb.core.errors import InvalidSetting
from stream_nb.review.suggest import Candidate, Shortlist
from stream_nb.text.bags import Bag


@pytest.fixture
def nb(nb):
    nb.learn_many(["card invoice refund", "parcel courier late"], ["billing", "delivery"])
    return nb


def texts(found):
    return [record["text"] for record in found]


def test_the_smallest_margin_comes_first(nb):
    pool = ["card invoice refund today", "card invoice parcel", "refund late", "courier late"]
    found = nb.suggest(pool, limit=3, random_share=0)
    assert texts(found) == ["refund late", "card invoice parcel", "courier late"]
    assert (found[1]["suggested"], found[1]["random"]) == ("billing", False)
    assert found[1]["probabilities"] == nb.tag("card invoice parcel").probabilities


def test_near_duplicates_give_way_to_a_surer_message(nb):
    alike = [f"my card and my parcel are both gone since day {day}" for day in range(3000)]
    found = nb.suggest([*alike, "courier late"], limit=5, random_share=0)
    assert len(found) == 2
    assert found[1]["text"] == "courier late"


def test_rows_of_numbers_are_alike_only_if_their_values_are():
    with Classifier() as nb:
        assert len(nb.suggest([{"numeric": {"x": x}} for x in (1, 2, 2, 3)], random_share=0)) == 3


def test_what_a_person_has_labelled_is_passed_over_by_id_and_by_content(nb):
    nb.learn("old wording", "billing", id=7)
    nb.learn("guessed", "billing", id=8, label_source="auto")
    pool = [{"id": 7, "text": "new wording"}, {"id": 8, "text": "guessed"}, "Card invoice, refund!", None]
    assert texts(nb.suggest(pool, random_share=0.5)) == ["guessed"]


def test_labelled_output_is_learned_and_not_suggested_again(nb):
    pool = [{"text": f"word{n} card", "note": n} for n in range(6)]
    first = nb.suggest(pool, limit=4)
    assert nb.learn_many(record | {"label": "billing"} for record in first)["learned"] == 4
    assert sorted(record["note"] for record in first + nb.suggest(pool)) == list(range(6))


def test_the_random_share_takes_no_notice_of_the_margin_and_is_spread_out(nb):
    pool = [f"{'card invoice refund' if n % 2 else 'card parcel'} a{n} b{n} c{n}" for n in range(3000)]
    found = nb.suggest(pool, limit=600, random_share=0.5)
    sure = [record["text"].startswith("card invoice") for record in found if record["random"]]
    assert (len(found), len(sure), sum(record["random"] for record in found[:20])) == (600, 300, 10)
    assert 0.33 < np.mean(sure) < 0.67  # six standard deviations
    assert all(record["text"].startswith("card parcel") for record in found if not record["random"])


def test_without_a_model_the_choice_is_varied_and_nothing_is_stored(tmp_path):
    with Classifier(f"sqlite:///{tmp_path}/new.db") as nb:
        found = nb.suggest(["same words"] * 50 + ["other", "third"], random_share=0)
        assert nb.tag("other").status == "untrained"
    assert sorted(texts(found)) == ["other", "same words", "third"]
    assert {(record["suggested"], record["confidence"]) for record in found} == {(None, None)}


def test_a_shortlist_stays_small_and_keeps_the_best():
    shortlist, margins = Shortlist(10), np.random.default_rng(0).permutation(20_000).tolist()
    tracemalloc.start()
    for margin in margins:
        shortlist.add([Candidate(margin, 0, None, Bag(b"%d" % margin), {}, bytes(1000))])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert [one.margin for one in shortlist.best(10)] == list(range(10))
    assert held < 4_000_000


@pytest.mark.parametrize(
    "wrong",
    [{"limit": 0}, {"limit": "3"}, {"random_share": 2}, {"random_share": np.nan}, {"reviewer": "ann"}],
)
def test_a_wrong_argument_is_named(wrong):
    with Classifier() as nb, pytest.raises(InvalidSetting, match=next(iter(wrong)).replace("_", ".")):
        nb.suggest(["text"], **wrong)
