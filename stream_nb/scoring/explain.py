"""Why the winner is ahead of the runner-up. The parts are in log odds, and sum to the gap."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_nb.bayes.counts import Integers
from stream_nb.bayes.naive_bayes import Scores
from stream_nb.features.keys import namespace, readable
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.view import View

_MOST = 50  # features; the rest go into the remainder


class Part(NamedTuple):
    weight: float
    feature: str
    kind: str
    times: int


def explanations(view: View, lookup: Lookup, scores: Scores) -> list[dict[str, Any]]:
    rivals = np.argsort(-scores.joint, axis=1, kind="stable")[:, :2]
    parts: list[list[Part]] = [[] for _ in rivals]
    for record, more in _counted_parts(view, lookup, scores, rivals):
        parts[record] = _largest(parts[record] + more)
    explained = []
    for record, (winner, runner_up) in enumerate(rivals):
        scale = scores.scale[record]
        numbers = [
            Part(float((density[record, winner] - density[record, runner_up]) * scale), name, "numeric", 1)
            for name, density in scores.densities.items()
            if not np.isnan(lookup.numbers[name][record])
        ]
        shown = sorted(_largest(parts[record] + numbers), reverse=True)
        gap, prior = (
            float(part[record, winner] - part[record, runner_up]) for part in (scores.joint, scores.prior)
        )
        explained.append(
            {
                "runner_up": view.labels[runner_up],
                "gap": gap,
                "prior": prior,
                "remainder": gap - prior - sum(part.weight for part in shown),
                "features": [
                    {"feature": name, "kind": kind, "count": count, "weight": weight}
                    for weight, name, kind, count in shown
                ],
            }
        )
    return explained


def _counted_parts(
    view: View, lookup: Lookup, scores: Scores, rivals: Integers
) -> Iterator[tuple[int, list[Part]]]:
    """Each record's known words and categorical values."""
    for keys, evidence in lookup.blocks():
        amounts, counts = view.bayes.amounts(evidence.counts).tocsr(), evidence.counts.tocsr()
        weights = view.bayes.weights(evidence)
        for record, (winner, runner_up) in enumerate(rivals):
            entries = slice(*amounts.indptr[record : record + 2])
            columns = amounts.indices[entries]
            leads = amounts.data[entries] * (weights[columns, winner] - weights[columns, runner_up])
            found = zip(columns, (leads * scores.scale[record]).tolist(), counts.data[entries], strict=True)
            yield (
                record,
                [
                    Part(
                        lead, readable(keys[at]), "categorical" if namespace(keys[at]) else "word", int(count)
                    )
                    for at, lead, count in found
                    if evidence.known[at]
                ],
            )


def _largest(parts: list[Part]) -> list[Part]:
    return sorted(parts, key=lambda part: (-abs(part.weight), part.feature))[:_MOST]
