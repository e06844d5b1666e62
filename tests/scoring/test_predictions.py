"""Worked examples, corner cases, scoring options and explanations."""

import json
import math

import pytest

from stream_nb import Classifier
from tests.models import LIKELIHOODS, made_up, tally

each_likelihood = pytest.mark.parametrize("likelihood", LIKELIHOODS)


def exactly(value):
    return pytest.approx(value, abs=1e-12)


def both(nb, text=None, **fields):
    """The prediction, which the paths for one message and for many must agree on."""
    one, (many,) = nb.tag(text, **fields), nb.tag_many([fields if text is None else {"text": text, **fields}])
    assert (one.label, one.status, one.oov_rate) == (many.label, many.status, many.oov_rate)
    assert one.probabilities == exactly(many.probabilities)
    return one


def learn_junk_and_work(nb):
    texts = ["优惠 优惠 中奖", "优惠 中奖", "会议 项目", "会议 会议 项目"]
    nb.learn_many(texts, ["垃圾", "垃圾", "正常", "正常"])


def test_the_worked_example_on_text(nb):
    learn_junk_and_work(nb)
    assert json.loads(json.dumps(both(nb, "优惠 中奖", id="7").to_dict())) == {
        "id": "7",
        "label": "垃圾",
        "confidence": exactly(12 / 13),
        "probabilities": exactly({"垃圾": 12 / 13, "正常": 1 / 13}),
        "status": "ok",
        "oov_rate": 0.0,
        "label_source": "auto",
        "model": nb.info()["model"],
        "version": nb.info()["version"],
    }
    unknown = both(nb, "未知词")
    assert (unknown.status, unknown.oov_rate) == ("no_evidence", 1)
    assert unknown.probabilities == exactly({"垃圾": 0.5, "正常": 0.5})
    assert both(nb, "优惠 优惠 优惠 未知").oov_rate == 0.25


def test_the_worked_example_on_counts(nb):
    for label, counts in [(0, (2, 0, 1, 3)), (0, (0, 3, 1, 2)), (1, (1, 1, 2, 0))]:
        nb.learn(label=label, counts=dict(enumerate(counts)))
    prediction = both(nb, counts=dict(enumerate((1, 0, 2, 1))))
    assert (prediction.label, prediction.confidence) == (0, exactly(9 / 17))


@pytest.mark.parametrize(("alpha", "share"), [(1, 9 / 11), (1e-12, 6 / 7)])
def test_the_worked_example_on_categories(nb, alpha, share):
    nb.configure(alpha=alpha)
    nb.learn_many(
        {"label": label, "categorical": {"tattoo": number < tattooed, "brawls": number < brawling}}
        for label, tattooed, brawling in [("cavalry", 2, 1), ("infantry", 7, 6)]
        for number in range(10)
    )
    prediction = both(nb, categorical={"tattoo": False, "brawls": False})
    assert (prediction.label, prediction.confidence) == ("cavalry", exactly(share))


@each_likelihood
def test_one_word_50000_times_gives_finite_probabilities(connect, likelihood):
    learn_junk_and_work(nb := connect(likelihood=likelihood))
    for prediction in (both(nb, "优惠 " * 50_000), both(nb, counts={"优惠": 10**9})):
        assert (prediction.label, sum(prediction.probabilities.values())) == ("垃圾", exactly(1))


@each_likelihood
@pytest.mark.parametrize("unknown", ["ignore", "token"])
def test_without_a_known_feature_the_answer_is_the_prior(connect, likelihood, unknown):
    nb = connect(likelihood=likelihood, unknown=unknown, min_confidence=0.999)
    nb.learn_many(["all is well here"] * 99 + ["win"], ["ok"] * 99 + ["spam"])
    unheard = {"categorical": {"via": "fax"}, "numeric": {"size": 3}}
    for prediction in (both(nb, "never seen"), both(nb, ""), both(nb, **unheard)):
        assert (prediction.label, prediction.status) == ("ok", "no_evidence")
        assert prediction.probabilities == exactly({"ok": 0.99, "spam": 0.01})


