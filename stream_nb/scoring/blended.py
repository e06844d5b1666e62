"""Live Bayes together with the layer of the last refit.

    score = live Bayes + a * layer - (1 - b) * Bayes as it was at the refit

So whatever was learned or retracted since the refit acts at once, and at full strength.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_nb.maths.bayes.counts import Evidence, Floats, Integers, Moments, Variant
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Scores, Sums
from stream_nb.maths.layer import hashes
from stream_nb.maths.layer.features import features_of, features_of_words
from stream_nb.maths.layer.fitted import Layer
from stream_nb.model.state import Model
from stream_nb.scoring.embedded import Relief
from stream_nb.scoring.evidence import evidence_of
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.word_weights import WordWeights

_OUTGROWN = 2  # a class that has grown or shrunk by more than this factor is not the one that the layer knows


class Refitted:
    """The two terms that stay the same until the next refit. Their columns are the layer's classes."""

    def __init__(self, layer: Layer, variant: Variant) -> None:
        self.layer = layer
        self.bayes = NaiveBayes(layer.totals, replace(variant, prior=None), ())
        self._words = WordWeights(self.bayes)

    def counts(self, keys: list[bytes]) -> tuple[Floats, Floats]:
        """The occurrences and documents of these keys at the refit."""
        names = hashes.of_keys(keys)
        documents = self.layer.documents.sparse_rows(names).toarray()
        if self.bayes.variant.by_presence:
            return documents, documents
        return self.layer.occurrences.sparse_rows(names).toarray(), documents

    def evidence(self, keys: list[bytes], live: Evidence) -> Evidence:
        return evidence_of(keys, live.counts, *self.counts(keys))

    def correction(self, lookup: Lookup, frozen: Scores) -> Floats:
        """What is added to live Bayes, shape (records, the layer's classes)."""
        names, values, _ = features_of(lookup.bags, self.layer.grams)
        return self._combined(self.layer.weights.product(values, names), frozen.joint)

    def correction_of_words(self, keys: list[bytes]) -> Floats:
        """`correction` for one text."""
        if (frozen := self._words.joint(keys)) is None:
            distinct = list(dict.fromkeys(keys))
            self._words.add(distinct, *self.counts(distinct))
            frozen = self._words.joint(keys)
            assert frozen is not None
        names, values = features_of_words(keys, self.layer.grams)
        return self._combined(self.layer.weights.weighted_sum(values, names), np.array(frozen.scores))

    def _combined(self, linear: Floats, frozen: Floats) -> Floats:
        strengths = self.layer.strengths
        return strengths.linear * linear - (1 - strengths.bayes) * frozen


class Recipe(NamedTuple):
    """One record's gap between two classes, as the sum of each term's scores times these coefficients."""

    instant: Floats
    correction: Floats
    unlayered: Floats


class Blender:
    """How the layer's classes stand to those of one model version.

    A class is settled if the layer knows it at about its present size. Any other leads or trails the best
    settled class by just what it does without the layer.
    """

    def __init__(self, refitted: Refitted, model: Model) -> None:
        self.refitted, self._sizes = refitted, model.documents
        layer = refitted.layer
        columns = np.array([model.columns.get(class_id, -1) for class_id in layer.class_ids.tolist()])
        growth = np.append(model.documents, 0)[columns] / layer.totals.documents
        is_merged = np.bincount(columns + 1)[columns + 1] > 1
        self._theirs: Integers = np.flatnonzero(
            (growth <= _OUTGROWN) & (growth >= 1 / _OUTGROWN) & ~is_merged
        )
        self._settled: Integers = columns[self._theirs]
        self._others: Integers = np.setdiff1d(np.arange(len(model.labels)), self._settled)
        # Steps are sized by the live classes, so the layer's must not be many more.
        self.applies = len(self._settled) >= 2 and len(columns) <= _OUTGROWN * len(model.labels)
        # Numbers take their live Gaussians in both terms. One label hardly moves a Gaussian, while a field
        # that starts to vary would make the difference between the two terms huge.
        numeric = {
            name: Moments(field.count[columns], field.mean[columns], field.variance[columns], field.pooled)
            for name, field in model.totals.numeric.items()
        }
        self._frozen = NaiveBayes(replace(layer.totals, numeric=numeric), refitted.bayes.variant, ())

    def frozen_scores(self, lookup: Lookup) -> Scores:
        """Bayes as it was at the refit, in the layer's classes."""
        sums = [self._frozen.sums(self.refitted.evidence(*block)) for block in lookup.blocks()]
        return self._frozen.score(reduce(Sums.plus, sums), lookup.numbers)

    def blend(self, instant: Floats, correction: Floats, unlayered: Floats) -> Floats:
        """`instant` is the live part of the settled classes' scores. It has shape (records, classes)."""
        joint = np.empty_like(instant)
        joint[:, self._settled] = blended = instant[:, self._settled] + correction[:, self._theirs]
        if len(self._others):
            lift = blended.max(axis=1) - unlayered[:, self._settled].max(axis=1)
            joint[:, self._others] = unlayered[:, self._others] + lift[:, None]
        return joint

    def relief(self, on_bayes: Floats, unlayered: Floats) -> Relief:
        """With embeddings, Bayes counts by the root of an unsettled class's size over a settled one's."""
        sizes, doubts = self._sizes, np.zeros(len(self._sizes))
        doubts[self._others] = 1 - np.sqrt(
            np.minimum(sizes[self._others] / np.median(sizes[self._settled]), 1)
        )
        return Relief(on_bayes * doubts, self._settled[unlayered[:, self._settled].argmax(axis=1)][:, None])

    def recipe(self, unlayered: Floats, joint: Floats, gap: Floats) -> Recipe:
        """From one record's rows of `blend`'s input and result. `gap` is 1 and -1 at the two classes."""
        on_instant, on_unlayered, unsettled = gap.copy(), gap.copy(), gap[self._others].sum()
        on_instant[self._others] = on_unlayered[self._settled] = 0
        on_instant[self._settled[joint[self._settled].argmax()]] += unsettled
        on_unlayered[self._settled[unlayered[self._settled].argmax()]] -= unsettled
        on_correction = np.zeros(len(self.refitted.layer.class_ids))
        on_correction[self._theirs] = on_instant[self._settled]
        return Recipe(on_instant, on_correction, on_unlayered)
