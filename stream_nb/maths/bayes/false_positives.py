"""The confidence from which an answer is given to at most some share of the other classes' messages.

Counting mistakes cannot tell that. At one in a thousand there are too few of them, and a few wrong labels
would be all that is counted. So a curve is fitted to all the answers: how likely one is to be wrong, by its
log odds. It may level off at a floor, which is the share of wrong labels. Without that floor, it gives the
false positives to expect above any threshold.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from stream_nb.maths.bayes.counts import Flags, Floats
from stream_nb.maths.bayes.thresholds import NEVER

_MARGIN = 3  # the aim is this many times lower than the rate, since tomorrow's messages are harder
_EXTRAPOLATION = 10  # the curve is trusted for a rate this many times lower than the records could show
_FEWEST = 30
_LEEWAY = np.array(
    [2.0, 1.5, 1.5]
)  # standard deviations of the log slope and the offsets, before any mistake
_EVIDENT = 2  # the gain in log likelihood from which a floor is taken for real
_SUREST = 1 - 1e-15
_FLOORS = 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2


def records_needed(rate: float) -> int:
    """Of other classes.

    >>> records_needed(0.001), records_needed(0.05)
    (100, 30)
    """
    return max(_FEWEST, math.ceil(1 / _EXTRAPOLATION / rate - 1e-9))


def lowest_within(
    rate: float, confidences: Floats, right: Flags, is_it: Flags, others: int, doubts_labels: bool
) -> tuple[float, float]:
    """The threshold for the answers that `is_it` marks, and the floor if one was allowed for.

    `others` is the number of records of other classes. Wrong labels cannot be told from a task that is just
    hard, so they are allowed for only where they would hold back over half of the answers.
    """
    order = np.argsort(-confidences, kind="stable")
    ranked, wrong, is_it = confidences[order], ~right[order], is_it[order]
    odds, own = scipy.special.logit(np.clip(ranked, 1e-9, _SUREST)), ranked[is_it]

    def passing(chances: Floats, mistakes: Flags) -> int:
        holds = (chances.cumsum() <= rate * others / _MARGIN) & (mistakes.cumsum() <= rate * others)
        holds[:-1] &= own[:-1] > own[1:]
        return int(np.flatnonzero(holds).max(initial=-1)) + 1

    count, floor = passing(_fitted(odds[is_it], wrong[is_it], is_it[is_it], 0).chances, wrong[is_it]), 0.0
    if doubts_labels and 2 * count < len(own):
        plain, *fits = (_fitted(odds, wrong, is_it, one) for one in (0.0, *_FLOORS))
        noisy = min(fits, key=lambda fit: fit.loss)
        allowed = passing(noisy.chances[is_it], np.zeros(len(own), bool))
        if plain.loss - noisy.loss > _EVIDENT and allowed > 2 * count:
            count, floor = allowed, noisy.floor
    # Halfway to the next, so that rounding cannot decide.
    return float(own[count - 1 : count + 1].mean()) if count else NEVER, floor


class _Curve(NamedTuple):
    floor: float
    loss: float
    chances: Floats  # for each answer, that it is truly wrong


def _fitted(odds: Floats, wrong: Flags, is_it: Flags, floor: float) -> _Curve:
    """All classes share the slope. With few mistakes to go by, it stays near the confidences themselves."""
    from scipy.optimize import minimize

    def chances(point: Floats) -> Floats:
        found: Floats = scipy.special.expit(-(np.exp(point[0]) * odds + np.where(is_it, point[1], point[2])))
        return found

    def loss(point: Floats) -> float:
        seen = np.clip(floor + (1 - 2 * floor) * chances(point), 1e-12, 1 - 1e-12)
        return float(((point / _LEEWAY) ** 2).sum() / 2 - np.log(np.where(wrong, seen, 1 - seen)).sum())

    best = minimize(loss, np.zeros(3), method="L-BFGS-B", bounds=[(-6, 3), (-20, 20), (-20, 20)])
    return _Curve(floor, float(best.fun), chances(best.x))