@each_likelihood
def test_a_class_without_words_does_not_take_the_words_of_another(connect, likelihood):
    nb = connect(likelihood=likelihood)
    nb.learn_many(["win win prize", "lunch", ""], ["spam", "ham", "blank"])
    assert both(nb, "win win prize").label == "spam"


def test_fewer_than_two_classes_is_untrained(connect):
    def answer():
        prediction = both(nb, "win", id=1)
        assert nb.explain("win").explanation is None or prediction.status == "ok"
        return prediction.status, prediction.label, prediction.id

    nb = connect()
    assert answer() == ("untrained", None, 1)
    nb.learn("win", "spam")
    assert answer() == ("untrained", None, 1)
    nb.learn("lunch", "ham", id="h")
    assert answer() == ("ok", "spam", 1)
    nb.retract("h")
    assert answer() == ("untrained", None, 1)


def test_tagging_changes_nothing(nb):
    learn_junk_and_work(nb)
    before = nb.info()
    assert both(nb, "unheard", id=1) == both(nb, "unheard", id=1)
    assert (nb.info()["version"], nb.info()["vocabulary"]) == (before["version"], 4)


@pytest.mark.parametrize(("labels", "first"), [(["b", "c", "a"], "a"), ([10, 9, 11], 9)])
def test_a_tie_goes_to_the_first_label_in_sorted_order(nb, labels, first):
    nb.learn_many(["same"] * 3, labels)
    assert (both(nb, "same").label, both(nb, "unheard").label) == (first, first)


def test_a_field_that_is_constant_in_a_class_gives_finite_probabilities(nb):
    for label, values in {"flat": (5, 5, 5), "wide": (1, 5, 9)}.items():
        nb.learn_many({"label": label, "numeric": {"x": value, "same": 1}} for value in values)
    floor = 1e-9 * 32 / 6
    odds = math.sqrt((32 / 3 + floor) / floor)
    assert both(nb, numeric={"x": 5, "same": 2}).probabilities["flat"] == exactly(odds / (odds + 1))
    assert both(nb, numeric={"x": 6}).probabilities == {"wide": 1, "flat": 0}
    assert both(nb, numeric={"x": -1e100}).probabilities == {"wide": 1, "flat": 0}


def test_values_near_a_billion_keep_their_spread_of_one(nb):
    for label, values in {"low": (-1, 1), "high": (1, 3)}.items():
        nb.learn_many({"label": label, "numeric": {"x": 1e9 + value}} for value in values)
    assert both(nb, numeric={"x": 1e9}).probabilities["low"] == pytest.approx(
        1 / (1 + math.exp(-2)), abs=1e-8
    )


def test_a_numeric_field_counts_once_every_class_has_it(nb):
    nb.learn_many([{"label": "a", "numeric": {"x": x}} for x in (1, 2)] + [{"label": "b", "text": "word"}])
    assert both(nb, numeric={"x": 9}).status == "no_evidence"
    nb.learn_many({"label": "b", "numeric": {"x": x}} for x in (8, 9))
    assert both(nb, numeric={"x": 9}).label == "b"


@pytest.mark.parametrize(
    "content", [{"numeric": {"x": math.nan}}, {"numeric": {"x": math.inf}}, {"counts": {"a": -1}}, {}]
)
def test_a_bad_record_is_rejected_in_its_place(nb, content):
    learn_junk_and_work(nb)
    assert nb.learn(label="垃圾", errors="skip", **content) == tally(rejected=1)
    predictions = nb.tag_many(["优惠", {"id": 2, **content}, "会议"])
    assert [prediction.label for prediction in predictions] == ["垃圾", None, "正常"]
    assert (predictions[1].status, predictions[1].id) == ("rejected", 2)
    assert predictions[1].error.startswith("invalid_field" if content else "missing_content")
    assert nb.tag(id=2, **content) == predictions[1]


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({}, 3 / 4),
        ({"prior": "uniform"}, 3 / 5),
        ({"prior": "SPAM=0.1,ham=0.9"}, 1 / 7),
        ({"prior": {"spam": 1, "ham": 9}}, 1 / 7),
        ({"alpha": 2}, 5 / 7),
        ({"unknown": "token"}, 64 / 89),
    ],
)
def test_scoring_options_hold_for_one_scorer_or_once_stored_for_all(nb, connect, options, share):
    # P(win | spam) = 2/4 and P(win | ham) = 1/3; with the unknown token, 2/5 * 1/5 against 1/4 * 1/4.
    nb.learn_many(["win", "lunch", "lunch"], ["spam", "spam", "ham"])
    assert both(connect(**options), "win unheard").probabilities["spam"] == exactly(share)
    assert both(nb, "win unheard").probabilities["spam"] == exactly(3 / 4)
    connect().configure(**options)
    assert both(nb, "win unheard").probabilities["spam"] == exactly(share)


