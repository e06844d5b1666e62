import math
import random

import numpy as np
import pytest

from stream_nb import Classifier, StreamNBError
from stream_nb.lifecycle.merge import merge_labels
from stream_nb.model import catalogue
from tests.models import in_word_order
from tests.tuning.traffic import messages, outcome

TEST, HARDER = messages(3000, "test"), messages(3000, "harder", clarity=0.3)


def serve_and_draw(nb, store, records, age=0):
    """Tags the records, and remembers all of them as drawn at random."""
    now, answers = store.read({}).now - age, nb.tag_many(records)
    draws = [
        catalogue.Draw(one.id.encode(), one.label, one.confidence, one.status, now, now + at)
        for at, one in enumerate(answers)
    ]
    catalogue.SAMPLE.change(store, lambda old: (old or []) + draws)


@pytest.mark.parametrize(
    "settings", [{}, {"likelihood": "multinomial"}, {"calibrate": False}, {"prior": "red=0.8"}], ids=str
)
def test_ok_answers_keep_the_promise_and_info_foretells_them(settings):
    """Over several draws, because one draw's share is off by a few points through chance alone."""
    foretold, found = [], []
    for draw in range(4):
        with Classifier(target_precision=0.9, **settings) as nb:
            nb.learn_many(messages(2000, f"train{draw}"))
            told = nb.info()["decisions"]
            assert (told["met"], told["source"]) == (True, "held_out")
            foretold.append((told["expected_precision"], told["share_answered"]))
            found.append(outcome(nb, messages(3000, f"test{draw}")))
    precision, share = np.mean(found, axis=0)
    assert 0.89 < precision < 0.93 and share > 0.7
    assert np.mean(foretold, axis=0) == pytest.approx([precision, share], abs=0.02)


def test_thresholds_set_beside_a_layer_are_those_of_its_refit(connect):
    blended = connect()
    blended.learn_many(in_word_order(600))
    blended.configure(target_precision=0.9, unfamiliar=0.1)
    before = blended.info()
    assert blended.tune()["layer"]["in_use"] and before["decisions"]["met"]
    assert all(blended.info()[part] == before[part] for part in ("decisions", "unfamiliar"))


def test_a_named_likelihood_keeps_its_textbook_probabilities(taught):
    nb = taught(likelihood="multinomial")
    before = nb.predict_proba(TEST[:50]).tolist()
    nb.configure(target_precision=0.9)
    nb.tune(validation=HARDER)
    assert nb.predict_proba(TEST[:50]).tolist() == before


def test_nothing_is_ok_until_the_target_can_be_met(taught):
    nb = taught(messages(50, "few"), target_precision=0.9)
    assert outcome(nb, TEST[:200]) == (None, 0)
    assert "takes a tuning on 100" in nb.info()["decisions"]["reason"]
    nb.learn_many(messages(300, "noise", clarity=0))
    told = nb.info()["decisions"]
    assert (told["met"], told["threshold"], outcome(nb, TEST[:200])) == (False, None, (None, 0))
    assert "cannot be met yet" in told["reason"]
    nb.learn_many(messages(1200, "clear", clarity=0.9))
    assert nb.info()["decisions"]["met"] and outcome(nb, TEST[:200])[1] > 0


def test_the_target_can_be_changed_under_a_frozen_tuning_and_turned_off(taught):
    nb = taught()
    tuning = nb.tune(freeze=True)
    nb.configure(target_precision=0.85)
    loose = outcome(nb, TEST)[1]
    nb.configure(target_precision=0.95)
    assert 0 < outcome(nb, TEST)[1] < loose < 1
    nb.configure(target_precision="off")
    assert (outcome(nb, TEST)[1], nb.info()["decisions"], nb.info()["tuning"]) == (1, None, tuning)


@pytest.mark.parametrize("stored", [{}, {"likelihood": "multinomial"}, {"target_precision": 0.8}], ids=str)
def test_a_process_of_its_own_gets_the_thresholds_that_configure_would_set(taught, connect, stored):
    nb = taught(**stored)
    before = nb.info()
    own = outcome(connect(target_precision=0.93), TEST)
    assert nb.info()["version"] == before["version"]
    nb.configure(target_precision=0.93)
    assert own == outcome(nb, TEST) and 0 < own[1] < 1


def test_a_class_that_falls_short_gets_a_stricter_threshold_which_follows_a_rename(taught, store):
    def misleading(count, name):
        """Sure answers of red are often wrong."""
        draw = random.Random(name)
        return [
            one | {"label": "blue"} if one["label"] == "red" and draw.random() < 0.2 else one
            for one in messages(count, name, clarity=0.85)
        ]

    nb = taught(misleading(1500, "train"), target_precision=0.9, likelihood="multinomial")
    assert list(nb.info()["decisions"]["by_class"]) == ["red"]
    merge_labels(store, "red", "pink")
    assert list(nb.info()["decisions"]["by_class"]) == ["pink"]
    answers = nb.tag_many(misleading(600, "test"))
    passed = {label: [one.status == "ok" for one in answers if one.label == label] for label in nb.classes}
    assert sum(passed["pink"]) < 0.5 * len(passed["pink"]) and sum(passed["green"]) > 0.9 * len(
        passed["green"]
    )


