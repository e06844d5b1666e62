"""Which tuning and which layer a scorer uses for a model version."""

import logging
from contextlib import suppress

from stream_nb.core.errors import DamagedModel
from stream_nb.core.settings import Choices, Settings
from stream_nb.maths.layer.fitted import Layer
from stream_nb.model.creation import doubts_about
from stream_nb.model.layer_notes import read_layer
from stream_nb.model.meta import StoredLayer, decides, mix_of, stored_decisions, stored_layer, variant_of
from stream_nb.model.state import Model, read_model
from stream_nb.scoring.blended import Refitted
from stream_nb.scoring.view import View
from stream_nb.store.protocol import Store
from stream_nb.tuning.held_scores import HeldScores
from stream_nb.tuning.own import OwnDecisions, OwnTuning
from stream_nb.tuning.tuner import needs_own_tuning, score_as_tuned

log = logging.getLogger(__name__)


class Outdated(Exception):
    """Read the model and start again: it has other classes or another layer now, or is another model."""


class NotTunedYet(Exception):
    """This process's own scoring options call for a tuning, and there is none."""


class Views:
    """`overrides` are this process's own scoring options. Only `is_due` and `retune` are safe in threads."""

    def __init__(self, store: Store, overrides: Choices) -> None:
        self.overrides = overrides
        self._store, self._own_tuning = store, OwnTuning(store)
        self._own_decisions = OwnDecisions(store)
        self._last: View | None = None
        self._loaded: tuple[StoredLayer | None, Layer | None] = None, None
        self._refitted: Refitted | None = None
        self._doubt: str | None = None  # the last warning about the settings

    def forget(self) -> None:
        self._last = None

    def tunes_itself(self, model: Model) -> bool:
        settings = self.overrides.over(model.settings)
        return needs_own_tuning(model, settings) or OwnDecisions.are_needed(model, settings)

    def is_due(self, model: Model) -> bool:
        settings = self.overrides.over(model.settings)
        return self._own_tuning.is_due(model, settings) or self._own_decisions.is_due(model, settings)

    def retune(self, model: Model) -> None:
        settings = self.overrides.over(model.settings)
        if is_tuned_anew := self._own_tuning.is_due(model, settings):
            self._own_tuning.tune(model, settings)
        if OwnDecisions.are_needed(model, settings):
            self._own_decisions.renew(model, settings, lambda: self._held(model, settings), is_tuned_anew)

    def of(self, model: Model) -> View:
        if self._last and self._last.model is model:
            return self._last
        settings, tuning = self.overrides.over(model.settings), model.meta.tuning
        if needs_own_tuning(model, settings):
            tuning, layer, _ = self._own_tuning.of(model, settings) or (None, None, None)
            if tuning is None and self._own_tuning.is_due(model, settings):
                raise NotTunedYet
        else:
            layer = self._load(stored_layer(settings, tuning))
        decisions = stored_decisions(settings, model.meta)
        if decides(settings) and not (decisions := decisions or self._own_decisions.of(model, settings)):
            raise NotTunedYet
        if (doubt := doubts_about(model, settings)) and doubt != self._doubt:
            log.warning("%s", doubt)
        self._doubt, variant = doubt, variant_of(settings, tuning)
        if not (self._refitted and self._refitted.layer is layer):
            self._refitted = Refitted(layer, variant) if layer else None
        self._last = View(model, variant, settings, self._refitted, mix_of(settings, tuning), decisions)
        return self._last

    def _held(self, model: Model, settings: Settings) -> HeldScores | None:
        if not needs_own_tuning(model, settings):
            return score_as_tuned(self._store, model, settings)
        tuned = self._own_tuning.of(model, settings)
        return tuned.held if tuned else None

    def _load(self, stored: StoredLayer | None) -> Layer | None:
        if stored != self._loaded[0]:
            self._loaded = stored, self._read(stored) if stored else None
        return self._loaded[1]

    def _read(self, stored: StoredLayer) -> Layer | None:
        with suppress(DamagedModel):
            if layer := read_layer(self._store, stored):
                return layer
        now = read_model(self._store)
        if stored_layer(now.settings, now.meta.tuning) != stored:
            raise Outdated
        log.warning(
            "The layer of model %r cannot be read, so Bayes answers alone. 'stream-nb tune' makes it anew.",
            self._store.model,
        )
        return None
