"""Thresholds for a process whose own scoring options differ from those that the stored ones were set for."""

from collections.abc import Callable
from typing import NamedTuple

from stream_nb.model.deciding import decide, with_sample
from stream_nb.model.decisions import Decisions
from stream_nb.model.held_scores import HeldScores
from stream_nb.model.meta import decides, decision_terms, scale_of, stored_decisions, validation_of
from stream_nb.model.sample_watch import SampleWatch
from stream_nb.model.state import Model
from stream_nb.settings import Settings
from stream_nb.store.protocol import Store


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
