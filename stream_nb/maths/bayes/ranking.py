"""Which words tell the classes apart. Arrays have shape (words, classes) unless stated."""

import numpy as np

from stream_nb.maths.bayes.counts import Floats


def chi_square(occurrences: Floats, class_documents: Floats) -> Floats:
    """How far each word's counts are from being shared out like the documents, shape (words,).

    >>> chi_square(np.array([[5.0, 5.0], [10.0, 0.0]]), np.array([1.0, 1.0])).tolist()
    [0.0, 10.0]
    """
    expected = occurrences.sum(axis=1, keepdims=True) * class_documents / class_documents.sum()
    return np.asarray(((occurrences - expected) ** 2 / expected).sum(axis=1))


def tellingness(documents: Floats, class_documents: Floats, with_word: Floats, everyone: int) -> Floats:
    """How much more often a class has each word than the others do, weighed by how common it is there.

    A plain ratio would put words first that were seen once, and a plain difference words like "the".
    `with_word` counts all records that have each word, of `everyone`.
    """
    inside = (documents + 0.5) / (class_documents + 1)
    outside = (np.maximum(with_word[:, None] - documents, 0) + 0.5) / (
        np.maximum(everyone - class_documents, 0) + 1
    )
    return np.asarray(np.sqrt(documents / class_documents) * np.log(inside / outside))
