"""Bayes for one message of words at a time. NumPy's cost per call rules here, so this makes few."""

from collections.abc import Sequence

import numpy as np

from stream_nb.core import bounds
from stream_nb.maths.bayes import words
from stream_nb.maths.bayes.counts import Floats
from stream_nb.maths.bayes.naive_bayes import NaiveBayes


class WordWeights:
    """The weights of up to `most` words that have been met. Gives the same scores as `NaiveBayes.score`."""

    def __init__(self, bayes: NaiveBayes, most: int = 100_000) -> None:
        self._bayes, width = bayes, len(bayes.plain_prior) + 1  # the last column says if a word is known
        self._most = min(most, bounds.rows_per_step(width))
        self._rows: dict[bytes, int] = {}
        self._weights = np.empty((0, width))
        self._fixed = bayes.prior_of_words(0.0)
        self._scaled = bayes.prior_of_words(1.0) - self._fixed + bayes.absent
        self._by_presence = bayes.variant.by_presence
        self._scores_unknown = words.scores_unknown(bayes.variant)

    def add(self, keys: Sequence[bytes], occurrences: Floats, documents: Floats) -> None:
        """Takes the rows of distinct `keys`."""
        if len(self._rows) + len(keys) > self._most:
            self._rows = {}
        start, fresh = len(self._rows), [at for at, key in enumerate(keys) if key not in self._rows]
        if start + len(fresh) > len(self._weights):
            self._weights = np.resize(self._weights, (2 * start + len(fresh), self._weights.shape[1]))
        known = documents.any(axis=1, keepdims=True)
        weights = np.hstack([self._bayes.word_weights(occurrences, documents) * known, known])
        self._weights[start : start + len(fresh)] = weights[fresh]
        self._rows.update((keys[at], row) for row, at in enumerate(fresh, start))

    def joint(self, keys: list[bytes]) -> tuple[Floats, bool, float] | None:
        """Scores of shape (1, classes), whether any word is known, and how many are not.

        None if a word has not been added.
        """
        counted = dict.fromkeys(keys) if self._by_presence else keys
        try:
            found = self._weights.take(list(map(self._rows.__getitem__, counted)), 0)
        except KeyError:
            return None
        sums, bayes, variant = np.add.reduce(found), self._bayes, self._bayes.variant
        joint, unknown = sums[:-1], len(counted) - (length := sums.item(-1))
        if length:
            if unknown and self._scores_unknown:
                joint = joint + words.unknown_amount(variant, unknown) * bayes.unknown_weight
            joint = joint + self._scaled
            if (scale := variant.scale(length)) != 1:
                joint *= scale
            if variant.prior is not None:
                joint += self._fixed
        else:
            joint = bayes.plain_prior
        if unknown and len(counted) < len(keys):
            known = dict(zip(counted, found[:, -1].tolist(), strict=True))
            unknown = len(keys) - sum(map(known.__getitem__, keys))
        return joint[None], bool(length), unknown
