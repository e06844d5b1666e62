"""New classes, small models, what was just taught, copies, and honest confidence."""

import time
from statistics import fmean

import numpy as np
import pytest

from benchmarks import first_labels
from stream_nb import Classifier
from stream_nb.engine import upkeep
from stream_nb.maths import young
from stream_nb.maths.layer.fitted import Strengths
from stream_nb.maths.young import Rule
from stream_nb.model.meta import POOLED
from stream_nb.model.state import read_model
from stream_nb.scoring.combine import Bayes, Layered, Score, Unsettled
from stream_nb.scoring.standing import Standing
from stream_nb.tuning.held_out import hold_out
from tests.models import connect, in_word_order, lettered, made_up, store  # noqa: F401
from tests.services import wait_until

LATE = [
    {"text": f"w1 w2 late{lettered(at % 4)} parcel", "label": "late", "id": f"late{at}"} for at in range(5)
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("banking77", (0.42, 0.57)), ("thucnews_titles", (0.2, 0.3))])
def test_a_new_class_is_found_from_its_first_labels_and_costs_the_others_little(name, least):
    for (at_once, later, old, overall), floor in zip(
        first_labels.with_new_classes(name, 0), least, strict=True
    ):
        assert min(at_once, later) >= floor and old >= -0.02 and overall > 0


@pytest.mark.slow
def test_a_new_class_that_stays_rare_is_seldom_answered():
    assert first_labels.staying_rare("thucnews_titles", 0) <= 0.003


@pytest.mark.slow
def test_no_situation_is_often_sure_and_wrong():
    shares = dict(first_labels.situations(5))
    assert {name: share for name, share in shares.items() if share > 0.05} == {}


@pytest.mark.slow
def test_copies_do_not_break_a_promised_precision():
    assert first_labels.among_copies("banking77", 1) >= 0.94


def test_the_score_applies_the_rule_to_the_inputs_that_it_was_fitted_on():
    random = np.random.default_rng(0)
    rule, (bayes, layer, words, near) = Rule(*random.normal(size=10)), random.normal(size=(4, 6, 3))
    lengths, size, odds = random.integers(1, 50, 6).astype(float), 7.0, 0.1
    standing = Standing(
        np.array([0, 1]), np.array([2]), np.array([True]), np.array([size]), np.array([odds]), rule
    )
    layered = Layered(layer, bayes, Strengths(0.5, 2.0))
    joint = Score(
        Bayes(bayes, np.ones(6, bool)), None, layered, Unsettled(standing, words, lengths, near)
    ).joint
    best = np.arange(6), joint[:, :2].argmax(axis=1)
    given = young.inputs((words[:, 2], words[best]), (near[:, 2], near[best]), layer[best], lengths, size)
    assert joint[:, 2] - joint[best] == pytest.approx(given @ rule + np.log(odds))


@pytest.mark.parametrize("options", [{}, {"layer": "off"}, {"prior": "uniform"}], ids=str)
def test_a_young_class_is_explained_and_leaves_no_trace_when_it_is_retracted(connect, options):  # noqa: F811
    nb, asked = (
        connect(**options),
        ["w2 lateb parcel w1 latec", "w0 w3 m0 m1 m2 m3", "w1\n\nparcel parcel w2", "nothing"],
    )
    nb.learn_many(in_word_order(400))
    nb.tune(freeze=True)
    before = nb.predict_proba(asked)
    nb.learn_many(LATE)
    for refits in (False, True):
        assert not refits or nb.tune(freeze=True)
        answers = nb.tag_many(asked, explain=True)
        assert [one.label for one in answers[:2]] == ["late", "a"]
        for text, answer in zip(asked, answers, strict=True):
            assert answer.explanation["remainder"] == pytest.approx(0, abs=1e-6)
            assert nb.tag(text).probabilities == pytest.approx(answer.probabilities)
    nb.revert(label="late")
    nb.tune()
    assert nb.predict_proba(asked) == pytest.approx(before, abs=1e-6)


@pytest.mark.parametrize(
    "content", [{"text": "w0 w3 w6 m0 m1 m2 m3"}, {"counts": {"w0": 5, "w3": 2}}], ids=str
)
def test_what_was_just_taught_holds_until_it_is_retracted(connect, content):  # noqa: F811
    nb = connect()
    nb.learn_many(in_word_order(400))
    nb.tune(freeze=True)
    before = nb.tag(content)
    nb.learn(content, "b", id="lesson")
    taught = nb.explain(content)
    assert (before.label, taught.label, taught.status) == ("a", "b", "ok")
    assert nb.tag(content).probabilities == pytest.approx(taught.probabilities)
    assert taught.explanation["features"][0]["kind"] == "taught"
    assert taught.explanation["remainder"] == pytest.approx(0, abs=1e-6)
    nb.learn(id="lesson", label="c")
    assert nb.tag(content).label == "c"
    nb.retract("lesson")
    assert nb.tag(content).probabilities == pytest.approx(before.probabilities, abs=1e-9)


