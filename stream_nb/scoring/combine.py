"""The one place where the terms of a score are added up.

Served answers, explanations and held-out scores all come through `Score`. They differ only in where the terms
come from. Each array of scores has shape (records, classes).

    without a layer:  b * Bayes + e * embeddings
    with a layer:     Bayes + s * embeddings + a * layer - (1 - c) * Bayes as it was at the refit

So whatever was learned or retracted since the refit acts at once, and at full strength. The sum is then
multiplied by the trust in it, and last the labels that this very message has had are added in. If only
the layer knows something of a message, such as a character, c is 0.

Under --multi-label, `LabelScore` takes the place of `Score`. Its sum is that of `maths.labels`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy
from msgspec import Struct

from stream_nb.maths.bayes.against_rest import sides
from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.bayes.naive_bayes import Scores, probabilities
from stream_nb.maths.labels import Inputs
from stream_nb.maths.layer.fitted import Strengths
from stream_nb.maths.layer.gaussians import Mix
from stream_nb.scoring.standing import Standing

Strength = Floats | float  # one for all, or one for each record or unsettled class
_AS_LABELS = 0.2  # what the score is worth, in labels on the very same message


class Bayes(Struct, gc=False):
    """Calibrated Naive Bayes."""

    scores: Floats
    knows_some: Flags  # (records,): without a known feature, the scores are the prior
    given_prior: Floats | None = None  # the part of `scores` that is owed to --prior
    pair_gain: Floats | None = None  # what `aode` adds
    trust: Floats | None = None  # (records,); None takes all scores as they are

    @staticmethod
    def of(scores: Scores, pair_gain: Floats | None, trust: Floats | None) -> "Bayes":
        """The gain is part of the likelihood, and so is calibrated with it."""
        scaled = None if pair_gain is None else pair_gain * scores.scale[:, None]
        return Bayes(scores.joint, scores.length > 0, scores.given_prior, scaled, trust)


class Embedded(NamedTuple):
    """The Gaussians over sentence vectors."""

    scores: Floats  # zeros for a record without a vector
    has_vector: Flags
    mix: Mix  # of Bayes and these, without a layer
    beside_layer: float | None = None  # their strength there, if the refit has fitted one


class Layered(NamedTuple):
    """What the last refit says. Only the columns of settled classes count."""

    linear: Floats
    frozen: Floats  # Bayes as it was at the refit, without a given prior
    strengths: Strengths
    knows_some: Flags | None = None  # such as a character of a word that Bayes does not know


class Unsettled(NamedTuple):
    """The classes' standing, with the inputs of the rule if any class is young. See `maths.young`."""

    standing: Standing
    words: Floats | None = None
    lengths: Floats | None = None
    near: Floats | None = None


class Term(Struct, gc=False):
    """Some scores, and how strongly they count. None is not at all.

    An unsettled class has the best settled one's score, plus `own` times its score in this term, plus
    `against` times that of the best settled one. That is the best in the end, or else the best `alone`.
    """

    scores: Floats
    alone: Strength | None = None  # without a layer, or in a record that has no known feature
    settled: Strength | None = None
    own: Strength | None = None
    against: Strength | None = None


