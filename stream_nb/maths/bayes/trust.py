"""How far a message's scores can be taken at their word, from 0 to 1. The log odds are multiplied by it.

Calibration holds for messages like the learned ones. It says nothing of nonsense, of another language, or of
one word asked of a model of long texts. There a few known words would decide, and seem sure.
"""

import numpy as np

from stream_nb.maths.bayes.counts import Floats, Totals

_SEEN_ONCE = 0.6  # of a vocabulary, about
_SHORT = 0.15  # of a typical record
_SCARCE, _LOPSIDED = 30, 3  # records outside the largest class, and how many times as many that one has


class Trust:
    def __init__(self, totals: Totals) -> None:
        # About this share of a learned record's words would be known without it.
        usual = max(1 - _SEEN_ONCE * totals.vocabulary / max(totals.presences.sum(), 1), 0.05)
        self._short = max(_SHORT * totals.occurrences.sum() / totals.documents.sum(), 1e-9)
        # A model that knows few words cannot tell much by them, so the power falls with `usual`.
        self._enough, self._power, self._most = 0.6 * usual, 3 * usual**2, 1.0
        others = totals.documents.sum() - totals.documents.max()
        if 0 < others < _SCARCE and totals.documents.max() > _LOPSIDED * _SCARCE:
            # It has hardly seen another class, so whatever is a little unlike the large one may be of one.
            self._enough, self._power, self._most = usual, 2 * self._power, np.sqrt((others + 1) / _SCARCE)

    def of(self, known: Floats, unknown: Floats, tokens: Floats) -> Floats:
        """From the known features and the unknown words as they count, and all word occurrences.

        >>> totals = Totals(*np.array([[500.0, 500], [5000, 5000], [5000, 5000], [0, 0]]), 800, [], {}, {})
        >>> Trust(totals).of(np.array([9.0, 1]), np.array([1.0, 3]), np.array([10.0, 4])).round(2).tolist()
        [1.0, 0.11]
        """
        share = known / np.maximum(known + unknown, 1e-9)
        by_words = np.minimum(share / self._enough, 1) ** self._power
        by_length = np.sqrt(np.minimum(np.maximum(tokens, known) / self._short, 1))
        return np.where(known > 0, np.maximum(self._most * by_words * by_length, 1e-6), 1.0)
