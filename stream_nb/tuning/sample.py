"""A bounded sample of the ledger's human-labelled records."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from stream_nb.core import bounds
from stream_nb.core.records import label_key
from stream_nb.maths.bayes.counts import Flags, Floats, Integers
from stream_nb.maths.layer.trial import Progress, unwatched
from stream_nb.maths.weighing import Pieces
from stream_nb.maths.young import YOUNG_UP_TO
from stream_nb.model import counters, ledger
from stream_nb.model.meta import Tuning
from stream_nb.model.state import Model
from stream_nb.scoring.standing import could_be_young
from stream_nb.store.protocol import ABSENT, Entries, Store, Table
from stream_nb.text import copies
from stream_nb.text.bags import Bag, Bags
from stream_nb.text.parts import Kind

_STEP = 1000  # entries read at a time
_RARE_SHARE = 4  # a class is rare if it would get under a quarter of an equal share of the sample
SHORT = 5  # words; content with no more of them recurs by itself, and so is no copy
READING_SHARE = 0.2  # of tuning's work, as the progress bar shows it


class _Drawn(NamedTuple):
    place: int
    size: int
    class_ids: tuple[int, ...]  # one, or under --multi-label any number
    version: int  # that learned it
    bag: Bag
    weight: int
    content: int  # a hash of the bag and its classes
    unsampled: int = 0  # the weight of its exact copies that the sample lacks


class Sample:
    """The first `fair` records are drawn evenly from the ledger. Those after them fill up rare classes.

    `since` has, by class id, the weight of the labels from that class's first one on. `labelled` is that of
    all labels. Neither counts automatic ones. Holding a record out takes `with_copies` off the counts.
    """

    def __init__(
        self, even: dict[bytes, _Drawn], more: dict[bytes, _Drawn], since: dict[int, int], labelled: int
    ) -> None:
        self.since, self.labelled = since, labelled
        self._parts, records = (even, more), [*even.values(), *more.values()]
        self.keys, self.fair = [*even, *more], len(even)
        self.bags = Bags.of(one.bag for one in records)
        self.class_ids = [one.class_ids for one in records]
        self.versions = np.array([one.version for one in records], np.int64)
        self.weights = np.array([one.weight for one in records], np.int64)
        self.with_copies = np.array([one.weight + one.unsampled for one in records], np.int64)

    def of_classes(self, class_ids: Collection[int]) -> "Sample":
        """Without the records of classes that have gone since it was drawn."""
        alive = set(class_ids).issuperset
        kept = ({key: one for key, one in part.items() if alive(one.class_ids)} for part in self._parts)
        return Sample(next(kept), next(kept), self.since, self.labelled)

    def members(self, model: Model) -> sparse.csr_array:
        """Shape (records, classes), with a 1 where the record is of the class."""
        columns = np.array([model.columns[one] for own in self.class_ids for one in own], np.int64)
        ends = np.cumsum([0, *map(len, self.class_ids)])
        return sparse.csr_array((np.ones(len(columns)), columns, ends), (len(self.keys), len(model.labels)))

    def with_young_classes(self, model: Model, tuning: Tuning) -> Tuning:
        """A class is young if it is small, and has had a far larger share of the labels since it came."""
        sampled, everyone = self.weights @ self.members(model), model.weight
        is_lacking = (4 * sampled / self.weights.sum() < model.documents / everyone) & (sampled < YOUNG_UP_TO)
        is_small = could_be_young(model.documents.astype(float)) & (sampled == model.documents)
        since = {one: n for one, n in sorted(self.since.items()) if one in model.class_ids}
        young = {
            one: everyone - n
            for one, n in since.items()
            if is_small[model.columns[one]] and 2 * n < self.labelled
        }
        return msgspec.structs.replace(
            tuning, young=young, lacking=tuple(compress(model.class_ids, is_lacking))
        )

    def copies(self, pieces: Pieces | None, kinds: Integers) -> Integers:
        """A number for each record that it shares with its copies. Those are of one of `kinds`.

        Only the records' own words are compared, or all that have one footer would be copies.
        """
        is_own, kinds = np.ones(len(self.bags.matrix.columns), bool), kinds.copy()
        if pieces:
            is_own = (np.isin(pieces.kinds, (Kind.TEXT, Kind.GIVEN)) & (pieces.sharing < 1)).repeat(
                pieces.sizes
            )
        for at, numbers in self.bags.numeric.items():
            kinds[at] += xxh3_64_intdigest(repr(sorted(numbers.items())).encode()) >> 2
        return copies.groups(self.bags, is_own, kinds)

    def discounted(self, groups: Integers) -> Floats:
        """The weights under which a campaign counts for the root of its copies."""
        weights: Floats = self.weights / np.sqrt(np.bincount(groups))[groups]
        return weights

    def firsts(self, groups: Integers) -> Flags:
        return np.isin(np.arange(len(self.keys)), np.unique(groups, return_index=True)[1])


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
    store: Store, model: Model, records: int, progress: Progress = unwatched, first: Sequence[bytes] = ()
) -> Sample:
    """Reads the ledger in short steps, and keeps about `records` at most. Those of `first` lead, in order.

    Each other record's place comes from a hash of its id. So the sample depends on what the ledger holds, and
    not on the store, the entrance or the order in which the records came.
    """
    leading = {key: at - len(first) for at, key in enumerate(first)}
    shares, size = _RARE_SHARE * max(len(model.labels), 1), bounds.sample_bytes(len(model.labels))
    fair = _Lowest(records, size)
    by_class = defaultdict[int, _Lowest](lambda: _Lowest(records // shares, size // shares))
    repeats, slots = Counter[int](), model.ledger_size
    firsts, labelled = dict[int, int](), array("q")  # of each label, its time, its weight and its content
    for entries in (
        store.scan("ledger") if records > len(first) else read_in_steps(store, "ledger", first, _STEP)
    ):
        for key, stored in entries.items():
            entry = ledger.decode_entry(stored)
            if (bag := entry.bag) is None or entry.auto or not model.has_classes_of(entry):
                continue
            when, class_ids = max(entry.ts, entry.born * entry.undated), model.class_ids_of(entry)
            for class_id in class_ids:
                firsts[class_id] = min(firsts.get(class_id, when), when)
            content = xxh3_64_intdigest(bag.row_key, hash(class_ids) % 2**64) >> 1
            labelled.extend((when, entry.weight, content))
            if key in leading:
                place = leading[key]
            elif ledger.is_unnamed(key):  # its key is random, so its content has to stand in
                repeats[stand_in := _content_hash(bag, label_key(model.labels_of(entry)), entry.weight)] += 1
                place = xxh3_64_intdigest(b"%d" % repeats[stand_in], stand_in)
            else:
                place = xxh3_64_intdigest(key)
            takers = [
                lowest for lowest in (fair, *map(by_class.__getitem__, class_ids)) if place < lowest.below
            ]
            if takers and (own_size := _size(bag)) <= size // _RARE_SHARE:
                version = ledger.learned_at(stored)
                drawn = _Drawn(place, own_size, class_ids, version, bag, entry.weight, content)
                for lowest in takers:
                    lowest.add(key, drawn)
        progress(READING_SHARE * len(entries) / max(slots, len(entries), 1))
    even = fair.trimmed()
    more = [pair for lowest in by_class.values() for pair in lowest.trimmed().items() if pair[0] not in even]
    parts = even, dict(sorted(more, key=lambda pair: pair[1].place))
    times, weights, contents = np.frombuffer(labelled, np.int64).reshape(-1, 3).T
    _add_unsampled(parts, contents, weights, SHORT * model.settings.ngrams)
    few = (one for one in firsts if model.documents[model.columns[one]] < YOUNG_UP_TO)
    since = {one: int(weights[times >= firsts[one]].sum()) for one in few}
    labelled_weight = int(weights.sum()) + model.count(counters.EVICTED)
    return Sample(*parts, since, labelled_weight)


def _add_unsampled(
    parts: Sequence[dict[bytes, _Drawn]], contents: Integers, weights: Integers, short: int
) -> None:
    """Copies beyond the sample would give a held-out record away. Its first copy in the sample takes them."""
    sampled, left = [one for part in parts for one in part.values()], Counter[int]()
    is_copy = np.isin(contents, np.array([one.content for one in sampled], np.int64))
    for content, weight in zip(contents[is_copy].tolist(), weights[is_copy].tolist(), strict=True):
        left[content] += weight
    for one in sampled:
        left[one.content] -= one.weight
    for part in parts:
        for key, one in part.items():
            if (unsampled := left.pop(one.content, 0)) and len(one.bag.keys.split()) > short:
                part[key] = one._replace(unsampled=unsampled)


def read_in_steps(store: Store, table: Table, keys: Sequence[bytes], step: int) -> Iterator[Entries]:
    """Those that the table has, so many at a time."""
    for start in range(0, len(keys), step):
        some = keys[start : start + step]
        values = store.read({table: some}).values[table]
        yield {key: stored for key, stored in zip(some, values, strict=True) if stored}


def stored_rows(store: Store, model: Model, keys: Sequence[bytes]) -> list[bytes]:
    """Read in short steps, so under live learning the rows can be a little newer than the totals."""
    steps = read_in_steps(store, "rows", keys, bounds.rows_per_read(model.width))
    found = {key: row for some in steps for key, row in some.items()}
    return [found.get(key, ABSENT) for key in keys]


def _content_hash(bag: Bag, label: str, weight: int) -> int:
    """The spaces between keys depend on how the record was tokenized, so they are left out."""
    content = (
        label,
        b"".join(bag.keys.split()),
        sorted(bag.counts.items()) if bag.counts else None,  # msgspec cannot order keys that are bytes
        bag.numeric,
        *([weight] if weight > 1 else []),
        *([bag.vector] if bag.vector else []),
    )
    return xxh3_64_intdigest(msgspec.msgpack.encode(content, order="deterministic"))


def _size(bag: Bag) -> int:
    """About the bytes of its features. A counted key or a number is taken for a word of eight bytes."""
    return len(bag.keys) - bag.keys.count(b" ") + 8 * (len(bag.counts or ()) + len(bag.numeric or ()))
