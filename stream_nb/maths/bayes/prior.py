"""What is believed of the classes before any feature is seen."""

from collections.abc import Sequence

import numpy as np

from stream_nb.core.option_values import leaves_a_rest
from stream_nb.core.records import ByLabel
from stream_nb.maths.bayes.counts import Floats, Variant


def log_shares(amounts: Floats) -> Floats:
    """
    >>> np.exp(log_shares(np.array([3.0, 1.0]))).round(2).tolist()
    [0.75, 0.25]
    """
    return np.asarray(np.log(amounts / amounts.sum(axis=-1, keepdims=True)))


def own_prior(variant: Variant, documents: Floats, total: Floats, distinct: Floats) -> Floats:
    """The log prior that a likelihood learns."""
    if variant.likelihood == "snownlp":
        return log_shares(np.maximum(total + variant.alpha * distinct, min(variant.alpha, 1)))
    return log_shares(documents)


def given_prior(prior: str | dict[str, float], documents: Floats, label_keys: Sequence[str]) -> Floats:
    """The log prior that a user asked for.

    Shares that sum to less than 1 are taken as they are, and the other classes split the rest as they were
    learned. Any other shares are ratios among the named classes, and the others keep their learned share.

    >>> np.exp(given_prior({"a": 0.7}, np.array([1.0, 1.0, 2.0]), "abc")).round(2).tolist()
    [0.7, 0.1, 0.2]
    >>> np.exp(given_prior({"a": 0.9, "b": 0.1}, np.array([1.0, 1.0, 2.0]), "abc")).round(2).tolist()
    [0.45, 0.05, 0.5]
    """
    if isinstance(prior, str):
        return log_shares(np.ones_like(documents) if prior == "uniform" else documents)
    shares = ByLabel(prior.items())
    given = np.array([shares.get(key) or 0.0 for key in label_keys])
    amounts, named = documents.copy(), given > 0
    if leaves_a_rest(prior) and given.sum() < 1 and not named.all():
        amounts[named] = given[named] / (1 - given.sum()) * documents[~named].sum()
    else:
        amounts[named] = given[named] / given.sum() * documents[named].sum()
    return log_shares(amounts)
