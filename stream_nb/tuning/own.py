"""Tuning for a process whose own scoring options differ from those that the stored tuning was made for."""

from collections.abc import Callable
from typing import NamedTuple

from stream_nb.core.settings import Settings
from stream_nb.model.decisions import Decisions
from stream_nb.model.meta import decides, decision_terms, scale_of, stored_decisions, validation_of
from stream_nb.model.state import Model
from stream_nb.store.protocol import Store
from stream_nb.tuning import tuner
from stream_nb.tuning.deciding import SampleWatch, decide, with_sample
from stream_nb.tuning.held_scores import HeldScores
from stream_nb.tuning.tuner import Tuned, needs_own_tuning


class OwnTuning:
    """The result stays in this process, and holds for one generation of the model."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last: tuple[object, Tuned] | None = None

    def of(self, model: Model, settings: Settings) -> Tuned | None:
        terms, tuned = self._last or (None, None)
        return tuned if terms == _terms(model, settings) else None

    def is_due(self, model: Model, settings: Settings) -> bool:
        tuned = self.of(model, settings)
        return needs_own_tuning(model, settings) and tuner.is_due(model, settings, tuned and tuned.tuning)

    def tune(self, model: Model, settings: Settings) -> None:
        tuned = tuner.tune(self._store, model, settings)
        self._last = _terms(model, settings), tuned if decides(settings) else tuned._replace(held=None)


def _terms(model: Model, settings: Settings) -> object:
    return model.head.cursor.generation, scale_of(settings), bool(settings.unfamiliar)


class _Last(NamedTuple):
    aims: object
    decisions: Decisions


class OwnDecisions:
    """They stay in this process. After a refit elsewhere, the last ones serve until they are renewed."""

    def __init__(self, store: Store) -> None:
        self._store, self._watch = store, SampleWatch()
        self._last: _Last | None = None

    @staticmethod
    def are_needed(model: Model, settings: Settings) -> bool:
        return decides(settings) and stored_decisions(settings, model.meta) is None

    def of(self, model: Model, settings: Settings) -> Decisions | None:
        last = self._last
        return last.decisions if last and last.aims == _aims(model, settings) else None

    def is_due(self, model: Model, settings: Settings) -> bool:
        if not (model.trained and self.are_needed(model, settings)):
            return False
        has_news = bool(settings.target_precision) and self._watch.has_news(model, paced=True)
        return has_news or self._current(model, settings) is None

    def renew(
        self, model: Model, settings: Settings, held: Callable[[], HeldScores | None], afresh: bool
    ) -> None:
        if afresh or (decisions := self._current(model, settings)) is None:
            decisions = decide(self._store, model, settings, held)
        with self._watch.looking(model):
            self._last = _Last(_aims(model, settings), with_sample(self._store, model, settings, decisions))

    def _current(self, model: Model, settings: Settings) -> Decisions | None:
        found = self.of(model, settings)
        return found if found and found.terms == decision_terms(settings, model.meta) else None


def _aims(model: Model, settings: Settings) -> object:
    """Thresholds are of no use once any of this differs."""
    scale = scale_of(settings), validation_of(settings, model.meta), model.meta.tuning is None
    return model.head.cursor.generation, settings.target_precision, settings.unfamiliar, scale
