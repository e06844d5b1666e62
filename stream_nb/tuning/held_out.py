"""The scores of a sample's records, as if they had never been learned."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.maths.bayes.aode import Estimators
from stream_nb.maths.bayes.counts import Flags, Floats, Integers, Variant
from stream_nb.maths.bayes.familiarity import features_seen
from stream_nb.maths.bayes.leave_one_out import LeaveOneOut
from stream_nb.maths.bayes.naive_bayes import calibrated, given_prior
from stream_nb.maths.bayes.trust import Trust
from stream_nb.maths.layer.gaussians import Centres
from stream_nb.maths.layer.trial import Progress, unwatched
from stream_nb.maths.weighing import Own, Pieces, Worth, needs_weighing
from stream_nb.model.state import Model, Rows, read_model
from stream_nb.scoring.combine import Bayes, Score
from stream_nb.scoring.lookup import Lookup, evidence_of, numbers_of, pair_counts
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bags
from stream_nb.text.field_pairs import in_steps
from stream_nb.text.matrix import Matrix
from stream_nb.text.vectors import class_means, dimension_keys
from stream_nb.tuning.sample import Sample, draw_sample, stored_rows

MIN_SAMPLE = 15  # records; fewer are not tuned on
# Records that share a word with another. Of 20 Chinese headlines few do, and yet the layer helps.
MIN_INFORMED = 3
MOST = 3000  # records; more would hardly change what tuning chooses
_LEAST = 200  # taken whatever they cost, since fewer tell too little
# Words times classes. Up to this many are kept ready between candidates, in about 200 MB at worst.
_CELLS = 6 * bounds.CELLS_PER_STEP


def hold_out(
    store: Store,
    model: Model,
    records: int = MOST,
    progress: Progress = unwatched,
    first: Sequence[bytes] = (),
) -> "HeldOut":
    """From a sample of about `records`, led by the keys of `first`, and under the counts after it."""
    sample = draw_sample(store, model, records, progress, first)
    now = read_model(store, histograms=True)
    return HeldOut(store, now, sample.of_classes(now.columns), each_copy=bool(first))


class HeldOut:
    """`columns` holds each sampled record's class, and `groups` a number that it shares with its copies.

    `places`, `classes` and `weights` are of those held out. A record's copies are held out with it, and count
    in its weight. Without `each_copy`, only the first of them is scored.
    """

    def __init__(self, store: Store, model: Model, sample: Sample, each_copy: bool = False) -> None:
        self.store, self.model, self.sample = store, model, sample
        self._stored_rows = partial(stored_rows, store, model)
        self.columns = columns = np.array([model.columns[c] for (c,) in sample.class_ids], np.int64)
        self.groups = sample.copies(self.pieces, columns) if model.trained else np.arange(len(columns))
        weights = np.bincount(self.groups, sample.with_copies).astype(np.int64)[self.groups]
        # Without its only record, a class would not exist.
        is_usable = model.documents[columns] > weights
        if not each_copy:
            is_usable &= sample.firsts(self.groups)
        usable = np.flatnonzero(is_usable[: sample.fair])[:MOST]
        distinct = [len({*bag.keys.split(), *(bag.counts or ())}) + 1 for bag in self.bags(usable)]
        cells = np.array(distinct, np.int64) * max(len(model.labels), 4)
        usable, cells = (array[cells <= bounds.CELLS_PER_STEP] for array in (usable, cells))
        totals = np.cumsum(cells)
        count = max(_LEAST, int(np.searchsorted(totals, _CELLS)))
        self.places: Integers = usable[:count]
        self.classes: Integers = columns[self.places]
        self.weights: Integers = weights[self.places]
        steps, self._steps = np.unique(totals[:count] // bounds.CELLS_PER_STEP, return_inverse=True)
        self._matrices = [self.bags(self.places[self._steps == step]).matrix for step in range(len(steps))]
        keys = list(dict.fromkeys(key for matrix in self._matrices for key in matrix.keys))
        self._rows = dict(zip(keys, self._stored_rows(keys), strict=True))
        self._ready = list(self._parts()) if cells[:count].sum() <= _CELLS else None
        self._worth: Worth | None = None
        self._weighed: list[Floats | None] = [None] * len(self._matrices)

    @cached_property
    def pieces(self) -> Pieces | None:
        """Of the whole sample, each record's judged without its own counts. None if all count in full."""
        bags, model = self.sample.bags, self.model
        if not needs_weighing(bags, model.totals):
            return None
        keys = bags.matrix.keys + bags.parts.row_keys
        stored, cells = dict(zip(keys, self._stored_rows(keys), strict=True)), np.diff(bags.matrix.offsets)
        steps = (cells + 1).cumsum() * len(model.labels) // (4 * bounds.CELLS_PER_STEP)
        edges, found = [*np.flatnonzero(np.diff(steps, prepend=-1)).tolist(), len(bags)], []
        for start, stop in pairwise(edges):
            some = bags.part(start, stop)
            rows = [stored[key] for key in some.matrix.keys + some.parts.row_keys]
            own = Own(self.columns[start:stop], self.sample.with_copies[start:stop])
            found.append(Lookup.of_stored(model, some, rows, None).judged(own))
        return Pieces.joined(found, edges[:-1])

    def weigh(self, worth: Worth | None) -> None:
        """From now on, scores are under these weights of the records' parts."""
        if worth != self._worth and self.pieces is not None:
            self._worth = worth
            self._weighed = [self._matrix(step).amounts.data for step in range(len(self._matrices))]

    @property
    def weighed_sample(self) -> Bags:
        if self._worth is None or self.pieces is None:
            return self.sample.bags
        return self.sample.bags.weighed(self.pieces.weights(self._worth).repeat(self.pieces.sizes))

    def _matrix(self, step: int) -> Matrix:
        """That of the records in one step, under the weights."""
        matrix, pieces = self._matrices[step], self.pieces if self._worth else None
        if self._worth is None or pieces is None:
            return matrix
        theirs = np.isin(pieces.bags, self.places[self._steps == step])
        return matrix.weighed(pieces.weights(self._worth)[theirs].repeat(pieces.sizes[theirs]))

    def score(self, variant: Variant) -> tuple[Floats, Floats]:
        """Uncalibrated scores with the likelihood's own prior, and each record's known features."""
        parts = zip(self._ready or self._parts(), self._weighed, strict=True)
        joints, lengths = zip(*(part.score(variant, weighed) for part, weighed in parts), strict=True)
        joint, gain = np.concatenate(joints), self._pair_gain(variant)
        return joint if gain is None else joint + gain, np.concatenate(lengths)

    def bayes(self, variant: Variant, trust: Trust | None = None) -> Bayes:
        """Their Bayes term, under the variant's calibration and prior."""
        steps = zip(self._ready or self._parts(), self._weighed, strict=True)
        parts = [
            (*part.score(variant, one), part.prior(variant), *part.unknown(variant, one))
            for part, one in steps
        ]
        joint, length, own, unknown, tokens = map(np.concatenate, zip(*parts, strict=True))
        scores = calibrated(variant, joint - own, length, own, self._plain_priors(variant))
        return Bayes.of(
            scores, self._pair_gain(variant), trust.of(length, unknown, tokens) if trust else None
        )

    def calibrated(self, variant: Variant) -> tuple[Integers, Floats]:
        """The places in the sample of those with a known feature, and their scores without a given prior."""
        score = Score(self.bayes(replace(variant, prior=None)))
        return self.places[score.has_evidence], score.joint[score.has_evidence]

    def features_seen(self, winners: Integers, own: Integers) -> Floats:
        """As `familiarity.features_seen`."""
        seen = []
        for step in range(len(self._matrices)):
            matrix, some = self._matrix(step), self._steps == step
            rows = self.model.rows([self._rows[key] for key in matrix.keys])
            evidence = evidence_of(
                matrix.keys, matrix.counts, matrix.amounts, rows.occurrences, rows.documents
            )
            seen.append(features_seen(evidence, winners[some], own[some]))
        return np.hstack(seen)

    @cached_property
    def centres(self) -> Centres:
        """Of the classes' sentence vectors, from the stored sums."""
        rows = self.model.rows(self._stored_rows(dimension_keys(self.model.dimensions)))
        return Centres(*class_means(rows.occurrences, rows.documents))

    def bags(self, places: Integers) -> Bags:
        return Bags.of(map(self.sample.bags.__getitem__, places.tolist()))

    def _plain_priors(self, variant: Variant) -> Floats:
        """The given prior, or else the classes' shares, without each record."""
        names = self.model.lineup.keys

        @cache
        def without(column: int, weight: int) -> Floats:
            documents = self.model.totals.documents.copy()
            documents[column] -= weight
            return given_prior(variant.prior or "learned", documents, names)

        return np.array(list(map(without, self.classes.tolist(), self.weights.tolist())))

    def _pair_gain(self, variant: Variant) -> Floats | None:
        if variant.likelihood != "aode":
            return None
        model, weights, gains = self.model, self.sample.with_copies[self.places], []
        for some, pairs in in_steps(self.bags(self.places), len(model.labels)):
            rows = pairs.rows()
            stored = self._stored_rows(pairs.value_keys + rows.keys)
            counts = pair_counts(model.totals, pairs, rows, model.rows(stored).documents)
            gains.append(Estimators(counts.without(self.classes[some], weights[some]), variant.alpha).gain)
        return np.concatenate(gains)

    def entries(self) -> Iterator[tuple[Flags, Matrix, Floats]]:
        """Each step's records, their matrix, and each entry's row of documents without the record."""
        for step in range(len(self._matrices)):
            some, matrix = self._steps == step, self._matrix(step)
            rows, entries = self.model.rows([self._rows[key] for key in matrix.keys]), matrix.counts.tocoo()
            left = rows.documents[entries.col]
            left[np.arange(len(left)), self.classes[some][entries.row]] -= self._taken(step, rows)[1]
            yield some, matrix, left

    def _parts(self) -> Iterator[LeaveOneOut]:
        totals = self.model.totals
        for step, matrix in enumerate(self._matrices):
            some, rows = self._steps == step, self.model.rows([self._rows[key] for key in matrix.keys])
            evidence = evidence_of(
                matrix.keys, matrix.counts, matrix.counts, rows.occurrences, rows.documents
            )
            numbers, taken = numbers_of(totals, self.bags(self.places[some])), self._taken(step, rows)
            yield LeaveOneOut(totals, evidence, numbers, self.classes[some], taken, self.weights[some])

    def _taken(self, step: int, rows: Rows) -> tuple[Integers, Integers]:
        """For each entry, the occurrences and documents that the record and its copies have in its row."""
        matrix, some = self._matrices[step], self._steps == step
        entries = matrix.counts.tocoo()
        places, own = self.places[some][entries.row], (entries.col, self.classes[some][entries.row])
        documents = self.sample.with_copies[places]
        occurrences = entries.data * documents
        counted = (rows.created[entries.col] <= self.sample.versions[places]) & (
            rows.occurrences[own] >= occurrences
        )
        if (copied := np.flatnonzero(self.weights[some][entries.row] > documents)).size:
            columns, *sums = self._of_groups
            at = (
                self.groups[places[copied]],
                np.array([columns[key] for key in matrix.keys])[entries.col[copied]],
            )
            occurrences[copied], documents[copied] = (each[at] for each in sums)
        occurrences = np.minimum(occurrences, rows.occurrences[own]) * counted
        return occurrences.astype(np.int64), (np.minimum(documents, rows.documents[own]) * counted).astype(
            np.int64
        )

    @cached_property
    def _of_groups(self) -> tuple[dict[bytes, int], sparse.csr_array, sparse.csr_array]:
        """Each key's column, and the occurrences and documents of each group of several records."""
        matrix, copied = self.sample.bags.matrix, np.flatnonzero(np.bincount(self.groups)[self.groups] > 1)
        shape = len(self.groups), len(self.groups)
        members = sparse.csr_array((self.sample.with_copies[copied], (self.groups[copied], copied)), shape)
        sums = (members @ counts for counts in (matrix.counts, matrix.counts.sign()))
        occurrences, documents = (each.tocsr().sorted_indices() for each in sums)
        return {key: column for column, key in enumerate(matrix.keys)}, occurrences, documents
