"""From answers whose truth is known to the confidence at which a share of them is right."""

import numpy as np
import scipy

from stream_nb.maths.bayes.counts import Flags, Floats, Integers

NEVER = np.inf  # the threshold that no answer reaches
# Standard errors by which precision must pass the target. The lowest threshold that just reaches it does so
# partly by luck, and this takes that back.
_MARGIN = 1.0
_BY_CHANCE = 0.01  # a shortfall that is less likely than this is taken for real


def lowest_threshold(confidences: Floats, right: Flags, target: float, margin: float = _MARGIN) -> float:
    """The one that answers most while it keeps to the target. It never parts equal confidences.

    >>> confidences, right = np.repeat([0.9, 0.7, 0.5], 100), np.arange(300) < 230
    >>> lowest_threshold(confidences, right, 0.95), lowest_threshold(confidences, right, 0.7)
    (0.6, 0.0)
    >>> lowest_threshold(confidences, ~right, 0.95)
    inf
    """
    order = np.argsort(-confidences, kind="stable")
    ranked, answered = confidences[order], np.arange(1, len(order) + 1)
    # A margin also allows for one mistake that has not been seen, so that a few answers promise nothing.
    precision = np.cumsum(right[order]) / (answered + (margin > 0))
    holds = precision - margin * np.sqrt(target * (1 - target) / answered) >= target
    holds[:-1] &= _are_apart(ranked[1:], ranked[:-1])
    if not holds.any():
        return NEVER
    last = np.flatnonzero(holds)[-1]
    return float(ranked[last : last + 2].mean()) if last + 1 < len(ranked) else 0.0


def falls_short(right: Flags, target: float) -> bool:
    """Whether so many of these answers are wrong that chance does not explain it.

    >>> falls_short(np.arange(10) < 9, 0.95), falls_short(np.arange(1000) < 900, 0.95)
    (False, True)
    """
    return bool(len(right) and scipy.special.bdtr(int(right.sum()), len(right), target) < _BY_CHANCE)


def stricter_classes(
    confidences: Floats, classes: Integers, right: Flags, target: float, threshold: float
) -> dict[int, float]:
    """Thresholds of their own, for the answered `classes` that fall short at the common one."""
    passes, stricter = confidences >= threshold, {}
    for one in np.unique(classes[passes]).tolist():
        if falls_short(right[own := passes & (classes == one)], target):
            stricter[one] = lowest_threshold(confidences[own], right[own], target, margin=0)
    return stricter


def cutoff(values: Floats, share: float) -> float:
    """The value that this share of them lie below, or fewer where equal ones are in the way.

    >>> cutoff(np.arange(100.0), 0.05), cutoff(np.ones(100), 0.05)
    (4.5, 0.5)
    """
    first_kept = np.sort(values)[min(round(share * len(values)), len(values) - 1)]
    return float(values[_are_apart(values, first_kept)].max(initial=0) + first_kept) / 2


def _are_apart(lower: Floats, higher: Floats) -> Flags:
    """By more than rounding, which differs between one message and a batch."""
    return higher - lower > 1e-12
