"""One model version as a scorer uses it: under this run's options, and turning scores into predictions."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from stream_nb.bayes.counts import Variant
from stream_nb.bayes.naive_bayes import NaiveBayes, Scores, probabilities
from stream_nb.model.state import Model
from stream_nb.records import Label, Prediction, label_key, label_text

_STATUSES = np.array(["ok", "low_confidence", "no_evidence", "no_evidence"], object)

Ids = Sequence[str | int | None]


class View:
    def __init__(self, model: Model, variant: Variant, min_confidence: float) -> None:
        self.model = model
        self.min_confidence = min_confidence
        self.bayes = NaiveBayes(model.totals, variant, list(map(label_key, model.labels)))
        # True and 1 are two classes, but one key in a dict.
        clash = len(set(model.labels)) < len(model.labels)
        self.labels: list[Label] = [
            label_text(x) if clash and isinstance(x, bool) else x for x in model.labels
        ]

    def predictions(self, ids: Ids, scores: Scores) -> list[Prediction]:
        shares = probabilities(scores.joint)
        order = np.argsort(-shares, axis=1, kind="stable")
        shares, labels = np.take_along_axis(shares, order, axis=1), np.array(self.labels, object)[order]
        statuses = _STATUSES[(shares[:, 0] < self.min_confidence) + 2 * (scores.length == 0)]
        return list(
            map(
                Prediction,
                ids,
                labels[:, 0].tolist(),
                shares[:, 0].tolist(),
                map(dict, map(zip, labels.tolist(), shares.tolist())),
                statuses.tolist(),
                (scores.unknown / np.maximum(scores.tokens, 1)).tolist(),
                repeat("auto"),
                repeat(self.model.name),
                repeat(self.model.version),
            )
        )
