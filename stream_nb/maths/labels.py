"""The rule that gives each label's log odds, where a record may have several.

One logistic model serves all labels, so a rare or new label gains from what the common ones have shown.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.maths.bayes.counts import Flags, Floats

_WORTH_OF_EXPECTED = 200  # labels, beside which what the probabilities expect counts as much as the truth


class LabelRule(NamedTuple):
    """What each input is multiplied by. Each `best` is the highest over all of the message's labels."""

    words: float = 0.0  # Bayes's log odds without the prior
    words_by_size: float = 0.0  # times the log of the label's records
    best_words: float = 0.0
    layer: float = 0.0
    best_layer: float = 0.0
    closeness: float = 0.0  # the cosine of the message's vector and the label's mean, about the mean of all
    best_closeness: float = 0.0
    prior: float = 0.0  # the log odds of the label's share of the records
    length: float = 0.0  # the root of the known words over the label's records
    leads: float = 0.0  # 1 if the label has the best words
    base: float = 0.0
    base_by_size: float = 0.0


TEXTBOOK = LabelRule(words=1, prior=1)
# Without the layer and with it. They are a fit to small draws from four public sets, and a few records move
# them only a little.
USUAL = (
    LabelRule(1.89, 0.49, -0.91, 0, 0, 8, -3, 0.39, 0, 0.43, -0.86, 0.14),
    LabelRule(1.43, 0.12, -0.94, 5.16, -1.85, 8, -3, 0.28, 0, 0.6, -0.66, 0.03),
)
USUAL_THRESHOLD = 0.3


class Inputs(NamedTuple):
    """Each array has shape (records, labels), or can be broadcast to that."""

    words: Floats
    layer: Floats | None
    near: Floats | None
    prior: Floats
    sizes: Floats
    lengths: Floats

    def fixed(self) -> tuple[Floats | float, ...]:
        """The inputs from `prior` on, which no feature can be credited with."""
        leads = (self.words == self.words.max(axis=1, keepdims=True)) & (self.words > 0)
        sizes = np.maximum(self.sizes, 1)
        return self.prior, np.sqrt(self.lengths) / np.sqrt(sizes), leads * 1.0, 1.0, np.log(sizes)

    def cases(self, some: Flags) -> Floats:
        """In the order of `LabelRule`, for the pairs of a record and a label that `some` marks."""
        by_size, given = self.words * np.log(np.maximum(self.sizes, 1)), list[Floats | float]()
        for term in self.layer, self.near:
            given += (0.0, 0.0) if term is None else (term, term.max(axis=1, keepdims=True))
        every = self.words, by_size, self.words.max(axis=1, keepdims=True), *given, *self.fixed()
        return np.stack([np.broadcast_to(one, some.shape)[some] for one in every], axis=1)


def log_odds(having: Floats, everyone: float, smoothing: float) -> Floats:
    """
    >>> np.exp(log_odds(np.array([1.0, 3.0]), 4, 0)).round(2).tolist()
    [0.33, 3.0]
    """
    return np.log(np.maximum(having + smoothing, 1e-100) / np.maximum(everyone - having + smoothing, 1e-100))


def best_threshold(shares: Floats, truth: Flags) -> float:
    """The one with the best micro-F1. Among few labels, the probabilities steady it.

    >>> shares = np.repeat([0.9, 0.4, 0.01], 1000)
    >>> [round(best_threshold(shares, np.arange(3000) < true), 3) for true in (1900, 1000)]
    [0.205, 0.65]
    """
    trusted = truth.sum() / (truth.sum() + _WORTH_OF_EXPECTED)
    right = trusted * truth + (1 - trusted) * shares
    levels, places = np.unique(-shares.round(9), return_inverse=True)
    hits, chosen = (np.bincount(places.ravel(), one).cumsum() for one in (right.ravel(), None))
    last = int(np.argmax(hits / (chosen + right.sum())))
    return float(-np.append(levels, 0)[last : last + 2].mean())


def micro_f1(chosen: Flags, truth: Flags) -> float:
    return float(2 * (chosen & truth).sum() / max(chosen.sum() + truth.sum(), 1))
