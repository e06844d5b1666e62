"""The Gaussians of a model with embeddings, as tuning tries them on held-out records."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_nb.maths.bayes.counts import Floats, Integers
from stream_nb.maths.layer.blend import Blend, blend
from stream_nb.maths.layer.covariance import SHRINKAGES, Scatter
from stream_nb.maths.layer.gaussians import Gaussians, Mix, Shape, sphere
from stream_nb.maths.layer.trial import Progress
from stream_nb.text.bags import Bags
from stream_nb.text.embeddings.encoder import SCALE
from stream_nb.text.vectors import stacked, vectors_of
from stream_nb.tuning.held_out import HeldOut

_LEAST = 50  # held-out records with a vector; fewer cannot say how much the Gaussians should count


class Chosen(NamedTuple):
    shape: Shape
    mix: Mix
    scores: Floats  # of the held-out records, out of fold


class HeldVectors:
    """Means come from the stored sums, as they do in scoring. Only the covariance comes from the sample."""

    def __init__(self, held: HeldOut) -> None:
        self._held, self._bags, self._centres = held, held.sample.bags, held.centres

    def with_spheres(self, places: Integers, bayes: Floats) -> Blend | None:
        """The best mix for these records of the sample, given their scores under Bayes."""
        if len(self._having(places)) < _LEAST:
            return None
        return blend([bayes, self.spheres(places)], self._held.columns[places])

    def spheres(self, places: Integers) -> Floats:
        """The scores of these records without a fitted covariance. Zeros for one that has no vector."""
        if not self._having(places):
            return np.zeros((len(places), len(self._centres.counts)))
        return self._left_out(places, sphere(self._centres))

    def fit(self, folds: list[Integers], bayes: Floats, progress: Progress) -> Chosen:
        """Chooses the shrinkage that mixes best with Bayes."""
        truth, candidates = self._held.columns[np.concatenate(folds)], self._out_of_fold(folds, progress)
        blends = [blend([bayes, scores], truth) for scores in candidates]
        best = int(np.argmin([each.losses.mean() for each in blends]))
        (shape,) = self._whole.shapes(SCALE, (SHRINKAGES[best],))
        return Chosen(shape, Mix(*blends[best].strengths.tolist()), candidates[best])

    @cached_property
    def _whole(self) -> Scatter:
        return self._scatter(np.arange(len(self._bags)))

    def _out_of_fold(self, folds: list[Integers], progress: Progress) -> list[Floats]:
        """For each of `SHRINKAGES`, the folds' scores under covariances that never saw them."""
        scores = []
        for fold in folds:
            shapes = self._whole.without(self._scatter(fold)).shapes(SCALE)
            scores.append([self._left_out(fold, shape) for shape in shapes])
            progress(0)
        return [np.vstack([each[at] for each in scores]) for at in range(len(SHRINKAGES))]

    def _having(self, places: Integers) -> list[int]:
        return [at for at in places.tolist() if at in self._bags.vectors]

    def _scatter(self, places: Integers) -> Scatter:
        """Each record counts once here: a weight says how much it matters, not how texts vary."""
        having, dimensions = self._having(places), self._held.model.dimensions
        vectors = stacked([self._bags.vectors[at] for at in having], dimensions)
        return Scatter.of(vectors, self._held.columns[having], len(self._centres.counts))

    def _left_out(self, places: Integers, shape: Shape) -> Floats:
        bags = Bags.of(map(self._bags.__getitem__, places.tolist()))
        vectors, has_vector = vectors_of(bags, self._held.model.dimensions)
        classes, weights = self._held.columns[places], self._held.sample.weights[places]
        return Gaussians(self._centres, shape).left_out(vectors, classes, weights) * has_vector[:, None]
