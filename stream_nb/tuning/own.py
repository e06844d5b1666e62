"""Tuning for a process whose own scoring options differ from those that the stored tuning was made for."""

from stream_nb.core.background import Pacer
from stream_nb.core.settings import Choices, Settings
from stream_nb.model.meta import Decisions, aims_of, decides, decision_terms, stored_decisions, validation_of
from stream_nb.model.state import Model
from stream_nb.scoring.view import InForce
from stream_nb.store.protocol import Store
from stream_nb.tuning import tuner
from stream_nb.tuning.deciding import SAMPLE_SHARE, decide, with_sample
from stream_nb.tuning.results import HeldScores, Tuned
from stream_nb.tuning.tuner import needs_own_tuning


class OwnTuning:
    """The results stay in this process. Once they are due, the last ones serve until `renew` has new ones.

    Safe to share between threads. `overrides` are the process's scoring options.
    """

    def __init__(self, store: Store) -> None:
        self.renewals = 0
        self._store, self._watch = store, Pacer(SAMPLE_SHARE)
        # Each with what it holds for.
        self._tuned: tuple[object, Tuned | None] = None, None
        self._decided: tuple[object, Decisions | None] = None, None

    def in_force(self, model: Model, settings: Settings) -> InForce | None:
        """Its own results where the stored ones do not hold. None if it has yet to work one of them out."""
        found = InForce.stored(model, settings)
        if needs_own_tuning(model, settings):
            tuning, layer, _ = self._tuning(model, settings) or (None, None, None)
            if tuning is None and self._is_tuning_due(model, settings):
                return None
            found = found._replace(tuning=tuning, layer=layer)
        if _needs_own_decisions(model, settings):
            decisions = self._decisions(model, settings)
            return found._replace(decisions=decisions) if decisions else None
        return found

    def is_needed(self, model: Model | None, overrides: Choices) -> bool:
        if model is None:
            return False
        settings = overrides.over(model.settings)
        return needs_own_tuning(model, settings) or _needs_own_decisions(model, settings)

    def is_due(self, model: Model | None, overrides: Choices) -> bool:
        if model is None:
            return False
        settings = overrides.over(model.settings)
        if self._is_tuning_due(model, settings):
            return True
        if not (model.trained and _needs_own_decisions(model, settings)):
            return False
        has_news = bool(settings.target_precision) and self._watch.has_news(model.head.cursor)
        return has_news or self._fresh_decisions(model, settings) is None

    def renew(self, model: Model | None, overrides: Choices) -> None:
        """Does what is due. Tagging goes on meanwhile."""
        if model is None or not self.is_due(model, overrides):
            return
        settings = overrides.over(model.settings)
        if is_tuned_anew := self._is_tuning_due(model, settings):
            tuned = tuner.tune(self._store, model, settings)
            held = tuned.held if decides(settings) else None
            self._tuned = tuner.scope(model, settings), tuned._replace(held=held)
        if _needs_own_decisions(model, settings):
            if is_tuned_anew or (decisions := self._fresh_decisions(model, settings)) is None:
                decisions = decide(self._store, model, settings, lambda: self._held(model, settings))
            with self._watch.looking(model.head.cursor):
                self._decided = _aims(model, settings), with_sample(self._store, model, settings, decisions)
        self.renewals += 1

    def _tuning(self, model: Model, settings: Settings) -> Tuned | None:
        scope, tuned = self._tuned
        return tuned if scope == tuner.scope(model, settings) else None

    def _decisions(self, model: Model, settings: Settings) -> Decisions | None:
        aims, decisions = self._decided
        return decisions if aims == _aims(model, settings) else None

    def _fresh_decisions(self, model: Model, settings: Settings) -> Decisions | None:
        """None also after a refit elsewhere."""
        found = self._decisions(model, settings)
        return found if found and found.terms == decision_terms(settings, model.meta) else None

    def _is_tuning_due(self, model: Model, settings: Settings) -> bool:
        tuned = self._tuning(model, settings)
        return needs_own_tuning(model, settings) and tuner.is_due(model, settings, tuned and tuned.tuning)

    def _held(self, model: Model, settings: Settings) -> HeldScores | None:
        if not needs_own_tuning(model, settings):
            return tuner.score_as_tuned(self._store, model, settings)
        tuned = self._tuning(model, settings)
        return tuned.held if tuned else None


def _needs_own_decisions(model: Model, settings: Settings) -> bool:
    return decides(settings) and stored_decisions(settings, model.meta) is None


def _aims(model: Model, settings: Settings) -> object:
    """Thresholds are of no use once any of this differs."""
    aims = aims_of(settings), validation_of(settings, model.meta)
    return tuner.scope(model, settings), aims, model.meta.tuning is None
