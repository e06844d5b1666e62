"""Reading what some messages need from the store: the totals, and the rows of their own features."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from itertools import compress, repeat

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.core.errors import UnknownModel
from stream_nb.core.settings import FEATURE_OPTIONS, Choices, ModelOptions, Settings
from stream_nb.maths import young
from stream_nb.maths.bayes.against_rest import Histograms
from stream_nb.maths.bayes.aode import PairCounts
from stream_nb.maths.bayes.counts import Categories, Evidence, Floats, Integers, Totals
from stream_nb.maths.weighing import Own, Pieces, Worth, judged, needs_weighing
from stream_nb.model.creation import check_likelihood, check_settings
from stream_nb.model.ledger import EVERY
from stream_nb.model.meta import is_auto
from stream_nb.model.state import Model, Rows
from stream_nb.model.vocabulary import read_rows
from stream_nb.scoring.rests import Rests
from stream_nb.store.forking import cached_property
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bags
from stream_nb.text.field_pairs import FieldPairs, PairRows
from stream_nb.text.keys import field_columns
from stream_nb.text.vectors import dimension_keys

Fetched = tuple[Model, Floats, Floats]
Block = tuple[list[bytes], Evidence]  # some of the features, and what is known of them
# The occurrences and documents of some of the rows that were read, each of shape (rows, classes).
_Counts = Callable[[slice | list[int]], tuple[Floats, Floats]]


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
        if len(keys) > len(self._free):
            self._keep(min(self._limit(), 2 * (len(self.slots) + len(keys)) + 1024), len(keys))
        slots = self._free[-len(keys) :]
        del self._free[-len(keys) :]
        self.slots.update(zip(keys, slots, strict=True))
        places = np.array(slots)
        self._occurrences[places], self._documents[places] = rows.occurrences, rows.documents
        self._used[places] = self._clock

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


class Outdated(Exception):
    """Start again: the model has changed in a way that spoils the work so far."""


class Lookup:
    """Some messages' features, with their stored counts at one model version.

    The rows of `counts` are those of the bags' keys, then of any `pairs` or parts, then of any whole
    contents, and last of any vectors' dimensions. Once it is `weighed`, its `pieces` are those of the bags,
    each with its weight.
    """

    def __init__(
        self, model: Model, bags: Bags, counts: _Counts, pairs: tuple[FieldPairs, PairRows] | None
    ) -> None:
        self.model, self.bags, self.pairs, self._counts = model, bags, pairs, counts
        self.numbers = numbers_of(model.totals, bags) if bags.numeric else {}
        self._has_parts = bags.have_parts
        self.pieces: tuple[Pieces, Floats] | None = None
        self.rests: Histograms | None = None  # under --multi-label, for `bernoulli`
        self._keys, self._step = bags.matrix.keys, bounds.rows_per_step(model.width)

    @staticmethod
    def of_stored(
        model: Model, bags: Bags, stored: list[bytes], pairs: tuple[FieldPairs, PairRows] | None
    ) -> "Lookup":
        rows = np.array(stored, object)
        return Lookup(model, bags, lambda some: model.rows(rows[some].tolist())[:2], pairs)

    def weighed(self, worth: Worth | None) -> "Lookup":
        if worth is None or not needs_weighing(self.bags, self.model.class_totals):
            return self
        pieces = self.judged()
        return self.under(pieces, pieces.weights(worth))

    def under(self, pieces: Pieces, weights: Floats) -> "Lookup":
        weighed = Lookup(self.model, self.bags.weighed(weights.repeat(pieces.sizes)), self._counts, None)
        weighed.pieces = pieces, weights
        return weighed

    def judged(self, own: Own | None = None) -> Pieces:
        count, step = len(self._keys), self._step
        classes, totals = len(self.model.labels), self.model.class_totals
        words = (
            self._counts(slice(at, min(at + step, count)))[1][:, :classes] for at in range(0, count, step)
        )
        of_parts = self._counts(slice(count, count + len(self.bags.parts.row_keys)))
        if self.model.settings.multi_label:  # the records without a label stand in for one more class
            of_parts = _with_unlabelled(of_parts[0]), _with_unlabelled(of_parts[1])
        return judged(self.bags, totals, words, of_parts, own)

    @cached_property
    def _whole(self) -> Block:
        return self._block(slice(len(self._keys)))

    def blocks(self) -> Iterator[Block]:
        """The features and what is known of them, so many at a time as fit in memory."""
        if len(self._keys) <= self._step:
            return iter([self._whole])
        count, step = len(self._keys), self._step
        return (self._block(slice(at, min(at + step, count))) for at in range(0, count, step))

    @property
    def young_words(self) -> tuple[Floats, Floats]:
        """As `young.per_root`."""
        sums = (young.word_sums(block, self.model.totals) for _, block in self.blocks())
        return young.per_root(reduce(np.add, sums))

    def taught(self) -> Floats:
        """Under `auto`, the learned records with each bag's very content, shape (bags, classes)."""
        start = len(self._keys) + (len(self.bags.parts.row_keys) if self._has_parts else 0)
        return self._counts((self.bags.wholes.columns + start).tolist())[1]

    def vector_rows(self) -> tuple[Floats, Floats]:
        """The occurrences and documents of the vectors' dimensions, if any bag has a vector."""
        return self._counts(slice(-self.model.dimensions, None))

    @cached_property
    def pair_counts(self) -> PairCounts:
        """Only under `aode`, which has `pairs`."""
        assert self.pairs is not None
        (pairs, rows), own = self.pairs, len(self._keys)
        places = [*pairs.columns.tolist(), *range(own, own + len(rows.keys))]
        return pair_counts(self.model.totals, pairs, rows, self._counts(places)[1])

    def _block(self, some: slice) -> Block:
        matrix, keys = self.bags.matrix, self._keys
        counts, amounts = matrix.counts, matrix.amounts
        if len(keys) > self._step:
            keys, counts, amounts = keys[some], counts[:, some], amounts[:, some]
        return keys, evidence_of(keys, counts, amounts, *self._counts(some))


