"""Frozen settings, and the reading of options as users spell them."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from os import PathLike
from typing import Any, Self

import msgspec

from stream_nb.errors import WrongValue, shown
from stream_nb.records import Label, label_key

# Options as a user typed them, by their Python names. None means "not given". Each entrance turns them into
# the frozen structs below, and nothing behind an entrance sees this type.
RawOptions = Mapping[str, Any]

TOKENIZERS = ("unicode", "whitespace", "jieba")
TOKENIZER_VERSIONS = (1, 2)  # one number covers the tokenizer and --html; its output is fixed for good
LIKELIHOODS = ("auto", "multinomial", "complement", "bernoulli", "snownlp", "aode")
WEIGHTINGS = ("count", "binary", "tfidf")
UNKNOWNS = ("ignore", "token")

FEATURE_OPTIONS = (
    "tokenizer",
    "ngrams",
    "stop_words",
    "stem",
    "html",
    "tokenizer_version",
    "embeddings",
    "field_pairs",
)
FEEDBACK_OPTIONS = ("remember", "forget_after", "await_labels", "await_max_bytes", "allowed_labels")
SCORING_OPTIONS = (
    "likelihood",
    "weighting",
    "alpha",
    "prior",
    "unknown",
    "calibrate",
    "min_confidence",
    "layer",
)

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Settings(msgspec.Struct, frozen=True):
    """What is stored with a model.

    A span is a number of records, a duration such as "30d", or "all". A scoring option that is None is left
    to the likelihood: `auto` tunes it, and the others take the textbook value.
    """

    tokenizer: str = "unicode"
    ngrams: int = 1
    stop_words: str | None = None
    stem: str | None = None
    html: bool = False
    tokenizer_version: int = TOKENIZER_VERSIONS[-1]

    remember: int | str = 1_000_000
    forget_after: int | str | None = None
    await_labels: str | None = None
    await_max_bytes: int = 256 * 2**20
    allowed_labels: tuple[Label, ...] | None = None

    likelihood: str = "auto"
    weighting: str | None = None
    alpha: float | None = None
    prior: str | dict[str, float] | None = None
    unknown: str = "ignore"
    calibrate: bool | None = None
    min_confidence: float = 0.0
    layer: str = "auto"

    embeddings: str | None = None
    field_pairs: bool = False


class Choices(msgspec.Struct, frozen=True):
    """Those settings that a user has given. The other fields of `values` hold defaults, and mean nothing.

    >>> Choices.of({"remember": "50,000", "alpha": None}).over(Settings(alpha=0.5)).remember
    50000
    """

    values: Settings = Settings()
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: RawOptions, names: Iterable[str] = Settings.__struct_fields__) -> Self:
        """Raises `WrongValue`."""
        checked = {name: _read(name, _READERS[name], value) for name, value in given(options, names).items()}
        return cls(Settings(**checked), tuple(checked))

    @classmethod
    def all_of(cls, settings: Settings) -> Self:
        return cls(settings, Settings.__struct_fields__)

    def only(self, names: Collection[str]) -> "Choices":
        return Choices(self.values, tuple(name for name in self.names if name in names))

    def without(self, names: Collection[str]) -> "Choices":
        return Choices(self.values, tuple(name for name in self.names if name not in names))

    def over(self, settings: Settings) -> Settings:
        """`settings`, with the given ones in their place."""
        return msgspec.structs.replace(settings, **{name: getattr(self.values, name) for name in self.names})


class Limits(msgspec.Struct, frozen=True):
    """Past a limit, a record is rejected with the limit's name as the reason."""

    max_record_bytes: int = 2**20
    max_features: int = 50_000
    max_classes: int = 1_000
    max_fields: int = 1_000
    max_label_length: int = 128
    max_id_length: int = 512
    max_nesting: int = 64

    @classmethod
    def of(cls, options: RawOptions) -> "Limits":
        return cls(**{name: _read(name, _whole, options[name]) for name in given(options, LIMIT_OPTIONS)})


class InputFields(msgspec.Struct, frozen=True):
    """Where a record's parts are found in the user's objects. Each name may be a dotted path."""

    text_field: tuple[str, ...] = ("text",)
    label_field: str = "label"
    id_field: str = "id"
    ts_field: str = "ts"
    numeric_field: tuple[str, ...] = ()
    categorical_field: tuple[str, ...] = ()
    no_ids: bool = False
    weight_field: str | None = None

    @classmethod
    def of(cls, options: RawOptions) -> "InputFields":
        fields = given(options, INPUT_OPTIONS)
        for name in given(fields, ("text_field", "numeric_field", "categorical_field")):
            fields[name] = (fields[name],) if isinstance(fields[name], str) else tuple(fields[name])
        return cls(**fields)


class ModelOptions(msgspec.Struct, frozen=True, kw_only=True):
    """How one process uses a model.

    A new model stores `stored`. An existing one must agree with it, apart from what `scoring` names: those
    settings hold for this process only.
    """

    stored: Choices = Choices()
    scoring: Choices = Choices()
    fields: InputFields = InputFields()
    limits: Limits = Limits()
    max_staleness: float = 0.0
    cache_size: int = 100_000

    @classmethod
    def of(cls, options: RawOptions, *, stored: Iterable[str], own: Iterable[str] = ()) -> Self:
        """`stored` and `own` name the options that go to the model, and those that hold for this process."""
        return cls(
            stored=Choices.of(options, stored),
            scoring=Choices.of(options, own),
            fields=InputFields.of(options),
            limits=Limits.of(options),
            **given(options, ("max_staleness", "cache_size")),
        )


