"""Fitting the layer and the embeddings' Gaussians to a sample, and how much each counts beside Bayes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Floats, Integers, Variant
from stream_nb.maths.layer import hashes
from stream_nb.maths.layer.fitted import Layer, Strengths, Table
from stream_nb.maths.layer.gaussians import (
    SHRINKAGES,
    FittedGaussians,
    Gaussians,
    Mix,
    Scatter,
    Shape,
    sphere,
)
from stream_nb.maths.layer.trial import COSTS, Blend, Linear, Progress, blend, folds
from stream_nb.model.meta import LayerReport, Quality
from stream_nb.text.embeddings.encoder import SCALE
from stream_nb.text.vectors import stacked, vectors_of
from stream_nb.tuning.held_out import HeldOut
from stream_nb.tuning.sample import READING_SHARE

_LEAST = 50  # held-out records with a vector; fewer cannot say how much the Gaussians should count
# So few held-out records cannot show whether the layer helps. On text it nearly always does, at these
# strengths of Bayes and the layer.
FEW, _USUAL = 100, Strengths(bayes=0.6, linear=1.5)


class _Chosen(NamedTuple):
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

    def fit(self, folds: list[Integers], bayes: Floats, progress: Progress) -> _Chosen:
        """Chooses the shrinkage that mixes best with Bayes."""
        truth, candidates = self._held.columns[np.concatenate(folds)], self._out_of_fold(folds, progress)
        blends = [blend([bayes, scores], truth) for scores in candidates]
        best = int(np.argmin([each.losses.mean() for each in blends]))
        (shape,) = self._whole.shapes(SCALE, (SHRINKAGES[best],))
        return _Chosen(shape, Mix(*blends[best].strengths.tolist()), candidates[best])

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
        vectors, has_vector = vectors_of(self._held.bags(places), self._held.model.dimensions)
        classes, weights = (
            self._held.columns[places],
            self._held.weights[self._held.places.searchsorted(places)],
        )
        return Gaussians(self._centres, shape).left_out(vectors, classes, weights) * has_vector[:, None]


class LayerTrial:
    """The best blend of Bayes, the layer and any Gaussians, by their scores for `places` out of fold."""

    def __init__(self, held: HeldOut, variant: Variant, embeds: bool, progress: Progress) -> None:
        def fitting(share: float) -> None:
            progress(share * (1 - READING_SHARE))

        vectors = HeldVectors(held) if embeds else None
        places, bayes = held.calibrated(variant)
        parts = folds(len(np.unique(held.groups)), places)
        self.places = places = np.concatenate(parts)
        bayes, truth = bayes[: len(places)], held.columns[places]
        spheres = vectors and vectors.with_spheres(places, bayes)
        chosen = vectors.fit(parts, bayes, progress) if vectors and spheres else None
        embedded = [chosen.scores] if chosen else []

        members, weights = held.sample.members(held.model), held.sample.discounted(held.groups)
        self.linear = Linear(held.weighed_sample, members, weights, held.groups, parts, fitting)
        terms = [[bayes, scores, *embedded] for scores in self.linear.out_of_fold()]
        blends = [blend(each, truth, _USUAL if len(truth) < FEW else ()) for each in terms]
        at = int(np.argmin([each.losses.mean() for each in blends]))
        self.cost, self.best, self.alone = COSTS[at], blends[at], spheres or blend([bayes], truth)
        strengths = self.best.strengths.tolist()
        self.phrases, self.linear_scores = 0.0, terms[at][1]
        # Phrases make the layer several times as large, so they must earn their place.
        more = blend([*terms[at], phrases := self.linear.phrases_out_of_fold()], truth)
        if len(truth) >= FEW and more.strengths[-1] and more.clearly_beats(self.best):
            self.best, strengths = more, more.strengths.tolist()
            strengths[1] += strengths[-1]
            self.phrases = strengths[-1] / strengths[1]
            self.linear_scores = self.linear_scores * (1 - self.phrases) + phrases * self.phrases
        self.strengths = Strengths(*strengths[:2])
        self.gaussians = FittedGaussians(chosen.shape, strengths[2], chosen.mix) if chosen else None
        self.gaussian_scores = chosen.scores if chosen else None


def fit_layer(
    held: HeldOut, variant: Variant, embeds: bool, progress: Progress
) -> tuple[LayerReport, Layer | None, LayerTrial]:
    """The layer is None unless the held-out records show that it helps, or are too few to tell."""
    model, sample = held.model, held.sample
    # Read first, so that what is learned during the fit counts as learned after it.
    occurrences, documents = _counts_now(held, progress)
    trial = LayerTrial(held, variant, embeds, progress)
    best, strengths, gaussians, linear = trial.best, trial.strengths, trial.gaussians, trial.linear
    report = LayerReport(
        records=len(sample.bags),
        held_out=len(trial.places),
        without=_quality(trial.alone),
        blended=_quality(best),
        strengths=strengths._asdict() | ({"embeddings": gaussians.strength} if gaussians else {}),
    )
    # The Gaussians are stored with it.
    is_trusted = len(trial.places) < FEW and model.vocabulary > 0
    if not (gaussians or is_trusted or best.clearly_beats(trial.alone)):
        return report, None, trial
    class_ids, weights = np.array(model.class_ids), linear.fit(trial.cost, trial.phrases)
    layer = Layer(
        class_ids, strengths, linear.grams, weights, model.totals, occurrences, documents, gaussians
    )
    return report, layer, trial


def _quality(found: Blend) -> Quality:
    return Quality(float(found.hits.mean()), float(found.losses.mean()))


def _counts_now(held: HeldOut, progress: Progress) -> tuple[Table, Table]:
    """The stored occurrences and documents of the sample's keys: the commonest, if not all fit."""
    keys, counts, model = held.sample.bags.matrix.keys, held.sample.bags.matrix.counts, held.model
    names = hashes.of_keys(keys)
    order = np.lexsort([names, -np.diff(counts.indptr)])
    step, cells, taken = bounds.rows_per_read(len(model.labels)), 0, 0
    nothing = sparse.csr_array((0, len(model.labels)))
    occurrences, documents = [nothing], [nothing]
    while taken < len(keys) and cells < bounds.LAYER_CELLS // 2:
        some = [keys[at] for at in order[taken : taken + step].tolist()]
        rows = model.rows(held.store.read({"rows": some}).values["rows"])
        occurrences.append(sparse.csr_array(rows.occurrences))
        documents.append(sparse.csr_array(rows.documents))
        cells, taken = cells + documents[-1].nnz, taken + len(some)
        progress(0)
    names = names[order[:taken]]
    return Table.of(names, _small(occurrences)), Table.of(names, _small(documents))


def _small(parts: list[sparse.csr_array]) -> sparse.csr_array:
    """Whole numbers in the fewest bytes that hold them."""
    whole = sparse.vstack(parts, "csr")
    return whole.astype(np.min_scalar_type(int(whole.data.max(initial=0))))
