"""The word likelihoods, each as a term of the word's own row less a term of the class totals.

That split is what makes scoring lazy: nothing here needs any other row.
"""

import numpy as np

from stream_nb.maths.bayes.counts import Floats, Totals, Variant


def row_term(variant: Variant, counts: Floats, class_documents: Floats) -> Floats:
    """From counts of shape (words, classes), the same shape.

    >>> np.exp(row_term(Variant(), np.array([[3.0, 0.0]]), np.array([2.0, 2.0]))).round().tolist()
    [[4.0, 1.0]]
    """
    if variant.likelihood == "complement":
        return _against_others(counts, variant.alpha)
    present: Floats = np.log(counts + variant.alpha)
    if variant.likelihood == "bernoulli":  # `absent_term` has counted every word as absent
        return present - log_without(counts, class_documents, variant.alpha)
    return present


def against_everyone(documents: Floats, sizes: Floats, pooled: float = 0.5) -> Floats:
    """The `pooled` likelihood's weights, from documents of shape (words, classes) and each class's sum.

    It is the one that is not split, since a class's total stands inside the logarithm.

    >>> np.exp(against_everyone(np.array([[1.0, 0.0]]), np.array([10.0, 90.0]))).round(1).tolist()
    [[5.5, 0.5]]
    """
    everyone = documents.sum(axis=1, keepdims=True) / np.maximum(sizes.sum(axis=-1, keepdims=True), 1)
    return share_against(documents / np.maximum(sizes, 1), everyone, pooled)


def share_against(own: Floats, everyone: Floats, pooled: float) -> Floats:
    """A class's share of a word is mixed with everyone's, so lacking a word costs a small class little."""
    return np.log(pooled + (1 - pooled) * own / np.maximum(everyone, 1e-300))


def class_term(variant: Variant, total: Floats, distinct: Floats, vocabulary: int | Floats) -> Floats:
    """What each counted word takes off a class's score. Shapes are (classes,) or (records, classes)."""
    if variant.likelihood == "bernoulli":
        return np.zeros_like(total)
    if variant.likelihood == "snownlp":
        mass = total + variant.alpha * distinct
        # A class without words would otherwise be sure of every word.
        return np.log(np.where(mass > 0, mass, np.maximum(mass.max(axis=-1, keepdims=True), 1)))
    smoothing = variant.alpha * np.maximum(vocabulary + (variant.unknown == "token"), 1)
    if variant.likelihood == "complement":
        return _against_others(total, smoothing)
    return np.log(total + smoothing)


def _against_others(counts: Floats, smoothing: float | Floats) -> Floats:
    others: Floats = counts.sum(axis=-1, keepdims=True) - counts
    return -np.log(others + smoothing)


def absent_term(variant: Variant, totals: Totals, class_documents: Floats) -> Floats:
    """Bernoulli's log probability of a document without any word, shape (classes,).

    Words with the same document count have the same term, so it takes one per count, not one per word.
    """
    alpha, vocabulary = variant.alpha, totals.vocabulary + (variant.unknown == "token")
    seen = [
        words @ log_without(counts, documents, alpha)
        for (counts, words), documents in zip(totals.histograms, class_documents, strict=True)
    ]
    unseen = (vocabulary - totals.distinct) * np.log(class_documents + alpha)
    return np.asarray(seen + unseen - vocabulary * np.log(class_documents + 2 * alpha))


def log_without(counts: Floats, class_documents: Floats, alpha: float) -> Floats:
    """Log of the smoothed number of documents that lack a word."""
    return np.log(np.maximum(class_documents - counts, 0) + alpha)


def idf(documents_with_word: Floats, documents: float | Floats) -> Floats:
    """
    >>> idf(np.array([3.0]), 3).tolist()
    [1.0]
    """
    return np.log((1 + documents) / (1 + documents_with_word)) + 1


def scores_unknown(variant: Variant) -> bool:
    return variant.unknown == "token" or variant.likelihood == "snownlp"


def unknown_amount(variant: Variant, unknown: Floats) -> Floats:
    """How many times a record's unknown words count. As one token, they are present once at most."""
    return np.minimum(unknown, 1) if variant.unknown == "token" and variant.by_presence else unknown


def uses_idf(variant: Variant) -> bool:
    return variant.weighting == "tfidf" and variant.likelihood != "bernoulli"