class Score:
    """`joint` is the sum of the terms, and `logits` is what the probabilities come from.

    `sharpness` is what a validation has found. `taught` counts the learned records with the same content.

    >>> bayes = Bayes(np.array([[1.0, 3.0]]), np.array([True]))
    >>> embedded = Embedded(np.array([[4.0, 0.0]]), np.array([True]), Mix(bayes=0.5, embeddings=1.0))
    >>> Score(bayes, embedded, sharpness=2).logits.tolist()
    [[9.0, 3.0]]
    """

    def __init__(
        self,
        bayes: Bayes,
        embedded: Embedded | None = None,
        layered: Layered | None = None,
        unsettled: Unsettled | None = None,
        sharpness: float = 1.0,
        taught: Floats | None = None,
    ) -> None:
        self._knows_some, self._standing = bayes.knows_some, unsettled and unsettled.standing
        if layered and layered.knows_some is not None:
            self._knows_some = bayes.knows_some | layered.knows_some
        self.has_meaning = embedded.has_vector & (embedded.mix.embeddings > 0) if embedded else None
        self.has_evidence, self.trust = bayes.knows_some, bayes.trust
        if self.has_meaning is not None:  # a sentence model understands words that were never learned
            self.has_evidence = bayes.knows_some | self.has_meaning
            self.trust = None if self.trust is None else np.where(self.has_meaning, 1, self.trust)
        self.terms = _terms(bayes, embedded, layered)
        if unsettled:
            _set_against(self.terms, unsettled)
        self.joint = self._added() if len(self.terms) > 1 else bayes.scores
        self._factor: Strength = sharpness if self.trust is None else sharpness * self.trust[:, None]
        self.logits, self.taught = self.joint * self._factor, None
        if taught is not None and (is_taught := taught.sum(axis=1) > 0).any():
            # The labels are draws from the message's own class shares, of which the score is the prior.
            shares = taught + _AS_LABELS * probabilities(self.logits)
            self.taught = np.where(is_taught[:, None], np.log(np.maximum(shares, 1e-300)) - self.logits, 0)
            self.logits = self.logits + self.taught
            self.trust = None if self.trust is None else np.where(is_taught, 1, self.trust)

    @property
    def probabilities(self) -> Floats:
        return probabilities(self.logits)

    def _added(self) -> Floats:
        terms = self.terms.values()
        alone = _sum([(term.scores, term.alone) for term in terms])
        if self._standing is None and "layer" not in self.terms:
            return alone
        joint = _sum([(term.scores, term.settled) for term in terms]).copy()
        if self._standing:
            settled, unsettled, each = *self._standing[:2], np.arange(len(joint))[:, None]
            self._best = each, settled[joint.take(settled, 1).argmax(axis=1)][:, None]
            self._best_alone = each, settled[alone.take(settled, 1).argmax(axis=1)][:, None]
            own = _sum((term.scores.take(unsettled, 1), term.own) for term in terms)
            against = _sum((term.scores[self._best_of(term)], term.against) for term in terms)
            joint[:, unsettled] = joint[self._best] + own + against
        return joint if all(self._knows_some.tolist()) else np.where(self._knows_some[:, None], joint, alone)

    def _best_of(self, term: Term) -> tuple[Integers, Integers]:
        return self._best if term.alone is None else self._best_alone

    def coefficients(self, term: Term, gaps: Floats) -> Floats:
        """`_added` backwards: what each score of the term is multiplied by, in the sum of `gaps * logits`."""
        gaps = gaps * self._factor
        alone, settled, own, against = (
            0.0 if one is None else one for one in (term.alone, term.settled, term.own, term.against)
        )
        on_term = gaps * settled
        if self._standing:
            leads = gaps[:, unsettled := self._standing.unsettled]
            on_term[self._best] += on_term[:, unsettled].sum(axis=1, keepdims=True)
            on_term[self._best_of(term)] += (leads * against).sum(axis=1, keepdims=True)
            on_term[:, unsettled] = leads * own
        return np.where(self._knows_some[:, None], on_term, gaps * alone)


