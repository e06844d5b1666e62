"""The view of a model with --multi-label: the same rows and layer, and a yes or no for each label."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from stream_nb.core.option_values import MinConfidence
from stream_nb.core.records import Status
from stream_nb.core.settings import Settings
from stream_nb.maths.bayes.against_rest import AgainstRest
from stream_nb.maths.bayes.counts import Flags, Floats, Variant
from stream_nb.maths.bayes.naive_bayes import Scores, Sums
from stream_nb.maths.bayes.trust import Trust
from stream_nb.maths.labels import Inputs, log_odds
from stream_nb.maths.young import cosines
from stream_nb.model.meta import (
    LabelTuning,
    Tuning,
    basis,
    calibrates,
    embeds,
    is_auto,
    label_tuning_of,
    validation_of,
    variant_of,
    worth_of,
)
from stream_nb.model.state import Model
from stream_nb.scoring.combine import LabelScore
from stream_nb.scoring.decide import Decider, Ranking
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.standing import arrivals, could_be_young
from stream_nb.scoring.view import InForce, LayerView, Refitted
from stream_nb.text.vectors import class_means, vectors_of


class Counted(NamedTuple):
    """What the counts say of some messages."""

    inputs: Inputs
    trust: Floats | None
    sums: Sums
    live: Scores


def counted(lookup: Lookup, settings: Settings, variant: Variant) -> Counted:
    """Served messages and held-out records both get their inputs here."""
    model, trust, near = lookup.model, None, None
    bayes, sizes = AgainstRest(model.totals, variant, lookup.rests), model.documents[None].astype(float)
    sums = reduce(Sums.plus, (bayes.sums(evidence) for _, evidence in lookup.blocks()))
    live = bayes.score(sums, lookup.numbers)
    if is_auto(settings):
        trust = Trust(model.totals.of(slice(-1, None))).of(live.length, sums.unknown_words, sums.tokens)
    if embeds(settings):
        near = np.zeros_like(live.joint)
        if lookup.bags.vectors:
            vectors, has_vector = vectors_of(lookup.bags, model.dimensions)
            means, counts = class_means(*lookup.vector_rows())
            near = (
                cosines(vectors - means[-1], means[:-1] - means[-1]) * has_vector[:, None] * (counts[:-1] > 0)
            )
    prior = log_odds(sizes, model.weight, 0.5 * calibrates(settings))
    return Counted(Inputs(live.joint, None, near, prior, sizes, live.length[:, None]), trust, sums, live)


def rules_of(
    model: Model, settings: Settings, tuning: Tuning | None, found: LabelTuning, in_layer: Flags | bool
) -> tuple[Floats, Floats]:
    """Each label's rule, shape (inputs, labels), and what lifts a young label's prior to its likely share.

    A young label takes the usual rule, since the model's own was fitted to larger ones.
    """
    rules = np.array([*found.rules, label_tuning_of(settings, None).rules[0]]).T
    which, lift = np.broadcast_to(in_layer, len(model.labels)).astype(int), np.zeros(len(model.labels))
    if tuning and tuning.accuracy is not None and is_auto(settings):
        (is_new, shares), sizes = arrivals(model, tuning), model.documents.astype(float)
        is_young = is_new & could_be_young(sizes)
        lift = np.maximum(log_odds(shares, 1, 0) - log_odds(sizes, model.weight, 0.5), 0) * is_young
        which[is_young] = -1
    return rules[:, which], lift


class ServedLabels(LabelScore):
    sums: Sums
    live: Scores


class LabelView:
    """It has the attributes of `View` that the scorer and explanations use."""

    def __init__(
        self, model: Model, settings: Settings, in_force: InForce, refitted: Refitted | None
    ) -> None:
        self.model, self.settings, self.decider = (
            model,
            settings,
            Decider(model, settings, in_force.decisions),
        )
        self.labels, self.worth = self.decider.labels, worth_of(settings, in_force.tuning)
        validation = validation_of(settings, model.meta)
        self.sharpness = validation.sharpness if validation else 1.0
        self.bayes = AgainstRest(model.totals, variant_of(settings, in_force.tuning))
        tuning = in_force.tuning if in_force.tuning and in_force.tuning.basis == basis(settings) else None
        layer = refitted and LayerView(refitted, model, tuning.lacking if tuning else ())
        self.layer = layer if layer and layer.applies else None
        found = label_tuning_of(settings, tuning)
        self.threshold = found.threshold
        self._rules = rules_of(model, settings, tuning, found, self.layer.knows if self.layer else False)

    def score(self, lookup: Lookup) -> ServedLabels:
        inputs, trust, sums, live = counted(lookup, self.settings, self.bayes.variant)
        inputs = inputs._replace(layer=self.layer.linear(lookup)) if self.layer else inputs
        taught = lookup.taught() * (sums.unknown == 0)[:, None] if is_auto(self.settings) else None
        rules, lift = self._rules
        score = ServedLabels(inputs, rules, trust, lift, self.sharpness, taught)
        score.sums, score.live = sums, live
        return score

    def decide(
        self, lookup: Lookup, score: LabelScore, top: int | None, min_confidence: MinConfidence | None
    ) -> tuple[Ranking, list[Status], list[str | None]]:
        return self.decider.choose(score, self.threshold, top, min_confidence)
