"""Bayes for one message of words at a time. NumPy's cost per call rules here, so this makes only two."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.core import bounds
from stream_nb.maths.bayes import words
from stream_nb.maths.bayes.counts import Floats
from stream_nb.maths.bayes.naive_bayes import NaiveBayes


class Joint(NamedTuple):
    scores: list[float]
    has_evidence: bool
    unknown: float  # occurrences of words that are out of vocabulary


class WordWeights:
    """The weights of up to `most` words that have been met. Gives the same scores as `NaiveBayes.score`."""

    def __init__(self, bayes: NaiveBayes, most: int = 100_000) -> None:
        self._bayes, width = bayes, len(bayes.plain_prior) + 1  # the last column says if a word is known
        self._most = min(most, bounds.rows_per_step(width))
        self._rows: dict[bytes, int] = {}
        self._weights = np.empty((0, width))
        fixed = bayes.prior_of_words(0.0)
        self._scaled = (bayes.prior_of_words(1.0) - fixed + bayes.absent).tolist()
        self._fixed = fixed.tolist()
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

    def joint(self, keys: list[bytes]) -> Joint | None:
        """None if a word has not been added."""
        counted = dict.fromkeys(keys) if self._by_presence else keys
        try:
            found = self._weights.take(list(map(self._rows.__getitem__, counted)), 0)
        except KeyError:
            return None
        *joint, length = np.add.reduce(found).tolist()
        unknown, bayes = len(counted) - length, self._bayes
        if length:
            variant = bayes.variant
            if unknown and self._scores_unknown:
                joint = (joint + words.unknown_amount(variant, unknown) * bayes.unknown_weight).tolist()
            scale = variant.scale(length)
            joint = [(x + a) * scale + b for x, a, b in zip(joint, self._scaled, self._fixed)]  # noqa: B905
        else:
            joint = bayes.plain_prior.tolist()
        if unknown and len(counted) < len(keys):
            known = dict(zip(counted, found[:, -1].tolist(), strict=True))
            unknown = len(keys) - sum(map(known.__getitem__, keys))
        return Joint(joint, bool(length), unknown)
