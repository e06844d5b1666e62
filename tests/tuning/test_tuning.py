import json
import random

import numpy as np
import pytest

from stream_nb import Classifier
from stream_nb.lifecycle.prune import prune
from stream_nb.tuning.refit import Refitter
from tests import datasets
from tests.models import assert_same_prediction, made_up

UNTUNED = {"likelihood": "pooled", "weighting": "binary", "alpha": 1, "temperature": 0.55, "exponent": 0.5}
TEXTBOOK = {"likelihood": "multinomial", "weighting": "count", "alpha": 1, "temperature": 1, "exponent": 0}


def scoring(nb):
    return {name: nb.info()["scoring"][name] for name in TEXTBOOK}


def choice(nb):
    return tuple(scoring(nb).values())[:3]


def accuracy(nb, records):
    return np.mean([p.label == r["label"] for p, r in zip(nb.tag_many(records), records, strict=True)])


def test_with_too_few_records_it_has_the_defaults_and_says_why(connect):
    nb, records = connect(), made_up(28, words=20)
    nb.learn_many(records[:14])
    assert scoring(nb) == UNTUNED
    assert "15 human-labelled" in nb.info()["tuning"]["reason"]
    assert_same_prediction(
        connect(calibrate=False).tag("w0 w1"), connect(likelihood="multinomial").tag("w0 w1")
    )
    with connect() as other:  # so few records do not wait for tuning, but closing does
        other.learn_many(records[14:])
    assert scoring(nb) != UNTUNED
    assert "leave-one-out" in nb.info()["tuning"]["reason"]
    assert_same_prediction(nb.tag("w0 w1"), connect().tag("w0 w1"))
    assert nb.tag("w0 w1").confidence != pytest.approx(
        connect(likelihood="multinomial").tag("w0 w1").confidence
    )


def test_input_sorted_by_label_is_tuned_as_well_as_shuffled_input():
    train, test = datasets.load("banking77", "train")[::2], datasets.load("banking77", "test")[::3]
    results = []
    for records in (sorted(train, key=lambda r: r["label"]), random.Random(0).sample(train, len(train))):
        with Classifier() as nb:
            nb.learn_many(records)
            results.append(accuracy(nb, test))
            assert nb.info()["tuning"]["accuracy"] == pytest.approx(results[-1], abs=0.04)
            nb.configure(likelihood="multinomial")
            assert results[-1] > accuracy(nb, test) + 0.05
    assert results[0] == pytest.approx(results[1], abs=0.015)


def test_the_result_does_not_depend_on_the_tuning_before_it(connect):
    nb, first, second = connect(), made_up(300, length=30), made_up(300, seed=1, words=900)
    nb.learn_many(first)
    before = scoring(nb)
    nb.learn_many([*({"id": record["id"], "retract": True} for record in first), *second])
    nb.tune()
    with Classifier() as fresh:
        fresh.learn_many(second)
        assert scoring(nb) == pytest.approx(scoring(fresh))
    assert scoring(nb) != pytest.approx(before)


def test_tuning_comes_round_again_once_enough_has_changed(connect):
    nb = connect()
    nb.learn_many(made_up(200))
    first = nb.info()["tuning"]
    nb.learn_many(made_up(10, seed=1))
    assert nb.info()["tuning"] == first
    nb.learn_many(made_up(100, seed=2))
    assert nb.info()["tuning"]["sample"] > first["sample"] + 100


def test_a_frozen_result_stays_until_it_is_thawed(connect, store):
    nb = connect()
    nb.learn_many(made_up(150))
    frozen = nb.tune(freeze=True)
    nb.learn_many(made_up(600, seed=1))
    nb.configure(min_confidence=0.5, prior="uniform")
    Refitter(store).tune_if_stale()
    assert nb.info()["tuning"] == frozen
    thawed = nb.tune()
    assert (frozen["frozen"], thawed["frozen"], thawed["sample"] > 700) == (True, False, True)


def test_automatic_labels_are_never_taken_for_the_truth(connect, store):
    nb, automatic = connect(), [record | {"label_source": "auto"} for record in made_up(300, seed=1)]
    nb.learn_many(automatic)
    assert (scoring(nb), Refitter(store).tune().meta.tuning.sample) == (UNTUNED, 0)
    nb.learn_many({"text": "w0 " + record["text"], "label": record["label"]} for record in made_up(120))
    assert nb.info()["tuning"]["sample"] == 120


