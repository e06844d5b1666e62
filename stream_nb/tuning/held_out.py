"""A bounded sample of the ledger's human-labelled records, and their scores as if never learned."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from stream_nb.core import bounds
from stream_nb.core.records import label_key
from stream_nb.maths.bayes.aode import Estimators
from stream_nb.maths.bayes.counts import Floats, Integers, Variant
from stream_nb.maths.bayes.familiarity import features_seen
from stream_nb.maths.bayes.leave_one_out import LeaveOneOut
from stream_nb.maths.bayes.naive_bayes import calibrated, given_prior
from stream_nb.maths.layer.gaussians import Centres
from stream_nb.maths.layer.trial import Progress
from stream_nb.model import ledger
from stream_nb.model.state import Model, read_model
from stream_nb.scoring.combine import Bayes, Score
from stream_nb.scoring.fetch import evidence_of, numbers_of, pair_counts
from stream_nb.store.protocol import Entries, Store
from stream_nb.text.bags import Bag, Bags
from stream_nb.text.field_pairs import in_steps
from stream_nb.text.vectors import class_means, dimension_keys

_STEP = 1000  # entries read at a time
_RARE_SHARE = 4  # a class is rare if it would get under a quarter of an equal share of the sample
MIN_SAMPLE = 100  # records; fewer are not tuned on
READING_SHARE = 0.2  # of tuning's work, as the progress bar shows it
MOST = 3000  # records; more would hardly change what tuning chooses
_LEAST = 200  # taken whatever they cost, since fewer tell too little
# Words times classes. Up to this many are kept ready between candidates, in about 200 MB at worst.
_CELLS = 6 * bounds.CELLS_PER_STEP


class Sample(NamedTuple):
    """The first `fair` records are drawn evenly from the ledger. Those after them fill up rare classes."""

    bags: Bags
    class_ids: Integers
    versions: Integers  # that learned each record
    fair: int
    weights: Integers
    keys: list[bytes]  # in the ledger

    def of_classes(self, class_ids: Collection[int]) -> "Sample":
        """Without the records of classes that have gone since it was drawn."""
        kept = np.flatnonzero(np.isin(self.class_ids, list(class_ids)))
        if len(kept) == len(self.bags):
            return self
        bags, fair = Bags.of(map(self.bags.__getitem__, kept.tolist())), int(np.searchsorted(kept, self.fair))
        return self._replace(
            bags=bags,
            class_ids=self.class_ids[kept],
            versions=self.versions[kept],
            fair=fair,
            weights=self.weights[kept],
            keys=[self.keys[at] for at in kept.tolist()],
        )


class _Drawn(NamedTuple):
    place: int
    size: int
    class_id: int
    version: int
    bag: Bag
    weight: int


class _Lowest:
    """The records with the lowest places, as many as are within both bounds."""

    def __init__(self, records: int, size: int) -> None:
        self.below: float = math.inf  # no record from this place on can be among them
        self._most, self._room, self._size = records, size, 0
        self._held: dict[bytes, _Drawn] = {}

    def add(self, key: bytes, record: _Drawn) -> None:
        self._held[key] = record
        self._size += record.size
        if len(self._held) > 1.5 * self._most or self._size > 1.5 * self._room:
            self.trimmed()

    def trimmed(self) -> dict[bytes, _Drawn]:
        ordered = sorted(self._held.items(), key=lambda pair: pair[1].place)
        self._held, self._size = {}, 0
        for key, record in ordered:
            if len(self._held) == self._most or self._size + record.size > self._room:
                self.below = record.place
                break
            self._held[key] = record
            self._size += record.size
        return self._held


def draw_sample(
    store: Store,
    model: Model,
    records: int,
    progress: Callable[[int], object] = lambda entries: None,
    first: Sequence[bytes] = (),
) -> Sample:
    """Reads the ledger in short steps, and keeps about `records` at most. Those of `first` lead, in order.

    Each other record's place comes from a hash of its id. So the sample depends on what the ledger holds, and
    not on the store, the entrance or the order in which the records came.
    """
    leading = {key: at - len(first) for at, key in enumerate(first)}
    shares, size = _RARE_SHARE * max(len(model.labels), 1), bounds.sample_bytes(len(model.labels))
    fair = _Lowest(records, size)
    by_class = defaultdict[int, _Lowest](lambda: _Lowest(records // shares, size // shares))
    copies: Counter[int] = Counter()
    for entries in store.scan("ledger") if records > len(first) else _entries_of(store, first):
        for key, stored in entries.items():
            entry = ledger.decode_entry(stored)
            bag, column = entry.bag, model.columns.get(entry.class_id)
            if bag is None or entry.auto or column is None:
                continue
            if key in leading:
                place = leading[key]
            elif ledger.is_unnamed(key):  # its key is random, so its content has to stand in
                copies[content := _content_hash(bag, label_key(model.labels[column]), entry.weight)] += 1
                place = xxh3_64_intdigest(b"%d" % copies[content], content)
            else:
                place = xxh3_64_intdigest(key)
            takers = [lowest for lowest in (fair, by_class[column]) if place < lowest.below]
            if takers and (own_size := _size(bag)) <= size // _RARE_SHARE:
                drawn = _Drawn(
                    place, own_size, model.class_ids[column], ledger.learned_at(stored), bag, entry.weight
                )
                for lowest in takers:
                    lowest.add(key, drawn)
        progress(len(entries))
    even = fair.trimmed()
    more = [pair for lowest in by_class.values() for pair in lowest.trimmed().items() if pair[0] not in even]
    by_key = even | dict(sorted(more, key=lambda pair: pair[1].place))
    chosen = by_key.values()
    return Sample(
        Bags.of(drawn.bag for drawn in chosen),
        np.array([drawn.class_id for drawn in chosen], np.int64),
        np.array([drawn.version for drawn in chosen], np.int64),
        len(even),
        np.array([drawn.weight for drawn in chosen], np.int64),
        list(by_key),
    )


def _entries_of(store: Store, keys: Sequence[bytes]) -> Iterator[Entries]:
    for start in range(0, len(keys), _STEP):
        some = keys[start : start + _STEP]
        values = store.read({"ledger": some}).values["ledger"]
        yield {key: stored for key, stored in zip(some, values, strict=True) if stored}


def _content_hash(bag: Bag, label: str, weight: int) -> int:
    """The spaces between keys depend on how the record was tokenized, so they are left out."""
    content = (
        label,
        bag.keys.translate(None, b" "),
        sorted(bag.counts.items()) if bag.counts else None,  # msgspec cannot order keys that are bytes
        bag.numeric,
        *([weight] if weight > 1 else []),
        *([bag.vector] if bag.vector else []),
    )
    return xxh3_64_intdigest(msgspec.msgpack.encode(content, order="deterministic"))


def _size(bag: Bag) -> int:
    """About the bytes of its features. A counted key or a number is taken for a word of eight bytes."""
    return len(bag.keys) - bag.keys.count(b" ") + 8 * (len(bag.counts or ()) + len(bag.numeric or ()))


def hold_out(
    store: Store,
    model: Model,
    records: int = MOST,
    progress: Progress = lambda share: None,
    first: Sequence[bytes] = (),
) -> "HeldOut":
    """From a sample of about `records`, led by the keys of `first`, and under the counts after it."""

    def advance(entries: int) -> None:
        progress(READING_SHARE * entries / max(slots, entries, 1))

    slots = model.ledger_size
    sample = draw_sample(store, model, records, advance, first)
    now = read_model(store, histograms=True)
    return HeldOut(store, now, sample.of_classes(now.columns))


def _stored_rows(store: Store, model: Model, keys: Sequence[bytes]) -> Entries:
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
        self._rows = _stored_rows(store, model, self.bags(self.places).matrix.keys)
        self._ready = list(self._parts()) if cells[:count].sum() <= _CELLS else None

    def score(self, variant: Variant) -> tuple[Floats, Floats]:
        """Uncalibrated scores with the likelihood's own prior, and each record's known features."""
        joints, lengths = zip(*(part.score(variant) for part in self._ready or self._parts()), strict=True)
        joint, gain = np.concatenate(joints), self._pair_gain(variant)
        return joint if gain is None else joint + gain, np.concatenate(lengths)

    def bayes(self, variant: Variant) -> Bayes:
        """Their Bayes term, under the variant's calibration and prior."""
        parts = [(*part.score(variant), part.prior(variant)) for part in self._ready or self._parts()]
        joint, length, own = map(np.concatenate, zip(*parts, strict=True))
        scores = calibrated(variant, joint - own, length, own, self._plain_priors(variant))
        return Bayes.of(scores, self._pair_gain(variant))

    def calibrated(self, variant: Variant) -> tuple[Integers, Floats]:
        """The places in the sample of those with a known feature, and their scores without a given prior."""
        score = Score(self.bayes(replace(variant, prior=None)))
        return self.places[score.has_evidence], score.joint[score.has_evidence]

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
        stored = _stored_rows(self._store, self.model, dimension_keys(self.model.dimensions))
        return Centres(*class_means(*self.model.rows(list(stored.values()))[:2]))

    def bags(self, places: Integers) -> Bags:
        return Bags.of(map(self.sample.bags.__getitem__, places.tolist()))

    def _plain_priors(self, variant: Variant) -> Floats:
        """The given prior, or else the classes' shares, without each record."""
        names = list(map(label_key, self.model.labels))

        @cache
        def without(column: int, weight: int) -> Floats:
            documents = self.model.totals.documents.copy()
            documents[column] -= weight
            return given_prior(variant.prior or "learned", documents, names)

        return np.array(list(map(without, self.classes.tolist(), self.sample.weights[self.places].tolist())))

    def _pair_gain(self, variant: Variant) -> Floats | None:
        if variant.likelihood != "aode":
            return None
        model, weights, gains = self.model, self.sample.weights[self.places], []
        for some, pairs in in_steps(self.bags(self.places), len(model.labels)):
            rows = pairs.rows()
            stored = _stored_rows(self._store, model, pairs.value_keys + rows.keys)
            counts = pair_counts(model.totals, pairs, rows, model.rows(list(stored.values())).documents)
            gains.append(Estimators(counts.without(self.classes[some], weights[some]), variant.alpha).gain)
        return np.concatenate(gains)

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
