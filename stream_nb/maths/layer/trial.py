"""Trying the layer on held-out records, and then fitting it to all."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Floats, Integers
from stream_nb.maths.layer.features import features_of
from stream_nb.maths.layer.fitted import Table
from stream_nb.maths.layer.svm import Problem
from stream_nb.text.bags import Bags

COSTS = (1.0, 0.3)
_HELD_OUT = 1800  # records; enough to choose two or three numbers
_FOLDS = 5
# With more records or tokens than these, runs of characters cost much time and add no accuracy.
_GRAMS_UP_TO, _GRAMS_UP_TO_TOKENS = 2000, 100_000

Progress = Callable[[float], object]


def folds(records: int, candidates: Integers) -> list[Integers]:
    """Fifths of the records, taken from the first `candidates`, until enough are held out.

    >>> [len(fold) for fold in folds(4000, np.arange(3000))]
    [800, 800, 800]
    """
    size = -(-records // _FOLDS)
    return [candidates[start : start + size] for start in range(0, min(len(candidates), _HELD_OUT), size)]


class Linear:
    """`classes` holds each record's class, of `count` classes. `progress` is told of each further share."""

    def __init__(
        self,
        bags: Bags,
        classes: Integers,
        weights: Integers,
        count: int,
        held: list[Integers],
        progress: Progress,
    ) -> None:
        self.grams = len(bags) <= _GRAMS_UP_TO and len(bags.matrix.columns) <= _GRAMS_UP_TO_TOKENS
        self._hashes, values, self._is_pair = features_of(bags, self.grams)
        self._values, self._classes, self._count = values.tocsr(), classes, count
        # Only the ratios of the weights count, or large ones would undo the regularisation.
        self._weights, self._held, self._progress = weights / weights.mean(), held, progress

    def out_of_fold(self) -> list[Floats]:
        """For each of `COSTS`, the held-out records' scores by layers that never saw them."""
        scores = []
        for fold in self._held:
            weights = self._fit(np.setdiff1d(np.arange(len(self._classes)), fold), COSTS)
            scores.append((self._values[fold] @ weights).toarray())
        return np.hsplit(np.vstack(scores), len(COSTS))

    def fit(self, cost: float) -> Table:
        weights = self._fit(np.arange(len(self._classes)), (cost,))
        if weights.nnz > bounds.LAYER_CELLS:
            sizes = np.abs(weights.data)
            weights.data[sizes <= np.partition(sizes, -bounds.LAYER_CELLS)[-bounds.LAYER_CELLS]] = 0
            weights.eliminate_zeros()
        return Table.of(self._hashes, weights)

    def _fit(self, records: Integers, costs: tuple[float, ...]) -> sparse.csr_array:
        share = len(costs) / (len(self._held) * len(COSTS) + 1)
        problem = Problem(
            self._values[records], self._is_pair, self._classes[records], self._weights[records]
        )
        return problem.fit(self._count, costs, lambda done: self._progress(done * share))
