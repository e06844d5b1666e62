"""`configure`: changing a model's stored settings under running workers."""

from functools import partial

from stream_nb.core.errors import SettingsMismatch
from stream_nb.core.settings import FEATURE_OPTIONS, Choices
from stream_nb.model import counters
from stream_nb.model.catalogue import TARGET_SINCE
from stream_nb.model.creation import check_likelihood, check_settings, update
from stream_nb.model.layer_notes import clear_layers, named_layer
from stream_nb.model.meta import blends
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import Commit, Store
from stream_nb.tuning.refit import Reconfiguration


def configure_model(store: Store, choices: Choices) -> Model:
    changes, reconfiguration = choices.without(FEATURE_OPTIONS), Reconfiguration(store)

    def change(model: Model, now: int) -> Commit:
        check_settings(model, choices.only(FEATURE_OPTIONS))
        settings = changes.over(model.settings)
        check_likelihood(model, settings)
        starts_forgetting = settings.forget_after and not model.settings.forget_after
        if starts_forgetting and (evicted := model.count(counters.EVICTED)):
            raise SettingsMismatch(
                f"Model {model.name!r} cannot forget: {evicted:,} of its records have left the ledger. "
                "Create a new model with --forget-after and learn them again."
            )
        assumes = model.unchanged(counters.EVICTED) if starts_forgetting else {}
        meta = reconfiguration.meta(model, settings, now)
        meta = meta.but(queued_by_date=meta.queued_by_date and not starts_forgetting)
        return model.commit(now, meta, assumes=assumes, frees=True)

    target, model = read_model(store).settings.target_precision, update(store, change)
    if "target_precision" in changes.names and model.settings.target_precision != target:
        TARGET_SINCE.change(store, lambda _: store.read({}).now)
    if not blends(model.settings):
        clear_layers(
            store, named_layer(model.meta), partial(store.put, model.head.cursor.generation, "notes")
        )
    if "await_labels" in changes.names and not model.settings.await_labels:
        while any(store.scan("awaiting")):
            store.hold(model.head.cursor.generation, {}, oldest=0, max_bytes=0)
    return model