def test_below_min_confidence_the_label_is_still_given(nb, connect):
    learn_junk_and_work(nb)
    assert both(nb, "中奖").status == "ok"
    connect().configure(min_confidence=0.9)
    assert (both(nb, "中奖").status, both(nb, "中奖").label) == ("low_confidence", "垃圾")
    assert both(nb, "优惠 中奖").status == "ok"


def test_switching_the_likelihood_reaches_a_running_scorer(nb, connect):
    nb.learn_many(made_up(30))
    seen = set()
    for likelihood in (*LIKELIHOODS, "bernoulli"):
        expected = both(connect(likelihood=likelihood), "w0 w1 w1").probabilities
        connect().configure(likelihood=likelihood)
        assert both(nb, "w0 w1 w1").probabilities == exactly(expected)
        seen.add(expected["a"])
    assert len(seen) == 4


def test_an_explanation_gives_each_words_log_odds(nb):
    learn_junk_and_work(nb)
    assert nb.explain("优惠 会议 优惠 未知").explanation == {
        "runner_up": "正常",
        "gap": exactly(math.log(4)),
        "prior": 0,
        "remainder": exactly(0),
        "features": [
            {"feature": "优惠", "kind": "word", "count": 2, "weight": exactly(2 * math.log(4))},
            {"feature": "会议", "kind": "word", "count": 1, "weight": exactly(-math.log(4))},
        ],
    }


@each_likelihood
@pytest.mark.parametrize("options", [{}, {"weighting": "tfidf", "calibrate": True, "prior": "uniform"}])
def test_an_explanation_sums_to_the_gap_between_the_first_two_classes(likelihood, options):
    queries = [*made_up(40, seed=1, words=90, fields=True), {"text": "unheard"}]
    with Classifier(likelihood=likelihood, **options) as nb:
        nb.learn_many(made_up(200, fields=True))
        kinds = set()
        for plain, told in zip(nb.tag_many(queries), nb.tag_many(queries, explain=True), strict=True):
            why, (_, best), (second, share) = told.explanation, *list(plain.probabilities.items())[:2]
            assert (why["runner_up"], why["gap"]) == (second, pytest.approx(math.log(best / share), abs=1e-9))
            weights = [feature["weight"] for feature in why["features"]]
            assert why["prior"] + sum(weights) + why["remainder"] == exactly(why["gap"])
            assert weights == sorted(weights, reverse=True)
            if likelihood in ("multinomial", "complement"):  # neither absent nor unknown words count
                assert why["remainder"] == exactly(0)
            kinds |= {feature["kind"] for feature in why["features"]}
        assert kinds == {"word", "categorical", "numeric"}


def test_a_long_explanation_keeps_the_strongest_words_and_sums_the_rest():
    with Classifier(likelihood="multinomial") as nb:
        nb.learn(label="a", counts={f"w{n}": n + 1 for n in range(80)})
        nb.learn(label="b", counts={"other": 80 * 81 // 2})
        why = nb.explain(tokens=[f"w{n}" for n in range(80)]).explanation
    assert [feature["feature"] for feature in why["features"]] == [f"w{n}" for n in range(79, 29, -1)]
    assert why["remainder"] == pytest.approx(math.log(math.factorial(31)))
