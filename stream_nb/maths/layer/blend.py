"""How much each kind of score counts, chosen on held-out records. This also calibrates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.maths.bayes.counts import Flags, Floats, Integers

_WORST_GAP = 50.0  # one absurd score must not set a strength for all
_STRONGEST = 30.0


class Blend(NamedTuple):
    """`losses` and `hits` have an entry per record."""

    strengths: Floats
    losses: Floats
    hits: Flags

    def clearly_beats(self, other: "Blend") -> bool:
        """By more than one standard error of the gain in log loss, compared record by record."""
        gains = other.losses - self.losses
        return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))


def blend(terms: Sequence[Floats], classes: Integers) -> Blend:
    """The strengths, none below 0, whose sum of `terms` has the least log loss. A term is (records, classes).

    >>> right, noise = np.eye(2)[[0, 1] * 50], np.eye(2)[[0, 0, 1, 1] * 25]
    >>> blend([right, noise], np.array([0, 1] * 50)).strengths.round().tolist()
    [5.0, 0.0]
    """
    from scipy.optimize import minimize

    # Classes run down the rows here, since NumPy is slow to sum over a short last axis.
    gaps = np.stack([np.maximum(term - term.max(axis=1, keepdims=True), -_WORST_GAP).T for term in terms])
    true = gaps[:, classes, np.arange(len(classes))]
    # A sample without mistakes would drive a strength up for ever, so allow for one that has not been seen.
    target = true + (gaps.mean(axis=1) - true) / (len(classes) + 2)

    def normalised(strengths: Floats) -> tuple[Floats, Floats]:
        joint = np.einsum("t,tcr->cr", strengths, gaps)
        odds = np.exp(joint - (best := joint.max(axis=0)))
        return odds / (total := odds.sum(axis=0)), best + np.log(total)

    def loss_and_slope(strengths: Floats) -> tuple[float, Floats]:
        shares, log_total = normalised(strengths)
        slope = np.einsum("cr,tcr->t", shares, gaps) / len(classes) - target.mean(axis=1)
        return float(log_total.mean() - strengths @ target.mean(axis=1)), slope

    start, limits = np.full(len(terms), 0.5), [(0, _STRONGEST)] * len(terms)
    strengths = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", bounds=limits).x
    shares, log_total = normalised(strengths)
    return Blend(
        strengths, log_total - np.einsum("t,tr->r", strengths, true), shares.argmax(axis=0) == classes
    )
