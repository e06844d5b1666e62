"""One model version as a process scores with it: under its options, with the tuning and layer in force."""

from collections.abc import Callable, Collection, Iterator
from functools import partial, reduce
from operator import is_
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_nb.core import bounds
from stream_nb.core.option_values import MinConfidence
from stream_nb.core.records import Prediction, Status
from stream_nb.core.settings import Settings
from stream_nb.maths import young
from stream_nb.maths.bayes.aode import Estimators
from stream_nb.maths.bayes.counts import Flags, Floats, Integers, Moments, Variant
from stream_nb.maths.bayes.familiarity import closeness, familiarity, features_seen
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Scores, Sums, WordWeights, probabilities
from stream_nb.maths.bayes.trust import Trust
from stream_nb.maths.layer import hashes
from stream_nb.maths.layer.features import features_of, features_of_words
from stream_nb.maths.layer.fitted import Layer
from stream_nb.maths.layer.gaussians import Centres, Gaussians, sphere
from stream_nb.maths.weighing import longest_whole
from stream_nb.model import counters
from stream_nb.model.meta import (
    Decisions,
    StoredLayer,
    Tuning,
    basis,
    is_auto,
    mix_of,
    stored_decisions,
    stored_layer,
    validation_of,
    variant_of,
    worth_of,
)
from stream_nb.model.state import Lineup, Model
from stream_nb.scoring.combine import Bayes, Embedded, Layered, Score, Unsettled
from stream_nb.scoring.decide import Decider, Ranking
from stream_nb.scoring.lookup import Block, Lookup, evidence_of
from stream_nb.scoring.standing import standing_of
from stream_nb.store.forking import cached_property
from stream_nb.text.vectors import class_means, vectors_of

_OUTGROWN = 2  # a class that has grown or shrunk by more than this factor is not the one that the layer knows
_SURE = 0.9
_ONE_FLAG = {flag: np.array([flag]) for flag in (False, True)}


class Refitted:
    """The terms that stay until the next refit: the layer, and Bayes as it was. In the layer's classes."""

    def __init__(self, layer: Layer, variant: Variant) -> None:
        self.layer, self.variant = layer, replace(variant, prior=None)
        self._placed: tuple[object, Integers, Flags] | None = None

    @cached_property
    def _words(self) -> WordWeights:
        return WordWeights(NaiveBayes(self.layer.totals, self.variant, ()))

    def placed(self, lineup: Lineup, lacking: Collection[int]) -> tuple[Integers, Flags]:
        """Each class's column in the model, or -1. And whether it is whole: not merged, and not `lacking`."""
        if not (self._placed and self._placed[0] == (lineup, lacking)):
            class_ids = self.layer.class_ids.tolist()
            columns = np.array([lineup.columns.get(class_id, -1) for class_id in class_ids])
            is_whole = (np.bincount(columns + 1)[columns + 1] == 1) & [
                one not in lacking for one in class_ids
            ]
            self._placed = (lineup, lacking), columns, is_whole
        return self._placed[1:]

    def counts(self, keys: list[bytes]) -> tuple[Floats, Floats]:
        """As `Layer.counts`, without looking up occurrences that the variant does not use."""
        if not self.variant.by_presence:
            return self.layer.counts(keys)
        documents = self.layer.documents.dense_rows(hashes.of_keys(keys))
        return documents, documents

    def frozen_of_words(self, keys: list[bytes]) -> Floats:
        """Bayes as it was, for one text."""
        if (frozen := self._words.joint(keys)) is None:
            distinct = list(dict.fromkeys(keys))
            self._words.add(distinct, *self.counts(distinct))
            frozen = self._words.joint(keys)
            assert frozen is not None
        return frozen[0]


