"""Which classes are settled, and how the others are set against them."""

from typing import NamedTuple

import numpy as np

from stream_nb.core.settings import Settings
from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.bayes.naive_bayes import given_prior
from stream_nb.maths.young import YOUNG_UP_TO, Rule, class_sizes
from stream_nb.model.meta import Tuning, is_auto
from stream_nb.model.state import Model

_BENEFIT = 4  # on its odds: whoever has just taught a class minds a miss more than a false answer


class Standing(NamedTuple):
    """Settled and unsettled classes, as columns. The other arrays have an entry for each unsettled one.

    One that `is_young` is scored by the `rule`. Any other is large enough for Bayes, but the layer does not
    know it as it is now.
    """

    settled: Integers
    unsettled: Integers
    is_young: Flags
    sizes: Floats  # in records
    shares: Floats  # of the messages to come, as odds
    rule: Rule


def standing_of(
    model: Model, settings: Settings, tuning: Tuning | None, in_layer: Flags | None
) -> Standing | None:
    """None if all classes are settled. `in_layer` marks those that the layer knows, if one is in use.

    Before any tuning, no class is set against the others: the `pooled` likelihood is fair to all sizes.
    """
    if not (tuning and tuning.accuracy is not None and is_auto(settings)):
        return None
    if (in_layer is None or in_layer.all()) and not (tuning.young or model.meta.arrivals):
        return None
    sizes, (is_new, shares) = model.documents.astype(float), arrivals(model, tuning)
    is_unknown = np.zeros(len(sizes), bool) if in_layer is None else ~in_layer
    is_young = (is_new | is_unknown) & could_be_young(sizes) & class_sizes(model.totals).all()
    settled, unsettled = (np.flatnonzero((is_young | is_unknown) == flag) for flag in (False, True))
    if not (len(unsettled) and len(settled)):
        return None
    if settings.prior is not None:
        shares = np.exp(given_prior(settings.prior, sizes, model.lineup.keys))
    odds = shares / np.maximum(1 - shares, 1e-9) * _BENEFIT
    rule = tuning.rules[in_layer is not None]
    return Standing(settled, unsettled, is_young[unsettled], sizes[unsettled], odds[unsettled], rule)


def arrivals(model: Model, tuning: Tuning) -> tuple[Flags, Floats]:
    """Which classes came late, and each class's share of the messages to come, if it is small.

    People teach a new class in a burst, and it is then as common as any. One that is simply rare gets few of
    the labels after its first. So its share is that of the labels since, up to an average class's.
    """
    sizes, is_new = model.documents.astype(float), np.zeros(len(model.labels), bool)
    since = np.full(len(sizes), float(model.weight))
    for class_id, before in (tuning.young | model.meta.arrivals).items():
        if class_id in model.class_ids:
            is_new[column := model.columns[class_id]], since[column] = True, model.weight - before
    return is_new, np.minimum(sizes / np.maximum(since, sizes), sizes.mean() / model.weight)


def could_be_young(sizes: Floats) -> Flags:
    """Those with few records, also beside the class that a typical record is in.

    >>> could_be_young(np.array([500.0, 79, 80])).tolist(), could_be_young(np.array([20.0, 20, 5])).tolist()
    ([False, True, False], [False, False, True])
    """
    is_small: Flags = (sizes < YOUNG_UP_TO) & (2 * sizes < sizes @ sizes / sizes.sum())
    return is_small