STORED_OPTIONS = Settings.__struct_fields__
LIMIT_OPTIONS = Limits.__struct_fields__
INPUT_OPTIONS = InputFields.__struct_fields__


def needs_format_2(settings: Settings) -> bool:
    """Whether release 1.0 would drop or misread one of these settings."""
    return settings.layer != "auto" or settings.embeddings is not None or settings.field_pairs


def given(options: RawOptions, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that have a value. A repeatable flag that was left out is ()."""
    values = {name: options.get(name) for name in names}
    return {
        name: value
        for name, value in values.items()
        if value is not None and not (isinstance(value, tuple) and not value)
    }


def seconds(duration: str) -> float:
    """
    >>> seconds("90s"), seconds("1.5h")
    (90.0, 5400.0)
    """
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)", duration)
    if not match or not float(match[1]):
        raise ValueError("a duration such as 90s, 15m, 12h, 30d or 4w")
    return float(match[1]) * _SECONDS[match[2]]


def _read(name: str, reader: Callable[[Any], Any], value: Any) -> Any:
    try:
        return reader(value)
    except ValueError as expected:
        raise WrongValue(name, f"{expected}, not {shown(value)}") from None


def _one_of(*choices: object) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        for choice in choices:
            if str(choice).lower() == str(value).strip().lower():
                return choice
        raise ValueError(" or ".join(str(choice).lower() for choice in choices))

    return read


def _unless(word: str, reader: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A reader for which `word` unsets the option."""

    def read(value: Any) -> Any:
        if isinstance(value, str) and value.strip().lower() == word:
            return None
        try:
            return reader(value)
        except ValueError as expected:
            raise ValueError(f"{expected}, or {word}") from None

    return read


def _whole(value: Any) -> int:
    digits = str(value).strip()
    if not re.fullmatch(r"[1-9]\d{0,14}|[1-9]\d{0,2}([,_]\d{3}){1,4}", digits):
        raise ValueError("a whole number above 0")
    return int(re.sub("[,_]", "", digits))


def _number(low: float, high: float) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not low <= number <= high:
            raise ValueError(f"a number from {low:g} to {high:g}")
        return number

    return read


def _duration(value: Any) -> str:
    text = f"{value.total_seconds():.3f}s" if hasattr(value, "total_seconds") else str(value).strip().lower()
    seconds(text)
    return text


def _span(value: Any) -> int | str:
    try:
        return _whole(value)
    except ValueError:
        try:
            return _duration(value)
        except ValueError as expected:
            raise ValueError(f"a number of records or {expected}") from None


def _source(value: Any) -> str:
    if not (isinstance(value, str | PathLike) and str(value).strip() and str(value).isprintable()):
        raise ValueError("a model's name on Hugging Face, or a folder")
    return str(value)


def _labels(value: Any) -> tuple[Label, ...]:
    parts = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else ()
    labels = tuple(part if isinstance(part, int) else str(part).strip() for part in parts)
    if not labels or "" in labels:
        raise ValueError("labels separated by commas")
    return labels


def _prior(value: Any) -> str | dict[str, float]:
    if value in ("learned", "uniform"):
        return str(value)
    expected = ValueError("learned, uniform or shares above 0 such as ham=0.9,spam=0.1")
    pairs = value.items() if isinstance(value, Mapping) else [p.rsplit("=", 1) for p in str(value).split(",")]
    try:
        shares = {label_key(label): float(share) for label, share in pairs}
    except (TypeError, ValueError, OverflowError):
        raise expected from None
    if not shares or not all(0 < share < math.inf for share in shares.values()):
        raise expected
    return shares if leaves_a_rest(shares) else normalised(shares)


def leaves_a_rest(shares: Mapping[str, float]) -> bool:
    """Whether a prior's shares sum to less than 1, so that the rest goes to the classes it does not name."""
    return sum(shares.values()) < 1 - 1e-9


def normalised(shares: Mapping[str, float]) -> dict[str, float]:
    total = sum(shares.values())
    return {label: share / total for label, share in shares.items()}


_READERS: dict[str, Callable[[Any], Any]] = {
    "tokenizer": _one_of(*TOKENIZERS),
    "ngrams": _one_of(1, 2, 3),
    "stop_words": str,
    "stem": lambda value: str(value).strip().lower(),
    "html": _one_of(True, False),
    "tokenizer_version": _one_of(*TOKENIZER_VERSIONS),
    "embeddings": _source,
    "field_pairs": _one_of(True, False),
    "remember": lambda value: _unless("all", _span)(value) or "all",
    "forget_after": _unless("off", _span),
    "await_labels": _unless("off", _duration),
    "await_max_bytes": _whole,
    "allowed_labels": _unless("any", _labels),
    "likelihood": _one_of(*LIKELIHOODS),
    "weighting": _unless("auto", _one_of(*WEIGHTINGS)),
    "alpha": _unless("auto", _number(1e-12, 1e6)),
    "prior": _unless("auto", _prior),
    "unknown": _one_of(*UNKNOWNS),
    "calibrate": _unless("auto", _one_of(True, False)),
    "min_confidence": _number(0, 1),
    "layer": _one_of("auto", "off"),
}
