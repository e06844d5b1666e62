"""Tuning under --multi-label: the parts' worth, the layer, the two rules and the threshold."""

from typing import NamedTuple

import numpy as np
import scipy
from msgspec.structs import replace
from scipy import sparse

from stream_nb.maths.bayes.calibration import clearly_lower
from stream_nb.maths.bayes.counts import Flags, Floats
from stream_nb.maths.labels import Inputs, LabelRule, best_threshold, micro_f1
from stream_nb.maths.layer.fitted import Layer, Strengths, Table
from stream_nb.maths.layer.trial import COSTS, Linear, folds
from stream_nb.maths.weighing import Worth
from stream_nb.maths.young import fitted
from stream_nb.model.meta import (
    LabelTuning,
    LayerReport,
    Quality,
    Tuning,
    blends,
    calibrates,
    label_tuning_of,
    variant_of,
    worth_of,
)
from stream_nb.scoring.combine import LabelScore
from stream_nb.scoring.decide import Ranking, could_pass
from stream_nb.scoring.label_view import rules_of
from stream_nb.tuning.blending import FEW
from stream_nb.tuning.held_labels import HeldLabels
from stream_nb.tuning.results import HeldScores, Tuned
from stream_nb.tuning.sample import READING_SHARE
from stream_nb.tuning.worth import choose_worth


class _Fit(NamedTuple):
    """`shares` has shape (records, labels), and `losses` an entry for each record."""

    rule: LabelRule
    shares: Floats
    losses: Floats

    def quality(self, truth: Flags) -> Quality:
        return Quality(
            micro_f1(self.shares >= best_threshold(self.shares, truth), truth), float(self.losses.mean())
        )


def tune(held: HeldLabels, tuning: Tuning, least: int) -> Tuned:
    """`tuning` is the result for a model with fewer than the `least` records to go by."""
    settings, truth, layer = held.settings, held.truth, None
    if len(held.places) < least:
        return Tuned(tuning, None)
    variant, worth, found = (
        variant_of(settings, None),
        worth_of(settings, None),
        label_tuning_of(settings, None),
    )
    if worth:

        def errors_under(tried: Worth) -> Floats:
            shares = _fit(held.inputs(variant, tried)[0], truth, found.rules[0]).shares
            return np.asarray(np.square(shares - truth).sum(axis=1))

        worth = choose_worth(worth, held.pieces, held.places, errors_under)
    inputs, trust = held.inputs(variant, worth)
    tuning = replace(
        tuning, exponent=variant.exponent, worth=worth or Worth(), sample=len(truth), accuracy=0.0
    )
    tuning = held.sample.with_young_classes(held.model, tuning)
    if calibrates(settings):
        rules = (_fit(inputs, truth, found.rules[0]).rule,) * 2
        if blends(settings):
            trial = _LayerTrial(held, inputs, worth, rules[0])
            tuning, rules = replace(tuning, layer=trial.report), (rules[0], trial.best.rule)
            layer, inputs = (trial.layer(), trial.inputs) if trial.helps else (None, inputs)
        tuning = replace(tuning, labels=LabelTuning(rules))
    scores = _scores(held, tuning, inputs, trust)
    if tuning.labels:
        tuning = replace(
            tuning,
            labels=replace(tuning.labels, threshold=best_threshold(scores.probabilities, scores.truth)),
        )
        scores = _scores(held, tuning, inputs, trust)
    threshold, shares = scores.ranking.threshold, scores.probabilities
    accuracy = micro_f1(shares >= threshold, scores.truth)
    reason = (
        f"On {len(shares):,} held-out records, the threshold {threshold:.3f} "
        f"gives a micro-F1 of {accuracy:.3f}."
    )
    log_loss = float(_losses(shares, scores.truth).mean())
    return Tuned(replace(tuning, reason=reason, accuracy=accuracy, log_loss=log_loss), layer, scores)


