"""The layer's support vector machine: trying it on held-out records, and then fitting it to all.

It is linear, and takes each class against the rest with squared hinge loss. It is fitted by ascent on the
dual, a batch of records at a time. Each record proposes the step that would be best if it were alone, and one
exact line search per class scales the batch's steps.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.maths.bayes.calibration import clearly_lower
from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.layer.features import features_of
from stream_nb.maths.layer.fitted import Table
from stream_nb.text.bags import Bags

EPOCHS = 10  # six give the accuracy of liblinear on the benchmark sets, and ten a lower held-out log loss
_BATCH = 128
_SMALLEST = 0.05  # smaller weights are dropped, which leaves a tenth or less and costs no accuracy
COSTS = (1.0, 0.3)
_HELD_OUT = 1800  # records; enough to choose two or three numbers
_FOLDS = 5
_UNSMOOTHED = 30  # how many times as much a class's own share of a pair counts as everyone's
# With more records or tokens than these, runs of characters cost much time and add little accuracy. That time
# grows with the classes, and a late refit costs more accuracy than they add.
_GRAMS_UP_TO, _GRAMS_UP_TO_TOKENS = 2000, 100_000
_MANY_CLASSES, _GRAMS_AMONG_MANY = 10, 30_000

Singles = NDArray[np.float32]
Progress = Callable[[float], object]
_WORST_GAP = 50.0  # one absurd score must not set a strength for all
_STRONGEST = 30.0
_FIRMNESS = 5.0


def unwatched(share: float) -> None:
    pass


class _Batch(NamedTuple):
    records: slice
    columns: Integers  # the features that it has
    values: sparse.csr_array  # (records, columns)
    transposed: sparse.csr_array
    squares: Singles  # (records, 1)


class Problem:
    """`values` has shape (records, features), with the records in an order that looks random.

    `members` has shape (records, classes), and a 1 where the record is of the class.
    """

    def __init__(
        self, values: sparse.csr_array, is_pair: Flags, members: sparse.csr_array, weights: Floats
    ) -> None:
        records, having = len(weights), np.bincount(values.indices, minlength=len(is_pair))
        self._used = np.flatnonzero(having > is_pair)  # a pair must be in two records
        rarity = np.log((1 + records) / (1 + having[self._used])) + 1
        self._scale = (rarity / (1 + is_pair[self._used])).astype(np.float32)
        scaled = values[:, self._used].astype(np.float32)
        scaled.data *= self._scale[scaled.indices]
        mean_length = np.sqrt(np.square(scaled.data).sum(dtype=float) / records).astype(np.float32)
        scaled.data /= mean_length
        self._scale /= mean_length
        self._features, self._members, self._weights = len(is_pair), members, weights
        self._batches = [_batch(scaled, start) for start in range(0, records, _BATCH)]

    def fit(self, costs: Sequence[float], progress: Progress) -> sparse.csr_array:
        """Weights for the unscaled values, shape (features, costs * classes), one cost after another.

        A higher cost fits the records more closely. `progress` is told of each further share of the work.
        """
        records, count = self._members.shape
        offset = 2 * self._members.nnz / (records * count) - 1
        targets, their_costs = np.tile(np.arange(count), len(costs)), np.repeat(costs, count)
        step, parts = max(1, 8 * bounds.CELLS_PER_STEP // max(len(self._used), records)), []
        for start in range(0, len(targets), step):
            some = slice(start, start + step)
            tick = partial(progress, len(targets[some]) / len(targets) / EPOCHS / len(self._batches))
            dense = self._ascend(targets[some], their_costs[some], offset, tick)
            rows, columns = np.nonzero(np.abs(dense) > _SMALLEST)
            kept = dense[rows, columns] * self._scale[rows], (self._used[rows], columns)
            parts.append(sparse.csr_array(kept, (self._features, dense.shape[1])))
        return sparse.hstack(parts, "csr")

    def _ascend(self, targets: Integers, costs: Floats, offset: float, tick: Callable[[], object]) -> Singles:
        """The fixed `offset` is the mean target, so that a feature need not learn that most classes lose."""
        signs = np.where(self._members[:, targets].toarray(), np.float32(1), np.float32(-1))
        slack = (0.5 / costs / self._weights[:, None]).astype(np.float32)
        duals, weights = np.zeros_like(signs), np.zeros((len(self._used), len(targets)), np.float32)
        for _ in range(EPOCHS):
            for records, columns, values, transposed, squares in self._batches:
                own, sign, dual = weights.take(columns, 0), signs[records], duals[records]
                gradient = 1 - sign * (values @ own + np.float32(offset)) - slack[records] * dual
                step = np.maximum(gradient / (squares + slack[records]), -dual)
                change = transposed @ (sign * step)
                curvature = np.einsum("ij,ij->j", change, change) + (slack[records] * step * step).sum(axis=0)
                length = np.minimum((step * gradient).sum(axis=0) / np.maximum(curvature, 1e-20), 1)
                dual += length * step
                change *= length
                own += change
                weights[columns] = own
                tick()
        return weights


def _batch(scaled: sparse.csr_array, start: int) -> _Batch:
    some = scaled[start : start + _BATCH]
    columns, places = np.unique(some.indices, return_inverse=True)
    values = sparse.csr_array(
        (some.data, places.astype(np.int32), some.indptr), (some.shape[0], len(columns))
    )
    squares = values.power(2).sum(axis=1)[:, None]
    return _Batch(slice(start, start + _BATCH), columns, values, values.T.tocsr(), squares)


def folds(records: int, candidates: Integers) -> list[Integers]:
    """Fifths of the records, taken from the first `candidates`, until enough are held out.

    >>> [len(fold) for fold in folds(4000, np.arange(3000))]
    [800, 800, 800]
    """
    size = -(-records // _FOLDS)
    return [candidates[start : start + size] for start in range(0, min(len(candidates), _HELD_OUT), size)]


class Linear:
    """`members` is as for `Problem`. Records of one of `groups` are copies.

    `progress` is told of each further share.
    """

    def __init__(
        self,
        bags: Bags,
        members: sparse.csr_array,
        weights: Floats,
        groups: Integers,
        held: list[Integers],
        progress: Progress,
    ) -> None:
        tokens = _GRAMS_AMONG_MANY if members.shape[1] > _MANY_CLASSES else _GRAMS_UP_TO_TOKENS
        self.grams = len(bags) <= _GRAMS_UP_TO and len(bags.matrix.columns) <= tokens
        self._hashes, values, self._is_pair = features_of(bags, self.grams)
        self._values, self._members, self._groups = values.tocsr(), members, groups
        # Only the ratios of the weights count, or large ones would undo the regularisation.
        self._weights, self._held, self._progress = weights / weights.mean(), held, progress

    def out_of_fold(self) -> list[Floats]:
        """For each of `COSTS`, the held-out records' scores by layers that never saw them."""
        scores = []
        for fold in self._held:
            weights = self._fit(self._without(fold), COSTS)
            scores.append((self._values[fold] @ weights).toarray())
        return np.hsplit(np.vstack(scores), len(COSTS))

    def phrases_out_of_fold(self) -> Floats:
        """The held-out records' scores by the pairs of the others."""
        return np.vstack(
            [(self._values[fold] @ self._phrases(self._without(fold))).toarray() for fold in self._held]
        )

    def fit(self, cost: float, phrases: float) -> Table:
        """`phrases` is their share of the weights."""
        weights = self._fit(everyone := np.arange(len(self._groups)), (cost,))
        if phrases:
            weights = (weights * (1 - phrases) + self._phrases(everyone) * phrases).astype(np.float32)
        if weights.nnz > bounds.LAYER_CELLS:
            sizes = np.abs(weights.data)
            weights.data[sizes <= np.partition(sizes, -bounds.LAYER_CELLS)[-bounds.LAYER_CELLS]] = 0
            weights.eliminate_zeros()
        return Table.of(self._hashes, weights)

    def _without(self, fold: Integers) -> Integers:
        return np.flatnonzero(~np.isin(self._groups, self._groups[fold]))

    def _phrases(self, records: Integers) -> sparse.csr_array:
        """Naive Bayes over the pairs, shape (features, classes). It uses the many that only one record has.

        A class's share of a pair is smoothed with everyone's, so a class that lacks the pair needs no weight.
        """
        weighted = self._members[records].multiply(self._weights[records, None])
        counts = (self._values[records].sign().T @ weighted).tocsr()
        counts.data *= self._is_pair.repeat(np.diff(counts.indptr))
        counts.eliminate_zeros()
        everyone = counts.sum(axis=1).repeat(np.diff(counts.indptr)) / max(counts.sum(), 1)
        counts.data = np.log1p(_UNSMOOTHED * counts.data / counts.sum(axis=0)[counts.indices] / everyone)
        return counts

    def _fit(self, records: Integers, costs: tuple[float, ...]) -> sparse.csr_array:
        share = len(costs) / (len(self._held) * len(COSTS) + 1)
        problem = Problem(
            self._values[records], self._is_pair, self._members[records], self._weights[records]
        )
        return problem.fit(costs, lambda done: self._progress(done * share))