def _with_unlabelled(counts: Floats) -> Floats:
    return np.column_stack([counts[:, :-1], np.maximum(counts[:, -1] - counts[:, :-1].sum(axis=1), 0)])


class Fetcher:
    """Reads through the cache, no staler than `max_staleness` allows, and never older than an own write."""

    def __init__(self, store: Store, options: ModelOptions, clock: Callable[[], float]) -> None:
        self.cache, self.overrides = RowCache(store, options.cache_size), options.scoring
        self._store, self._clock, self._max_staleness = store, clock, options.max_staleness
        self._features = options.stored.only(FEATURE_OPTIONS)
        self._checked: Model | None = None  # the last version that was found to fit the options
        self._settings: tuple[Settings, Settings] | None = None
        self._has_histograms = False  # whether the cache's totals have them, as `bernoulli` needs
        self._fresh_until, self._writes = 0.0, store.writes
        self._rests = Rests(store)

    @property
    def is_stale(self) -> bool:
        return self._writes != self._store.writes or self._clock() >= self._fresh_until

    def settings(self, model: Model) -> Settings:
        """The model's, with this process's overrides. The same object for as long as neither changes."""
        if self._settings is None or self._settings[0] is not model.settings:
            self._settings = model.settings, self.overrides.over(model.settings)
        return self._settings[1]

    def drop_overrides(self, names: Collection[str]) -> None:
        self.overrides, self._features = self.overrides.without(names), self._features.without(names)
        self._settings, self._fresh_until = None, 0.0

    def model(self, refresh: bool = False) -> Model:
        if refresh:
            self._fresh_until = 0.0
        fetched = self.rows([])
        assert fetched is not None
        return fetched[0]

    def last_seen(self) -> Model:
        """Good enough to featurize with, since `lookups` finds out if it has been replaced."""
        return self._checked if self._checked and self._checked is self.cache.model else self.model(True)

    def lookups(self, featured: Model, bags: Bags) -> Iterator[Lookup]:
        """The bags in order, in parts that fit in memory. `featured` is the version that made them."""
        waiting = [bags]
        while waiting:
            some, settings = waiting.pop(), self.settings(self.cache.model or featured)
            if isinstance(found := self._lookup(featured, settings, some), int):
                waiting += [some.part(at, at + found) for at in reversed(range(0, len(some), found))]
                continue
            is_replaced = found.model.head.cursor.generation != featured.head.cursor.generation
            if is_replaced or _further_rows(self.settings(found.model)) != _further_rows(settings):
                raise Outdated
            yield found

    def rows(self, keys: Sequence[bytes]) -> Fetched | None:
        """As `RowCache.fetch`. Raises `SettingsMismatch` if the model contradicts the options."""
        now, writes = self._clock(), self._store.writes
        if refresh := self.is_stale:
            self._fresh_until = 0.0
        while True:
            try:
                fetched = self.cache.fetch(keys, refresh, self._has_histograms)
            except UnknownModel:
                self.cache.forget()
                raise
            if (model := self.cache.model) is None:
                return None
            self._check(model)
            had_histograms = self._has_histograms
            self._has_histograms = self.settings(model).likelihood == "bernoulli"
            if had_histograms or not self._has_histograms:
                break
            self.cache.forget()
        if refresh and fetched:
            self._fresh_until, self._writes = now + self._max_staleness, writes
        return fetched

    def _check(self, model: Model) -> None:
        last = self._checked
        if last is None or last.head.cursor.generation != model.head.cursor.generation:
            if last and model.meta.eras:  # a running process follows `promote` and `rollback`
                self._features = Choices()
            check_settings(model, self._features)
            check_likelihood(model, self.settings(model))
        self._checked = model

    def _lookup(self, featured: Model, settings: Settings, bags: Bags) -> Lookup | int:
        """If the bags are too many for one, then how many to try at a time."""
        pairs = None
        if settings.likelihood == "aode":
            fields = FieldPairs(bags.matrix)
            if len(bags) > (size := fields.bags_per_step((self.cache.model or featured).width)):
                return size
            pairs = fields, fields.rows()
        keys = row_keys(featured, settings, bags, pairs[1].keys if pairs else [])
        if settings.multi_label and settings.likelihood == "bernoulli":
            model = self._rests.level_with(self.model())
            if len(bags) > (most := bounds.records_per_step(model.width)):
                return most
            lookup = Lookup.of_stored(model, bags, self._rests.rows(keys), None)
            lookup.rests = self._rests.histograms(model)
            return lookup
        fetched, classes = self.rows(keys), (self.cache.model or featured).width
        if len(bags) > 1 and (fetched is None or len(bags) > bounds.records_per_step(classes)):
            # The power is above 1 because vocabulary grows more slowly than text.
            share = min(1, bounds.rows_per_read(classes) / max(len(keys), 1)) ** 1.5 * 0.9
            return max(1, min(int(len(bags) * share), bounds.records_per_step(classes)))
        if fetched:
            model, occurrences, documents = fetched
            return Lookup(model, bags, lambda some: (occurrences[some], documents[some]), pairs)
        # One message with so many words that its rows can only be held as they are stored.
        model, stored = read_rows(self._store, self.model(), keys)
        return Lookup.of_stored(model, bags, stored, pairs)