@pytest.mark.parametrize("fixed", [{"alpha": 0.7}, {"weighting": "binary"}])
def test_what_the_user_has_set_is_not_searched(connect, fixed):
    nb = connect()
    nb.learn_many(made_up(200))
    for_one_run = connect(**fixed).tag("w0 w1 w1")
    assert not fixed.items() <= scoring(nb).items()
    nb.configure(**fixed)
    assert fixed.items() <= scoring(nb).items()
    assert scoring(nb)["temperature"] != 1
    assert nb.tag("w0 w1 w1").probabilities == pytest.approx(for_one_run.probabilities)


def test_a_named_likelihood_is_the_textbook_one_and_calibration_keeps_its_labels(connect):
    nb, test = connect(), made_up(50, seed=1)
    nb.learn_many(made_up(200))
    nb.configure(likelihood="bernoulli")
    assert scoring(nb) == TEXTBOOK | {"likelihood": "bernoulli"}
    plain = nb.tag_many(test)
    nb.configure(calibrate=True)
    assert choice(nb) == ("bernoulli", "count", 1)
    assert [p.label for p in nb.tag_many(test)] == [p.label for p in plain]
    assert [p.confidence for p in nb.tag_many(test)] != [p.confidence for p in plain]


AWKWARD = {
    "empty texts": lambda n: {"text": "", "label": n % 2},
    "no word twice": lambda n: {"text": f"w{n}", "label": n % 2},
    "one and the same text": lambda n: {"text": "same", "label": n % 2},
    "no mistakes": lambda n: {"text": f"w{n % 2}", "label": n % 2},
    "a class per record": lambda n: {"text": "w0 w1", "label": n},
    "one record against all others": lambda n: {"text": f"w{n % 3}", "label": n == 0},
    "a class without words": lambda n: {"text": "w0" * (n % 2), "label": n % 2},
    "huge counts": lambda n: {"counts": {f"w{n % 3}": 10**9, "w0": 10**9 - n}, "label": n % 2},
    "constant fields": lambda n: {"numeric": {"x": n % 2}, "categorical": {"c": "k"}, "label": n % 2},
    "a wild number": lambda n: {"numeric": {"x": 1e100 if n == 7 else n % 5}, "label": n % 2},
}


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("likelihood", ["auto", "bernoulli", "snownlp"])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_is_tuned_to_sound_probabilities(case, likelihood):
    records = list(map(AWKWARD[case], range(240)))
    with Classifier(likelihood=likelihood, calibrate=True) as nb:
        nb.learn_many(records)
        json.dumps(nb.info(top=2), allow_nan=False)
        for prediction in [*nb.tag_many(records[:9]), nb.tag("w0 w1 new")]:
            assert sum(prediction.probabilities.values()) == pytest.approx(1)
        if case in ("no mistakes", "constant fields"):
            assert accuracy(nb, records) == 1


@pytest.mark.filterwarnings("error")
def test_a_model_can_be_tuned_after_losing_its_words_or_its_records(connect, store):
    nb = connect()
    nb.learn_many(records := made_up(150))
    prune(store, min_count=10**6)
    assert Refitter(store).tune().meta.tuning.sample == 0
    nb.learn_many({"id": record["id"], "retract": True} for record in records)
    assert (Refitter(store).tune().meta.tuning.sample, scoring(nb)) == (0, UNTUNED)


FLOORS = {
    "sms_spam": (0.983, 0.03),
    "ag_news": (0.901, 0.03),
    "banking77": (0.908, 0.03),
    "20news": (0.867, 0.05),
    "waimai_10k": (0.902, 0.03),
    "thucnews_titles": (0.866, 0.03),
    "sib200_hin_Deva": (0.764, None),
    "sib200_tha_Thai": (0.71, None),
    "adult": (0.855, 0.03),
}


@pytest.mark.long
@pytest.mark.parametrize("name", FLOORS)
def test_learn_then_evaluate_with_no_options_is_accurate_and_calibrated(cli, name):
    least_accuracy, most_error = FLOORS[name]
    cli.run("learn", datasets.path(f"{name}.train.jsonl.gz"))
    figures = json.loads(cli.run("evaluate", datasets.path(f"{name}.test.jsonl.gz"), "--json").stdout)
    assert figures["accuracy"] >= least_accuracy
    assert most_error is None or figures["calibration_error"] <= most_error
