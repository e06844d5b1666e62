"""Tuning for a process whose own scoring options differ from those that the stored tuning was made for."""

from stream_nb.model import tuner
from stream_nb.model.meta import decides, scale_of
from stream_nb.model.state import Model
from stream_nb.model.tuner import Tuned, needs_own_tuning
from stream_nb.settings import Settings
from stream_nb.store.protocol import Store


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