class Blend(NamedTuple):
    """`losses` and `hits` have an entry per record."""

    strengths: Floats
    losses: Floats
    hits: Flags

    def clearly_beats(self, other: "Blend") -> bool:
        """By more than one standard error of the gain in log loss, compared record by record."""
        return clearly_lower(self.losses, other.losses, 1)


def blend(terms: Sequence[Floats], classes: Integers, usual: Sequence[float] = ()) -> Blend:
    """The strengths, none below 0, whose sum of `terms` has the least log loss. A term is (records, classes).

    A few records move the first strengths only a little from the `usual` ones.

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

    firmness = _FIRMNESS / len(classes)

    def normalised(strengths: Floats) -> tuple[Floats, Floats]:
        joint = np.einsum("t,tcr->cr", strengths, gaps)
        odds = np.exp(joint - (best := joint.max(axis=0)))
        return odds / (total := odds.sum(axis=0)), best + np.log(total)

    def loss_and_slope(strengths: Floats) -> tuple[float, Floats]:
        shares, log_total = normalised(strengths)
        slope = np.einsum("cr,tcr->t", shares, gaps) / len(classes) - target.mean(axis=1)
        moved = np.zeros(len(terms))
        moved[: len(usual)] = strengths[: len(usual)] - usual
        loss = log_total.mean() - strengths @ target.mean(axis=1) + firmness * moved @ moved / 2
        return float(loss), slope + firmness * moved

    start, limits = np.full(len(terms), 0.5), [(0, _STRONGEST)] * len(terms)
    strengths = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", bounds=limits).x
    shares, log_total = normalised(strengths)
    return Blend(
        strengths, log_total - np.einsum("t,tr->r", strengths, true), shares.argmax(axis=0) == classes
    )
