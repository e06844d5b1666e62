"""Making a model, and changing its stored settings."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.errors import InvalidSetting, SettingsMismatch, StreamNBError, UnknownModel
from stream_nb.features.featurizer import TOKENIZER_VERSIONS, Featurizer, splitter
from stream_nb.model import counters, tuner
from stream_nb.model.meta import Meta, basis
from stream_nb.model.state import Model, read_model
from stream_nb.records import Options, label_text
from stream_nb.settings import FEATURE_OPTIONS, Settings, flag, read_settings
from stream_nb.store.protocol import Commit, Conflict, Store, first_state


def create_model(store: Store, options: Options) -> Model:
    if not _create(store, read_settings(options)):
        raise StreamNBError(
            f"Model {store.model!r} exists in {store.url}. Change it with 'stream-nb configure', or drop it."
        )
    return read_model(store)


def ensure_model(
    store: Store, options: Options, checked: Collection[str] = Settings.__struct_fields__
) -> Model:
    """The model, made with these options if it is new, and compared with the `checked` ones if not."""
    wanted = read_settings(options)
    try:
        model = read_model(store)
    except UnknownModel:
        _create(store, wanted)
        model = read_model(store)
    check_settings(model, {name: value for name, value in wanted.items() if name in checked})
    return model


def configure_model(store: Store, options: Options) -> Model:
    wanted = read_settings(options)
    features = {name: wanted.pop(name) for name in FEATURE_OPTIONS if name in wanted}

    def change(model: Model, now: int) -> Commit:
        check_settings(model, features)
        settings, tuning = msgspec.structs.replace(model.settings, **wanted), model.meta.tuning
        starts_forgetting = settings.forget_after and not model.settings.forget_after
        if starts_forgetting and (evicted := model.count(counters.EVICTED)):
            raise SettingsMismatch(
                f"Model {model.name!r} cannot forget: {evicted:,} of its records have left the ledger. "
                "Create a new model with --forget-after and learn them again."
            )
        if tuning and tuning.basis != basis(settings):
            tuning = None
        if tuner.is_due(model, settings, tuning):
            tuning = tuner.tune(store, model, settings, tuning)
        assumes = model.unchanged(counters.EVICTED) if starts_forgetting else {}
        return model.commit(
            now, model.meta.but(settings=settings, tuning=tuning), assumes=assumes, frees=True
        )

    model = update(store, change)
    if "await_labels" in wanted and not model.settings.await_labels:
        while any(store.scan("awaiting")):
            store.hold(model.head.cursor.generation, {}, oldest=0, max_bytes=0)
    return model


def update(store: Store, change: Callable[[Model, int], Commit]) -> Model:
    """Builds a commit from the present model and time, again if another process gets in between."""
    while True:
        reading = store.read({})
        assert reading.head is not None
        commit = change(Model(store.model, reading.head), reading.now)
        try:
            if not commit.is_empty:
                store.apply(commit)
        except Conflict:
            continue
        return read_model(store)


def check_settings(model: Model, wanted: dict[str, Any]) -> None:
    for name, value in wanted.items():
        stored = getattr(model.settings, name)
        if value == stored:
            continue
        if name == "stop_words" and _stop_list(value, model.settings.tokenizer) == model.meta.stop_list:
            continue  # the same list under another name
        remedy = "create a new model" if name in FEATURE_OPTIONS else "change it with 'stream-nb configure'"
        raise SettingsMismatch(
            f"Model {model.name!r} has {name}={_spelled(stored)}, not {_spelled(value)}. "
            f"Leave out {flag(name)}, or {remedy}."
        )


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{label}={share:g}" for label, share in value.items())
    if isinstance(value, tuple):
        return ",".join(map(label_text, value))
    return "unset" if value is None else str(value)


def _create(store: Store, wanted: dict[str, Any]) -> bool:
    settings = Settings(**wanted)
    Featurizer(settings)  # fails here, and not in every later worker, on a language that is not known
    meta = Meta(
        settings=settings,
        tokenizer_version=TOKENIZER_VERSIONS[settings.tokenizer],
        stop_list=_stop_list(settings.stop_words, settings.tokenizer) if settings.stop_words else (),
    )
    generation = store.stage()
    try:
        store.put(generation, "state", first_state(meta.encode(), 0, 0))
        return store.publish(generation, replace=False)
    finally:
        store.discard(generation)


def _stop_list(source: str, tokenizer: str) -> tuple[str, ...]:
    """The words are stored with the model, so that a worker needs neither the file nor the same library."""
    import stopwords

    if source.lower() in (*stopwords.LANGUAGE_MAPPING, *stopwords.languages()):
        lines = stopwords.get_stopwords(source.lower())
    else:
        try:
            lines = Path(source).read_text("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise InvalidSetting(f"--stop-words: {source} is not UTF-8. Save it as UTF-8.") from None
        except OSError as error:
            raise InvalidSetting(
                f"--stop-words: {source!r} is neither a readable file ({error.strerror}) nor one of "
                f"{', '.join(sorted(stopwords.LANGUAGE_MAPPING))}."
            ) from None
    split = splitter(tokenizer)
    return tuple(
        sorted({word for line in lines if not line.lstrip().startswith("#") for word in split(line)})
    )
