"""Reading what some messages need from the store: the totals, and the rows of their own features."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from scipy import sparse

from stream_nb.core import bounds
from stream_nb.core.errors import UnknownModel
from stream_nb.core.settings import FEATURE_OPTIONS, Choices, ModelOptions, Settings
from stream_nb.maths.bayes.aode import PairCounts
from stream_nb.maths.bayes.counts import Categories, Evidence, Floats, Totals
from stream_nb.model.creation import check_likelihood, check_settings
from stream_nb.model.state import Model
from stream_nb.model.vocabulary import read_rows
from stream_nb.scoring.cache import Fetched, RowCache
from stream_nb.store.forking import cached_property
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bags
from stream_nb.text.field_pairs import FieldPairs, PairRows
from stream_nb.text.keys import field_columns
from stream_nb.text.vectors import dimension_keys

# The occurrences and documents of some of the rows that were read, each of shape (rows, classes).
_Counts = Callable[[slice | list[int]], tuple[Floats, Floats]]


class Outdated(Exception):
    """Start again: the model has changed in a way that spoils the work so far."""


class Lookup:
    """Some messages' features, with their stored counts at one model version.

    The rows of `counts` are those of the bags' keys, then of any `pairs`, then of any vectors' dimensions.
    """

    def __init__(
        self, model: Model, bags: Bags, counts: _Counts, pairs: tuple[FieldPairs, PairRows] | None
    ) -> None:
        self.model, self.bags, self.pairs, self._counts = model, bags, pairs, counts
        self.numbers = numbers_of(model.totals, bags) if bags.numeric else {}
        self._keys, self._step = bags.matrix.keys, bounds.rows_per_step(len(model.labels))
        self._whole = self._block(slice(len(self._keys))) if len(self._keys) <= self._step else None

    def blocks(self) -> Iterator[tuple[list[bytes], Evidence]]:
        """The features and what is known of them, so many at a time as fit in memory."""
        if self._whole:
            return iter([self._whole])
        count, step = len(self._keys), self._step
        return (self._block(slice(at, min(at + step, count))) for at in range(0, count, step))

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

    def _block(self, some: slice) -> tuple[list[bytes], Evidence]:
        keys, counts = self._keys, self.bags.matrix.counts
        if len(keys) > self._step:
            keys, counts = keys[some], counts[:, some]
        return keys, evidence_of(keys, counts, *self._counts(some))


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
            some = waiting.pop()
            if isinstance(found := self._lookup(featured, some), int):
                waiting += [some.part(at, at + found) for at in reversed(range(0, len(some), found))]
                continue
            is_replaced = found.model.head.cursor.generation != featured.head.cursor.generation
            if is_replaced or (self.settings(found.model).likelihood == "aode") != bool(found.pairs):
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
            had_histograms, self._has_histograms = (
                self._has_histograms,
                self.settings(model).likelihood == "bernoulli",
            )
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

    def _lookup(self, featured: Model, bags: Bags) -> Lookup | int:
        """If the bags are too many for one, then how many to try at a time."""
        keys, pairs = bags.matrix.keys, None
        if self.settings(self.cache.model or featured).likelihood == "aode":
            fields = FieldPairs(bags.matrix)
            if len(bags) > (size := fields.bags_per_step(len((self.cache.model or featured).labels))):
                return size
            pairs = fields, fields.rows()
            keys = keys + pairs[1].keys
        if bags.vectors:
            keys = keys + dimension_keys(featured.dimensions)
        fetched, classes = self.rows(keys), len((self.cache.model or featured).labels)
        if len(bags) > 1 and (fetched is None or len(bags) > bounds.records_per_step(classes)):
            # The power is above 1 because vocabulary grows more slowly than text.
            share = min(1, bounds.rows_per_read(classes) / max(len(keys), 1)) ** 1.5 * 0.9
            return max(1, min(int(len(bags) * share), bounds.records_per_step(classes)))
        if fetched:
            model, occurrences, documents = fetched
            return Lookup(model, bags, lambda some: (occurrences[some], documents[some]), pairs)
        # One message with so many words that its rows can only be held as they are stored.
        model, stored = read_rows(self._store, self.model(), keys)
        rows = np.array(stored, object)
        return Lookup(model, bags, lambda some: model.rows(rows[some].tolist())[:2], pairs)


def evidence_of(
    keys: Sequence[bytes], counts: sparse.csc_array, occurrences: Floats, documents: Floats
) -> Evidence:
    known = np.einsum("ij->i", documents) > 0  # many times faster than `any` over a short last axis
    return Evidence(counts, occurrences, documents, field_columns(keys), known)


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
