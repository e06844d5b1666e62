"""Making a model, checking settings against it, and changing it as a whole."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stream_nb.core.errors import (
    DamagedModel,
    InvalidSetting,
    SettingsMismatch,
    StreamNBError,
    UnknownModel,
    WrongValue,
    flag,
)
from stream_nb.core.option_values import OTHER_CLASSES, leaves_a_rest
from stream_nb.core.records import label_text
from stream_nb.core.settings import FEATURE_OPTIONS, Choices, Settings
from stream_nb.model.ledger import EVERY
from stream_nb.model.meta import Meta
from stream_nb.model.migrations.documents import was_stored_as
from stream_nb.model.migrations.runner import migrate
from stream_nb.model.state import Model, read_model
from stream_nb.store.protocol import Commit, Conflict, Store, first_state
from stream_nb.text.embeddings import loading
from stream_nb.text.embeddings.files import folder_named
from stream_nb.text.embeddings.loading import Pin
from stream_nb.text.featurizer import Featurizer, splitter


def create_model(store: Store, choices: Choices) -> Model:
    if not start_generation(store, new_meta(choices.over(Settings())), replace=False):
        raise StreamNBError(
            f"Model {store.model!r} exists in {store.url}. Change it with 'stream-nb configure', or drop it."
        )
    return read_model(store)


def ensure_model(store: Store, choices: Choices) -> Model:
    """The model, made with these settings if it is new."""
    try:
        return read_model(store)
    except UnknownModel:
        start_generation(store, new_meta(choices.over(Settings())), replace=False)
        return read_model(store)


def check_droppable(store: Store) -> None:
    """Raises `UnknownModel` if there is nothing to drop. A damaged model can be dropped."""
    if store.role != "current":
        with suppress(DamagedModel):
            store.read({})
    elif store.model not in store.models():
        raise store.unknown_model()


def update(store: Store, change: Callable[[Model, int], Commit]) -> Model:
    """Builds a commit from the present model and time, again if another process gets in between."""
    while True:
        reading = store.read({})
        assert reading.head is not None
        if (model := Model(store.model, reading.head)).meta.migrating:
            migrate(store)
            continue
        commit = change(model, reading.now)
        try:
            if not commit.is_empty:
                store.apply(commit)
        except Conflict:
            continue
        return read_model(store)


def check_settings(model: Model, choices: Choices) -> None:
    """Raises `SettingsMismatch` unless the model has each of the given settings."""
    for name in choices.names:
        value, stored = getattr(choices.values, name), getattr(model.settings, name)
        if name == "embeddings" and value and model.meta.embeddings:
            _check_embeddings(model, model.meta.embeddings, value)
            continue
        if value == stored or was_stored_as(model.meta.first_format, name, value, stored):
            continue
        if name == "stop_words" and _stop_list(value, model.settings) == model.meta.stop_list:
            continue  # the same list under another name
        command = "rebuild" if name in FEATURE_OPTIONS else "configure"
        remedy = "make a new model" if name == "multi_label" else f"change it with 'stream-nb {command}'"
        raise SettingsMismatch(
            f"Model {model.name!r} has {name}={_spelled(stored)}, not {_spelled(value)}. "
            f"Leave out {flag(name)}, or {remedy}."
        )


def check_likelihood(model: Model, settings: Settings) -> None:
    """Raises `SettingsMismatch` unless the model has the counts that these settings score with."""
    check_multi_label(settings)
    if settings.likelihood == "aode" and not model.settings.field_pairs:
        raise SettingsMismatch(
            f"Model {model.name!r} has not counted the pairs of values that --likelihood aode needs. "
            "Choose another likelihood, or run 'stream-nb rebuild --field-pairs'."
        )


def check_multi_label(settings: Settings) -> None:
    """Raises `InvalidSetting` for what only has a meaning where a message has one class."""
    found = {
        f"--likelihood {settings.likelihood}": settings.likelihood
        not in ("auto", "multinomial", "bernoulli"),
        "--prior": settings.prior not in (None, "learned"),
        "--unfamiliar": settings.unfamiliar,
        "--field-pairs": settings.field_pairs,
    }
    if settings.multi_label and (option := next(filter(found.get, found), None)):
        raise InvalidSetting(
            f"{option} is for choosing one class, and --multi-label judges each label alone."
        )


def _check_embeddings(model: Model, pinned: Pin, source: str) -> None:
    """A copy under any name will do, and is then what this process loads."""
    if source == model.settings.embeddings and not folder_named(source):
        loading.encoder_for(pinned)
    elif not loading.load_copy(pinned, source):
        raise SettingsMismatch(
            f"Model {model.name!r} has the embeddings of {pinned.name}, with the digest {pinned.digest}, and "
            f"{source} is not a copy of those. Give one, leave out --embeddings, or create a new model."
        )


def doubts_about(model: Model, settings: Settings) -> str:
    """Sentences on a prior or thresholds that cannot work as they were meant, with this model's classes."""
    prior, least = (one if isinstance(one, dict) else {} for one in (settings.prior, settings.min_confidence))
    if not (prior or least or settings.max_false_positives):
        return ""
    classes = ", ".join(map(label_text, model.labels[:20]))
    if (more := len(model.labels) - 20) > 0:
        classes += f" and {more:,} more"
    strangers = {
        "The prior": [label for label in prior if not model.has_class(label)],
        "--min-confidence": [
            key for key in least if key != OTHER_CLASSES and not model.has_class(model.resolve(key))
        ],
        "--max-false-positives": [
            key for key in settings.max_false_positives or () if not model.has_class(model.resolve(key))
        ],
    }
    doubts = [
        f"{option} names {', '.join(map(repr, names))}, but model {model.name!r} has no such class. "
        f"It has {classes}."
        for option, names in strangers.items()
        if names
    ]
    if len(prior) == 1 and not (strangers["The prior"] or leaves_a_rest(prior)):
        doubts.append(f"The prior {_spelled(prior)} has no effect. Give a single class a share below 1.")
    return " ".join(doubts) if model.trained else ""


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{label}={share:g}" for label, share in value.items())
    if isinstance(value, tuple):
        return ",".join(map(label_text, value))
    return "unset" if value is None else str(value)