class LayerView:
    """A refit as it stands to the classes of one model version."""

    def __init__(self, refitted: Refitted, model: Model, lacking: Collection[int]) -> None:
        """It `knows` a class that it has had enough records of, and at about its present size."""
        self.refitted, layer = refitted, refitted.layer
        self._placed, is_whole = refitted.placed(model.lineup, lacking)
        columns, self._numeric = self._placed, model.totals.numeric
        growth = model.documents[columns] * (columns >= 0) / layer.totals.documents
        (theirs,) = ((growth <= _OUTGROWN) & (growth >= 1 / _OUTGROWN) & is_whole).nonzero()
        self._known, self.knows = columns[theirs], np.zeros(len(model.labels), bool)
        self.knows[self._known] = True
        # Steps are sized by the live classes, so the layer's must not be many more.
        self.applies = len(theirs) >= 2 - model.settings.multi_label and len(columns) <= _OUTGROWN * len(
            model.labels
        )
        self._columns = np.zeros(len(model.labels), np.int64)  # the layer's, for each class that it knows
        self._columns[self._known] = theirs

    @cached_property
    def frozen(self) -> NaiveBayes:
        # Numbers take their live Gaussians in both terms. One label hardly moves a Gaussian, while a field
        # that starts to vary would make the difference between the two terms huge.
        columns, refitted = self._placed, self.refitted
        numeric = {
            name: Moments(field.count[columns], field.mean[columns], field.variance[columns], field.pooled)
            for name, field in self._numeric.items()
        }
        return NaiveBayes(replace(refitted.layer.totals, numeric=numeric), refitted.variant, ())

    def terms(self, lookup: Lookup, frozen: Scores, may_guess: bool) -> Layered:
        """With `may_guess`, it also finds the records of which the layer alone knows something."""
        weights = self.refitted.layer.weights
        names, values, _ = features_of(lookup.bags, self.refitted.layer.grams)
        layered = self._layered(weights.product(values, names), frozen.joint)
        if not may_guess:
            return layered
        is_known = hashes.find(weights.hashes, names)[0] & (names != hashes.CONSTANT)
        return layered._replace(knows_some=values @ is_known > 0)

    def linear(self, lookup: Lookup) -> Floats:
        """The layer's scores alone, with 0 for a class that it does not know."""
        layer = self.refitted.layer
        names, values, _ = features_of(lookup.bags, layer.grams)
        return layer.weights.product(values, names).take(self._columns, 1) * self.knows

    def terms_of_words(self, keys: list[bytes]) -> Layered:
        """`terms` for one text."""
        layer = self.refitted.layer
        names, values = features_of_words(keys, layer.grams)
        return self._layered(
            layer.weights.weighted_sum(values, names)[None], self.refitted.frozen_of_words(keys)
        )

    def frozen_blocks(self, lookup: Lookup) -> Iterator[Block]:
        for keys, live in lookup.blocks():
            yield keys, evidence_of(keys, live.counts, live.amounts, *self.refitted.counts(keys))

    def frozen_scores(self, lookup: Lookup) -> Scores:
        """Bayes as it was at the refit, in the layer's classes."""
        sums = [self.frozen.sums(evidence) for _, evidence in self.frozen_blocks(lookup)]
        return self.frozen.score(reduce(Sums.plus, sums), lookup.numbers)

    def in_its_columns(self, amounts: Floats) -> Floats:
        """The amounts of the classes that it knows, shape (records, the layer's classes)."""
        moved = np.zeros((len(amounts), len(self.refitted.layer.class_ids)))
        moved[:, self._columns[self._known]] = amounts[:, self._known]
        return moved

    def _layered(self, linear: Floats, frozen: Floats) -> Layered:
        columns, strengths = self._columns, self.refitted.layer.strengths
        return Layered(linear.take(columns, 1), frozen.take(columns, 1), strengths)


class InForce(NamedTuple):
    """What tuning has found for some settings. A layer is either in memory, or named in the store."""

    tuning: Tuning | None
    layer: Layer | StoredLayer | None
    decisions: Decisions | None

    @staticmethod
    def stored(model: Model, settings: Settings) -> "InForce":
        tuning = model.meta.tuning
        return InForce(tuning, stored_layer(settings, tuning), stored_decisions(settings, model.meta))


