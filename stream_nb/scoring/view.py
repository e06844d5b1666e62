"""One model version as a scorer uses it: under this run's options, and turning scores into answers."""

from functools import reduce

import numpy as np

from stream_nb.bayes.counts import Variant
from stream_nb.bayes.naive_bayes import NaiveBayes, Scores, Sums, probabilities
from stream_nb.model.state import Model
from stream_nb.records import Label, Status, label_key, label_text
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.tagged import Ranking

_STATUSES = np.array(["ok", "low_confidence", "no_evidence", "no_evidence"], object)


def distinct_labels(model: Model) -> list[Label]:
    """True and 1 are two classes, but one key in a dict."""
    clash = len(set(model.labels)) < len(model.labels)
    return [label_text(x) if clash and isinstance(x, bool) else x for x in model.labels]


class View:
    def __init__(self, model: Model, variant: Variant, min_confidence: float) -> None:
        self.model = model
        self.min_confidence = min_confidence
        self.bayes = NaiveBayes(model.totals, variant, list(map(label_key, model.labels)))
        self.labels = distinct_labels(model)

    def score(self, lookup: Lookup) -> tuple[Scores, Sums]:
        sums = reduce(Sums.plus, (self.bayes.sums(evidence) for _, evidence in lookup.blocks()))
        return self.bayes.score(sums, lookup.numbers), sums

    def rank(self, scores: Scores, top: int | None) -> tuple[Ranking, list[Status]]:
        shares = probabilities(scores.joint)
        if top == 1:
            order = shares.argmax(axis=1)[:, None]
        else:
            order = np.argsort(-shares, axis=1, kind="stable")[:, :top].copy()
        shares = np.take_along_axis(shares, order, axis=1)
        statuses = _STATUSES[(shares[:, 0] < self.min_confidence) + 2 * (scores.length == 0)]
        return Ranking(self.labels, order, shares), statuses.tolist()
