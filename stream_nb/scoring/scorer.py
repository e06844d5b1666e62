"""The lazy scorer: it reads the totals and the rows that a batch needs, and never the vocabulary."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import msgspec
import numpy as np

from stream_nb.bayes.counts import Flags, Floats, Integers
from stream_nb.errors import InvalidRecord, UnknownModel
from stream_nb.features.featurizer import Bag
from stream_nb.features.keys import readable
from stream_nb.features.matrix import Matrix, vectorize
from stream_nb.model import ledger, tuner
from stream_nb.model.evidence import evidence_of
from stream_nb.model.lifecycle import check_settings
from stream_nb.model.meta import Tuning, basis, tunes, variant_of
from stream_nb.model.state import Model
from stream_nb.records import Item, Label, Options, Prediction, Record
from stream_nb.scoring.cache import RowCache
from stream_nb.scoring.explain import explanations
from stream_nb.scoring.single import WordWeights
from stream_nb.scoring.view import Ids, View
from stream_nb.settings import FEATURE_OPTIONS, SCORING_OPTIONS, read_settings
from stream_nb.store.protocol import Conflict, Store

_STEP = 10_000  # records scored together
_ROWS_PER_READ = 30_000  # bounds how long one read holds Redis
_KEPT_PER_WRITE = 2000  # likewise
_CELLS_PER_STEP = 4_000_000
_NO_CONTENT = "The record has no text, tokens, counts or fields (--text-field)."


class _Replaced(Exception):
    """The model was replaced, perhaps by one with other feature settings."""


@dataclass
class Tagged:
    """Each list and array has one entry per item."""

    predictions: list[Prediction]
    tokens: Integers
    unknown: Integers
    _unknown_words: list[tuple[Matrix, Flags]] = field(default_factory=list)

    def new_words(self) -> Counter[str]:
        """For each unknown word, how many messages had it."""
        words: Counter[str] = Counter()
        for (keys, counts), is_new in self._unknown_words:
            columns, messages = np.flatnonzero(is_new).tolist(), np.diff(counts.indptr)[is_new].tolist()
            words.update({readable(keys[column]): n for column, n in zip(columns, messages, strict=True)})
        return words


class Scorer:
    """Safe to share between threads. `options` override the stored scoring settings, for this scorer only."""

    def __init__(
        self,
        store: Store,
        options: Options | None = None,
        *,
        max_staleness: float = 0.0,
        cache_size: int = 100_000,
    ) -> None:
        self._store, self._max_staleness = store, max_staleness
        self._features = read_settings(options or {}, FEATURE_OPTIONS)
        self._overrides = read_settings(options or {}, SCORING_OPTIONS)
        self._cache = RowCache(store, cache_size)
        self._cache_size = cache_size
        self._view: View | None = None
        self._weights: WordWeights | None = None
        self._own_tuning: tuple[str, Tuning] | None = None
        self._checked: str | None = None  # the generation whose feature settings were found to fit
        self._histograms = False
        self._fresh_until = 0.0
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

    def invalidate(self) -> None:
        """Look at the store before the next answer, whatever `max_staleness` allows."""
        with self._lock:
            self._fresh_until = 0.0

    def override(self, options: Options) -> None:
        with self._lock:
            self._overrides = read_settings(options, SCORING_OPTIONS)
            self._view = self._weights = None
            self._fresh_until = 0.0

    def refresh(self) -> Model:
        with self._lock:
            self._fresh_until = 0.0
            return self._fetch([])[0]

    def tag(self, items: Sequence[Item], *, explain: bool = False, keep: bool = True) -> Tagged:
        """With `keep`, a model that awaits labels has stored each message by the time this returns."""
        with self._lock:
            places = [
                at
                for at, item in enumerate(items)
                if type(item) is Record and (item.text or item.has_content)
            ]
            records = cast(Sequence[Record], [items[at] for at in places])
            while True:
                try:
                    tagged = self._tag(records, explain, keep)
                    break
                except (_Replaced, Conflict):
                    self.refresh()
            if len(places) == len(items):
                return tagged
            answers = dict(zip(places, tagged.predictions, strict=True))
            tagged.predictions = [answers.get(at) or self._rejected(item) for at, item in enumerate(items)]
            counts = np.zeros((2, len(items)), np.int64)
            counts[:, places] = tagged.tokens, tagged.unknown
            tagged.tokens, tagged.unknown = counts
            return tagged

    def tag_one(self, item: Item) -> Prediction:
        """The same as `tag` on a list of one."""
        with self._lock:
            quick = self._tag_words(item) if type(item) is Record and item.has_only_text else None
            return quick or self.tag([item]).predictions[0]

    def guess(self, bags: Sequence[Bag]) -> list[Label | None]:
        """The labels that these would be served; None while the model cannot tell."""
        with self._lock:
            try:
                parts = self._score(self.model or self.refresh(), bags, [None] * len(bags), explain=False)
            except _Replaced:
                return [None] * len(bags)
            return [prediction.label for part in parts for prediction in part.predictions]

    def _tag_words(self, record: Record) -> Prediction | None:
        """None if the model needs the general path."""
        featured, weights = self._cache.model, self._weights
        if featured is None or self._checked is None:
            return None
        keys = featured.featurizer.bag(record).keys.split()
        is_fresh = weights and weights.view.model is featured and time.monotonic() < self._fresh_until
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
        if len(parts) == 1:
            return parts[0]
        return Tagged(
            [prediction for part in parts for prediction in part.predictions],
            np.concatenate([part.tokens for part in parts]),
            np.concatenate([part.unknown for part in parts]),
            [words for part in parts for words in part._unknown_words],
        )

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
        return [Tagged(predictions, tokens.astype(np.int64), unknown.astype(np.int64), [(matrix, is_new)])]

    def _fetch(self, keys: Sequence[bytes]) -> tuple[Model, Floats, Floats]:
        now = time.monotonic()
        refresh = now >= self._fresh_until
        try:
            model, occurrences, documents = self._cache.fetch(keys, refresh, self._histograms)
        except UnknownModel:
            self._cache.forget()
            raise
        if model.head.cursor.generation != self._checked:
            self._checked = None
            check_settings(model, self._features)
            self._checked = model.head.cursor.generation
        needs_histograms = self._overrides.get("likelihood", model.settings.likelihood) == "bernoulli"
        had_histograms, self._histograms = self._histograms, needs_histograms
        if needs_histograms and not had_histograms:
            self._cache.forget()
            return self._fetch(keys)
        if refresh:
            self._fresh_until = now + self._max_staleness
        return model, occurrences, documents

    def _view_of(self, model: Model) -> View:
        if self._view is None or self._view.model is not model:
            settings, tuning = msgspec.structs.replace(model.settings, **self._overrides), model.meta.tuning
            if tunes(settings) and not (tunes(model.settings) and basis(settings) == basis(model.settings)):
                # The stored tuning is for other settings than this run's, so tune here, without storing it.
                generation = model.head.cursor.generation
                tuning = (
                    self._own_tuning[1] if self._own_tuning and self._own_tuning[0] == generation else None
                )
                if tuner.is_due(model, settings, tuning):
                    tuning = tuner.tune(self._store, model, settings, tuning)
                    self._own_tuning = generation, tuning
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

    def _rejected(self, item: Item) -> Prediction:
        return rejected(self._store.model, self.model.version if self.model else 0, item)


def untrained(model: str, version: int, record_id: str | int | None, oov_rate: float | None) -> Prediction:
    return Prediction(record_id, None, None, {}, "untrained", oov_rate, "auto", model, version)


def rejected(model: str, version: int, item: Item) -> Prediction:
    error = item if isinstance(item, InvalidRecord) else InvalidRecord("missing_content", _NO_CONTENT, "text")
    return Prediction(item.id, None, None, {}, "rejected", None, "auto", model, version, str(error))
