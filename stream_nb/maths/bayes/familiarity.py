"""How much a message is like the class that it is given, from 0 to 1.

Confidence alone only compares classes, so one known word among nonsense can score near 1. Familiarity is the
confidence times how much of the message the class accounts for.
"""

import numpy as np

from stream_nb.maths.bayes.counts import Evidence, Floats, Integers

# Nearly any text shares one word with some class, so the first counts for only a tenth. Without this, one
# known word in five passes wherever ordinary messages have many new words, as in a small model.
_BY_CHANCE = 0.9


def features_seen(evidence: Evidence, winners: Integers, own: Integers | None = None) -> Floats:
    """For each record, how many of its distinct features its class has had, and of how many: (2, records).

    `own` is the number of the class's documents that are the record itself, and do not count.
    """
    counts = evidence.amounts
    records, features = counts.indices, np.repeat(np.arange(counts.shape[1]), np.diff(counts.indptr))
    seen = evidence.documents[features, winners[records]] > (0 if own is None else own[records])
    present = np.minimum(counts.data, 1.0)
    return np.stack([np.bincount(records, each, len(winners)) for each in (seen * present, present)])


def closeness(vectors: Floats, centres: Floats) -> Floats:
    """The cosine between each vector and its centre, or 0 if that is less. NaN where either is missing.

    >>> closeness(np.array([[1.0, 0], [1, 0], [0, 0]]), np.array([[3.0, 4], [-1, 0], [1, 0]])).tolist()
    [0.6, 0.0, nan]
    """
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(centres, axis=1)
    cosines: Floats = np.einsum("rd,rd->r", vectors, centres) / np.where(lengths > 1e-9, lengths, np.nan)
    return cosines.clip(0, 1)


def familiarity(confidences: Floats, seen: Floats, near: Floats | None) -> Floats:
    """`seen` is from `features_seen`, and `near` from `closeness`. Numbers alone leave only the confidence.

    >>> familiarity(np.array([1.0, 0.8, 0.9]), np.array([[1.0, 6, 0], [5, 6, 0]]), None).round(2)
    array([0.02, 0.8 , 0.9 ])
    """
    known, of = np.maximum(seen - _BY_CHANCE, 0)
    share = np.where(of > 0, known / np.maximum(of, 1e-9), 1.0)
    if near is not None:
        share = np.where(np.isnan(near), share, near * (1 + share) / 2)
    return confidences * share
