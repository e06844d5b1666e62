"""Reading what some messages need from the store: the totals, and the rows of their own features."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from stream_nb.core import bounds
from stream_nb.core.errors import UnknownModel
from stream_nb.core.settings import FEATURE_OPTIONS, Choices, ModelOptions, Settings
from stream_nb.maths.layer.fitted import Layer
from stream_nb.model.creation import check_likelihood, check_settings
from stream_nb.model.meta import is_auto
from stream_nb.model.state import Model
from stream_nb.model.vocabulary import read_rows
from stream_nb.scoring.cache import Fetched, RowCache
from stream_nb.scoring.lookup import Lookup, row_keys
from stream_nb.scoring.rests import Rests
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bags
from stream_nb.text.field_pairs import FieldPairs

LevelLayer = Callable[[Model], Layer | None]  # gives a version's `View.level_layer`


class Outdated(Exception):
    """Start again: the model has changed in a way that spoils the work so far."""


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

    def lookups(self, featured: Model, bags: Bags, level: LevelLayer) -> Iterator[Lookup]:
        """The bags in order, in parts that fit in memory. `featured` is the version that made them."""
        waiting = [bags]
        while waiting:
            some, settings = waiting.pop(), self.settings(self.cache.model or featured)
            if isinstance(found := self._lookup(featured, settings, some, level), int):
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

    def _lookup(self, featured: Model, settings: Settings, bags: Bags, level: LevelLayer) -> Lookup | int:
        """If the bags are too many for one, then how many to try at a time."""
        pairs = None
        if settings.likelihood == "aode":
            fields = FieldPairs(bags.matrix)
            if len(bags) > (size := fields.bags_per_step((self.cache.model or featured).width)):
                return size
            pairs = fields, fields.rows()
        if not pairs and (lookup := self._lookup_in_layer(settings, bags, level)):
            return lookup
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

    def _lookup_in_layer(self, settings: Settings, bags: Bags, level: LevelLayer) -> Lookup | None:
        """A quiet model's layer has the features' rows, so the store is asked only for any further ones."""
        matrix, seen = bags.matrix, self.cache.model
        if not (seen and (layer := level(seen))):
            return None
        most_rows, most_bags = bounds.rows_per_step(seen.width), bounds.records_per_step(seen.width)
        if len(matrix.keys) > most_rows or len(bags) > most_bags:
            return None
        own = layer.counts(matrix.keys)
        # A message with an unknown feature has not been taught.
        has_wholes = not (matrix.counts @ (np.einsum("ij->i", own[1]) == 0)).all()
        further = self.rows(row_keys(seen, settings, bags, [], has_wholes)[len(matrix.keys) :])
        if not further or level(further[0]) is not layer:
            return None
        occurrences, documents = map(np.concatenate, zip(own, further[1:], strict=True))
        return Lookup(further[0], bags, lambda some: (occurrences[some], documents[some]), None, has_wholes)


def _further_rows(settings: Settings) -> object:
    """Equal for settings whose lookups have the same rows."""
    is_whole = settings.multi_label and settings.likelihood == "bernoulli"
    return settings.likelihood == "aode", settings.likelihood == "auto", is_auto(settings), is_whole
