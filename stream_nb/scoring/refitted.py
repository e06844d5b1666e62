"""The terms that stay the same until the next refit: the layer, and Bayes as it was then."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from msgspec.structs import replace

from stream_nb.maths.bayes.counts import Evidence, Floats, Moments, Variant
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Scores, Sums
from stream_nb.maths.bayes.word_weights import WordWeights
from stream_nb.maths.layer import hashes
from stream_nb.maths.layer.features import features_of, features_of_words
from stream_nb.maths.layer.fitted import Layer
from stream_nb.model.state import Model
from stream_nb.scoring.combine import Layered, Standing
from stream_nb.scoring.fetch import Lookup, evidence_of

_OUTGROWN = 2  # a class that has grown or shrunk by more than this factor is not the one that the layer knows


class Refitted:
    """What one refit left, for every version of the model after it. Its columns are the layer's classes."""

    def __init__(self, layer: Layer, variant: Variant) -> None:
        self.layer, self.variant = layer, replace(variant, prior=None)
        self._words = WordWeights(NaiveBayes(layer.totals, self.variant, ()))

    def counts(self, keys: list[bytes]) -> tuple[Floats, Floats]:
        """The occurrences and documents of these keys at the refit."""
        names = hashes.of_keys(keys)
        documents = self.layer.documents.sparse_rows(names).toarray()
        if self.variant.by_presence:
            return documents, documents
        return self.layer.occurrences.sparse_rows(names).toarray(), documents

    def frozen_of_words(self, keys: list[bytes]) -> Floats:
        """Bayes as it was, for one text."""
        if (frozen := self._words.joint(keys)) is None:
            distinct = list(dict.fromkeys(keys))
            self._words.add(distinct, *self.counts(distinct))
            frozen = self._words.joint(keys)
            assert frozen is not None
        return frozen[0]


class LayerView:
    """A refit as it stands to the classes of one model version."""

    def __init__(self, refitted: Refitted, model: Model) -> None:
        self.refitted, layer = refitted, refitted.layer
        columns = np.array([model.columns.get(class_id, -1) for class_id in layer.class_ids.tolist()])
        growth = np.append(model.documents, 0)[columns] / layer.totals.documents
        is_merged = np.bincount(columns + 1)[columns + 1] > 1
        theirs = np.flatnonzero((growth <= _OUTGROWN) & (growth >= 1 / _OUTGROWN) & ~is_merged)
        settled = columns[theirs]
        # Steps are sized by the live classes, so the layer's must not be many more.
        self.applies = len(settled) >= 2 and len(columns) <= _OUTGROWN * len(model.labels)
        unsettled, sizes = np.setdiff1d(np.arange(len(model.labels)), settled), np.zeros(0)
        if self.applies and len(unsettled):
            sizes = np.minimum(model.documents[unsettled] / np.median(model.documents[settled]), 1)
        self._standing = Standing(settled, unsettled, sizes)
        self._columns = np.zeros(len(model.labels), np.int64)  # the layer's, for each settled class
        self._columns[settled] = theirs
        # Numbers take their live Gaussians in both terms. One label hardly moves a Gaussian, while a field
        # that starts to vary would make the difference between the two terms huge.
        numeric = {
            name: Moments(field.count[columns], field.mean[columns], field.variance[columns], field.pooled)
            for name, field in model.totals.numeric.items()
        }
        self.frozen = NaiveBayes(replace(layer.totals, numeric=numeric), refitted.variant, ())

    def terms(self, lookup: Lookup) -> Layered:
        layer = self.refitted.layer
        names, values, _ = features_of(lookup.bags, layer.grams)
        return self._layered(layer.weights.product(values, names), self.frozen_scores(lookup).joint)

    def terms_of_words(self, keys: list[bytes]) -> Layered:
        """`terms` for one text."""
        layer = self.refitted.layer
        names, values = features_of_words(keys, layer.grams)
        return self._layered(
            layer.weights.weighted_sum(values, names)[None], self.refitted.frozen_of_words(keys)
        )

    def frozen_blocks(self, lookup: Lookup) -> Iterator[tuple[list[bytes], Evidence]]:
        for keys, live in lookup.blocks():
            yield keys, evidence_of(keys, live.counts, *self.refitted.counts(keys))

    def frozen_scores(self, lookup: Lookup) -> Scores:
        """Bayes as it was at the refit, in the layer's classes."""
        sums = [self.frozen.sums(evidence) for _, evidence in self.frozen_blocks(lookup)]
        return self.frozen.score(reduce(Sums.plus, sums), lookup.numbers)

    def in_its_columns(self, amounts: Floats) -> Floats:
        """The settled classes' amounts, shape (records, the layer's classes)."""
        moved, settled = np.zeros((len(amounts), len(self.refitted.layer.class_ids))), self._standing.settled
        moved[:, self._columns[settled]] = amounts[:, settled]
        return moved

    def _layered(self, linear: Floats, frozen: Floats) -> Layered:
        columns, strengths = self._columns, self.refitted.layer.strengths
        return Layered(linear.take(columns, 1), frozen.take(columns, 1), strengths, self._standing)
