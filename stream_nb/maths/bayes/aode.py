"""Averaged one-dependence estimators (Webb, Boughton and Wang, 2005), as a gain over Naive Bayes.

Each known value of a record takes a turn as the parent, on which the others depend as well as on the class:

    P(x | y) = mean over i of  P(x_i | y) * product over j != i of P(x_j | y, x_i)

Naive Bayes has P(x_j | y) in place of P(x_j | y, x_i). Only the log ratio of the two is computed here, so
words, numbers, the prior and calibration are the same as for any other likelihood.
"""

from typing import NamedTuple

import numpy as np
import scipy

from stream_nb.maths.bayes.counts import Flags, Floats, Integers


class PairCounts(NamedTuple):
    """Learned records by class, for each value i of each record, and each two values i and j.

    A record with fewer fields than the widest is filled up with values that no class has.
    """

    value: Floats  # (records, fields, classes): those with value i
    field: Floats  # (records, fields, classes): those with any value in its field
    both: Floats  # (records, fields, fields, classes): those with values i and j
    parent: Floats  # (records, fields, fields, classes): those with value i, and any value in the field of j
    sizes: Floats  # (records, fields): how many values the field has

    def without(self, classes: Integers, weights: Integers) -> "PairCounts":
        """As each record would find them if it had not been learned, with this class and weight."""
        own = (np.arange(self.value.shape[2]) == classes[:, None]) * weights[:, None]
        value, field = (np.maximum(counts - own[:, None], 0) for counts in (self.value, self.field))
        both, parent = (np.maximum(counts - own[:, None, None], 0) for counts in (self.both, self.parent))
        return PairCounts(value, field, both, parent, self.sizes)


class Estimators:
    """Each record's estimators, one for each of its known values. `gain` has shape (records, classes).

    Two fields with an exclusive-or, learned from ten records of each kind, and one of the first class:

    >>> value, both = np.full((1, 2, 2), 10.0), np.full((1, 2, 2, 2), [10.0, 0.0])
    >>> counts = PairCounts(value, 2 * value, both, np.full_like(both, 10), np.full((1, 2), 2.0))
    >>> np.exp(Estimators(counts, alpha=1).gain).round(2).tolist()
    [[1.83, 0.17]]
    """

    def __init__(self, counts: PairCounts, alpha: float) -> None:
        known = counts.value.sum(axis=2) > 0
        self.is_pair: Flags = known[:, :, None] & known[:, None] & ~np.eye(known.shape[1], dtype=bool)
        smoothing = alpha * np.maximum(counts.sizes, 1)[:, :, None]
        alone = (counts.value + alpha) / (counts.field + smoothing)
        given = (counts.both + alpha) / (counts.parent + smoothing[:, None])
        self._ratios = np.log(given / alone[:, None]) * self.is_pair[..., None]

        # Where no value is known, every ratio is 1, and so is their mean.
        self._is_parent = (known | ~known.any(axis=1, keepdims=True))[:, :, None]
        self._by_parent = np.where(self._is_parent, self._ratios.sum(axis=2), -np.inf)
        best = self._by_parent.max(axis=1)
        total = np.exp(self._by_parent - best[:, None]).sum(axis=1)
        self.gain: Floats = best + np.log(total / self._is_parent.sum(axis=1))

    def shares(self) -> Floats:
        """`gain` split among the pairs i < j, shape (records, fields, fields, classes). The rest is zero.

        The log of a mean is not a sum. But it equals a weighted mean of the logs, if each is weighted by the
        logarithmic mean of its own term and the mean of all.
        """

        weights = scipy.special.exprel(self._by_parent - self.gain[:, None])
        shares = self._ratios * (weights / weights.sum(axis=1, keepdims=True))[:, :, None]
        return np.asarray((shares + shares.swapaxes(1, 2)) * np.triu(self.is_pair)[..., None])
