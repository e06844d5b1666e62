"""Predictions as the columns that CSV, Parquet and frames have."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_nb.core.records import Label, label_key, label_text
from stream_nb.maths.bayes.counts import Floats
from stream_nb.scoring.tagged import Answers, Tagged

FIELDS = (
    "id",
    "label",
    "confidence",
    "status",
    "oov_rate",
    "label_source",
    "model",
    "version",
    "error",
    "reason",
)
ARROW_TYPES = {"confidence": "float64", "oov_rate": "float64", "version": "int64"}  # of the numbers


def share_name(label: Label) -> str:
    return f"probabilities.{label_text(label)}"


def columns_of(tagged: Tagged, labels: Sequence[Label]) -> tuple[dict[str, Any], Floats]:
    """A column for each of `FIELDS`, and the probabilities of `labels`. A missing number is NaN."""
    size, numbers = len(tagged), np.concatenate([_numbers_of(part, labels) for part in tagged.parts])
    errors: list[str | None] = [None] * size
    reasons = [reason for part in tagged.parts for reason in part.reasons]
    for index, error in tagged.rejects:
        errors[index], reasons[index], numbers[index] = error.summary(tagged.wording), None, np.nan
    versions = np.concatenate([np.full(len(part.statuses), part.version) for part in tagged.parts])
    columns = tagged.ids, tagged.labels, numbers[:, 0], tagged.statuses, numbers[:, 1], ["auto"] * size
    return dict(
        zip(FIELDS, (*columns, [tagged.model] * size, versions, errors, reasons), strict=True)
    ), numbers[:, 2:]


def _numbers_of(part: Answers, labels: Sequence[Label]) -> Floats:
    """A row per record: confidence, share of unknown words, and the probability of each of `labels`."""
    classes, order, shares, *_ = part.ranking
    places = {label_key(label): place for place, label in enumerate(labels, 2)}
    # A class that the model has gained since a header was written goes to a spare last column.
    numbers = np.full((len(order), len(labels) + 3), np.nan)
    numbers[:, 1] = np.array(list(part.oov_rates()), float)
    if classes:
        numbers[:, 0] = shares[:, 0]
        columns = np.array([places.get(label_key(label), len(labels) + 2) for label in classes])
        np.put_along_axis(numbers, columns[order], shares, axis=1)
    return numbers[:, :-1]


def label_lists(tagged: Tagged) -> list[list[Label]]:
    """The column `labels`, which follows `FIELDS` under --multi-label."""
    lists = [labels or [] for part in tagged.parts for labels in part.ranking.label_lists()]
    return [[] if label is None else labels for label, labels in zip(tagged.labels, lists, strict=True)]
