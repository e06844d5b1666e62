"""The covariance of sentence vectors around their classes' means, shrunk towards a sphere."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Floats, Integers
from stream_nb.maths.layer.gaussians import Shape

SHRINKAGES = (0.1, 0.3, 0.6, 0.85)  # the sphere's share. The fewer the records, the more it needs


class Scatter(NamedTuple):
    """Sums over some records' integer vectors. They are exact, so a fold's can be taken off again."""

    products: Floats  # (dimensions, dimensions)
    sums: Floats  # (classes, dimensions)
    counts: Floats  # (classes,)

    @staticmethod
    def of(vectors: NDArray[np.int8], classes: Integers, count: int) -> "Scatter":
        records, dimensions = vectors.shape
        products, sums = np.zeros((dimensions, dimensions)), np.zeros((count, dimensions))
        members = sparse.csc_array((np.ones(records), (classes, np.arange(records))), (count, records))
        for start in range(0, records, step := bounds.rows_per_step(dimensions)):
            some = vectors[start : start + step].astype(float)
            products += some.T @ some
            sums += members[:, start : start + step] @ some
        return Scatter(products, sums, np.bincount(classes, minlength=count).astype(float))

    def without(self, part: "Scatter") -> "Scatter":
        return Scatter(*map(np.subtract, self, part))

    @property
    def freedom(self) -> int:
        """How many vectors there are beyond the first of each class."""
        return int(self.counts.sum() - np.count_nonzero(self.counts))

    def shapes(self, unit: float, shrinkages: tuple[float, ...] = SHRINKAGES) -> list[Shape]:
        """One for each shrinkage. `unit` is the length of a vector.

        >>> vectors = np.array([[3, 1], [-3, -1], [3, -1], [-3, 1]], np.int8)
        >>> (shape,) = Scatter.of(vectors, np.zeros(4, int), 1).shapes(1, (0.25,))
        >>> (3 / shape.precision.diagonal()).round(1).tolist()
        [32.0, 8.0]
        """
        within = self.products - (self.sums.T / np.maximum(self.counts, 1)) @ self.sums
        variances, axes = np.linalg.eigh(within / max(self.freedom, 1) / unit**2)
        variances = np.maximum(variances, 0)
        typical = max(variances.mean(), 1 / 12 / unit**2)  # rounding to integers adds a twelfth
        shrunk = ((1 - share) * variances + share * typical for share in shrinkages)
        return [Shape((axes / each) @ axes.T, float((variances / each).sum())) for each in shrunk]
