"""Tuning for a process whose own scoring options differ from those that the stored tuning was made for."""

from stream_nb.model import tuner
from stream_nb.model.meta import Tuning, basis, tunes
from stream_nb.model.state import Model
from stream_nb.settings import Settings
from stream_nb.store.protocol import Store


def needs_own_tuning(model: Model, settings: Settings) -> bool:
    return tunes(settings) and not (tunes(model.settings) and basis(settings) == basis(model.settings))


class OwnTuning:
    """The result stays in this process, and holds for one generation of the model."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last: tuple[str, Tuning] | None = None

    def of(self, model: Model, settings: Settings) -> Tuning | None:
        generation, tuning = self._last or ("", None)
        fits = tuning and generation == model.head.cursor.generation and tuning.basis == basis(settings)
        return tuning if fits else None

    def is_due(self, model: Model, settings: Settings) -> bool:
        return needs_own_tuning(model, settings) and tuner.is_due(model, settings, self.of(model, settings))

    def tune(self, model: Model, settings: Settings) -> None:
        tuning = tuner.tune(self._store, model, settings, self.of(model, settings))
        self._last = model.head.cursor.generation, tuning
