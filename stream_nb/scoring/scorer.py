"""The lazy scorer: it reads the totals and the rows that a batch needs, and never the vocabulary."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from stream_nb.core import bounds
from stream_nb.core.batch import Batch
from stream_nb.core.errors import UnknownModel, Wording, flag
from stream_nb.core.option_values import MinConfidence
from stream_nb.core.records import Item, Label, Prediction, Record, Status
from stream_nb.core.settings import FEATURE_OPTIONS, Choices, ModelOptions
from stream_nb.learning.awaiting import keep_for_labels
from stream_nb.maths.bayes.counts import Floats
from stream_nb.model.creation import check_likelihood, check_settings
from stream_nb.model.state import Model
from stream_nb.model.vocabulary import read_rows
from stream_nb.scoring.answers import all_probabilities, answers, untrained_answers
from stream_nb.scoring.cache import Fetched, RowCache
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.paired import Paired
from stream_nb.scoring.single import Single
from stream_nb.scoring.tagged import Answers, Tagged
from stream_nb.scoring.view import View
from stream_nb.scoring.views import NotTunedYet, Outdated, Views
from stream_nb.store.protocol import Conflict, Store
from stream_nb.text.bags import Bags
from stream_nb.text.field_pairs import FieldPairs
from stream_nb.text.vectors import dimension_keys

_T = TypeVar("_T")


class Scorer:
    """Safe to share between threads."""

    def __init__(
        self,
        store: Store,
        options: ModelOptions | None = None,
        wording: Wording = flag,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        options = options or ModelOptions()
        self._store, self._wording = store, wording
        self._max_staleness, self._cache_size = options.max_staleness, options.cache_size
        self._features = options.stored.only(FEATURE_OPTIONS)
        self._cache = RowCache(store, options.cache_size)
        self._views = Views(store, options.scoring)
        self._single: Single | None = None
        self._checked: str | None = None  # the generation whose feature settings were found to fit
        self._has_answered = self._histograms = False
        self._fresh_until = 0.0
        self._invalid = False  # set without the lock, so that a learner never waits for a batch
        self._lock = threading.RLock()

    @property
    def model(self) -> Model | None:
        return self._cache.model

    @property
    def cache_hits(self) -> int:
        return self._cache.hits

    @property
    def cache_misses(self) -> int:
        return self._cache.misses

    @property
    def tunes_itself(self) -> bool:
        return self.model is not None and self._views.tunes_itself(self.model)

    @property
    def is_tuning_due(self) -> bool:
        """Whether this process has a tuning of its own that is due."""
        return self.model is not None and self._views.is_due(self.model)

    def invalidate(self) -> None:
        """Look at the store before the next answer, whatever `max_staleness` allows."""
        self._invalid = True

    def drop_overrides(self, names: Collection[str]) -> None:
        with self._lock:
            self._views.overrides = self._views.overrides.without(names)
            self._features = self._features.without(names)
            self._views.forget()
            self._single, self._invalid = None, True

    def retune(self) -> None:
        """Renews this process's own tuning, if it has one that is due. Tagging goes on meanwhile."""
        if (model := self.model) and self._views.is_due(model):
            self._views.retune(model)
            with self._lock:
                self._views.forget()
                self._single = None

    def refresh(self) -> Model:
        with self._lock:
            self._invalid = True
            return self.current()

    def current(self) -> Model:
        """The model, no staler than `max_staleness` allows."""
        with self._lock:
            fetched = self._fetch([])
        assert fetched is not None
        return fetched[0]

    def tag(
        self,
        items: Sequence[Item],
        *,
        top: int | None = None,
        explain: bool = False,
        keep: bool = True,
        min_confidence: MinConfidence | None = None,
    ) -> Tagged:
        """With `keep`, a model that awaits labels has stored each message by the time this returns."""
        batch = Batch.of(items)
        rejects = batch.untaggable()

        def answer() -> list[Answers]:
            parts, unkept = [], iter(batch)
            for lookup in self._lookups(batch):
                parts.append(part := self._answers(lookup, top, explain, min_confidence))
                if keep and lookup.model.settings.await_labels and self._store.role == "current":
                    now, self._cache.now = self._cache.now, self._cache.now + len(lookup.bags)
                    keep_for_labels(self._store, lookup, unkept, part, now)
            return parts

        return Tagged(self._store.model, batch.ids, self._until_answered(answer), rejects, self._wording)

    def tag_one(self, item: Item) -> Prediction:
        """The same as `tag` on a list of one."""
        quick = None
        if type(item) is Record and item.has_only_text:
            quick = self._until_answered(lambda: self._tag_words(item))
        return quick or self.tag([item]).predictions[0]

    def probabilities(self, batch: Batch) -> tuple[list[Label], Floats]:
        """The classes, and an array of shape (items, classes). It changes nothing in the store."""
        return self._until_answered(lambda: all_probabilities(self._views, self._lookups(batch), len(batch)))

    def each_step(self, batch: Batch, take: Callable[[View, Lookup], _T]) -> list[_T]:
        """What `take` makes of each step of the batch, for a trained model."""
        steps = self._lookups
        return self._until_answered(lambda: [take(self._views.of(one.model), one) for one in steps(batch)])

    def without_model(self, items: Sequence[Item]) -> Tagged:
        """The answers while there is no model, for an entrance that does not take that for an error."""
        batch = Batch.of(items)
        parts = [Answers.untrained(len(batch))]
        return Tagged(self._store.model, batch.ids, parts, batch.untaggable(), self._wording)

    def guess(self, bags: Bags) -> list[Label | None]:
        """The labels that these would be served; None while the model cannot tell."""
        return [label for label, _ in self.guess_with_status(bags)]

    def guess_with_status(self, bags: Bags) -> list[tuple[Label | None, Status]]:
        with self._lock:
            try:
                lookups = self._looked_up(self.model or self.refresh(), bags)
                parts = (self._answers(some, 1) for some in lookups)
                return [
                    pair for part in parts for pair in zip(part.ranking.winners(), part.statuses, strict=True)
                ]
            except (Outdated, NotTunedYet):
                return [(None, "untrained")] * len(bags)

    def answer_bags(self, bags_under: Callable[[Model], Bags], top: int) -> list[Answers]:
        """For the few bags that `bags_under` makes under a model's feature settings. Nothing is kept."""

        def answer() -> list[Answers]:
            model = self.current()
            return [self._answers(some, top) for some in self._looked_up(model, bags_under(model))]

        return self._until_answered(answer)

    def _until_answered(self, answer: Callable[[], _T]) -> _T:
        while True:
            try:
                with self._lock:
                    return answer()
            except (Outdated, Conflict):
                self.refresh()
            except NotTunedYet:
                self.retune()

    def _tag_words(self, record: Record) -> Prediction | None:
        """None if the model needs the general path."""
        featured, single = self._cache.model, self._single
        if featured is None or self._checked is None or featured.dimensions:
            return None
        keys = featured.featurizer.bag(record).keys.split()
        if len(keys) > bounds.rows_per_step(len(featured.labels)):
            return None
        is_fresh = single and single.view.model is featured and not self._is_stale(self._clock())
        if single and is_fresh and (prediction := single.predict(record.id, keys)):
            return prediction
        distinct = list(dict.fromkeys(keys))
        if (fetched := self._fetch(distinct)) is None:
            return None
        model, occurrences, documents = fetched
        is_replaced = model.head.cursor.generation != featured.head.cursor.generation
        if is_replaced or not model.trained or model.settings.await_labels:
            return None
        view = self._views.of(model)
        if view.familiar_from is not None:
            return None
        if single is None or single.view is not view:
            single = self._single = Single(view, self._cache_size)
        single.words.add(distinct, occurrences, documents)
        return single.predict(record.id, keys)

    def _answers(
        self, lookup: Lookup, top: int | None, explain: bool = False, least: MinConfidence | None = None
    ) -> Answers:
        if not lookup.model.trained:
            return untrained_answers(lookup)
        return answers(self._views.of(lookup.model), lookup, top, explain, least)

    def _lookups(self, batch: Batch) -> Iterator[Lookup]:
        """The batch in bounded steps, of which there is at least one."""
        model, start = self.model if self._checked and self.model else self.refresh(), 0
        while True:
            most = bounds.records_per_step(len((self.model or model).labels))
            some = batch.step(start, most, bounds.CHARACTERS_PER_STEP)
            yield from self._looked_up(model, model.featurizer.bags(some))
            if (start := start + len(some)) == len(batch):
                return

    def _looked_up(self, featured: Model, bags: Bags) -> Iterator[Lookup]:
        """`featured` is the version whose feature settings made the bags."""
        keys, paired = bags.matrix.keys, None
        if self._likelihood(self.model or featured) == "aode":
            pairs = FieldPairs(bags.matrix)
            if len(bags) > (size := pairs.bags_per_step(len((self.model or featured).labels))):
                yield from self._in_parts(featured, bags, size)
                return
            paired = Paired(pairs, len(keys))
            keys = keys + paired.keys
        if bags.vectors:
            keys = keys + dimension_keys(featured.dimensions)
        fetched, classes = self._fetch(keys), len((self.model or featured).labels)
        if len(bags) > 1 and (fetched is None or len(bags) > bounds.records_per_step(classes)):
            # The power is above 1 because vocabulary grows more slowly than text.
            share = min(1, bounds.rows_per_read(classes) / max(len(keys), 1)) ** 1.5 * 0.9
            size = max(1, min(int(len(bags) * share), bounds.records_per_step(classes)))
            yield from self._in_parts(featured, bags, size)
            return
        if fetched is None:
            model, stored = read_rows(self._store, self.current(), keys)
            lookup = Lookup.in_blocks(model, bags, stored, paired)
        else:
            lookup = Lookup.whole(fetched[0], bags, *fetched[1:], paired)
        is_replaced = lookup.model.head.cursor.generation != featured.head.cursor.generation
        if is_replaced or (self._likelihood(lookup.model) == "aode") != bool(paired):
            raise Outdated
        yield lookup

    def _in_parts(self, featured: Model, bags: Bags, size: int) -> Iterator[Lookup]:
        for start in range(0, len(bags), size):
            yield from self._looked_up(featured, bags.part(start, start + size))

    def _likelihood(self, model: Model) -> str:
        return self._views.overrides.over(model.settings).likelihood

    def _is_stale(self, now: float) -> bool:
        return self._invalid or now >= self._fresh_until

    def _fetch(self, keys: Sequence[bytes]) -> Fetched | None:
        now = self._clock()
        if refresh := self._is_stale(now):
            self._invalid, self._fresh_until = False, 0.0
        try:
            fetched = self._cache.fetch(keys, refresh, self._histograms)
        except UnknownModel:
            self._cache.forget()
            raise
        if (model := self._cache.model) is None:
            return None
        if model.head.cursor.generation != self._checked:
            self._checked = None
            if self._has_answered and model.meta.eras:  # a running process follows `promote` and `rollback`
                self._features = Choices()
            check_settings(model, self._features)
            check_likelihood(model, self._views.overrides.over(model.settings))
            self._checked, self._has_answered = model.head.cursor.generation, True
        needs_histograms = self._likelihood(model) == "bernoulli"
        had_histograms, self._histograms = self._histograms, needs_histograms
        if needs_histograms and not had_histograms:
            self._cache.forget()
            return self._fetch(keys)
        if refresh and fetched:
            self._fresh_until = now + self._max_staleness
        return fetched
