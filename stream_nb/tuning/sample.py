"""A bounded sample of the ledger's human-labelled records, in an order that looks random.

Each record's place comes from a hash of its id. So the sample depends on what the ledger holds, and not on
the store, the entrance or the order in which the records came.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from stream_nb.core import bounds
from stream_nb.core.records import label_key
from stream_nb.maths.bayes.counts import Integers
from stream_nb.model import ledger
from stream_nb.model.state import Model
from stream_nb.store.protocol import Entries, Store
from stream_nb.text.bags import Bag, Bags

_STEP = 1000  # entries read at a time
_RARE_SHARE = 4  # a class is rare if it would get under a quarter of an equal share of the sample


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
    """Reads the ledger in short steps, and keeps about `records` at most. Those of `first` lead, in order."""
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