class Served(Score):
    """A score, with what its Bayes term was made from."""

    sums: Sums
    live: Scores


class Rules:
    """What settings and tuning say for some classes. It holds for as long as only the counts change."""

    def __init__(self, model: Model, settings: Settings, in_force: InForce) -> None:
        self.settings, self._made_from = settings, (model.lineup, settings, *in_force)
        self.decider = Decider(model, settings, in_force.decisions)
        validation, tuning = validation_of(settings, model.meta), in_force.tuning
        self.sharpness = validation.sharpness if validation else 1.0
        self.variant, self.mix = variant_of(settings, tuning), mix_of(settings, tuning)
        self.tuning = tuning if tuning and tuning.basis == basis(settings) else None
        self.worth = worth_of(settings, tuning)

    def hold_for(self, model: Model, settings: Settings, in_force: InForce) -> bool:
        return all(map(is_, self._made_from, (model.lineup, settings, *in_force)))


def _is_level(layer: Layer, model: Model, tuning: Tuning | None) -> bool:
    return (
        tuning is not None
        and tuning.changes == model.count(counters.CHANGES)
        and layer.class_ids.tolist() == model.class_ids
        and layer.has_all_counts(model.totals)
    )


class View:
    def __init__(self, model: Model, rules: Rules, refitted: Refitted | None, cache_size: int) -> None:
        self.model, self.settings, self._cache_size = model, (settings := rules.settings), cache_size
        self.decider, self.labels, self.sharpness = rules.decider, rules.decider.labels, rules.sharpness
        self.bayes, tuning = NaiveBayes(model.totals, rules.variant, model.lineup.keys), rules.tuning
        layer = refitted and LayerView(refitted, model, tuning.lacking if tuning else ())
        self.layer = layer if layer and layer.applies else None
        # If nothing has changed since the refit, the layer that holds all of the model's counts.
        self.level_layer = refitted.layer if refitted and _is_level(refitted.layer, model, tuning) else None
        self.standing = standing_of(model, settings, tuning, self.layer.knows if self.layer else None)
        self.trust = Trust(model.totals) if is_auto(settings) else None
        # In a model too small to tune, a message's own words decide as it was taught.
        self.recalls = bool(self.trust and tuning and tuning.accuracy is not None)
        self._mix, self._fitted = rules.mix, refitted and refitted.layer.gaussians
        # Only a batch has vectors and familiarity, and gives back the features that must await a label.
        self.answers_words = not (model.dimensions or settings.unfamiliar or settings.await_labels)
        self.answers_words &= not (self.standing and self.standing.is_young.any())
        self.worth, self.most_words = rules.worth, bounds.rows_per_step(len(model.labels))
        if self.worth:
            self.most_words = min(self.most_words, int(longest_whole(model.totals)))
        self._centres: Centres | None = None
        self._gaussians: Gaussians | None = None

    def score(self, lookup: Lookup) -> Served:
        sums = reduce(Sums.plus, (self.bayes.sums(evidence) for _, evidence in lookup.blocks()))
        live = self.bayes.score(sums, lookup.numbers)
        gain = Estimators(lookup.pair_counts, self.bayes.variant.alpha).gain if lookup.pairs else None
        may_guess = not (live.length.all() or self._mix)  # a sentence model knows better
        layered = None
        if layer := self.layer:
            is_same = self.level_layer and self.bayes.variant.prior is None
            layered = layer.terms(lookup, live if is_same else layer.frozen_scores(lookup), may_guess)
        trust = self.trust.of(live.length, sums.unknown_words, sums.tokens) if self.trust else None
        taught = lookup.taught() * (sums.unknown == 0)[:, None] if self.recalls else None
        terms = Bayes.of(live, gain, trust), self._embedded(lookup), layered, self._unsettled(lookup)
        score = Served(*terms, self.sharpness, taught)
        score.sums, score.live = sums, live
        return score

    def decide(
        self, lookup: Lookup, score: Score, top: int | None, min_confidence: MinConfidence | None
    ) -> tuple[Ranking, list[Status], list[str | None]]:
        doubts = partial(self.familiarity, lookup), partial(self.contested, lookup)
        return self.decider.decide(score, *doubts, top, min_confidence)

    def contested(self, lookup: Lookup, winners: Integers) -> Flags | bool:
        """Whether a message's opening alone is sure of another class, as that of padded spam is."""
        if not (lookup.pieces and self.worth):
            return False
        weights, goes_on = (pieces := lookup.pieces[0]).opening(self.worth)
        if not goes_on.any():
            return False
        sums = (self.bayes.sums(evidence) for _, evidence in lookup.under(pieces, weights).blocks())
        shares = probabilities(self.bayes.score(reduce(Sums.plus, sums), lookup.numbers).joint)
        is_contested: Flags = goes_on & (shares.max(axis=1) >= _SURE) & (shares.argmax(axis=1) != winners)
        return is_contested

    def familiarity(self, lookup: Lookup, ranking: Ranking) -> Floats:
        winners = ranking.order[:, 0]
        seen, near = reduce(np.add, (features_seen(block, winners) for _, block in lookup.blocks())), None
        if lookup.bags.vectors:
            vectors, _ = vectors_of(lookup.bags, self.model.dimensions)
            near = closeness(vectors, self._centres_from(lookup).means[winners])
        return familiarity(ranking.shares[:, 0], seen, near)

    @cached_property
    def words(self) -> WordWeights:
        return WordWeights(self.bayes, self._cache_size)

    def answer_words(
        self, record_id: str | int | None, keys: list[bytes], taught: Callable[[], Floats | None]
    ) -> Prediction | None:
        """For one text, without the cost of making matrices. None if one of its keys is not in `words`.

        `taught` gives the row of its content, or None if that is not at hand.
        """
        if (found := self.words.joint(keys)) is None:
            return None
        (scores, known, unknown, unknown_tokens), trust, counted = found, None, None
        if self.layer and not known:
            return None
        if self.trust:
            if self.recalls and not unknown and (counted := taught()) is None:
                return None
            trust = self.trust.of(np.array([known]), np.array([unknown]), np.array([len(keys)], float))
        layered = self.layer.terms_of_words(keys) if self.layer else None
        bayes, unsettled = (
            Bayes(scores, _ONE_FLAG[known > 0], trust=trust),
            self.standing and Unsettled(self.standing),
        )
        score = Score(bayes, None, layered, unsettled, self.sharpness, counted)
        label, shares, status, reason = self.decider.decide_one(score)
        rate, model = unknown_tokens / (len(keys) or 1), self.model
        return Prediction(
            record_id,
            label,
            shares[label],
            shares,
            status,
            rate,
            "auto",
            model.name,
            model.version,
            reason=reason,
        )

    def _unsettled(self, lookup: Lookup) -> Unsettled | None:
        if not (self.standing and self.standing.is_young.any()):
            return self.standing and Unsettled(self.standing)
        near = None
        if self._mix and lookup.bags.vectors:
            near = young.cosines(
                vectors_of(lookup.bags, self.model.dimensions)[0], self._centres_from(lookup).means
            )
        return Unsettled(self.standing, *lookup.young_words, near)

    def _embedded(self, lookup: Lookup) -> Embedded | None:
        """Class means are live, so a label acts at once and is undone exactly."""
        if not (self._mix and lookup.bags.vectors and (centres := self._centres_from(lookup)).counts.any()):
            return None
        shape, beside_layer, mix = self._fitted or (None, None, self._mix)
        self._gaussians = self._gaussians or Gaussians(centres, shape or sphere(centres))
        vectors, has_vector = vectors_of(lookup.bags, self.model.dimensions)
        return Embedded(self._gaussians.scores(vectors) * has_vector[:, None], has_vector, mix, beside_layer)

    def _centres_from(self, lookup: Lookup) -> Centres:
        self._centres = self._centres or Centres(*class_means(*lookup.vector_rows()))
        return self._centres
