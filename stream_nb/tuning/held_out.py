"""Some of a sample's records, each scored as if it had never been learned."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from stream_nb.core import bounds
from stream_nb.maths.bayes.aode import Estimators
from stream_nb.maths.bayes.counts import Floats, Integers, Variant
from stream_nb.maths.bayes.familiarity import features_seen
from stream_nb.maths.bayes.leave_one_out import LeaveOneOut
from stream_nb.maths.layer.gaussians import Centres
from stream_nb.model.state import Model
from stream_nb.scoring.evidence import evidence_of, numbers_of, pair_counts
from stream_nb.store.protocol import Entries, Store
from stream_nb.text.bags import Bags
from stream_nb.text.field_pairs import in_steps
from stream_nb.text.vectors import class_means, dimension_keys
from stream_nb.tuning.sample import Sample

MOST = 3000  # records; more would hardly change what tuning chooses
_LEAST = 200  # taken whatever they cost, since fewer tell too little
# Words times classes. Up to this many are kept ready between candidates, in about 200 MB at worst.
_CELLS = 6 * bounds.CELLS_PER_STEP


def stored_rows(store: Store, model: Model, keys: Sequence[bytes]) -> Entries:
    """Read in short steps, so under live learning the rows can be a little newer than the totals."""
    rows: Entries = {}
    step = bounds.rows_per_read(len(model.labels))
    for start in range(0, len(keys), step):
        some = keys[start : start + step]
        rows.update(zip(some, store.read({"rows": some}).values["rows"], strict=True))
    return rows


class HeldOut:
    """`columns` holds each sampled record's class. `places` and `classes` are of those held out."""

    def __init__(self, store: Store, model: Model, sample: Sample) -> None:
        self._store, self.model, self.sample = store, model, sample
        self.columns = columns = np.array([model.columns[c] for c in sample.class_ids.tolist()], np.int64)
        # Without its only record, a class would not exist.
        usable = np.flatnonzero(model.documents[columns[: sample.fair]] > sample.weights[: sample.fair])[
            :MOST
        ]
        distinct = [len({*bag.keys.split(), *(bag.counts or ())}) + 1 for bag in self.bags(usable)]
        cells = np.array(distinct, np.int64) * max(len(model.labels), 4)
        usable, cells = (array[cells <= bounds.CELLS_PER_STEP] for array in (usable, cells))
        totals = np.cumsum(cells)
        count = max(_LEAST, int(np.searchsorted(totals, _CELLS)))
        self.places: Integers = usable[:count]
        self.classes: Integers = columns[self.places]
        self._steps = totals[:count] // bounds.CELLS_PER_STEP
        self._rows = stored_rows(store, model, self.bags(self.places).matrix.keys)
        self._ready = list(self._parts()) if cells[:count].sum() <= _CELLS else None

    def score(self, variant: Variant) -> tuple[Floats, Floats]:
        """As `LeaveOneOut.score`."""
        joints, lengths = zip(*(part.score(variant) for part in self._ready or self._parts()), strict=True)
        joint = np.concatenate(joints)
        if variant.likelihood == "aode":
            joint += np.concatenate(list(self._gains(variant.alpha)))
        return joint, np.concatenate(lengths)

    def prior(self, variant: Variant) -> Floats:
        """As `LeaveOneOut.prior`."""
        return np.concatenate([part.prior(variant) for part in self._ready or self._parts()])

    def _gains(self, alpha: float) -> Iterator[Floats]:
        model, weights = self.model, self.sample.weights[self.places]
        for some, pairs in in_steps(self.bags(self.places), len(model.labels)):
            rows = pairs.rows()
            stored = stored_rows(self._store, model, pairs.value_keys + rows.keys)
            counts = pair_counts(model.totals, pairs, rows, model.rows(list(stored.values())).documents)
            yield Estimators(counts.without(self.classes[some], weights[some]), alpha).gain

    def calibrated(self, variant: Variant) -> tuple[Integers, Floats]:
        """The places in the sample of those with a known feature, and their scores under the calibration."""
        joint, length = self.score(variant)
        usable = length > 0
        return self.places[usable], joint[usable] / (
            variant.temperature * length[usable, None] ** variant.exponent
        )

    def features_seen(self, winners: Integers, own: Integers) -> Floats:
        """As `familiarity.features_seen`."""
        seen = []
        for step in np.unique(self._steps):
            matrix = self.bags(self.places[some := self._steps == step]).matrix
            rows = self.model.rows([self._rows[key] for key in matrix.keys])
            evidence = evidence_of(matrix.keys, matrix.counts, rows.occurrences, rows.documents)
            seen.append(features_seen(evidence, winners[some], own[some]))
        return np.hstack(seen)

    @cached_property
    def centres(self) -> Centres:
        """Of the classes' sentence vectors, from the stored sums."""
        stored = stored_rows(self._store, self.model, dimension_keys(self.model.dimensions))
        return Centres(*class_means(*self.model.rows(list(stored.values()))[:2]))

    def bags(self, places: Integers) -> Bags:
        return Bags.of(map(self.sample.bags.__getitem__, places.tolist()))

    def _parts(self) -> Iterator[LeaveOneOut]:
        for step in np.unique(self._steps):
            places, own = self.places[self._steps == step], self.classes[self._steps == step]
            bags = self.bags(places)
            keys, counts = bags.matrix.keys, bags.matrix.counts
            rows, entries = self.model.rows([self._rows[key] for key in keys]), counts.tocoo()
            counted = rows.created[entries.col] <= self.sample.versions[places][entries.row]
            totals, weights = self.model.totals, self.sample.weights[places]
            counted &= rows.occurrences[entries.col, own[entries.row]] >= entries.data * weights[entries.row]
            evidence = evidence_of(keys, counts, rows.occurrences, rows.documents)
            yield LeaveOneOut(totals, evidence, numbers_of(totals, bags), own, counted, weights)
