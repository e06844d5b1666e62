"""The lazy scorer: it reads the totals and the rows that a batch needs, and never the vocabulary."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from stream_nb.core import bounds
from stream_nb.core.batch import Batch
from stream_nb.core.errors import InvalidRecord, Wording, flag
from stream_nb.core.option_values import MinConfidence
from stream_nb.core.records import Item, Label, Labels, Prediction, Record, Status
from stream_nb.core.settings import Choices, Limits, ModelOptions
from stream_nb.maths.bayes.counts import Floats
from stream_nb.maths.layer.fitted import Layer
from stream_nb.model.state import Model
from stream_nb.scoring.decide import UNTRAINED, UNTRAINED_LABELS, Ranking, distinct_labels
from stream_nb.scoring.explain import explanations
from stream_nb.scoring.fetch import Fetcher, Outdated
from stream_nb.scoring.lookup import Lookup
from stream_nb.scoring.tagged import Answers, Tagged
from stream_nb.scoring.view import View
from stream_nb.scoring.views import AnyView, OwnTuning, Views
from stream_nb.store.protocol import Store
from stream_nb.text.bags import Bag, Bags
from stream_nb.text.parts import has_marks

_ALWAYS_FITS = 100  # records; so few are not worth a look at the store
_FEATURE_ALLOWANCE = 10  # times what a learned record may have; no plain text of a megabyte has so many
_T = TypeVar("_T")


class Scorer:
    """Safe to share between threads. Without `own`, it goes by the stored tuning whatever the options are."""

    def __init__(
        self,
        store: Store,
        options: ModelOptions | None = None,
        wording: Wording = flag,
        own: OwnTuning | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        options = options or ModelOptions()
        self._name, self._wording, self._own = store.model, wording, own
        self._fetcher, self._views = Fetcher(store, options, clock), Views(store, own, options.cache_size)
        self.cache = self._fetcher.cache
        self._most_features = _FEATURE_ALLOWANCE * max(options.limits.max_features, Limits().max_features)
        self._lock, self._is_multi_label = threading.RLock(), options.stored.values.multi_label

    @property
    def model(self) -> Model | None:
        """As last seen."""
        return self.cache.model

    @property
    def overrides(self) -> Choices:
        """This process's own scoring options."""
        return self._fetcher.overrides

    def current(self) -> Model:
        """The model, no staler than `max_staleness` allows."""
        with self._lock:
            return self._fetcher.model()

    def refresh(self) -> Model:
        with self._lock:
            return self._fetcher.model(refresh=True)

    def drop_overrides(self, names: Collection[str]) -> None:
        """From now on these settings are the model's."""
        with self._lock:
            self._fetcher.drop_overrides(names)

    def next_step(self, waiting: int) -> int:
        """As many of the `waiting` records as have answers that fit in memory together."""
        if waiting <= _ALWAYS_FITS:
            return waiting
        model = self.current()  # as last seen, it may have had far fewer classes
        return model.within_a_step(min(waiting, bounds.records_per_step(model.width)))

    def tag(
        self,
        items: Sequence[Item],
        *,
        top: int | None = None,
        explain: bool = False,
        min_confidence: MinConfidence | None = None,
    ) -> Tagged:
        batch = Batch.of(items)
        rejects = dict(batch.untaggable())
        answers = partial(self._answers, top=top, explain=explain, min_confidence=min_confidence)
        parts = self._until_done(lambda: list(map(answers, self._lookups(batch, rejects))))
        return Tagged(self._name, batch.ids, parts, sorted(rejects.items()), self._wording)

    def tag_words(self, item: Item) -> Prediction | None:
        """What `tag` gives one text, several times faster. None if the record or the model needs `tag`."""
        if type(item) is not Record or not item.has_only_text:
            return None
        return self._until_done(lambda: self._tag_words(item))

    def probabilities(self, batch: Batch) -> tuple[list[Label], Floats]:
        """The classes, and an array of shape (items, classes)."""

        def work() -> tuple[list[Label], Floats]:
            classes, shares, done = list[Label](), np.empty(0), 0
            for lookup in _of_the_same_classes(self._lookups(batch)):
                if not done:
                    classes = distinct_labels(lookup.model)
                    shares = np.ones((len(batch), len(classes)))
                if lookup.model.trained:
                    view, weighed = self._viewed(lookup)
                    shares[done : done + len(lookup.bags)] = view.score(weighed).probabilities
                done += len(lookup.bags)
            return classes, shares

        return self._until_done(work)

    def each_step(self, batch: Batch, take: Callable[[AnyView, Lookup], _T]) -> list[_T]:
        """What `take` makes of each step of the batch, for a trained model. All have the same classes."""
        return self._until_done(
            lambda: [take(*self._viewed(one)) for one in _of_the_same_classes(self._lookups(batch))]
        )

    def without_model(self, items: Sequence[Item], multi_label: bool = False) -> Tagged:
        """The answers while there is no model, for an entrance that does not take that for an error."""
        return unanswered(self._name, items, self._wording, multi_label or self._is_multi_label)

    def answer_bags(self, bags_under: Callable[[Model], Bags], top: int) -> list[Answers]:
        """For the few bags that `bags_under` makes under a model's feature settings."""
        return self._until_done(lambda: self._answer_bags(model := self.current(), bags_under(model), top))

    def guess_with_status(self, bags: Bags) -> list[tuple[Labels | None, Status]]:
        """The answers that these would be served. The label is None while the model cannot tell.

        It never starts again, since a learner waits for it and the bags would not suit another model.
        """
        try:
            with self._lock:
                parts = self._answer_bags(self._fetcher.last_seen(), bags, 1)
        except Outdated:
            return [(None, "untrained")] * len(bags)
        return [pair for part in parts for pair in zip(part.ranking.answers(), part.statuses, strict=True)]

    def _until_done(self, work: Callable[[], _T]) -> _T:
        while True:
            try:
                with self._lock:
                    return work()
            except Outdated:
                model = self.refresh()
                if self._own:  # outside the lock, since it can take seconds
                    self._own.renew(model, self._fetcher.overrides)

    def _lookups(self, batch: Batch, rejects: dict[int, InvalidRecord] | None = None) -> Iterator[Lookup]:
        """The batch in bounded steps, of which there is at least one.

        A record with too many features is emptied and added to `rejects`. Without those, it raises.
        """
        featured, start = self._fetcher.last_seen(), 0
        while True:
            most = bounds.records_per_step((self.model or featured).width)
            some = batch.step(start, most, bounds.CHARACTERS_PER_STEP)
            bags = featured.featurizer.bags(some)
            for at, error in _overlong(bags, self._most_features):
                if rejects is None:
                    raise error
                error.id, rejects[start + at], bags.keys[at] = batch.ids[start + at], error, b""
            yield from self._fetcher.lookups(featured, bags, self._level_layer)
            if (start := start + len(some)) == len(batch):
                return

    def _view(self, model: Model) -> AnyView:
        return self._views.of(model, self._fetcher.settings(model))

    def _level_layer(self, model: Model) -> Layer | None:
        with suppress(Outdated):  # reading the rows then brings the present version
            if model.trained and isinstance(view := self._view(model), View):
                return view.level_layer
        return None

    def _viewed(self, lookup: Lookup) -> tuple[AnyView, Lookup]:
        view = self._view(lookup.model)
        return view, lookup.weighed(view.worth)

    def _answer_bags(self, featured: Model, bags: Bags, top: int) -> list[Answers]:
        return [self._answers(one, top) for one in self._fetcher.lookups(featured, bags, self._level_layer)]

    def _answers(
        self,
        lookup: Lookup,
        top: int | None,
        explain: bool = False,
        min_confidence: MinConfidence | None = None,
    ) -> Answers:
        model, bags, explained = lookup.model, lookup.bags, None
        view, lookup = self._viewed(lookup) if model.trained else (None, lookup)
        blocks = [(evidence.word_columns(), evidence.known) for _, evidence in lookup.blocks()]
        is_word, known = map(np.concatenate, zip(*blocks, strict=True))
        is_new = is_word & ~known
        if view:
            score: Any = view.score(lookup)
            ranking, statuses, reasons = view.decide(lookup, score, top, min_confidence)
            explained = explanations(view, lookup, score, ranking) if explain else None
            tokens, unknown = score.sums.tokens.astype(np.int64), score.sums.unknown.astype(np.int64)
        else:
            ranking, statuses, reasons = _untrained(len(bags), model.settings.multi_label)
            tokens, unknown = bags.matrix.counts @ is_word, bags.matrix.counts @ is_new
        now = self.cache.now
        self.cache.now += len(bags)  # so that answers without a read between them keep their order
        answers = model.version, ranking, statuses, reasons, tokens, unknown, explained
        return Answers(*answers, model, (bags.matrix, is_new), bags, now)

    def _view_for_words(self, model: Model) -> View | None:
        view = self._view(model) if model.trained else None
        return view if isinstance(view, View) and view.answers_words else None

    def _tag_words(self, record: Record) -> Prediction | None:
        featured = self._fetcher.last_seen()
        if not (view := self._view_for_words(featured)):
            return None
        if view.worth and "\n" in (record.text or "").strip():
            return None
        keys = (bag := featured.featurizer.bag(record)).keys.split()
        if len(keys) > min(view.most_words, self._most_features) or (view.worth and has_marks(bag.keys)):
            return None
        if not self._fetcher.is_stale:
            cached = partial(self.cache.documents_of, view.model, bag.row_key)
            if prediction := view.answer_words(record.id, keys, cached):
                return prediction
        distinct = list(dict.fromkeys(keys))
        if (fetched := self._fetcher.rows([*distinct, *[bag.row_key] * view.recalls])) is None:
            return None
        (model, occurrences, documents), has_row = fetched, view.recalls
        is_replaced = model.head.cursor.generation != featured.head.cursor.generation
        if is_replaced or not (view := self._view_for_words(model)):
            return None
        if len(keys) > view.most_words:
            return None
        view.words.add(distinct, occurrences[: len(distinct)], documents[: len(distinct)])
        return view.answer_words(record.id, keys, lambda: documents[-1:] if has_row else None)


def unanswered(model: str, items: Sequence[Item], wording: Wording, multi_label: bool = False) -> Tagged:
    batch = Batch.of(items)
    nothing = np.zeros(len(batch), np.int64)
    answers = Answers(None, *_untrained(len(batch), multi_label), nothing, nothing)
    return Tagged(model, batch.ids, [answers], batch.untaggable(), wording)


def _untrained(records: int, multi_label: bool) -> tuple[Ranking, list[Status], list[str | None]]:
    reason = UNTRAINED_LABELS if multi_label else UNTRAINED
    return Ranking.empty(records, multi_label), ["untrained"] * records, [reason] * records


def _overlong(bags: Bags, most: int) -> Iterator[tuple[int, InvalidRecord]]:
    for at, keys in enumerate(bags.keys):
        if len(keys) > 2 * most and Bag(keys).has_over(most):
            message = f"The record has over {most:,} distinct features."
            yield at, InvalidRecord("max_features", message, option="max_features")


def _of_the_same_classes(lookups: Iterator[Lookup]) -> Iterator[Lookup]:
    classes = None
    for lookup in lookups:
        if classes is None:
            classes = distinct_labels(lookup.model)
        elif classes != distinct_labels(lookup.model):
            raise Outdated
        yield lookup
