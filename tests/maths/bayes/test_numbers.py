"""Exact sums of floats, and calibration."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from stream_nb import Classifier
from stream_nb.core.errors import DamagedModel
from stream_nb.maths.bayes.calibration import calibrate
from stream_nb.maths.bayes.gaussian import exact_sum, limbs
from stream_nb.model.state import read_model
from tests.models import seeded

FLOATS = st.floats(-1e100, 1e100)


@seeded(200)
@given(FLOATS)
def test_limbs_hold_a_float_and_its_square_exactly(value):
    for power in (0, 1, 2):
        assert exact_sum(dict(limbs(value, power))) == Fraction(value) ** power


@pytest.mark.filterwarnings("error")
@seeded(80)
@given(st.lists(FLOATS, min_size=2, max_size=6), FLOATS, FLOATS)
def test_any_finite_numbers_give_probabilities_that_a_retracted_value_does_not_move(values, passing, asked):
    with Classifier() as nb:
        nb.learn_many({"label": at % 2, "numeric": {"x": x, "y": at}} for at, x in enumerate(values))
        before = nb.tag(numeric={"x": asked, "y": 1}).probabilities
        assert sum(before.values()) == pytest.approx(1)
        nb.learn(label=0, id="passing", numeric={"x": passing})
        nb.retract("passing")
        assert nb.tag(numeric={"x": asked, "y": 1}).probabilities == before


@pytest.mark.parametrize(("temperature", "exponent"), [(1, 0), (3, 0.5), (0.2, 1)])
def test_calibration_recovers_the_temperature_that_scores_were_inflated_by(temperature, exponent):
    rng = np.random.default_rng(0)
    true, length = rng.normal(0, 2, (20_000, 3)), rng.integers(1, 60, 20_000).astype(float)
    classes = (softmax(true, axis=1).cumsum(axis=1) < rng.random((20_000, 1))).sum(axis=1)
    fit = calibrate(true * (temperature * length**exponent)[:, None], length, classes)
    assert fit.temperature == pytest.approx(temperature, rel=0.15)
    assert fit.exponent == pytest.approx(exponent, abs=0.05)


def test_a_sample_without_mistakes_does_not_make_the_model_certain():
    classes = np.arange(200) % 2
    fit = calibrate(30 * np.eye(2)[classes], np.ones(200), classes)
    assert 0.99 < softmax(np.array([30 / fit.temperature, 0]))[0] < 0.999


@pytest.mark.filterwarnings("error")
def test_sums_that_give_a_variance_below_zero_are_reported_as_damage(nb, connect, store):
    nb.learn_many({"numeric": {"x": value}, "label": value % 2} for value in range(8))
    model = read_model(store)
    name = next(name for name in model.head.counters if name.startswith(b"sum2.0:1:"))
    store.put(model.head.cursor.generation, "counters", {name: b"1"})
    with pytest.raises(DamagedModel):
        connect().tag(numeric={"x": 1})
