import math

import numpy as np
import pytest
from scipy.stats import hypergeom, norm

from stream_nb.monitoring.statistics import ALPHA_ERROR, MIX, Moments, class_scores, error_score, oov_score

EFFECT = 0.15


def test_one_class_in_both_windows_scores_zero():
    assert max(class_scores({"ham": 5000}, {"ham": 500}, EFFECT).values()) == 0


@pytest.mark.parametrize("window", [{"ham": 499, "new": 1}, {"ham": 400, "new": 100}, {"new": 20_000}])
def test_a_class_in_the_window_only_scores_finite(window):
    scores = class_scores({"ham": 5000}, window, EFFECT)
    assert all(0 <= score < math.inf for score in scores.values())
    assert (scores["+new"] >= 1) == (window["new"] > 1)


def test_a_significant_change_that_is_tiny_is_no_drift():
    reference, window = {"a": 500_000, "b": 500_000}, {"a": 52_000, "b": 48_000}
    assert max(class_scores(reference, window, EFFECT).values()) < 1
    assert class_scores(reference, window, effect=0.01)["+a"] > 1


def test_a_large_change_in_a_small_sample_is_no_drift():
    reference = {"a": 2500, "b": 2500}
    assert max(class_scores(reference, {"a": 20, "b": 10}, EFFECT).values()) < 1
    assert class_scores(reference, {"a": 200, "b": 100}, EFFECT)["+a"] > 1


def test_many_small_moves_show_in_the_mix_alone():
    reference = {str(label): 65 for label in range(77)}
    scores = class_scores(reference, {str(label): 11 if label % 2 else 2 for label in range(77)}, EFFECT)
    assert [cause for cause, score in scores.items() if score >= 1] == [MIX]


@pytest.mark.parametrize(("before", "now"), [(0, 3), (5, 4), (50, 15), (500, 75), (2500, 290), (4950, 500)])
def test_significance_is_close_to_fishers_exact_mid_p(before, now):
    exact = hypergeom(5500, before + now, 500)
    expected = norm.isf(exact.sf(now) + exact.pmf(now) / 2)
    z = error_score(before, 5000, now, 500, effect=1e-9) * norm.isf(500 * ALPHA_ERROR)
    assert z == pytest.approx(expected, rel=0.03)


def test_only_a_rise_of_the_oov_rate_counts():
    low, high = Moments.of([0.0, 0.1] * 500), Moments.of([0.2, 0.4] * 500)
    assert oov_score(low, high, EFFECT) > 1
    assert oov_score(high, low, EFFECT) == 0


def test_a_reference_without_unknown_words_tolerates_a_few():
    clean = Moments.of([0.0] * 5000)
    assert oov_score(clean, Moments.of([0.0] * 500), EFFECT) == 0
    assert oov_score(clean, Moments.of([0.02] * 50 + [0.0] * 450), EFFECT) < 1
    assert 1 < oov_score(clean, Moments.of([1.0] * 500), EFFECT) < math.inf


def test_moments_add_up():
    values = np.random.default_rng(0).random(100).tolist()
    both = Moments.of(values[:30]) + Moments.of(values[30:])
    assert (both.mean, both.variance) == pytest.approx((np.mean(values), np.var(values)))
