"""The confidence that an answer of each class needs, to be `ok`."""

import numpy as np

from stream_nb.core.option_values import OTHER_CLASSES, MinConfidence
from stream_nb.core.records import label_key
from stream_nb.maths.bayes.counts import Floats
from stream_nb.maths.bayes.thresholds import NEVER
from stream_nb.model.decisions import Decisions
from stream_nb.model.state import Model


def given_bars(model: Model, given: MinConfidence) -> Floats:
    """Those of --min-confidence, shape (classes,). Of two labels that were merged, the stricter counts."""
    if not isinstance(given, dict):
        return np.full(len(model.labels), given)
    named: dict[str, float] = {}
    for label, least in given.items():
        key = label_key(model.resolve(label))
        named[key] = max(named.get(key, 0.0), least)
    rest = given.get(OTHER_CLASSES, 0.0)
    return np.array([named.get(label_key(label), rest) for label in model.labels])


def promised_bars(model: Model, target: float | None, decisions: Decisions | None) -> Floats:
    """Those of --target-precision, shape (classes,). Nothing passes until the target can be met."""
    found = decisions.thresholds if decisions else None
    if found is None or found.threshold is None:
        return np.full(len(model.labels), NEVER if target else 0.0)
    bars = np.full(len(model.labels), found.threshold)
    for class_id, own in found.by_class.items():
        if (column := model.columns.get(class_id)) is not None:
            bars[column] = max(bars[column], NEVER if own is None else own)
    return bars