def test_an_answer_that_is_not_ok_says_why_alone_and_in_a_batch():
    with Classifier(min_confidence=0.5) as nb:
        assert "two classes" in nb.tag("w0").reason
        nb.learn_many(made_up(300))
        expected = {"w0 w3 w6 w9": None, "w0 zxq blorf wibble": "too little", "zxq": "none of its words"}
        for text, together in zip(expected, nb.tag_many(list(expected)), strict=True):
            for answer in (together, nb.tag(text)):
                assert (
                    (answer.status == "ok") == (answer.reason is None) == ("reason" not in answer.to_dict())
                )
                assert expected[text] is None or (expected[text] in answer.reason and answer.confidence < 0.6)
        nb.configure(min_confidence=1)
        assert "below the threshold" in nb.tag("w0 w3").reason


def test_copies_are_held_out_together_but_a_shared_footer_makes_none(connect, store):  # noqa: F811
    words = [lettered(number) + "x" for number in range(100, 400)]
    campaign = [f"{' '.join(words[:12])} ref {number}" for number in range(30)]
    footed = [f"{' '.join(words[at : at + 6])}\n\n{' '.join(words[200:])}" for at in range(20, 80, 3)]
    connect().learn_many(
        [*made_up(20, length=2), *({"text": text, "label": "a"} for text in campaign + footed)]
    )
    held = hold_out(store, read_model(store, histograms=True))
    assert sorted(held.weights.tolist()) == [1] * 40 + [30]
    _, known = held.score(POOLED)
    assert known[held.weights == 30].tolist() == [0]


def test_a_class_that_the_ledger_has_lost_does_not_suffer_from_the_layer():
    records, test = in_word_order(1500), made_up(300, seed=1, labels="abcz")
    old = [
        one | {"text": f"{one['text']} old"}
        for one in made_up(1200, seed=2, labels="abcz")
        if one["label"] == "z"
    ]
    asked = [one["text"] + " old" for one in test if one["label"] == "z"]
    with Classifier(remember=600) as nb:
        nb.learn_many(old + records)
        assert nb.tune()["layer"]["in_use"]
        assert fmean(one.label == "z" for one in nb.tag_many(asked)) >= 0.95


@pytest.mark.usefixtures("refits_aside")
def test_any_change_is_refitted_once_it_has_waited_and_an_unchanged_model_is_left_alone(monkeypatch):
    monkeypatch.setattr(upkeep, "STALE_SECONDS", 0.2)
    records = [record | {"id": at} for at, record in enumerate(in_word_order(300))]
    with Classifier() as nb, Classifier() as without:
        nb.learn_many(records)
        without.learn_many(records[1:])
        nb.retract(0)
        wait_until(lambda: nb.info()["tuning"] == without.info()["tuning"], "a refit")
        assert nb.predict_proba(records) == pytest.approx(without.predict_proba(records), abs=1e-6)
        version = nb.info()["version"]
        time.sleep(1.5)
        assert nb.info()["version"] == version


def test_a_new_class_that_gets_no_more_labels_fades_before_any_refit():
    records, rare = made_up(1500), {"text": "w3 w4 w5 odd", "label": "rare"}
    with Classifier() as nb:
        nb.learn_many(records[:500])
        nb.tune(freeze=True)
        nb.learn(rare)
        fresh = nb.tag("w3 odd").probabilities["rare"]
        nb.learn_many(records[500:])
        assert nb.tag("w3 odd").probabilities["rare"] < fresh / 5


def test_automatic_labels_do_not_make_an_old_class_young(connect, store):  # noqa: F811
    nb = connect()
    nb.learn_many([{"text": f"rare{number} old", "label": "old"} for number in range(3)] + made_up(100))
    nb.learn_many(one | {"label_source": "auto"} for one in made_up(400, seed=1))
    nb.learn_many({"text": f"rare{number} new", "label": "new"} for number in range(3))
    nb.tune()
    model = read_model(store)
    assert [model.meta.classes[one] for one in model.meta.tuning.young] == ["new"]


def test_a_small_model_guesses_by_characters_where_it_knows_no_word(connect):  # noqa: F811
    things = {"weather": "雨雪风云雷雾霜晴", "food": "米面茶汤肉菜饼鱼"}
    nb, asked = connect(), ["云雨雾", "饼茶米", "桌椅门"]
    for label, letters in things.items():  # only three records of each class share a pair with another
        nb.learn_many([(letters * 2)[at : at + 2] for at in range(8)] + [letters[:3]], [label] * 9)
    nb.tune()

    weather, food, neither = answers = nb.tag_many(asked, explain=True)
    assert [one.status for one in answers] == ["no_evidence"] * 3
    assert (weather.label, food.label) == ("weather", "food")
    assert min(weather.confidence, food.confidence) > 0.55 and neither.confidence == pytest.approx(0.5)
    assert {one["feature"] for one in weather.explanation["features"]} == {"云雨", "雨雾"}
    assert weather.explanation["remainder"] == pytest.approx(0, abs=1e-9)
    assert [nb.tag(text).confidence for text in asked] == pytest.approx([one.confidence for one in answers])