def new_meta(
    settings: Settings, stop_list: tuple[str, ...] | None = None, embeddings: Pin | None = None
) -> Meta:
    """For an empty model. Stop words and the sentence model are looked up, unless they are given."""
    if settings.likelihood == "aode" and not settings.field_pairs:
        raise InvalidSetting("--likelihood aode needs the counts of pairs of values. Add --field-pairs.")
    check_multi_label(settings)
    Featurizer(settings)  # fails here, and not in every later worker, on a language that is not known
    if stop_list is None:
        stop_list = _stop_list(settings.stop_words, settings) if settings.stop_words else ()
    return Meta(
        settings=settings,
        stop_list=stop_list,
        next_class=1 + EVERY * settings.multi_label,
        queued_by_date=bool(settings.forget_after),
        embeddings=embeddings or (loading.pin(settings.embeddings) if settings.embeddings else None),
    )


def start_generation(store: Store, meta: Meta, replace: bool) -> bool:
    """False if the store's role is taken, and `replace` is not set."""
    generation = store.stage()
    try:
        store.put(generation, "state", first_state(meta.encode(), 0, 0))
        return store.publish(generation, replace)
    finally:
        store.discard(generation)


def stop_word_languages() -> set[str]:
    """The values of --stop-words, in lower case, that name no file."""
    import stopwords

    return {*stopwords.LANGUAGE_MAPPING, *stopwords.languages()}


def _stop_list(source: str, settings: Settings) -> tuple[str, ...]:
    """The words are stored with the model, so that a worker needs neither the file nor the same library."""
    import stopwords

    if source.lower() in stop_word_languages():
        lines = stopwords.get_stopwords(source.lower())
    else:
        try:
            lines = Path(source).read_text("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise WrongValue("stop_words", f"a file saved as UTF-8, which {source} is not") from None
        except OSError as error:
            languages = ", ".join(sorted(stopwords.LANGUAGE_MAPPING))
            expected = f"a readable file or one of {languages}, not {source!r} ({error.strerror})"
            raise WrongValue("stop_words", expected) from None
    split = splitter(settings)
    return tuple(
        sorted({word for line in lines if not line.lstrip().startswith("#") for word in split(line)})
    )
