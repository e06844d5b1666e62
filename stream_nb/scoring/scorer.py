"""The lazy scorer: it reads the totals and the rows that a batch needs, and never the vocabulary."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar, cast

import numpy as np

from stream_nb.bayes.counts import Floats
from stream_nb.errors import UnknownModel, Wording, flag
from stream_nb.features.featurizer import Bag
from stream_nb.features.matrix import vectorize
from stream_nb.model import ledger
from stream_nb.model.evidence import evidence_of
from stream_nb.model.lifecycle import check_settings, doubts_about_prior
from stream_nb.model.meta import variant_of
from stream_nb.model.state import Model
from stream_nb.records import Item, Label, Prediction, Record, taggable
from stream_nb.scoring.cache import RowCache
from stream_nb.scoring.explain import explanations
from stream_nb.scoring.own_tuning import OwnTuning, needs_own_tuning
from stream_nb.scoring.single import WordWeights
from stream_nb.scoring.tagged import Tagged, untrained
from stream_nb.scoring.view import Ids, View
from stream_nb.settings import FEATURE_OPTIONS, ModelOptions
from stream_nb.store.protocol import Conflict, Store

log = logging.getLogger(__name__)

_T = TypeVar("_T")

_STEP = 10_000  # records scored together
_ROWS_PER_READ = 30_000  # bounds how long one read holds Redis
_KEPT_PER_WRITE = 2000  # likewise
_CELLS_PER_STEP = 4_000_000


class _Replaced(Exception):
    """The model was replaced, perhaps by one with other feature settings."""


class _NotTunedYet(Exception):
    """This process's own scoring options call for a tuning, and there is none."""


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
        self._features, self._overrides = options.stored.only(FEATURE_OPTIONS), options.scoring
        self._cache = RowCache(store, options.cache_size)
        self._own_tuning = OwnTuning(store)
        self._view: View | None = None
        self._weights: WordWeights | None = None
        self._checked: str | None = None  # the generation whose feature settings were found to fit
        self._doubt: str | None = None  # the last warning about the prior
        self._histograms = False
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
        model = self.model
        return model is not None and needs_own_tuning(model, self._overrides.over(model.settings))

    def invalidate(self) -> None:
        """Look at the store before the next answer, whatever `max_staleness` allows."""
        self._invalid = True

    def drop_overrides(self, names: Collection[str]) -> None:
        with self._lock:
            self._overrides = self._overrides.without(names)
            self._view = self._weights = None
            self._invalid = True

    def retune(self) -> None:
        """Renews this process's own tuning, if it has one that is due. Tagging goes on meanwhile."""
        model = self.model
        if model and self._own_tuning.is_due(model, settings := self._overrides.over(model.settings)):
            self._own_tuning.tune(model, settings)
            with self._lock:
                self._view = self._weights = None

    def refresh(self) -> Model:
        with self._lock:
            self._invalid = True
            return self._fetch([])[0]

    def tag(self, items: Sequence[Item], *, explain: bool = False, keep: bool = True) -> Tagged:
        """With `keep`, a model that awaits labels has stored each message by the time this returns."""
        items = [item if type(item) is Record and item.text else taggable(item) for item in items]
        records = cast(list[Record], [item for item in items if type(item) is Record])
        tagged = self._until_answered(lambda: self._tag(records, explain, keep))
        version = self.model.version if self.model else 0
        return tagged.among(items, self._store.model, version, self._wording)

    def tag_one(self, item: Item) -> Prediction:
        """The same as `tag` on a list of one."""
        quick = None
        if type(item) is Record and item.has_only_text:
            quick = self._until_answered(lambda: self._tag_words(item))
        return quick or self.tag([item]).predictions[0]

    def without_model(self, items: Sequence[Item]) -> list[Prediction]:
        """The answers while there is no model, for an entrance that does not take that for an error."""
        items = list(map(taggable, items))
        blanks = [untrained(self._store.model, 0, item.id, None) for item in items if type(item) is Record]
        return Tagged.of(blanks).among(items, self._store.model, 0, self._wording).predictions

    def guess(self, bags: Sequence[Bag]) -> list[Label | None]:
        """The labels that these would be served; None while the model cannot tell."""
        with self._lock:
            try:
                parts = self._score(self.model or self.refresh(), bags, [None] * len(bags), explain=False)
            except (_Replaced, _NotTunedYet):
                return [None] * len(bags)
            return [prediction.label for part in parts for prediction in part.predictions]

    def _until_answered(self, answer: Callable[[], _T]) -> _T:
        while True:
            try:
                with self._lock:
                    return answer()
            except (_Replaced, Conflict):
                self.refresh()
            except _NotTunedYet:
                self.retune()

    def _tag_words(self, record: Record) -> Prediction | None:
        """None if the model needs the general path."""
        featured, weights = self._cache.model, self._weights
        if featured is None or self._checked is None:
            return None
        keys = featured.featurizer.bag(record).keys.split()
        is_fresh = weights and weights.view.model is featured and not self._is_stale(self._clock())
        if weights and is_fresh and (prediction := weights.predict(record.id, keys)):
            return prediction
        distinct = list(dict.fromkeys(keys))
        model, occurrences, documents = self._fetch(distinct)
        is_replaced = model.head.cursor.generation != featured.head.cursor.generation
        if is_replaced or not model.trained or model.settings.await_labels:
            return None
        view = self._view_of(model)
        if weights is None or weights.view is not view:
            weights = self._weights = WordWeights(view, self._cache_size)
        weights.add(distinct, occurrences, documents)
        return weights.predict(record.id, keys)

    def _tag(self, records: Sequence[Record], explain: bool, keep: bool) -> Tagged:
        model, parts = self.model if self._checked and self.model else self.refresh(), []
        for start in range(0, len(records) or 1, _STEP):
            some = records[start : start + _STEP]
            bags = list(map(model.featurizer.bag, some))
            scored = self._score(model, bags, [record.id for record in some], explain)
            if keep:
                self._keep(bags, [prediction for part in scored for prediction in part.predictions])
            parts += scored
        return Tagged.joined(parts)

    def _score(self, featured: Model, bags: Sequence[Bag], ids: Ids, explain: bool) -> list[Tagged]:
        matrix = vectorize(bags)
        most = min(_ROWS_PER_READ, _CELLS_PER_STEP // max(len(featured.labels), 1))
        if len(matrix.keys) > most and len(bags) > 1:
            # Vocabulary grows slower than text.
            size = max(1, int(len(bags) * (most / len(matrix.keys)) ** 1.5 * 0.9))
            steps = [slice(start, start + size) for start in range(0, len(bags), size)]
            return [part for step in steps for part in self._score(featured, bags[step], ids[step], explain)]

        model, occurrences, documents = self._fetch(matrix.keys)
        if model.head.cursor.generation != featured.head.cursor.generation:
            raise _Replaced
        evidence = evidence_of(model, bags, matrix, occurrences, documents)
        is_word = evidence.word_columns()
        is_new = is_word & ~documents.any(axis=1)
        if model.trained:
            view = self._view_of(model)
            scores = view.bayes.score(evidence)
            predictions, tokens, unknown = view.predictions(ids, scores), scores.tokens, scores.unknown
            if explain:
                for prediction, why in zip(
                    predictions, explanations(view.labels, matrix.keys, evidence, scores), strict=True
                ):
                    prediction.explanation = why
        else:
            tokens, unknown = matrix.counts @ is_word, matrix.counts @ is_new
            rates = (unknown / np.maximum(tokens, 1)).tolist()
            predictions = [
                untrained(model.name, model.version, *pair) for pair in zip(ids, rates, strict=True)
            ]
        return [
            Tagged(predictions, tokens.astype(np.int64), unknown.astype(np.int64), [], [(matrix, is_new)])
        ]

    def _is_stale(self, now: float) -> bool:
        return self._invalid or now >= self._fresh_until

    def _fetch(self, keys: Sequence[bytes]) -> tuple[Model, Floats, Floats]:
        now = self._clock()
        if refresh := self._is_stale(now):
            self._invalid, self._fresh_until = False, 0.0
        try:
            model, occurrences, documents = self._cache.fetch(keys, refresh, self._histograms)
        except UnknownModel:
            self._cache.forget()
            raise
        if model.head.cursor.generation != self._checked:
            self._checked = None
            check_settings(model, self._features)
            self._checked = model.head.cursor.generation
        needs_histograms = self._overrides.over(model.settings).likelihood == "bernoulli"
        had_histograms, self._histograms = self._histograms, needs_histograms
        if needs_histograms and not had_histograms:
            self._cache.forget()
            return self._fetch(keys)
        if refresh:
            self._fresh_until = now + self._max_staleness
        return model, occurrences, documents

    def _view_of(self, model: Model) -> View:
        if self._view is None or self._view.model is not model:
            settings, tuning = self._overrides.over(model.settings), model.meta.tuning
            if needs_own_tuning(model, settings):
                tuning = self._own_tuning.of(model, settings)
                if tuning is None and self._own_tuning.is_due(model, settings):
                    raise _NotTunedYet
            if (doubt := doubts_about_prior(model, settings)) and doubt != self._doubt:
                log.warning("%s", doubt)
            self._doubt = doubt
            self._view = View(model, variant_of(settings, tuning), settings.min_confidence)
        return self._view

    def _keep(self, bags: Sequence[Bag], predictions: Sequence[Prediction]) -> None:
        model, now = self.model, self._cache.now
        if model is None or not model.settings.await_labels:
            return
        entries = [
            (
                ledger.id_key(prediction.id),
                ledger.encode_awaiting(now + at, ledger.Awaiting(prediction.label, bag)),
            )
            for at, (bag, prediction) in enumerate(zip(bags, predictions, strict=True))
            if prediction.id is not None
        ]
        self._cache.now += len(bags)
        generation, oldest = model.head.cursor.generation, ledger.oldest_awaited(model.settings, now)
        for start in range(0, len(entries), _KEPT_PER_WRITE):
            some = dict(entries[start : start + _KEPT_PER_WRITE])
            self._store.hold(generation, some, oldest, model.settings.await_max_bytes)
