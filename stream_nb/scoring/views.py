"""Making the view of each model version that a process scores with."""

import logging
from contextlib import suppress
from typing import Protocol

from stream_nb.core.errors import DamagedModel
from stream_nb.core.settings import Choices, Settings
from stream_nb.maths.layer.fitted import Layer
from stream_nb.model.creation import doubts_about
from stream_nb.model.layer_notes import read_layer
from stream_nb.model.meta import (
    StoredLayer,
    stored_layer,
    variant_of,
)
from stream_nb.model.state import Model, read_model
from stream_nb.scoring.fetch import Outdated
from stream_nb.scoring.label_view import LabelView
from stream_nb.scoring.view import InForce, Refitted, Rules, View
from stream_nb.store.protocol import Store

AnyView = View | LabelView

log = logging.getLogger(__name__)


class OwnTuning(Protocol):
    """Stands in where the stored tuning was not made for a process's settings. See `tuning.own`."""

    renewals: int

    def in_force(self, model: Model, settings: Settings) -> InForce | None:
        """None if there is nothing to score with until `renew` has been called."""

    def renew(self, model: Model, overrides: Choices) -> None: ...


class Views:
    """Makes the view of each version, and loads a layer once for all the versions that have it."""

    def __init__(self, store: Store, own: OwnTuning | None, cache_size: int) -> None:
        self._store, self._own, self._cache_size = store, own, cache_size
        self._last: AnyView | None = None
        self._renewals = 0  # of the own tuning, when the last view was made
        self._loaded: tuple[StoredLayer | None, Layer | None] = None, None
        self._refitted: Refitted | None = None
        self._rules: Rules | None = None
        self._doubt = ""  # the last warning about the settings

    def of(self, model: Model, settings: Settings) -> AnyView:
        """For a trained model. Raises `Outdated` if its layer has gone, or an own tuning is missing."""
        last, renewals = self._last, self._own.renewals if self._own else 0
        if last and last.model is model and last.settings is settings and renewals == self._renewals:
            return last
        in_force = self._own.in_force(model, settings) if self._own else InForce.stored(model, settings)
        if in_force is None:
            raise Outdated
        layer = in_force.layer if isinstance(in_force.layer, Layer) else self._load(in_force.layer)
        if (doubt := doubts_about(model, settings)) and doubt != self._doubt:
            log.warning("%s", doubt)
        self._doubt = doubt
        if not (self._refitted and self._refitted.layer is layer):
            self._refitted = Refitted(layer, variant_of(settings, in_force.tuning)) if layer else None
        if settings.multi_label:
            self._last = LabelView(model, settings, in_force, self._refitted)
        else:
            if not (self._rules and self._rules.hold_for(model, settings, in_force)):
                self._rules = Rules(model, settings, in_force)
            self._last = View(model, self._rules, self._refitted, self._cache_size)
        self._renewals = renewals
        return self._last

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
