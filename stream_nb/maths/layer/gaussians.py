"""A Gaussian for each class over sentence vectors, all with one covariance. Vectors have unit length."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Floats, Integers

# The dimensions of a vector are far from independent, so a score counts them as this many. On support
# tickets and on SMS, that calibrates a model with 2 to 12 examples a class, which has too few to tune on.
_INDEPENDENT = 16
_LEAST_SHARE = 0.25  # of all variance that is taken to lie within classes, however many records are copies
_LEAST_VARIANCE = 0.01  # several times what rounding a vector to int8 adds
SHRINKAGES = (0.1, 0.3, 0.6, 0.85)  # the sphere's share of a covariance. Fewer records need more of it


class Centres(NamedTuple):
    """Each class's mean vector, shape (classes, dimensions), and the number of vectors behind it."""

    means: Floats
    counts: Floats

    @property
    def pooled(self) -> Floats:
        return np.asarray(self.counts @ self.means / max(self.counts.sum(), 1))


class Shape(NamedTuple):
    """How vectors spread around their class's mean.

    `precision` is the inverse of the covariance, or one number for a sphere. `spread` is the mean squared
    distance of a vector from its class's mean, as measured with that precision.
    """

    precision: Floats | float
    spread: float


class Mix(NamedTuple):
    """How much Bayes and the Gaussians count, where those two answer without the linear layer."""

    bayes: float = 1.0
    embeddings: float = 1.0


class FittedGaussians(NamedTuple):
    """What a refit found. `strength` holds beside the linear layer, and `mix` for classes that it lacks."""

    shape: Shape
    strength: float
    mix: Mix


def sphere(centres: Centres) -> Shape:
    """The same variance in every direction. As vectors have unit length, the means alone give it.

    >>> round(sphere(Centres(np.array([[0.6, 0.0], [-0.6, 0.0]]), np.array([1e9, 1e9]))).precision, 3)
    3.125
    """
    means, counts = centres
    whole = 1 - centres.pooled @ centres.pooled
    scatter = counts @ (1 - np.square(means).sum(axis=1))
    # With one example a class there is no scatter, so the variance of all counts as one observation.
    within = (scatter + whole) / (counts.sum() - np.count_nonzero(counts) + 1)
    dimensions = means.shape[1]
    return Shape(float(dimensions / max(within, _LEAST_SHARE * whole, _LEAST_VARIANCE)), dimensions)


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

    def shapes(self, unit: float, shrinkages: tuple[float, ...] = SHRINKAGES) -> list[Shape]:
        """One for each shrinkage. `unit` is the length of a vector.

        >>> vectors = np.array([[3, 1], [-3, -1], [3, -1], [-3, 1]], np.int8)
        >>> (shape,) = Scatter.of(vectors, np.zeros(4, int), 1).shapes(1, (0.25,))
        >>> (3 / shape.precision.diagonal()).round(1).tolist()
        [32.0, 8.0]
        """
        within = self.products - (self.sums.T / np.maximum(self.counts, 1)) @ self.sums
        freedom = np.maximum(self.counts - 1, 0).sum()  # the vectors beyond the first of each class
        variances, axes = np.linalg.eigh(within / max(freedom, 1) / unit**2)
        variances = np.maximum(variances, 0)
        typical = max(variances.mean(), 1 / 12 / unit**2)  # rounding to integers adds a twelfth
        shrunk = ((1 - share) * variances + share * typical for share in shrinkages)
        return [Shape((axes / each) @ axes.T, float((variances / each).sum())) for each in shrunk]


class Gaussians:
    """A score is -(D - spread / n) / 2 for the squared distance D to the mean of n vectors, scaled down.

    The mean of few vectors is off by spread / n, and without that term a small class would seem far from all.
    A class without vectors stands at the mean of all.
    """

    def __init__(self, centres: Centres, shape: Shape) -> None:
        has_vectors = centres.counts > 0
        self._shape, self._counts = shape, centres.counts
        self._means = np.where(has_vectors[:, None], centres.means, centres.pooled)
        self._directions = np.dot(self._means, shape.precision)
        self._lengths = np.einsum("cd,cd->c", self._directions, self._means)
        self._allowance = shape.spread * has_vectors / np.maximum(centres.counts, 1)
        self._scale = -_INDEPENDENT / 2 / centres.means.shape[1]

    def scores(self, vectors: Floats) -> Floats:
        """Shape (records, classes), without the part that is the same for all classes."""
        distances = self._lengths - 2 * vectors @ self._directions.T
        return np.asarray(self._scale * (distances - self._allowance))

    def left_out(self, vectors: Floats, classes: Integers, weights: Integers) -> Floats:
        """`scores`, as if each record had not been added to its class's mean `weights` times."""
        scores, counts = self.scores(vectors), self._counts[classes]
        rest, applied = counts - weights, np.dot(vectors, self._shape.precision)
        squares = np.einsum("rd,rd->r", applied, vectors)
        distances = (
            squares + self._lengths[classes] - 2 * np.einsum("rd,rd->r", applied, self._means[classes])
        )
        others = np.maximum(rest, 1)
        own = self._scale * (distances * (counts / others) ** 2 - self._shape.spread / others - squares)
        scores[np.arange(len(classes)), classes] = np.where(rest > 0, own, scores.mean(axis=1))
        return scores
