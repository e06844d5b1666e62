"""Seeded, shorter runs of `python -m benchmarks drift`."""

import numpy as np
import pytest

from benchmarks import drift
from stream_nb.monitoring.drift_windows import Traffic


@pytest.mark.parametrize("name", ["sms_spam", "banking77"])
@pytest.mark.parametrize(("size", "millions"), [(300, 1), (500, 2), (5000, 2)])
def test_at_most_one_false_alarm_begins_in_a_million_messages(name, size, millions):
    began = drift.false_alarms(Traffic, drift.served(name), size, millions * 10**6, np.random.default_rng(0))
    assert began["class_ratio"] + began["oov"] <= millions


@pytest.mark.parametrize("name", ["sms_spam", "banking77"])
def test_a_class_rising_from_one_to_five_percent_is_caught(name):
    random, caught = np.random.default_rng(0), []
    for _ in range(200):
        usual, changed, label = drift.rising_class(name, random)
        caught.append(drift.caught(*drift.shift(usual, changed, random), "class_ratio", f"+{label}"))
    assert np.mean(caught) >= 0.9


def test_a_fifth_of_foreign_traffic_is_caught_by_its_words():
    random, pools = np.random.default_rng(0), drift.foreign_fifth()
    assert np.mean([drift.caught(*drift.shift(*pools, random), "oov", "rise") for _ in range(100)]) >= 0.9


def test_spamassassin_shows_its_spam_drying_up():
    *_, (_, last) = drift.spamassassin()
    spam = next(moved for moved in last["class_ratio"]["moved"] if moved["label"] == "spam")
    assert last["class_ratio"]["state"] == "drift"
    assert spam["ratio"] < spam["reference"] / 2
