"""Why the winner is ahead of the runner-up. The parts are in log odds, and sum to the gap."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_nb.bayes.counts import Evidence
from stream_nb.bayes.naive_bayes import Scores
from stream_nb.features.keys import namespace, readable
from stream_nb.records import Label

_MOST = 50  # features; the rest go into the remainder


def explanations(
    labels: Sequence[Label], keys: Sequence[bytes], evidence: Evidence, scores: Scores
) -> list[dict[str, Any]]:
    amounts, counts = scores.amounts.tocsr(), evidence.counts.tocsr()
    known = np.asarray(evidence.documents.any(axis=1))
    explained = []
    for record, (winner, runner_up) in enumerate(np.argsort(-scores.joint, axis=1, kind="stable")[:, :2]):
        entries, scale = slice(*amounts.indptr[record : record + 2]), scores.scale[record]
        columns = amounts.indices[entries]
        weights = (
            amounts.data[entries]
            * (scores.weights[columns, winner] - scores.weights[columns, runner_up])
            * scale
        )
        features = [
            (
                float(weight),
                readable(keys[column]),
                "categorical" if namespace(keys[column]) else "word",
                int(count),
            )
            for column, weight, count in zip(columns, weights, counts.data[entries], strict=True)
            if known[column]
        ]
        features += [
            (float((density[record, winner] - density[record, runner_up]) * scale), name, "numeric", 1)
            for name, density in scores.densities.items()
            if not np.isnan(evidence.numeric[name][record])
        ]
        shown = sorted(
            sorted(features, key=lambda feature: (-abs(feature[0]), feature[1]))[:_MOST], reverse=True
        )
        gap, prior = (
            float(part[record, winner] - part[record, runner_up]) for part in (scores.joint, scores.prior)
        )
        explained.append(
            {
                "runner_up": labels[runner_up],
                "gap": gap,
                "prior": prior,
                "remainder": gap - prior - sum(feature[0] for feature in shown),
                "features": [
                    {"feature": name, "kind": kind, "count": count, "weight": weight}
                    for weight, name, kind, count in shown
                ],
            }
        )
    return explained
