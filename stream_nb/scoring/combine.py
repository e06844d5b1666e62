"""The one place where the terms of a score are added up.

Served answers, explanations and held-out scores all come through `Score`. They differ only in where the terms
come from. Each array of scores has shape (records, classes).

    without a layer:  b * Bayes + e * embeddings
    with a layer:     Bayes + s * embeddings + a * layer - (1 - c) * Bayes as it was at the refit

So whatever was learned or retracted since the refit acts at once, and at full strength.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.bayes.naive_bayes import Scores
from stream_nb.maths.layer.fitted import Strengths
from stream_nb.maths.layer.gaussians import Mix

Strength = Floats | float  # one for all, or one for each record


class Bayes(Struct, gc=False):
    """Calibrated Naive Bayes."""

    scores: Floats
    knows_some: Flags  # (records,): without a known feature, the scores are the prior
    given_prior: Floats | None = None  # the part of `scores` that is owed to --prior
    pair_gain: Floats | None = None  # what `aode` adds

    @staticmethod
    def of(scores: Scores, pair_gain: Floats | None) -> "Bayes":
        """The gain is part of the likelihood, and so is calibrated with it."""
        scaled = None if pair_gain is None else pair_gain * scores.scale[:, None]
        return Bayes(scores.joint, scores.length > 0, scores.given_prior, scaled)


class Embedded(NamedTuple):
    """The Gaussians over sentence vectors."""

    scores: Floats  # zeros for a record without a vector
    has_vector: Flags
    mix: Mix  # of Bayes and these, without a layer
    beside_layer: float | None = None  # their strength there, if the refit has fitted one


class Standing(NamedTuple):
    """A class is settled if the layer knows it at about its present size. Both kinds are given as columns."""

    settled: Integers
    unsettled: Integers
    sizes: Floats  # of the unsettled ones, as a share of a typical settled one's, and at most 1


class Layered(NamedTuple):
    """What the last refit says. Only the columns of settled classes count."""

    linear: Floats
    frozen: Floats  # Bayes as it was at the refit, without a given prior
    strengths: Strengths
    standing: Standing


class Term(Struct, gc=False):
    """Some scores, and how strongly they count for three kinds of class. None is not at all."""

    scores: Floats
    alone: Strength | None  # without a layer, or in a record that has no known feature
    settled: Strength | None
    unsettled: Strength | None


class Score:
    """`joint` is the sum of the terms. `logits` is that times the `sharpness` which a validation has found.

    An unsettled class leads or trails the best settled one by what it does without the layer.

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
        sharpness: float = 1.0,
    ) -> None:
        self._knows_some, self._sharpness = bayes.knows_some, sharpness
        self._standing = layered.standing if layered else None
        self.has_meaning = embedded.has_vector & (embedded.mix.embeddings > 0) if embedded else None
        self.has_evidence = (
            bayes.knows_some if self.has_meaning is None else bayes.knows_some | self.has_meaning
        )
        self.terms = self._terms(bayes, embedded, layered)
        self.joint = self._added() if len(self.terms) > 1 else bayes.scores
        self.logits = self.joint if sharpness == 1 else self.joint * sharpness

    def _terms(self, bayes: Bayes, embedded: Embedded | None, layered: Layered | None) -> dict[str, Term]:
        alone: Strength = 1.0
        unsettled: Strength = 1.0
        if embedded:
            # Where Bayes knows no feature it is the prior alone, which stays whole.
            is_mixed = embedded.has_vector & bayes.knows_some
            alone = unsettled = np.where(is_mixed[:, None], embedded.mix.bayes, 1)
        if self.has_meaning is not None and layered:
            # Bayes is hard on a class with few words, so beside embeddings it counts by the root of its size.
            unsettled = alone * np.where(self.has_meaning[:, None], np.sqrt(layered.standing.sizes), 1)
        terms = {"bayes": Term(bayes.scores, alone, 1.0, unsettled)}
        if bayes.pair_gain is not None:
            terms["pairs"] = Term(bayes.pair_gain, alone, 1.0, unsettled)
        if embedded and bayes.given_prior is not None:  # it counts in full, however little Bayes does
            terms["prior"] = Term(bayes.given_prior, 1 - alone, None, 1 - unsettled)
        if embedded:
            own, fitted = embedded.mix.embeddings, embedded.beside_layer
            terms["embeddings"] = Term(embedded.scores, own, own if fitted is None else fitted, own)
        if layered:
            terms["layer"] = Term(layered.linear, None, layered.strengths.linear, None)
            terms["frozen"] = Term(layered.frozen, None, layered.strengths.bayes - 1, None)
        return terms

    def _added(self) -> Floats:
        terms = self.terms.values()
        alone = _sum([(term.scores, term.alone) for term in terms])
        if self._standing is None:
            return alone
        joint = _sum([(term.scores, term.settled) for term in terms])
        settled, unsettled, _ = self._standing
        if len(unsettled):
            each = np.arange(len(joint))[:, None]
            self._best = each, settled[joint.take(settled, 1).argmax(axis=1)][:, None]
            self._best_alone = each, settled[alone.take(settled, 1).argmax(axis=1)][:, None]
            joint[:, unsettled] = joint[self._best] + _sum(
                (term.scores.take(unsettled, 1) - term.scores[self._best_alone], term.unsettled)
                for term in terms
                if term.unsettled is not None
            )
        return joint if all(self._knows_some.tolist()) else np.where(self._knows_some[:, None], joint, alone)

    def coefficients(self, term: Term, gaps: Floats) -> Floats:
        """`_added` backwards: what each score of the term is multiplied by, in the sum of `gaps * logits`."""
        strengths = term.alone, term.settled, term.unsettled
        if_alone, if_settled, if_unsettled = (
            0 if one is None else one * self._sharpness for one in strengths
        )
        alone, on_term = gaps * if_alone, gaps * if_settled
        if self._standing is None:
            return alone
        if len(unsettled := self._standing.unsettled):
            leads = gaps[:, unsettled] * if_unsettled
            on_term[self._best] += on_term[:, unsettled].sum(axis=1, keepdims=True)
            on_term[self._best_alone] -= leads.sum(axis=1, keepdims=True)
            on_term[:, unsettled] = leads
        return np.where(self._knows_some[:, None], on_term, alone)


def _sum(parts: Iterable[tuple[Floats, Strength | None]]) -> Floats:
    total = None
    for scores, strength in parts:
        if strength is not None:
            part = scores if isinstance(strength, float) and strength == 1 else scores * strength
            total = part if total is None else total + part
    assert total is not None
    return total
