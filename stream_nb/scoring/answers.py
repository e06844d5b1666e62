"""Looked-up messages to their answers."""

from collections.abc import Iterable

import numpy as np

from stream_nb.core.option_values import MinConfidence
from stream_nb.core.records import Label
from stream_nb.maths.bayes.counts import Flags, Floats
from stream_nb.scoring.explain import explanations
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.tagged import Answers
from stream_nb.scoring.view import View, distinct_labels
from stream_nb.scoring.views import Outdated, Views


def answers(
    view: View, lookup: Lookup, top: int | None, explain: bool, min_confidence: MinConfidence | None
) -> Answers:
    scores = view.score(lookup)
    return Answers(
        view.model.version,
        *view.rank(lookup, scores, top, min_confidence),
        scores.sums.tokens.astype(np.int64),
        scores.sums.unknown.astype(np.int64),
        explanations(view, lookup, scores) if explain else None,
        (lookup.bags.matrix, _words(lookup)[1]),
        lookup.bags,
    )


def untrained_answers(lookup: Lookup) -> Answers:
    """A model with under two classes can only say which words it knows."""
    matrix, (is_word, is_new) = lookup.bags.matrix, _words(lookup)
    return Answers.untrained(len(lookup.bags), lookup.model.version)._replace(
        tokens=matrix.counts @ is_word, unknown=matrix.counts @ is_new, new_words=(matrix, is_new)
    )


def _words(lookup: Lookup) -> tuple[Flags, Flags]:
    """Which features are words, and which are words that the model lacks."""
    blocks = [(evidence.word_columns(), evidence.known) for _, evidence in lookup.blocks()]
    is_word, known = map(np.concatenate, zip(*blocks, strict=True))
    return is_word, is_word & ~known


def all_probabilities(views: Views, lookups: Iterable[Lookup], count: int) -> tuple[list[Label], Floats]:
    """The classes, and a row for each of `count` bags. Raises `Outdated` if the classes change meanwhile."""
    classes, shares, done = None, np.empty(0), 0
    for lookup in lookups:
        if classes is None:
            classes = distinct_labels(lookup.model)
            shares = np.ones((count, len(classes)))
        elif classes != distinct_labels(lookup.model):
            raise Outdated
        if lookup.model.trained:
            view = views.of(lookup.model)
            shares[done : done + len(lookup.bags)] = view.probabilities(view.score(lookup))
        done += len(lookup.bags)
    return classes or [], shares