def score(held: HeldLabels, tuning: Tuning | None, has_layer: bool) -> HeldScores | None:
    """Under a tuning that was made earlier."""
    if not len(held.places):
        return None
    worth = worth_of(held.settings, tuning)
    inputs, trust = held.inputs(variant_of(held.settings, tuning), worth)
    if has_layer:
        inputs = _LayerTrial(held, inputs, worth, label_tuning_of(held.settings, tuning).rules[0]).inputs
    return _scores(held, tuning, inputs, trust)


class _LayerTrial:
    """`inputs` are those of the records that the folds hold, with the layer's scores out of fold."""

    def __init__(self, held: HeldLabels, inputs: Inputs, worth: Worth | None, without: LabelRule) -> None:
        def fitting(share: float) -> None:
            held.progress(share * (1 - READING_SHARE))

        parts, self._model = folds(len(np.unique(held.groups)), held.places), held.model
        weights = held.sample.discounted(held.groups)
        self._linear = Linear(held.weighed_sample(worth), held.members, weights, held.groups, parts, fitting)
        count = sum(map(len, parts))
        truth, first = (
            held.truth[:count],
            Inputs._make(None if one is None else one[:count] for one in inputs),
        )
        tried = [first._replace(layer=scores) for scores in self._linear.out_of_fold()]
        usual = label_tuning_of(held.settings, None).rules[1]
        fits, alone = [_fit(one, truth, usual) for one in tried], _fit(first, truth, without)
        at = int(np.argmin([fit.losses.sum() for fit in fits]))
        self.best, self.inputs, self._cost = fits[at], tried[at], COSTS[at]
        self.helps = (count < FEW and held.model.vocabulary > 0) or clearly_lower(
            self.best.losses, alone.losses, 1
        )
        self.report = LayerReport(
            records=len(weights),
            held_out=count,
            without=alone.quality(truth),
            blended=self.best.quality(truth),
            strengths={"bayes": self.best.rule.words, "linear": self.best.rule.layer},
        )

    def layer(self) -> Layer:
        """The rule takes Bayes from the live counts alone, so the layer keeps none."""
        model, weights = self._model, self._linear.fit(self._cost, 0)
        nothing = Table.of(weights.hashes[:0], sparse.csr_array((0, len(model.labels))))
        strengths, grams = Strengths(**self.report.strengths), self._linear.grams
        return Layer(
            np.array(model.class_ids), strengths, grams, weights, model.class_totals, nothing, nothing
        )


def _fit(inputs: Inputs, truth: Flags, usual: LabelRule) -> _Fit:
    known = (inputs.sizes > 0) & (inputs.lengths > 0)
    cases, shares = inputs.cases(known), np.zeros(truth.shape)
    rule = fitted(cases, 0.0, truth[known], np.ones(len(cases)), usual)
    shares[known] = scipy.special.expit(cases @ np.array(rule))
    return _Fit(rule, shares, _losses(shares, truth & known))


def _losses(shares: Floats, truth: Flags) -> Floats:
    """Each record's log loss, summed over the labels."""
    return np.asarray(-np.log(np.maximum(np.where(truth, shares, 1 - shares), 1e-9)).sum(axis=1))


def _scores(held: HeldLabels, tuning: Tuning | None, inputs: Inputs, trust: Floats) -> HeldScores:
    model, count, found = held.model, len(inputs.words), label_tuning_of(held.settings, tuning)
    in_layer = inputs.layer is not None and ~np.isin(model.class_ids, tuning.lacking if tuning else ())
    rules, lift = rules_of(model, held.settings, tuning, found, in_layer)
    scored = LabelScore(inputs, rules, trust[:count], lift)
    shares = scored.probabilities * (inputs.sizes > 0)
    ranking = Ranking.of(model.labels, shares).choosing(shares, found.threshold, found.threshold)
    keys = [held.sample.keys[at] for at in held.places[:count].tolist()]
    return HeldScores(keys, model.labels, held.truth[:count], shares, ranking, could_pass(scored))
