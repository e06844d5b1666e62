import random

import numpy as np
import pytest

from stream_nb import Classifier, InvalidSetting
from tests.datasets import load
from tests.models import made_up


def caught(nb, records, label):
    """The shares of the other classes' records, and of its own, that get it as an `ok` answer."""
    is_caught = np.array([(one.label, one.status) == (label, "ok") for one in nb.tag_many(records)])
    is_own = np.array([record["label"] == label for record in records])
    return is_caught[~is_own].mean(), is_caught[is_own].mean()


@pytest.mark.parametrize("options", [{}, {"likelihood": "multinomial"}], ids=str)
def test_the_rate_holds_and_info_gives_the_recall(options):
    train, test = made_up(3000), made_up(6000, seed=1)
    with Classifier(**options) as nb:
        nb.learn_many(train)
        assert caught(nb, test, "a")[0] > 0.05 and nb.info()["false_positives"] is None
        said = nb.configure(max_false_positives="A=2%")["false_positives"]["a"]
        false, recall = caught(nb, test, "a")
        assert 0.002 < false <= 0.02 and recall == pytest.approx(said["expected_recall"], abs=0.05)
        assert caught(nb, test, "b")[0] > 0.05
        nb.merge_labels("a", "z")
        assert caught(nb, [one | {"label": one["label"].replace("a", "z")} for one in test], "z") == (
            false,
            recall,
        )


def test_nothing_passes_until_there_are_enough_records_and_then_it_follows_by_itself():
    records = made_up(1500)
    with Classifier(max_false_positives={"a": 0.0005}) as nb:
        nb.learn_many(records[:150])
        said = nb.info()["false_positives"]["a"]
        assert said["records_needed"] == 200 - sum(one["label"] != "a" for one in records[:150])
        assert f"{said['records_needed']} more records" in said["reason"] and caught(nb, records, "a") == (
            0,
            0,
        )
        nb.learn_many(records[150:])
        assert nb.info()["false_positives"]["a"]["records_needed"] == 0 and caught(nb, records, "a")[1] > 0


def test_a_process_can_have_a_limit_of_its_own(store_url, model_name):
    with Classifier(store_url, model_name) as nb:
        nb.learn_many(made_up(1000))
        with Classifier(store_url, model_name, max_false_positives="a=0.02") as strict:
            test = made_up(2000, seed=1)
            assert 0 < caught(strict, test, "a")[0] <= 0.02 < caught(nb, test, "a")[0]


@pytest.mark.slow
@pytest.mark.parametrize("validates", [False, True])
def test_noisy_labels_do_not_switch_it_off(validates):
    draw, other, train = random.Random(3), {"ham": "spam", "spam": "ham"}, load("sms_spam", "train")
    noisy = [one | {"label": other[one["label"]]} if draw.random() < 0.05 else one for one in train[:3000]]
    with Classifier(max_false_positives="spam=0.002") as nb:
        nb.learn_many(noisy)
        if validates:
            nb.tune(validation=train[3000:])
        false, recall = caught(nb, load("sms_spam", "test"), "spam")
        said = nb.info()["false_positives"]["spam"]
    assert false <= 0.004 and recall >= 0.6
    assert (said["source"], said["wrong_labels"] > 0) == (
        ("validation", False) if validates else ("held_out", True)
    )


@pytest.mark.parametrize("value", ["0.01", "spam=0", "spam=1", "spam=nan", "=0.1", "a=0.1,A=0.2", {}])
def test_a_rate_needs_a_class_and_a_share(value):
    with pytest.raises(InvalidSetting, match="a class and a share"):
        Classifier(max_false_positives=value)