def test_validation_gives_calibration_and_thresholds_and_is_not_learned(taught, connect):
    nb = taught(target_precision=0.85)
    assert outcome(nb, HARDER)[0] < 0.75
    tuning = nb.tune(validation=messages(3000, "validation", clarity=0.3))
    assert tuning["validation"]["records"] == 3000 and tuning["validation"]["sharpness"] < 0.8
    assert (nb.info()["records"], nb.info()["decisions"]["source"]) == (900, "validation")
    assert outcome(nb, HARDER)[0] > 0.82
    assert outcome(connect(target_precision=0.8), HARDER)[0] > 0.77
    answers = nb.tag_many(HARDER)
    accuracy = sum(one.label == record["label"] for one, record in zip(answers, HARDER, strict=True)) / 3000
    assert nb.predict_proba(HARDER).max(axis=1).mean() == pytest.approx(accuracy, abs=0.03)
    told = nb.explain("reda redb bluea")
    first, second, _ = told.probabilities.values()
    assert math.exp(told.explanation["gap"]) == pytest.approx(first / second)
    assert told.explanation["remainder"] == pytest.approx(0, abs=1e-9)
    assert nb.tag("reda redb bluea").confidence == pytest.approx(told.confidence)


def test_validation_outlives_refits_until_the_model_has_changed_by_its_size(taught):
    nb = taught(target_precision=0.85)
    nb.tune(validation=HARDER)
    nb.learn_many(messages(500, "more"))
    assert (nb.info()["tuning"]["sample"], nb.info()["decisions"]["source"]) == (1400, "validation")
    nb.learn_many(messages(500, "still more"))
    assert (nb.info()["tuning"]["validation"], nb.info()["decisions"]["source"]) == (None, "held_out")
    nb.tune(validation=HARDER)
    assert (nb.tune()["validation"], nb.info()["decisions"]["source"]) == (None, "held_out")


@pytest.mark.parametrize(
    ("records", "said"),
    [
        (TEST[:99], "there are 99"),
        (messages(900, "train"), "not counting 900 that it has learned"),
        ([one | {"label": "pink"} for one in TEST[:200]], "No validation record has a label"),
        ([*TEST[:200], {"text": "reda"}], "no label"),
    ],
    ids=["few", "learned", "other labels", "unlabelled"],
)
def test_unfit_validation_records_change_nothing(taught, records, said):
    nb = taught(target_precision=0.9)
    version = nb.info()["version"]
    with pytest.raises(StreamNBError, match=said):
        nb.tune(validation=records)
    assert nb.info()["version"] == version


def test_tune_reads_a_validation_file_and_says_what_it_found(taught, shell, store_url, store):
    taught(target_precision=0.85)
    rows = [{"body": one["text"], "label": one["label"]} for one in TEST[:300]]
    path = shell.write("week.jsonl", *rows, {"body": "reda"})
    where = "--store", store_url, "--model", store.model
    result = shell("tune", "--validation", path, "--text-field", "body", *where, code=None)
    assert "On 300 validation records" in " ".join(result.stdout.split())
    assert "line 301" in result.stderr


def test_labels_on_the_random_sample_prevail_without_a_refit(taught, connect, store):
    nb = taught(target_precision=0.8, await_labels="1d")
    nb.tune(freeze=True, validation=TEST)
    assert outcome(nb, HARDER)[0] < 0.74
    serve_and_draw(nb, store, drawn := messages(800, "served", clarity=0.3))
    nb.learn_many({"id": one["id"], "label": one["label"]} for one in drawn)
    assert (nb.info()["decisions"]["source"], nb.info()["decisions"]["records"]) == ("sample", 800)
    assert outcome(connect(), HARDER)[0] > 0.77
    assert outcome(connect(target_precision=0.75), HARDER)[0] > 0.72
    nb.learn_many({"id": one["id"], "retract": True} for one in drawn)
    assert nb.info()["decisions"]["source"] == "validation"


def test_easy_traffic_of_the_past_does_not_hide_a_turn(taught, store):
    nb = taught(target_precision=0.8)
    nb.tune(freeze=True)
    drawn = messages(1500, "before", clarity=0.6) + messages(450, "after", clarity=0.3)
    serve_and_draw(nb, store, drawn)
    nb.learn_many(drawn)
    assert nb.info()["decisions"]["records"] < 600
    assert outcome(nb, HARDER)[0] > 0.75


@pytest.mark.parametrize(("wrong", "source"), [(2, "held_out"), (10, "sample")])
def test_a_sample_with_few_ok_answers_stops_them_only_if_they_clearly_fall_short(
    taught, store, wrong, source
):
    nb = taught(target_precision=0.9)
    nb.tune(freeze=True)
    served = sorted(zip(nb.tag_many(TEST), TEST, strict=True), key=lambda pair: -pair[0].confidence)
    drawn = served[:19] + served[-100:]
    assert [answer.status for answer, _ in drawn].count("ok") == 19
    serve_and_draw(nb, store, [record for _, record in drawn])
    other = {"red": "green", "green": "blue", "blue": "red"}
    nb.learn_many(
        record | {"label": answer.label if wrong <= at < 19 else other[answer.label]}
        for at, (answer, record) in enumerate(drawn)
    )
    decisions = nb.info()["decisions"]
    assert (decisions["source"], decisions["met"]) == (source, source == "held_out")


def test_an_old_sample_is_passed_over(taught, store):
    nb = taught(target_precision=0.8)
    serve_and_draw(nb, store, HARDER[:200], age=31 * 86_400 * 10**6)
    nb.learn_many(HARDER[:200])
    assert nb.info()["decisions"]["source"] == "held_out"
