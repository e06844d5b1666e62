"""The rows that a scorer has read, kept for as long as no commit touches them."""

from collections.abc import Sequence
from itertools import compress, repeat

import numpy as np

from stream_nb.core import bounds
from stream_nb.maths.bayes.counts import Floats, Integers
from stream_nb.model.ledger import EVERY
from stream_nb.model.state import Model, Rows
from stream_nb.store.protocol import Store

Fetched = tuple[Model, Floats, Floats]


class RowCache:
    """The rows that have been read, all valid at one model version. Unknown words are kept too, as zeros."""

    def __init__(self, store: Store, size: int) -> None:
        self.model: Model | None = None
        self.now = 0  # the store's time at the last read
        self.hits = self.misses = 0
        self._store, self._size, self._clock = store, size, 0
        self._clear(0)

    def _clear(self, classes: int) -> None:
        self.slots: dict[bytes, int] = {}
        self._free: list[int] = []
        self._occurrences: Floats = np.zeros((0, classes))
        self._documents: Floats = np.zeros((0, classes))
        self._used: Floats = np.zeros(0)

    @property
    def memory(self) -> int:
        return 2 * self._occurrences.nbytes + 50 * len(self._used) + 100 * len(self.slots)

    def forget(self) -> None:
        self.model = None
        self._clear(0)

    def fetch(self, keys: Sequence[bytes], refresh: bool, histograms: bool) -> Fetched | None:
        """A version with its occurrences and documents for distinct `keys`. None means: ask for fewer.

        As many keys as one read may hold take one round trip at most. More take several, and a commit
        between those can leave rows missing.
        """
        if len(keys) > bounds.rows_per_step(self._classes):
            return None
        slots = self._find(keys)
        missing = list(compress(keys, (slots < 0).tolist())) if slots.min(initial=0) < 0 else []
        self.hits, self.misses = self.hits + len(keys) - len(missing), self.misses + len(missing)
        self._clock += 1
        self._used[slots[slots >= 0]] = self._clock
        if missing or refresh or self.model is None:
            most, has_moved = bounds.rows_per_read(self._classes), False
            cached = list(compress(keys, (slots >= 0).tolist())) if len(keys) <= most else []
            if len(missing) > most:  # once, or each read would copy all that the earlier ones have brought
                self._make_room(len(missing))
            for start in range(0, len(missing) or 1, most):
                has_moved |= self._read(missing[start : start + most], cached, histograms)
            slots = self._find(keys) if has_moved else slots
        if slots.min(initial=0) < 0 or len(keys) > bounds.rows_per_step(self._classes):
            return None
        assert self.model is not None
        return self.model, self._occurrences.take(slots, 0), self._documents.take(slots, 0)

    def documents_of(self, model: Model, key: bytes) -> Floats | None:
        """One row, of shape (1, classes), if it is here and at that version."""
        slot = self.slots.get(key) if model is self.model else None
        return None if slot is None else self._documents[slot : slot + 1]

    @property
    def _classes(self) -> int:
        return int(self._occurrences.shape[1])

    def _find(self, keys: Sequence[bytes]) -> Integers:
        return np.fromiter(map(self.slots.get, keys, repeat(-1)), np.int64, len(keys))

    def _read(self, missing: list[bytes], cached: Sequence[bytes], histograms: bool) -> bool:
        """Whether any slot may have changed."""
        old = self.model
        reading = self._store.read(
            {"rows": missing}, old.head.cursor if old else None, watched=cached, histograms=histograms
        )
        self.now = reading.now
        if reading.head is not None:
            model = Model(self._store.model, reading.head, old)
            outgrown = len(self._used) * model.width > 2 * bounds.CELLS_IN_CACHE  # by new classes
            if reading.changed is None or old is None or outgrown:
                self._clear(model.width)
            else:
                self._free += [self.slots.pop(key) for key in self.slots.keys() & reading.changed]
                if model.columns != old.columns:
                    self._move_columns(old, model)
            self.model = model
        assert self.model is not None
        keys = [*missing, *reading.refreshed]
        if 0 < len(keys) <= bounds.rows_per_step(self.model.width):
            self._add(keys, self.model.rows([*reading.values["rows"], *reading.refreshed.values()]))
        return bool(keys) or reading.head is not None

    def _move_columns(self, old: Model, new: Model) -> None:
        """A class came, went, was renamed or merged. Rows that no commit touched are still right."""
        occurrences, documents = np.zeros((2, len(self._used), new.width))
        for source, class_id in enumerate([*old.class_ids, EVERY][: old.width]):
            if (target := new.columns.get(class_id)) is not None:
                occurrences[:, target] += self._occurrences[:, source]
                documents[:, target] += self._documents[:, source]
        self._occurrences, self._documents = occurrences, documents
        if len(self._used) > self._limit():
            self._keep(self._limit(), 0)

    def _add(self, keys: list[bytes], rows: Rows) -> None:
        self._make_room(len(keys))
        slots = self._free[-len(keys) :]
        del self._free[-len(keys) :]
        self.slots.update(zip(keys, slots, strict=True))
        places = np.array(slots)
        self._occurrences[places], self._documents[places] = rows.occurrences, rows.documents
        self._used[places] = self._clock

    def _make_room(self, rows: int) -> None:
        if rows > len(self._free):
            self._keep(min(self._limit(), 2 * len(self.slots) + rows + 256), rows)

    def _keep(self, capacity: int, room: int) -> None:
        """Resizes, with `room` free slots. If rows must go, the least recently used quarter goes at once."""
        keys, slots = list(self.slots), np.fromiter(self.slots.values(), np.int64, len(self.slots))
        kept = np.arange(len(keys))
        if len(keys) + room > capacity:
            # The present batch stays, whatever its size.
            in_use = int((self._used[slots] == self._clock).sum())
            kept = np.argsort(-self._used[slots], kind="stable")[: max(in_use, capacity * 3 // 4 - room)]
        capacity, slots = max(capacity, len(kept) + room), slots[kept]
        self._occurrences, self._documents, self._used = (
            _padded(array[slots], capacity) for array in (self._occurrences, self._documents, self._used)
        )
        self.slots = {keys[at]: slot for slot, at in enumerate(kept.tolist())}
        self._free = list(range(capacity - 1, len(kept) - 1, -1))

    def _limit(self) -> int:
        return min(self._size, bounds.CELLS_IN_CACHE // max(self._classes, 1))


def _padded(array: Floats, rows: int) -> Floats:
    padded = np.zeros((rows, *array.shape[1:]))
    padded[: len(array)] = array
    return padded
