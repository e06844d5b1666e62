"""The embeddings' term of the score. Class means are live, so a label acts at once and is undone exactly."""

from typing import NamedTuple

import numpy as np

from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.bayes.naive_bayes import NaiveBayes, Scores, Sums
from stream_nb.maths.layer.gaussians import Centres, FittedGaussians, Gaussians, Mix, sphere
from stream_nb.scoring.lookup import Lookup
from stream_nb.text.vectors import class_means, vectors_of


class Term(NamedTuple):
    """The Gaussians' scores for some records, and how they join Bayes."""

    scores: Floats  # (records, classes); zeros for a record without a vector
    is_evidence: Flags
    on_bayes: Floats  # (records, 1)
    on_scores: float
    beside_layer: float  # in place of `on_scores`, for the classes that the layer answers for
    given_prior: Floats  # the part of live Bayes that is owed to --prior, and is never scaled

    def mixed_with(self, live: Floats) -> Floats:
        return self.on_bayes * live + (1 - self.on_bayes) * self.given_prior + self.on_scores * self.scores


class Relief(NamedTuple):
    """Bayes is hard on a class with few words. This takes back a share of its lead or lag against a rival."""

    shares: Floats  # (records, classes)
    rivals: Integers  # (records, 1)

    def of(self, bayes: Floats) -> Floats:
        return self.shares * (np.take_along_axis(bayes, self.rivals, axis=1) - bayes)

    def coefficients(self, gaps: Floats) -> Floats:
        """Those on Bayes that give each record's `gaps` times `of`."""
        on_bayes = -self.shares * gaps
        on_bayes[np.arange(len(gaps)), self.rivals[:, 0]] -= on_bayes.sum(axis=1)
        return on_bayes


class Embedded:
    """For one model version. Without `fitted`, the Gaussians are spheres, and `mix` says what they count."""

    def __init__(self, bayes: NaiveBayes, mix: Mix, fitted: FittedGaussians | None) -> None:
        self._bayes = bayes
        self._mix, self._shape = fitted.mix if fitted else mix, fitted and fitted.shape
        self._beside_layer = fitted.strength if fitted else mix.embeddings
        self._gaussians: Gaussians | None = None

    def term(self, lookup: Lookup, sums: Sums, live: Scores) -> Term | None:
        """None if these records or the model have no vectors."""
        if not lookup.bags.vectors or (gaussians := self._of(lookup)) is None:
            return None
        vectors, has_vector = vectors_of(lookup.bags, lookup.model.dimensions)
        # Where Bayes knows no feature it is the prior alone, which stays whole.
        on_bayes = np.where(has_vector & (live.length > 0), self._mix.bayes, 1.0)[:, None]
        given_prior = self._bayes.prior(0.0, np.minimum(live.length - sums.known_words, 1)[:, None])
        return Term(
            gaussians.scores(vectors) * has_vector[:, None],
            has_vector & (self._mix.embeddings > 0),
            on_bayes,
            self._mix.embeddings,
            self._beside_layer,
            given_prior,
        )

    def _of(self, lookup: Lookup) -> Gaussians | None:
        if self._gaussians is None:
            centres = Centres(*class_means(*lookup.vector_rows()))
            if centres.counts.any():
                self._gaussians = Gaussians(centres, self._shape or sphere(centres))
        return self._gaussians
