"""One model version as a scorer uses it: under this run's options, and turning scores into answers."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from stream_nb.core.option_values import MinConfidence
from stream_nb.core.records import Label, Status, label_key, label_text
from stream_nb.core.settings import Settings
from stream_nb.maths.bayes.counts import Flags, Floats, Integers, Variant
from stream_nb.maths.bayes.familiarity import closeness, familiarity, features_seen
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Scores, Sums, probabilities
from stream_nb.maths.layer.gaussians import Mix
from stream_nb.model.decisions import Decisions
from stream_nb.model.meta import validation_of
from stream_nb.model.state import Model
from stream_nb.scoring.bars import given_bars, promised_bars
from stream_nb.scoring.blended import Blender, Refitted
from stream_nb.scoring.embedded import Embedded, Relief, Term
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.tagged import Ranking
from stream_nb.text.vectors import class_means, vectors_of

_STATUSES = np.array(["ok", "low_confidence", "unfamiliar", "no_evidence"], object)  # a later one prevails


def distinct_labels(model: Model) -> list[Label]:
    """True and 1 are two classes, but one key in a dict."""
    clash = len(set(model.labels)) < len(model.labels)
    return [label_text(x) if clash and isinstance(x, bool) else x for x in model.labels]


class Scored(NamedTuple):
    """`joint` has shape (records, classes). The rest is what it was made from."""

    joint: Floats
    has_evidence: Flags
    sums: Sums
    live: Scores
    unlayered: Floats  # the scores without the layer: live Bayes, mixed with any embeddings
    embedded: Term | None
    frozen: Scores | None = None  # Bayes as it was at the refit, if there is a layer
    relief: Relief | None = None


class View:
    def __init__(
        self,
        model: Model,
        variant: Variant,
        settings: Settings,
        refitted: Refitted | None,
        mix: Mix | None,
        decisions: Decisions | None,
    ) -> None:
        self.model = model
        self._promised = promised_bars(model, settings.target_precision, decisions)
        self.bars = self._bars(settings.min_confidence)  # the confidence that each class needs
        self.familiar_from = decisions.familiar_from if decisions else None
        validation = validation_of(settings, model.meta)
        self.sharpness = validation.sharpness if validation else 1.0
        self._centres: Floats | None = None
        self.bayes = NaiveBayes(model.totals, variant, list(map(label_key, model.labels)))
        self.labels = distinct_labels(model)
        blender = refitted and Blender(refitted, model)
        self.blender = blender if blender and blender.applies else None
        gaussians = refitted.layer.gaussians if refitted else None
        self._embedded = Embedded(self.bayes, mix, gaussians) if mix else None

    def score(self, lookup: Lookup) -> Scored:
        sums = reduce(Sums.plus, (self.bayes.sums(evidence) for _, evidence in lookup.blocks()))
        if lookup.paired:
            sums = sums._replace(joint=sums.joint + lookup.paired.gain(self.bayes.variant.alpha))
        live = self.bayes.score(sums, lookup.numbers)
        term = self._embedded.term(lookup, sums, live) if self._embedded else None
        knows_some = live.length > 0
        unlayered = term.mixed_with(live.joint) if term else live.joint
        has_evidence = knows_some | term.is_evidence if term else knows_some
        if self.blender is None:
            return Scored(unlayered, has_evidence, sums, live, unlayered, term)
        frozen = self.blender.frozen_scores(lookup)
        instant = live.joint + term.beside_layer * term.scores if term else live.joint
        joint = self.blender.blend(instant, self.blender.refitted.correction(lookup, frozen), unlayered)
        joint[~knows_some] = unlayered[~knows_some]
        relief = None
        if term:
            relief = self.blender.relief(term.on_bayes * (knows_some & term.is_evidence)[:, None], unlayered)
            joint += relief.of(live.joint - term.given_prior)
        return Scored(joint, has_evidence, sums, live, unlayered, term, frozen, relief)

    def probabilities(self, scores: Scored) -> Floats:
        return probabilities(scores.joint if self.sharpness == 1 else scores.joint * self.sharpness)

    def familiarity(self, lookup: Lookup, winners: Integers, confidences: Floats) -> Floats:
        seen, near = reduce(np.add, (features_seen(block, winners) for _, block in lookup.blocks())), None
        if lookup.bags.vectors:
            if self._centres is None:
                self._centres, _ = class_means(*lookup.vector_rows())
            near = closeness(vectors_of(lookup.bags, self.model.dimensions)[0], self._centres[winners])
        return familiarity(confidences, seen, near)

    def rank(
        self, lookup: Lookup, scores: Scored, top: int | None, min_confidence: MinConfidence | None
    ) -> tuple[Ranking, list[Status]]:
        """`min_confidence` takes the place of the setting."""
        shares = self.probabilities(scores)
        if top == 1:
            order = shares.argmax(axis=1)[:, None]
        else:
            order = np.argsort(-shares, axis=1, kind="stable")[:, :top].copy()
        shares = np.take_along_axis(shares, order, axis=1)
        winners, confidences = order[:, 0], shares[:, 0]
        bars = self.bars if min_confidence is None else self._bars(min_confidence)
        codes = np.where(scores.has_evidence, confidences < bars[winners], 3)
        if self.familiar_from is not None:
            codes = np.maximum(
                codes, 2 * (self.familiarity(lookup, winners, confidences) < self.familiar_from)
            )
        return Ranking(self.labels, order, shares), _STATUSES[codes].tolist()

    def _bars(self, min_confidence: MinConfidence) -> Floats:
        return np.maximum(self._promised, given_bars(self.model, min_confidence))
