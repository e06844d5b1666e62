"""Held-out records under --multi-label: a few at a time are unlearned from a copy, and then scored by it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from stream_nb.core import bounds
from stream_nb.core.settings import Settings
from stream_nb.learning.delta import Delta
from stream_nb.maths.bayes.counts import Floats, Integers, Variant
from stream_nb.maths.labels import Inputs
from stream_nb.maths.layer.trial import Progress
from stream_nb.maths.weighing import Pieces, Worth, needs_weighing
from stream_nb.model.ledger import EVERY, Entry
from stream_nb.model.meta import weighs
from stream_nb.model.state import Model, read_model
from stream_nb.scoring.label_view import counted
from stream_nb.scoring.lookup import Lookup, row_keys
from stream_nb.scoring.rests import Rests
from stream_nb.store.protocol import ABSENT, Store
from stream_nb.store.rows import RowTotals, changed_histogram
from stream_nb.text.bags import Bags
from stream_nb.tuning.held_out import MOST
from stream_nb.tuning.sample import Sample, draw_sample, stored_rows

_STEPS, _LARGEST_STEP = 20, 400  # the model loses at most a twentieth of its records at a time


class HeldLabels:
    """`places` are the held-out records in the sample, and `truth` their labels: (places, labels)."""

    def __init__(
        self,
        store: Store,
        model: Model,
        settings: Settings,
        sample: Sample,
        each_copy: bool,
        progress: Progress,
    ) -> None:
        self.model, self.settings, self.sample, self.progress = model, settings, sample, progress
        self._store, self._rows, self.members = store, dict[bytes, bytes](), sample.members(model)
        self._rests = Rests(store) if settings.likelihood == "bernoulli" else None
        if self._rests:
            self._rests.level_with(model)
        sets = {own: number for number, own in enumerate(sample.class_ids)}
        self.groups = sample.copies(self.pieces, np.array([sets[own] for own in sample.class_ids], np.int64))
        usable = np.flatnonzero((sample.firsts(self.groups) | each_copy)[: sample.fair] & model.trained)
        self.places = usable[: min(MOST, bounds.records_per_step(model.width))]
        self.truth = self.members[self.places].toarray() > 0

    @staticmethod
    def drawn(
        store: Store,
        model: Model,
        settings: Settings,
        records: int,
        progress: Progress,
        first: Sequence[bytes] = (),
    ) -> "HeldLabels":
        """As `hold_out`."""
        sample, now = draw_sample(store, model, records, progress, first), read_model(store, histograms=True)
        alive = sample.of_classes(now.class_ids)
        return HeldLabels(store, now, settings, alive, bool(first), progress)

    @cached_property
    def pieces(self) -> Pieces | None:
        """Of the whole sample. None if all count in full."""
        model, bags = self.model, self.sample.bags
        if not (weighs(self.settings) and model.trained and needs_weighing(bags, model.class_totals)):
            return None
        steps = list(self._steps(np.arange(len(bags))))
        return Pieces.joined(
            (self._without(some, some).judged() for some in steps), (one[0] for one in steps)
        )

    def weighed_sample(self, worth: Worth | None) -> Bags:
        bags, pieces = self.sample.bags, self.pieces
        return bags.weighed(pieces.weights(worth).repeat(pieces.sizes)) if pieces and worth else bags

    def inputs(self, variant: Variant, worth: Worth | None) -> tuple[Inputs, Floats]:
        """With the trust in them. A label that only these records have has the size 0."""
        words, near, prior, sizes = np.zeros((4, *self.truth.shape))
        lengths, trust, start = np.zeros((len(words), 1)), np.ones(len(words)), 0
        for lookup, pieces in self._lookups:
            self.progress(0)
            some = slice(start, start := start + len(lookup.bags))
            if lookup.model is not self.model:
                weighed = lookup.under(pieces, pieces.weights(worth)) if pieces and worth else lookup
                found = counted(weighed, self.settings, variant)
                at, own = (some, [self.model.columns[one] for one in lookup.model.class_ids]), found.inputs
                words[at], prior[at], sizes[at], lengths[some] = own.words, own.prior, own.sizes, own.lengths
                near[at] = 0 if own.near is None else own.near
                trust[some] = 1 if found.trust is None else found.trust
        return Inputs(words, None, near if near.any() else None, prior, sizes, lengths), trust

    @cached_property
    def _lookups(self) -> list[tuple[Lookup, Pieces | None]]:
        steps = (
            (np.flatnonzero(np.isin(self.groups, self.groups[some])), some)
            for some in self._steps(self.places)
        )
        lookups = [self._without(*step) for step in steps]
        return [(one, one.judged() if self.pieces else None) for one in lookups]

    def _steps(self, places: Integers) -> Iterator[Integers]:
        size = max(1, min(_LARGEST_STEP, self.model.records // _STEPS))
        return (places[start : start + size] for start in range(0, len(places), size))

    def _without(self, gone: Integers, asked: Integers) -> Lookup:
        """The records `asked`, as the model would look them up if it had never learned those `gone`."""
        self.progress(0)
        model, sample, delta, derived = self.model, self.sample, Delta(), RowTotals()
        for at in gone.tolist():
            weight = sample.with_copies.item(at)
            entry = Entry(EVERY, 0, 0, False, sample.bags[at], weight, label_ids=sample.class_ids[at])
            delta.unlearn(entry, sample.versions.item(at))
        cells, bags = delta.cells(False), Bags.of(map(sample.bags.__getitem__, asked.tolist()))
        keys = row_keys(model, self.settings, bags, [])
        missing = [key for key in dict.fromkeys([*cells.keys, *keys]) if key not in self._rows]
        self._rows.update(zip(missing, stored_rows(self._store, model, missing), strict=True))
        changed = derived.change(cells, [self._rows[key] for key in cells.keys], model.meta.folds, 0)
        rows = dict(zip(cells.keys, changed, strict=True))
        less = {name: amount for name, amount in delta.counters().items() if name.startswith(b"documents:")}
        left = self._changed(less, derived)
        # With no label left, there is nothing to score. The totals of the whole model still judge the parts.
        stored = [rows.get(key, self._rows[key]) for key in keys]
        lookup = Lookup.of_stored(left if left.trained else model, bags, stored, None)
        lookup.rests = self._rests.histograms(lookup.model, rows) if self._rests else None
        return lookup

    def _changed(self, documents: dict[bytes, int], derived: RowTotals) -> Model:
        model, head = self.model, self.model.head
        amounts = {**documents, **derived.counters}
        totals = {name: b"%d" % max(model.count(name) + amount, 0) for name, amount in amounts.items()}
        moves = (
            {b"%d" % class_id: move for class_id, move in derived.histograms.items()} if self._rests else {}
        )
        histograms = {
            name: changed_histogram(head.histograms.get(name, ABSENT), move) for name, move in moves.items()
        }
        kept = {name: one for name, one in (head.histograms | histograms).items() if one and self._rests}
        return Model(model.name, replace(head, counters={**head.counters, **totals}, histograms=kept), model)