def row_keys(model: Model, settings: Settings, bags: Bags, of_pairs: list[bytes]) -> list[bytes]:
    """Those of a `Lookup`, in its order."""
    parts = bags.parts.row_keys if settings.likelihood == "auto" and bags.have_parts else []
    wholes = bags.wholes.keys if is_auto(settings) else []
    vectors = dimension_keys(model.dimensions) if bags.vectors else []
    return [*bags.matrix.keys, *parts, *wholes, *of_pairs, *vectors]


def _further_rows(settings: Settings) -> object:
    """Equal for settings whose lookups have the same rows."""
    is_whole = settings.multi_label and settings.likelihood == "bernoulli"
    return settings.likelihood == "aode", settings.likelihood == "auto", is_auto(settings), is_whole


def evidence_of(
    keys: Sequence[bytes],
    counts: sparse.csc_array,
    amounts: sparse.csc_array,
    occurrences: Floats,
    documents: Floats,
) -> Evidence:
    known = np.einsum("ij->i", documents) > 0  # many times faster than `any` over a short last axis
    return Evidence(counts, amounts, occurrences, documents, field_columns(keys), known)


def numbers_of(totals: Totals, bags: Bags) -> dict[str, Floats]:
    """The values of each numeric field that the model has, shape (bags,), with NaN where one is missing."""
    names = set().union(*bags.numeric.values())
    columns = {name: np.full(len(bags), np.nan) for name in names and names & totals.numeric.keys()}
    for name, column in columns.items():
        column[list(bags.numeric)] = [numbers.get(name, np.nan) for numbers in bags.numeric.values()]
    return columns


def pair_counts(totals: Totals, pairs: FieldPairs, rows: PairRows, documents: Floats) -> PairCounts:
    """`documents` has a row for each of `pairs.value_keys`, and then one for each of `rows.keys`."""
    nothing = np.zeros(len(totals.documents))
    # The place -1 finds the row of zeros at the end of each array.
    of_values, of_pairs = (
        np.vstack([part, nothing]) for part in np.split(documents, [len(pairs.value_keys)])
    )
    unknown = Categories(nothing, 0)
    fields = [*(totals.categorical.get(name, unknown) for name in pairs.namespaces), unknown]
    field_of = np.append(pairs.field_of, -1)[pairs.values]
    return PairCounts(
        value=of_values[pairs.values],
        field=np.array([field.records for field in fields])[field_of],
        both=of_pairs[rows.both],
        parent=of_pairs[rows.parent],
        sizes=np.array([field.values for field in fields], float)[field_of],
    )