class LabelScore:
    """Like `Score`, with log odds for each label. A term's `against` multiplies its best score.

    `rules` has shape (inputs, labels). `lift` is added to the prior, and `trust` says how far the sum may
    lead away from that. `taught` has a last column for all records.
    """

    def __init__(
        self,
        inputs: Inputs,
        rules: Floats,
        trust: Floats | None,
        lift: Strength = 0.0,
        sharpness: float = 1.0,
        taught: Floats | None = None,
    ) -> None:
        words, by_size, best_words, layer, best_layer, near, best_near, *of_fixed = rules
        self.has_meaning = None if inputs.near is None else np.count_nonzero(inputs.near, axis=1) > 0
        self.has_evidence, self.trust = inputs.lengths[:, 0] > 0, trust
        if self.has_meaning is not None:
            self.has_evidence = self.has_evidence | self.has_meaning
            self.trust = None if trust is None else np.where(self.has_meaning, 1, trust)
        trusted = (self.has_evidence * (1.0 if self.trust is None else self.trust))[:, None]
        own = words + by_size * np.log(np.maximum(inputs.sizes, 1))
        self.terms = {"bayes": Term(inputs.words, own=own, against=best_words)}
        if inputs.layer is not None:
            self.terms["layer"] = Term(inputs.layer, own=layer, against=best_layer)
        if inputs.near is not None:
            self.terms["embeddings"] = Term(inputs.near, own=near, against=best_near)
        fixed = sum(one * strength for one, strength in zip(inputs.fixed(), of_fixed, strict=True))
        prior = trusted * (fixed - inputs.prior) + (inputs.prior + lift)
        added = _sum(
            part
            for one in self.terms.values()
            for part in ((one.scores, one.own), (one.scores.max(axis=1, keepdims=True), one.against))
        )
        self.terms["prior"] = Term(prior)
        self.joint, self._sharpness, self._trusted = prior + trusted * added, sharpness, trusted
        self.logits, self.taught = self.joint * sharpness, None
        if taught is not None and (is_taught := taught[:, -1] > 0).any():
            scored = scipy.special.expit(self.logits), scipy.special.expit(-self.logits)
            having, lacking = (
                np.log(np.maximum(counts + _AS_LABELS * shares, 1e-300))
                for counts, shares in zip(sides(taught), scored, strict=True)
            )
            self.taught = np.where(is_taught[:, None], having - lacking - self.logits, 0)
            self.logits = self.logits + self.taught
            self.trust = None if self.trust is None else np.where(is_taught, 1, self.trust)

    @property
    def probabilities(self) -> Floats:
        return np.asarray(scipy.special.expit(self.logits))

    def coefficients(self, term: Term, gaps: Floats) -> Floats:
        """What each score of the term is multiplied by, in the sum of `gaps * logits`."""
        if term.own is None or term.against is None:
            return gaps * self._sharpness
        gaps = gaps * self._sharpness * self._trusted
        on_term = gaps * term.own
        on_term[np.arange(len(gaps)), term.scores.argmax(axis=1)] += (gaps * term.against).sum(axis=1)
        return on_term


def _terms(bayes: Bayes, embedded: Embedded | None, layered: Layered | None) -> dict[str, Term]:
    alone: Strength = 1.0
    if embedded:  # where Bayes knows no feature it is the prior alone, which stays whole
        alone = np.where((embedded.has_vector & bayes.knows_some)[:, None], embedded.mix.bayes, 1)
    terms = {"bayes": Term(bayes.scores, alone, 1.0 if layered else alone)}
    if bayes.pair_gain is not None:
        terms["pairs"] = Term(bayes.pair_gain, alone, 1.0 if layered else alone)
    if embedded and bayes.given_prior is not None:  # it counts in full, however little Bayes does
        terms["prior"] = Term(bayes.given_prior, 1 - alone, None if layered else 1 - alone)
    if embedded:
        own, fitted = embedded.mix.embeddings, embedded.beside_layer if layered else None
        terms["embeddings"] = Term(embedded.scores, own, own if fitted is None else fitted)
    if layered:
        terms["layer"] = Term(layered.linear, settled=layered.strengths.linear)
        kept: Strength = layered.strengths.bayes
        if layered.knows_some is not None:  # the layer has a prior of its own, and a second would drown it
            kept = np.where(bayes.knows_some[:, None], kept, 0)
        terms["frozen"] = Term(layered.frozen, settled=kept - 1)
    return terms


def _set_against(terms: dict[str, Term], unsettled: Unsettled) -> None:
    """A young class goes by the rule. Any other leads or trails by what it does without the layer."""
    (_, columns, is_young, sizes, shares, rule), words, lengths, near = unsettled
    by_rule = is_young.astype(np.float64)
    for term in terms.values():
        if term.alone is not None:
            term.own, term.against = term.alone * (1 - by_rule), term.alone * (by_rule - 1)
    if words is None or lengths is None:
        return
    own = rule.words + rule.words_by_size * np.log(sizes)
    terms["young_words"] = Term(words, own=own * by_rule, against=rule.best_words * by_rule)
    offsets = np.zeros_like(words)
    offsets[:, columns] = rule.offset(lengths, sizes, shares)
    terms["young_prior"] = Term(offsets, own=by_rule)
    if near is not None:
        own = rule.closeness + rule.closeness_by_size * np.log(sizes)
        terms["young_meaning"] = Term(near, own=own * by_rule, against=rule.best_closeness * by_rule)
    if "layer" in terms:
        terms["layer"].against = rule.best_layer * by_rule


def _sum(parts: Iterable[tuple[Floats, Strength | None]]) -> Floats:
    total = None
    for scores, strength in parts:
        if strength is not None:
            part = scores if isinstance(strength, float) and strength == 1 else scores * strength
            total = part if total is None else total + part
    assert total is not None
    return total
