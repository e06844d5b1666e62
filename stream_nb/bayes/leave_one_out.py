"""Scores of learned records as if each had never been learned, by taking its own counts off."""

import numpy as np
from scipy import sparse

from stream_nb.bayes import gaussian, words
from stream_nb.bayes.counts import Evidence, Flags, Floats, Integers, Totals, Variant
from stream_nb.bayes.prior import own_prior


class LeaveOneOut:
    """`classes` holds each record's class, which must have another document too.

    `counted` says, for each entry of `evidence.counts`, whether the row still holds it: pruning may have
    taken it.
    """

    def __init__(
        self,
        totals: Totals,
        evidence: Evidence,
        numeric: dict[str, Floats],
        classes: Integers,
        counted: Flags,
    ) -> None:
        self._totals, self._classes = totals, classes
        counts = evidence.counts
        records, features = counts.indices, np.repeat(np.arange(counts.shape[1]), np.diff(counts.indptr))
        self._is_own = np.eye(len(totals.documents))[classes]

        # Entries with the same feature, class and own count see the same row, so they share a column.
        own = counts.data * counted
        base = int(own.max(initial=0)) + 1
        codes = (features * len(totals.documents) + classes[records]) * base + own
        codes, column = np.unique(codes, return_inverse=True)
        feature, own_class = np.divmod(codes // base, len(totals.documents))
        own_count, each = codes % base, np.arange(len(codes))
        self._own_class, self._stored_documents = own_class, evidence.documents[feature]
        self._occurrences, self._documents = evidence.occurrences[feature], self._stored_documents.copy()
        self._occurrences[each, own_class] -= own_count
        self._documents[each, own_class] -= own_count > 0

        shape = (len(classes), len(codes))
        self._counts = sparse.csr_array((counts.data.astype(float), (records, column)), shape)
        self._present = self._counts.sign()
        self._known, self._is_word = self._documents.any(axis=1), evidence.word_columns()[feature]
        is_own_word = self._is_word & (own_count > 0)
        self._own_occurrences, self._own_presences = self._counts @ is_own_word, self._present @ is_own_word
        self._vanished = self._present @ (is_own_word & ~self._known)
        self._own_only = self._present @ (is_own_word & (self._documents[each, own_class] == 0))
        self._idf = words.idf(self._documents.sum(axis=1), totals.documents.sum() - 1)

        self._values = {
            field: np.flatnonzero(np.isin(feature, columns) & self._known)
            for field, columns in evidence.fields.items()
            if field in totals.categorical
        }
        self._densities, numeric_fields = self._numeric(numeric)
        self._fields = numeric_fields + self._present @ (~self._is_word & self._known)

    def score(self, variant: Variant) -> tuple[Floats, Floats]:
        """Uncalibrated log scores with the likelihood's own prior, (records, classes), and known features."""
        totals, is_own = self._totals, self._is_own
        documents, distinct = totals.documents - is_own, totals.distinct - is_own * self._own_only[:, None]
        if variant.by_presence:
            amounts, counts = self._present, self._documents
            total = totals.presences - is_own * self._own_presences[:, None]
        else:
            amounts, counts = self._counts, self._occurrences
            total = totals.occurrences - is_own * self._own_occurrences[:, None]
        known = (self._is_word & self._known).astype(float)
        unknown = words.unknown_amount(variant, amounts @ (self._is_word & ~self._known))
        unknown = unknown[:, None] * words.scores_unknown(variant)

        if variant.likelihood == "bernoulli":
            joint = self._bernoulli(variant, documents, known)
        else:
            weight = known * self._idf if words.uses_idf(variant) else known
            joint = amounts @ (words.row_term(variant, counts, totals.documents) * weight[:, None])
            if words.uses_idf(variant):
                unknown = unknown * words.idf(np.zeros(1), totals.documents.sum() - 1)
            vocabulary = totals.vocabulary - self._vanished[:, None]
            joint -= ((amounts @ weight)[:, None] + unknown) * words.class_term(
                variant, total, distinct, vocabulary
            )
        joint += unknown * words.row_term(variant, np.zeros_like(documents), documents)

        for field, columns in self._values.items():
            records, values = totals.categorical[field]
            smoothed = (
                np.maximum(records - np.eye(len(records))[self._own_class[columns]], 0)
                + variant.alpha * values
            )
            joint += self._present[:, columns] @ np.log((self._documents[columns] + variant.alpha) / smoothed)
        prior = own_prior(variant, documents, total, distinct)
        if variant.likelihood == "complement":
            prior *= self._fields[:, None] > 0
        return joint + self._densities + prior, amounts @ known + self._fields

    def _bernoulli(self, variant: Variant, documents: Floats, known: Floats) -> Floats:
        totals, alpha = self._totals, variant.alpha
        others, own = (words.absent_term(variant, totals, totals.documents - less) for less in (0, 1))
        absent = np.where(self._is_own, own, others) + self._vanished[:, None] * np.log(documents + 2 * alpha)
        # The record's own words are not absent, and `absent_term` saw them with their stored counts.
        class_documents = totals.documents - np.eye(len(totals.documents))[self._own_class]
        stored = self._is_word & self._stored_documents.any(axis=1)
        weights = np.log(self._documents + alpha) * known[:, None]
        weights -= words.log_without(self._stored_documents, class_documents, alpha) * stored[:, None]
        return np.asarray(absent + self._present @ weights)

    def _numeric(self, numeric: dict[str, Floats]) -> tuple[Floats, Floats]:
        joint, used = np.zeros_like(self._is_own), np.zeros(len(self._classes))
        fields, floor = gaussian.usable(self._totals.numeric)
        for name in sorted(fields.keys() & numeric.keys()):
            count, mean, variance, _ = fields[name]
            values = np.where(count[self._classes] > 1, numeric[name], np.nan)
            offset, rest = values[:, None] - mean, np.maximum(count - 1, 1)
            own_variance = np.maximum(count * (variance - offset**2 / rest) / rest, 0)
            variance = np.where(self._is_own, own_variance, variance) + floor
            joint += gaussian.log_density(values, mean - self._is_own * offset / rest, variance)
            used += ~np.isnan(values)
        return joint, used
