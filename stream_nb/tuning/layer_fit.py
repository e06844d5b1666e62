"""Fitting the layer to a sample of the ledger, and keeping it if held-out records show that it helps."""

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Floats, Variant
from stream_nb.maths.layer import hashes
from stream_nb.maths.layer.blend import Blend, blend
from stream_nb.maths.layer.fitted import Layer, Strengths
from stream_nb.maths.layer.gaussians import FittedGaussians
from stream_nb.maths.layer.table import Table
from stream_nb.maths.layer.trial import COSTS, Linear, Progress, folds
from stream_nb.model.meta import LayerReport, Quality
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bags
from stream_nb.tuning.embedding_fit import HeldVectors
from stream_nb.tuning.held_out import HeldOut


class LayerTrial:
    """The best blend of Bayes, the layer and any Gaussians. `joint` holds its scores for `places`."""

    def __init__(
        self, held: HeldOut, variant: Variant, vectors: HeldVectors | None, progress: Progress
    ) -> None:
        sample, (places, bayes) = held.sample, held.calibrated(variant)
        parts = folds(len(sample.bags), places)
        self.places = places = np.concatenate(parts)
        bayes, truth = bayes[: len(places)], held.columns[places]
        spheres = vectors and vectors.with_spheres(places, bayes)
        self.gaussians = vectors.fit(parts, bayes, progress) if vectors and spheres else None
        embedded = [self.gaussians.scores] if self.gaussians else []

        self.linear = Linear(
            sample.bags, held.columns, sample.weights, len(held.model.labels), parts, progress
        )
        terms = [[bayes, scores, *embedded] for scores in self.linear.out_of_fold()]
        blends = [blend(each, truth) for each in terms]
        at = int(np.argmin([each.losses.mean() for each in blends]))
        self.cost, self.best, self.alone = COSTS[at], blends[at], spheres or blend([bayes], truth)
        self.joint: Floats = np.tensordot(self.best.strengths, terms[at], 1)


def fit_layer(
    store: Store, held: HeldOut, variant: Variant, vectors: HeldVectors | None, progress: Progress
) -> tuple[LayerReport, Layer | None, LayerTrial]:
    model, sample = held.model, held.sample
    # Read first, so that what is learned during the fit counts as learned after it.
    occurrences, documents = _counts_now(store, held, sample.bags, progress)
    trial = LayerTrial(held, variant, vectors, progress)
    best, fitted, linear = trial.best, trial.gaussians, trial.linear
    strengths = Strengths(*best.strengths[:2].tolist())
    gaussians = fitted and FittedGaussians(fitted.shape, float(best.strengths[2]), fitted.mix)
    report = LayerReport(
        records=len(sample.bags),
        held_out=len(trial.places),
        without=_quality(trial.alone),
        blended=_quality(best),
        strengths=strengths._asdict() | ({"embeddings": gaussians.strength} if gaussians else {}),
    )
    # With Gaussians it is kept in any case, since it also tells which classes are new and need relief.
    if not (gaussians or best.clearly_beats(trial.alone)):
        return report, None, trial
    class_ids, weights = np.array(model.class_ids), linear.fit(trial.cost)
    layer = Layer(
        class_ids, strengths, linear.grams, weights, model.totals, occurrences, documents, gaussians
    )
    return report, layer, trial


def _quality(found: Blend) -> Quality:
    return Quality(float(found.hits.mean()), float(found.losses.mean()))


def _counts_now(store: Store, held: HeldOut, bags: Bags, progress: Progress) -> tuple[Table, Table]:
    """The stored occurrences and documents of the sample's keys: the commonest, if not all fit."""
    keys, model = bags.matrix.keys, held.model
    names = hashes.of_keys(keys)
    order = np.lexsort([names, -np.diff(bags.matrix.counts.indptr)])
    step, cells, taken = bounds.rows_per_read(len(model.labels)), 0, 0
    nothing = sparse.csr_array((0, len(model.labels)))
    occurrences, documents = [nothing], [nothing]
    while taken < len(keys) and cells < bounds.LAYER_CELLS // 2:
        some = [keys[at] for at in order[taken : taken + step].tolist()]
        rows = model.rows(store.read({"rows": some}).values["rows"])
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
