"""Scoring a class that has few records so far.

Bayes and the layer both judge a class by its size, so a new one would hardly ever win. A young class is
therefore set against the best of the others by a rule of its own, which gives the log odds between the two.
Each refit learns that rule by rehearsal, on settled classes that pretend to be young. See `tuning.rehearsal`.
"""

from typing import NamedTuple, TypeVar

import numpy as np
import scipy

from stream_nb.maths.bayes.counts import Evidence, Flags, Floats, Totals
from stream_nb.maths.bayes.naive_bayes import at_most_once
from stream_nb.maths.bayes.words import against_everyone

_Rule = TypeVar("_Rule", bound=tuple[float, ...])

YOUNG_UP_TO = 80  # records
POOLED = 0.8  # everyone's part in a class's share of a word
_FIRMNESS = 2.0  # how firmly a fit is held to the default rule


class Rule(NamedTuple):
    """What each input is multiplied by. Those `by_size` are also multiplied by the log of the class's size.

    The defaults are a fit to rehearsals on six public sets, and hold where a model cannot rehearse.
    """

    words: float = 1.5  # how much commoner the message's words are in the class than in all records
    words_by_size: float = 0.5
    best_words: float = -1.5  # the same for the best settled class
    closeness: float = 8.0  # the cosine between the message's vector and the class's mean
    closeness_by_size: float = 0.0
    best_closeness: float = -8.0
    best_layer: float = 0.0  # the layer's score for the best settled class
    length: float = 0.1  # the root of the known words over the class's size
    base: float = 0.5
    base_by_size: float = -0.3

    def offset(self, lengths: Floats, sizes: Floats, shares: Floats) -> Floats:
        """The part of the log odds that no term gives, shape (records, classes)."""
        by_class = self.base + self.base_by_size * np.log(sizes) + np.log(shares)
        found: Floats = self.length * np.sqrt(lengths[:, None] / sizes) + by_class
        return found


def inputs(
    words: tuple[Floats, Floats], near: tuple[Floats, Floats], layer: Floats, lengths: Floats, size: float
) -> Floats:
    """In the order of `Rule`, shape (records, inputs). Each pair has the young class and the best other."""
    log, ones = np.log(size), np.ones(len(lengths))
    of_terms = (one for own, best in (words, near) for one in (own, own * log, best))
    return np.stack([*of_terms, layer, np.sqrt(lengths / size), ones, ones * log], axis=1)


def fitted(given: Floats, offsets: Floats | float, belongs: Flags, weights: Floats, usual: _Rule) -> _Rule:
    """A logistic model, by Newton's method. `given` has each case's inputs, in the order of `usual`."""
    default = np.array(usual)
    scale = np.maximum(np.abs(default), 1)
    point, firmness = default.copy(), np.diag(_FIRMNESS / scale**2)

    def loss(at: Floats) -> float:
        odds = given @ at + offsets
        return float(
            weights @ (np.logaddexp(0, odds) - belongs * odds)
            + (at - default) @ firmness @ (at - default) / 2
        )

    for _ in range(25):
        chances = scipy.special.expit(given @ point + offsets)
        slope = given.T @ (weights * (chances - belongs)) + firmness @ (point - default)
        step = np.linalg.solve((given.T * weights * chances * (1 - chances)) @ given + firmness, slope)
        if slope @ step < 1e-3:
            break
        now = loss(point)
        point -= next((step / 2**halved for halved in range(20) if loss(point - step / 2**halved) < now), 0)
    return type(usual)(*point.round(6).tolist())


def class_sizes(totals: Totals) -> Floats:
    """Each class's words and categorical values, once a record."""
    sizes: Floats = totals.presences + sum(field.records for field in totals.categorical.values())
    return sizes


def word_weights(evidence: Evidence, totals: Totals) -> Floats:
    """Shape (features, classes)."""
    weights: Floats = (
        against_everyone(evidence.documents, class_sizes(totals), POOLED) * evidence.known[:, None]
    )
    return weights


def word_sums(evidence: Evidence, totals: Totals) -> Floats:
    """Shape (records, classes + 1). The last column counts the known features."""
    columns = np.column_stack([word_weights(evidence, totals), evidence.known])
    return np.asarray(at_most_once(evidence.amounts) @ columns)


def per_root(sums: Floats) -> tuple[Floats, Floats]:
    """From `word_sums`, the input `words` for each class, and the lengths."""
    lengths = np.maximum(sums[:, -1], 1)
    return sums[:, :-1] / np.sqrt(lengths)[:, None], lengths


def cosines(vectors: Floats, means: Floats) -> Floats:
    """Shape (records, classes), and 0 where either is missing."""
    return np.asarray(vectors @ means.T / np.maximum(np.linalg.norm(means, axis=1), 1e-9))
